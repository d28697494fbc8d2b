/* A team for each channel (team.cuh), and a phase is one kernel. Where channels are too few to fill the
 * GPU they are cut: a first kernel takes each piece's sums, and in the second each team merges those of
 * its channel before it writes its own piece. */
#include "cuda/normalize.cuh"

extern "C" {
#include "ops/batch_norm.h"
}

namespace {

template <class A> struct channels {
    oj_parameter<A> weight, bias, running_mean, running_var;
    oj_moments<A> *saved; /* in training */
    A momentum, eps;
    bool training;

    explicit channels(const oj_args *args)
        : weight(oj_parameter<A>::input(args, OJ_NORM_WEIGHT)),
          bias(oj_parameter<A>::input(args, OJ_NORM_BIAS)),
          running_mean(oj_parameter<A>::input(args, OJ_RUNNING_MEAN)),
          running_var(oj_parameter<A>::input(args, OJ_RUNNING_VAR)),
          saved(static_cast<oj_moments<A> *>(args->saved)),
          momentum((A)oj_float(args->p, OJ_BATCH_NORM_MOMENTUM)),
          eps((A)oj_float(args->p, OJ_BATCH_NORM_EPS)), training(oj_flag(args->p, OJ_BATCH_NORM_TRAINING)) {}

    OJ_DEVICE oj_moments<A> fixed(int64_t c) const { return {running_mean[c], rsqrt(running_var[c] + eps)}; }
    OJ_DEVICE oj_same_moments<A> along(int64_t c) const { return {training ? saved[c] : fixed(c)}; }
    OJ_DEVICE A gain(int64_t c, A rstd) const { return weight ? rstd * weight[c] : rstd; }

    OJ_DEVICE A blended(A old, A batch, A count) const {
        return count > 0 ? (1 - momentum) * old + momentum * batch : old;
    }
};

template <class F, class T = typename F::T, class A = typename F::A>
__global__ void __launch_bounds__(OJ_LARGEST_TEAM)
    batch_norm_forward(oj_walk walk, channels<A> ch, const T *__restrict__ x, const oj_tally<A> *tallies,
                       T *__restrict__ y, oj_parameter<A> new_mean, oj_parameter<A> new_var) {
    oj_team<F, true> team(walk);
    int64_t c = team.line;
    typename F::held held = {};
    oj_moments<A> moments;
    if (ch.training) {
        oj_tally<A> tally = oj_line_tally(team, x, true, tallies, held);
        moments = tally.moments(ch.eps);
        if (team.leads_line()) ch.saved[c] = moments;
        if (team.leads_line() && new_mean) {
            A n = tally.count;
            new_mean.set(c, ch.blended(ch.running_mean[c], moments.mean, n));
            new_var.set(c, ch.blended(ch.running_var[c], tally.variance() * (n / (n - 1)), n));
        }
    } else {
        moments = ch.fixed(c);
    }
    A gain = ch.gain(c, moments.rstd), bias = ch.bias ? ch.bias[c] : 0;
    bool holds = ch.training && walk.pieces == 1;
    for (int64_t number = walk.chunks - 1; number >= 0; number--, holds = false) {
        oj_chunk<F> chunk = team.chunk(number);
        if (!holds) held = team.load(x, chunk);
        OJ_UNROLLED (j, F::HELD) held.at[j] = (held.at[j] - moments.mean) * gain + bias;
        team.store(y, chunk, held);
    }
}

template <class T, class A> struct gradients {
    const T *x, *grad_y;
    T *grad_x;
    oj_parameter<A> grad_weight, grad_bias;
    bool needs_sums;
};

template <class F, class T = typename F::T, class A = typename F::A>
__global__ void __launch_bounds__(OJ_LARGEST_TEAM)
    batch_norm_backward(oj_walk walk, channels<A> ch, gradients<T, A> t, const oj_pair<A> *projections) {
    oj_team<F, true> team(walk);
    int64_t c = team.line;
    oj_same_moments<A> same = ch.along(c);
    typename F::held x = {}, g = {};
    oj_pair<A> sums = {};
    bool holds = t.needs_sums && walk.pieces == 1;
    for (int64_t number = 0; holds && number < walk.chunks; number++) {
        oj_chunk<F> chunk = team.chunk(number);
        x = team.load(t.x, chunk);
        g = team.load(t.grad_y, chunk);
        oj_project(sums, chunk, x, g, same);
    }
    for (int64_t piece = team.member; t.needs_sums && !holds && piece < walk.pieces; piece += team.size)
        sums = sums + projections[piece * walk.lines + c];
    if (t.needs_sums) sums = team.sum(sums);
    if (team.leads_line() && t.grad_bias) t.grad_bias.set(c, sums.first);
    if (team.leads_line() && t.grad_weight) t.grad_weight.set(c, sums.second);

    oj_pair<A> means = {sums.first / (A)walk.length, sums.second / (A)walk.length};
    A gain = ch.gain(c, same.moments.rstd);
    for (int64_t number = walk.chunks - 1; t.grad_x && number >= 0; number--, holds = false) {
        oj_chunk<F> chunk = team.chunk(number);
        if (!holds && ch.training) x = team.load(t.x, chunk);
        if (!holds) g = team.load(t.grad_y, chunk);
        OJ_UNROLLED (j, F::HELD)
            g.at[j] = gain * (ch.training ? oj_residual(g.at[j], same.moments.standardized(x.at[j]), means)
                                          : g.at[j]);
        team.store(t.grad_x, chunk, g);
    }
}

int64_t run_of(const oj_problem *p) {
    return oj_batch_norm_of(p).inner;
}

template <class F> oj_walk walk_of(const oj_args *args) {
    oj_batch_norm norm = oj_batch_norm_of(args->p);
    return oj_walk_channels<F>(norm.outer, norm.channels, norm.inner);
}

template <class F> oj_status forward(const oj_args *args) {
    using T = typename F::T;
    using A = typename F::A;
    channels<A> ch(args);
    auto x = static_cast<const T *>(args->in[OJ_NORM_X]);
    auto y = static_cast<T *>(args->out[0]);
    auto tallies = static_cast<oj_tally<A> *>(args->workspace);
    oj_walk walk = walk_of<F>(args);
    if (ch.training && walk.pieces > 1)
        OJ_TRY(oj_launch(args->call, oj_measure_pieces<F, true>, walk.grid(), walk, x, true, tallies));
    return oj_launch(args->call, batch_norm_forward<F>, walk.grid(), walk, ch, x, tallies, y,
                     oj_parameter<A>::output(args, OJ_NEW_RUNNING_MEAN),
                     oj_parameter<A>::output(args, OJ_NEW_RUNNING_VAR));
}

template <class F> oj_status backward(const oj_args *args) {
    using T = typename F::T;
    using A = typename F::A;
    channels<A> ch(args);
    gradients<T, A> t = {static_cast<const T *>(args->in[OJ_NORM_X]), static_cast<const T *>(args->grad_y),
                         static_cast<T *>(args->grad[OJ_NORM_X]),
                         oj_parameter<A>::gradient(args, OJ_NORM_WEIGHT),
                         oj_parameter<A>::gradient(args, OJ_NORM_BIAS)};
    t.needs_sums = ch.training || t.grad_weight || t.grad_bias;
    auto projections = static_cast<oj_pair<A> *>(args->workspace);
    oj_walk walk = walk_of<F>(args);
    if (t.needs_sums && walk.pieces > 1)
        OJ_TRY(oj_launch(args->call, oj_project_pieces<F, true, channels<A>>, walk.grid(), walk, t.x,
                         t.grad_y, ch, projections));
    return oj_launch(args->call, batch_norm_backward<F>, walk.grid(), walk, ch, t, projections);
}

template <class F> oj_status plan(const oj_args *args, oj_support *support) {
    using A = typename F::A;
    oj_walk walk = walk_of<F>(args);
    if (oj_flag(args->p, OJ_BATCH_NORM_TRAINING)) support->saved_bytes = walk.lines * sizeof(oj_moments<A>);
    if (walk.pieces > 1) support->workspace_bytes = walk.pieces * walk.lines * sizeof(oj_tally<A>);
    return OJ_OK;
}

} // namespace

extern "C" const oj_kernel oj_cuda_batch_norm[] = {
    {"batch_norm", OJ_BY_FORMAT(run_of, forward), OJ_BY_FORMAT(run_of, backward), OJ_BY_FORMAT(run_of, plan),
     OJ_ALL_AS_STORED},
    {},
};
