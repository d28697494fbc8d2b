/* A team for each row (team.cuh), which reads it once if it fits in registers. Long rows that are too few
 * to fill the GPU are cut, and a first kernel measures the pieces. */
#include "cuda/norm.cuh"

namespace {

/* Forward keeps only x. In a half type it holds twice as many packs, and so as many bytes as in f32. */
template <class F> struct forward_format : F {
    using part = F;
    static constexpr int PARTS = sizeof(typename F::T) == 2 && F::PACK > 1 ? 2 : 1;
    static constexpr int PACKS = PARTS * F::PACKS, HELD = PARTS * F::HELD,
                         LARGEST_TEAM = OJ_LARGEST_TEAM / PARTS;
    static constexpr int RESIDENT_THREADS =
        PARTS > 1 ? 768 : OJ_LARGEST_TEAM; /* at 80 registers each, or 64 */
    using held = oj_pack<typename F::A, HELD>;
};

/* The parameters come in parts, for want of registers. */
template <class F, class A>
OJ_DEVICE void transform(typename F::held &held, const oj_norm_rows<A> &rows, int64_t row,
                         oj_chunk<F> chunk) {
    using P = typename F::part;
    OJ_UNROLLED (part, F::PARTS) {
        int first = part * P::HELD, offset = chunk.offset(first);
        oj_chunk<P> own = {chunk.first + offset, chunk.step, chunk.left - offset};
        if (rows.weight) {
            typename P::held weight = rows.spread(rows.weight, row, own);
            OJ_UNROLLED (j, P::HELD) held.at[first + j] *= weight.at[j];
        }
        if (rows.bias) {
            typename P::held bias = rows.spread(rows.bias, row, own);
            OJ_UNROLLED (j, P::HELD) held.at[first + j] += bias.at[j];
        }
    }
}

template <class F, class T = typename F::T, class A = typename F::A>
__global__ void __launch_bounds__(F::RESIDENT_THREADS)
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
        transform(held, rows, team.line, chunk);
        team.store(y, chunk, held);
    }
}

template <class Given> oj_status forward(const oj_args *args) {
    using F = forward_format<Given>;
    using T = typename F::T;
    using A = typename F::A;
    oj_norm norm = oj_norm_of(args->p);
    auto x = static_cast<const T *>(args->in[OJ_NORM_X]);
    auto tallies = static_cast<oj_tally<A> *>(args->workspace);
    oj_walk walk = oj_walk_rows<F>(norm, OJ_CUT_IF_LONG);
    if (walk.pieces > 1)
        OJ_TRY(
            oj_launch(args->call, oj_measure_pieces<F, false>, walk.grid(), walk, x, norm.centered, tallies));
    return oj_launch(args->call, norm_forward<F>, walk.grid(), walk, oj_norm_rows<A>(args, norm), x, tallies,
                     static_cast<T *>(args->out[0]));
}

template <class Given> oj_status plan(const oj_args *args, oj_support *support) {
    using F = forward_format<Given>;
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
            OJ_AS_STORED                                                                             \
    }

extern "C" const oj_kernel oj_cuda_norm[] = {
    NORM("layer_norm"), NORM("rms_norm"), NORM("group_norm"), NORM("instance_norm"), {}};
