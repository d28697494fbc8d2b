/* A team for each row (rows.cuh, team.cuh), which reads it once if it fits in registers. Long rows that are
 * too few to fill the GPU are cut, and a first kernel measures the pieces. */
#include "cuda/norm.cuh"
#include "cuda/rows.cuh"

namespace {

/* Where each position has its own parameters, of the type P. */
template <class T, class P>
__global__ void __launch_bounds__(OJ_ROW_MOST_THREADS)
    norm_rows(oj_rows<T> rows, oj_norm_rows<float> norm, const T *__restrict__ x, T *__restrict__ y) {
    constexpr int N = oj_lanes<T>;
    oj_row_team<T> team(rows);
    oj_pack<float, N> held[team.PACKS];
    team.load(held, x);
    auto spread = team.center(held, norm.centered);
    float rstd = rsqrtf(spread.squares / (float)(rows.packs * N) + norm.eps);
    if (team.leads()) norm.saved[team.row] = {spread.center, rstd};
    OJ_UNROLLED (i, team.PACKS) {
        oj_raw_pack<N, P> weight = {}, bias = {};
        if (team.has(i) && norm.weight) weight = weight.at((const P *)norm.weight.data + team.position(i));
        if (team.has(i) && norm.bias) bias = bias.at((const P *)norm.bias.data + team.position(i));
        OJ_UNROLLED (k, N) held[i].at[k] = held[i].at[k] * rstd * (norm.weight ? weight[k] : 1) + bias[k];
        team.store(y, i, held[i]);
    }
}

template <class F, class T = typename F::T, class A = typename F::A>
__global__ void __launch_bounds__(OJ_LARGEST_TEAM)
    norm_forward(oj_walk walk, oj_norm_rows<A> rows, const T *__restrict__ x, const oj_tally<A> *tallies,
                 T *__restrict__ y) {
    oj_team<F> team(walk);
    typename F::held held = {};
    oj_moments<A> moments = oj_line_tally(team, x, rows.centered, tallies, held).moments(rows.eps);
    if (team.leads_line()) rows.saved[team.line] = moments;
    bool holds = walk.pieces == 1;
    for (int64_t c = walk.chunks - 1; c >= 0; c--, holds = false) {
        oj_chunk<F> chunk = team.chunk(c);
        if (!holds) held = team.load(x, chunk);
        OJ_UNROLLED (j, F::HELD) held.at[j] = moments.standardized(held.at[j]);
        rows.scale(held, team.line, chunk);
        if (rows.bias) {
            typename F::held bias = rows.spread(rows.bias, team.line, chunk);
            OJ_UNROLLED (j, F::HELD) held.at[j] += bias.at[j];
        }
        team.store(y, chunk, held);
    }
}

template <class F> oj_status forward(const oj_args *args) {
    using T = typename F::T;
    using A = typename F::A;
    oj_norm norm = oj_norm_of(args->p);
    auto x = static_cast<const T *>(args->in[OJ_NORM_X]);
    auto y = static_cast<T *>(args->out[0]);
    oj_norm_rows<A> parameters(args, norm);
    if constexpr (F::PACK > 1) {
        oj_rows<T> rows(args, norm.rows, norm.length);
        oj_dtype dtype = parameters.weight ? parameters.weight.dtype
                         : parameters.bias ? parameters.bias.dtype
                                           : args->dtype;
        if (rows.packs > 0 && norm.inner == 1 && norm.groups == 1 &&
            (!parameters.bias || parameters.bias.dtype == dtype))
            return oj_launch(args->call, dtype == OJ_F32 ? norm_rows<T, float> : norm_rows<T, T>, rows.grid(),
                             rows, parameters, x, y);
    }
    auto tallies = static_cast<oj_tally<A> *>(args->workspace);
    oj_walk walk = oj_walk_rows<F>(norm, OJ_CUT_IF_LONG);
    if (walk.pieces > 1)
        OJ_TRY(
            oj_launch(args->call, oj_measure_pieces<F, false>, walk.grid(), walk, x, norm.centered, tallies));
    return oj_launch(args->call, norm_forward<F>, walk.grid(), walk, parameters, x, tallies, y);
}

template <class F> oj_status plan(const oj_args *args, oj_support *support) {
    using A = typename F::A;
    if (args->call->phase == OJ_BACKWARD) return oj_norm_plan_backward(args, support);
    oj_walk walk = oj_walk_rows<F>(oj_norm_of(args->p), OJ_CUT_IF_LONG);
    support->saved_bytes = walk.lines * sizeof(oj_moments<A>);
    if (walk.pieces > 1) support->workspace_bytes = walk.pieces * walk.lines * sizeof(oj_tally<A>);
    return OJ_OK;
}

} // namespace

#define NORM(name)                                                                                   \
    {                                                                                                \
        name, OJ_BY_FORMAT(oj_norm_run, forward), oj_norm_backward, OJ_BY_FORMAT(oj_norm_run, plan), \
            OJ_ALL_AS_STORED                                                                         \
    }

extern "C" const oj_kernel oj_cuda_norm[] = {
    NORM("layer_norm"), NORM("rms_norm"), NORM("group_norm"), NORM("instance_norm"), {}};
