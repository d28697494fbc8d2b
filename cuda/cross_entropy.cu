/* A team for each position (team.cuh). The log-probabilities are never stored: forward reads the logits
 * once and saves a few numbers for each position, and backward is one more pass. A reduction goes through
 * a sum for each block and a last small kernel, so it needs no atomics. */
#include "cuda/logits.cuh"

extern "C" {
#include "ops/cross_entropy.h"
}

namespace {

/* log_softmax is x - maximum - logarithm. `all_weights` is needed only with smoothing. */
template <class A> struct saved_position { A maximum, logarithm, all_weights; };

template <class T> struct loss {
    using A = oj_compute<T>;
    const T *x, *weight;
    const int64_t *target;
    oj_index_guard guard;
    int64_t ignored;
    A picked_share, spread_share;
    bool reduced, averaged;
    A *divisor; /* saved, with a reduction */
    saved_position<A> *saved;

    explicit loss(const oj_args *args)
        : x(static_cast<const T *>(args->in[OJ_LOSS_X])),
          weight(static_cast<const T *>(args->in[OJ_LOSS_WEIGHT])),
          target(static_cast<const int64_t *>(args->in[OJ_LOSS_TARGET])), guard(args, OJ_LOSS_TARGET),
          ignored(oj_int(args->p, OJ_LOSS_IGNORE_INDEX)), divisor(static_cast<A *>(args->saved)),
          saved(reinterpret_cast<saved_position<A> *>(divisor + 1)) {
        double smoothing = oj_float(args->p, OJ_LOSS_SMOOTHING);
        picked_share = (A)(1 - smoothing);
        spread_share = (A)(smoothing / (double)oj_max(oj_loss_lines(args->p).length, 1));
        reduced = oj_int(args->p, OJ_LOSS_REDUCTION) != OJ_LOSS_NONE;
        averaged = oj_int(args->p, OJ_LOSS_REDUCTION) == OJ_LOSS_MEAN;
    }

    /* The target, or -1 where the position does not count. */
    OJ_DEVICE int64_t label_of(int64_t position) const {
        int64_t label = target[position];
        return label != ignored && guard.admits(label) ? label : -1;
    }

    OJ_DEVICE A weight_of(int64_t label) const { return weight ? oj_to_compute(weight[label]) : 1; }

    template <class F> OJ_DEVICE typename F::held weights_of(oj_chunk<F> chunk) const {
        if (weight) return chunk.by_position(weight);
        typename F::held ones;
        OJ_UNROLLED (j, F::HELD) ones.at[j] = 1;
        return ones;
    }
};

/* The sums of -weight log_softmax and of weight. `held` has the last chunk. */
template <class F, class T, class A>
OJ_DEVICE oj_pair<A> spread_of(const loss<T> &l, const oj_team<F> &team, A maximum, A logarithm,
                               typename F::held &held) {
    oj_pair<A> sums = {};
    for (int64_t c = team.walk.chunks - 1; c >= 0; c--) {
        oj_chunk<F> chunk = team.chunk(c);
        if (c < team.walk.chunks - 1) held = team.load(l.x, chunk);
        typename F::held weights = l.weights_of(chunk);
        OJ_UNROLLED (j, F::HELD) {
            A surprise = logarithm - (held.at[j] - maximum);
            if (chunk.has(j)) sums = sums + oj_pair<A>{weights.at[j] * surprise, weights.at[j]};
        }
    }
    return team.sum(sums);
}

/* `block_sums` gets the losses and the targets' weights of each block, where there is a reduction. */
template <class F, class T = typename F::T, class A = typename F::A>
__global__ void __launch_bounds__(OJ_LARGEST_TEAM)
    cross_entropy_forward(oj_walk walk, loss<T> l, T *y, oj_pair<A> *block_sums) {
    oj_team<F> team(walk);
    int64_t label = team.leads() ? l.label_of(team.line) : -1;
    typename F::held held;
    oj_partition<A> z = oj_partition_of(team, l.x, held);
    A logarithm = log(z.sum);
    oj_pair<A> spread = {}, own = {};
    if (l.spread_share > 0) spread = spread_of(l, team, z.maximum, logarithm, held);
    if (label >= 0) {
        A surprise = logarithm - (oj_to_compute(l.x[team.start + label * team.stride()]) - z.maximum);
        own.second = l.weight_of(label);
        own.first = l.picked_share * own.second * surprise + l.spread_share * spread.first;
    }
    if (team.leads()) {
        l.saved[team.line] = {z.maximum, logarithm, spread.second};
        if (!l.reduced) y[team.line] = oj_narrow<T>(own.first);
    }
    if (!l.reduced) return;
    own = oj_block_reduce(own, oj_plus(), oj_pair<A>{});
    if (threadIdx.x == 0) block_sums[blockIdx.x] = own;
}

template <class T, class A>
__global__ void __launch_bounds__(OJ_LARGEST_TEAM)
    cross_entropy_reduce(loss<T> l, const oj_pair<A> *block_sums, int64_t blocks, T *y) {
    oj_pair<A> sums = {};
    OJ_GRID_LOOP(i, blocks) sums = sums + block_sums[i];
    sums = oj_block_reduce(sums, oj_plus(), oj_pair<A>{});
    if (threadIdx.x != 0) return;
    *l.divisor = l.averaged ? sums.second : 1;
    *y = oj_narrow<T>(sums.first / *l.divisor);
}

/* grad.x = softmax(x) (picked + spread sum(weight)) - spread weight, less `picked` at the target. */
template <class F, class T = typename F::T, class A = typename F::A>
__global__ void cross_entropy_backward(oj_walk walk, loss<T> l, const T *grad_y, T *__restrict__ grad_x) {
    oj_team<F> team(walk);
    if (!team.active) return;
    int64_t label = l.label_of(team.line);
    saved_position<A> saved = l.saved[team.line];
    A picked = 0, spread = 0;
    if (label >= 0) {
        A g = l.reduced ? oj_to_compute(*grad_y) / *l.divisor : oj_to_compute(grad_y[team.line]);
        picked = g * l.picked_share * l.weight_of(label);
        if (l.spread_share > 0) spread = g * l.spread_share;
    }
    /* An ignored position has gradient 0 even beside a weight that is not finite. */
    bool spreads = l.spread_share > 0 && label >= 0;
    A total = spreads ? picked + spread * saved.all_weights : picked;
    for (int64_t c = 0; c < walk.chunks; c++) {
        oj_chunk<F> chunk = team.chunk(c);
        typename F::held held = team.load(l.x, chunk);
        int64_t ahead = label - chunk.first;
        int target = ahead >= 0 && ahead < chunk.left ? (int)ahead : -1;
        OJ_UNROLLED (j, F::HELD)
            held.at[j] = oj_quick_exp(held.at[j] - saved.maximum - saved.logarithm) * total -
                         (chunk.offset(j) == target ? picked : 0);
        if (spreads) {
            typename F::held weights = l.weights_of(chunk);
            OJ_UNROLLED (j, F::HELD) held.at[j] -= spread * weights.at[j];
        }
        team.store(grad_x, chunk, held);
    }
}

int64_t run_of(const oj_problem *p) {
    return oj_run_of(oj_loss_lines(p));
}

template <class F> oj_status forward(const oj_args *args) {
    using T = typename F::T;
    loss<T> l(args);
    oj_walk walk = oj_walk_lines<F>(oj_loss_lines(args->p), OJ_WHOLE_LINES);
    auto y = static_cast<T *>(args->out[0]);
    auto block_sums = static_cast<oj_pair<oj_compute<T>> *>(args->workspace);
    OJ_TRY(oj_launch(args->call, cross_entropy_forward<F>, walk.grid(), walk, l, y, block_sums));
    if (!l.reduced) return OJ_OK;
    int64_t blocks = walk.grid().blocks.x;
    int threads = OJ_WARP << oj_bits_for(blocks / OJ_WARP, OJ_LARGEST_TEAM / OJ_WARP);
    return oj_launch(args->call, cross_entropy_reduce<T, typename F::A>, {1, threads}, l, block_sums, blocks,
                     y);
}

template <class F> oj_status backward(const oj_args *args) {
    using T = typename F::T;
    loss<T> l(args);
    auto grad_x = static_cast<T *>(args->grad[OJ_LOSS_X]);
    oj_walk walk = oj_walk_lines<F>(oj_loss_lines(args->p), OJ_CUT_FREELY);
    return oj_launch(args->call, cross_entropy_backward<F>, walk.grid(), walk, l,
                     static_cast<const T *>(args->grad_y), grad_x);
}

template <class F> oj_status plan(const oj_args *args, oj_support *support) {
    using A = typename F::A;
    oj_walk walk = oj_walk_lines<F>(oj_loss_lines(args->p), OJ_WHOLE_LINES);
    support->saved_bytes = sizeof(A) + walk.lines * sizeof(saved_position<A>);
    if (args->call->phase == OJ_FORWARD) support->workspace_bytes = walk.grid().blocks.x * sizeof(oj_pair<A>);
    return OJ_OK;
}

} // namespace

extern "C" const oj_kernel oj_cuda_cross_entropy[] = {
    {"cross_entropy", OJ_BY_FORMAT(run_of, forward), OJ_BY_FORMAT(run_of, backward),
     OJ_BY_FORMAT(run_of, plan), OJ_AS_STORED},
    {},
};
