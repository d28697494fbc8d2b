/* A team for each line (team.cuh), which scans chunk after chunk: each thread its packs, and then the team
 * the packs' totals. Where the lines are few they are cut, and a first kernel sums each piece. No block
 * waits for another, and the order of the additions is fixed. Backward is the same from the other end. */
#include "cuda/team.cuh"

extern "C" {
#include "ops/cumsum.h"
}

namespace {

/* One number for each of a thread's packs. */
template <class F> struct by_pack {
    typename F::A at[F::PACKS];

    OJ_DEVICE void operator+=(const by_pack &other) {
        OJ_UNROLLED (i, F::PACKS) at[i] += other.at[i];
    }
};

/* Returns the sum over the threads of the team before this one, and leaves the sum over all in `total`. */
template <class F> OJ_DEVICE by_pack<F> scan_team(const oj_walk &walk, by_pack<F> &total) {
    int thread = (int)threadIdx.x, interleave = 1 << walk.interleave_bits,
        threads = interleave << walk.size_bits;
    by_pack<F> before = {};
    for (int mask = interleave; mask < threads && mask < OJ_WARP; mask *= 2) {
        by_pack<F> other = oj_shuffle_xor(total, mask);
        if (thread & mask) before += other;
        total += other;
    }
    if (threads <= OJ_WARP) return before;

    __shared__ by_pack<F> warp_totals[OJ_CUT_THREADS];
    warp_totals[thread] = total;
    __syncthreads();
    total = {};
    for (int other = (thread & -threads) + thread % OJ_WARP; other < (thread & -threads) + threads;
         other += OJ_WARP) {
        if (other == thread) before += total;
        total += warp_totals[other];
    }
    __syncthreads();
    return before;
}

template <class F> OJ_DEVICE void mirror(typename F::held &values) {
    typename F::held given = values;
    OJ_UNROLLED (j, F::HELD) values.at[j] = given.at[F::HELD - 1 - j];
}

/* Returns the carry for the next chunk. */
template <class F, class A> OJ_DEVICE A scan_chunk(const oj_walk &walk, typename F::held &values, A carry) {
    by_pack<F> total;
    OJ_UNROLLED (j, F::HELD) {
        if (j % F::PACK > 0) values.at[j] += values.at[j - 1];
        total.at[j / F::PACK] = values.at[j];
    }
    by_pack<F> before = scan_team(walk, total);
    OJ_UNROLLED (pack, F::PACKS) {
        OJ_UNROLLED (k, F::PACK) values.at[pack * F::PACK + k] += carry + before.at[pack];
        carry += total.at[pack];
    }
    return carry;
}

template <class F, class T = typename F::T, class A = typename F::A>
__global__ void cumsum_pieces(oj_walk walk, const T *__restrict__ from, A *__restrict__ piece_sums) {
    oj_team<F> team(walk);
    A sum = 0;
    for (int64_t c = 0; c < walk.chunks; c++) {
        typename F::held held = team.load(from, team.chunk(c));
        OJ_UNROLLED (j, F::HELD) sum += held.at[j];
    }
    sum = team.sum(sum);
    if (team.leads()) piece_sums[team.piece * walk.lines + team.line] = sum;
}

template <class F, class T = typename F::T, class A = typename F::A>
__global__ void cumsum_scan(oj_walk walk, bool reversed, const T *__restrict__ from, const A *piece_sums,
                            T *__restrict__ to) {
    oj_team<F> team(walk);
    A carry = 0;
    if (walk.pieces > 1) {
        int64_t begin = reversed ? team.piece + 1 : 0, end = reversed ? walk.pieces : team.piece;
        for (int64_t piece = begin + team.member; team.active && piece < end; piece += team.size)
            carry += piece_sums[piece * walk.lines + team.line];
        carry = team.sum(carry);
    }
    if (reversed) team.member = team.size - 1 - team.member;
    for (int64_t c = 0; c < walk.chunks; c++) {
        oj_chunk<F> chunk = team.chunk(reversed ? walk.chunks - 1 - c : c);
        typename F::held held = team.load(from, chunk);
        if (reversed) mirror<F>(held);
        carry = scan_chunk<F>(walk, held, carry);
        if (reversed) mirror<F>(held);
        team.store(to, chunk, held);
    }
}

int64_t run_of(const oj_problem *p) {
    return oj_run_of(oj_cumsum_lines(p));
}

template <class F> oj_status scan(const oj_args *args) {
    using T = typename F::T;
    using A = typename F::A;
    bool reversed = args->call->phase == OJ_BACKWARD;
    auto from = static_cast<const T *>(reversed ? args->grad_y : args->in[OJ_CUMSUM_X]);
    auto to = static_cast<T *>(reversed ? args->grad[OJ_CUMSUM_X] : args->out[0]);
    auto piece_sums = static_cast<A *>(args->workspace);
    oj_walk walk = oj_walk_lines<F>(oj_cumsum_lines(args->p), OJ_CUT_FREELY);
    if (walk.pieces > 1) OJ_TRY(oj_launch(args->call, cumsum_pieces<F>, walk.grid(), walk, from, piece_sums));
    return oj_launch(args->call, cumsum_scan<F>, walk.grid(), walk, reversed, from, piece_sums, to);
}

template <class F> oj_status plan(const oj_args *args, oj_support *support) {
    oj_walk walk = oj_walk_lines<F>(oj_cumsum_lines(args->p), OJ_CUT_FREELY);
    if (walk.pieces > 1) support->workspace_bytes = walk.pieces * walk.lines * sizeof(typename F::A);
    return OJ_OK;
}

using integers = oj_packs_of<oj_word, 1>;

oj_status plan_any(const oj_args *args, oj_support *support) {
    return args->dtype == OJ_I64 ? plan<integers>(args, support) : OJ_BY_FORMAT(run_of, plan)(args, support);
}

} // namespace

extern "C" const oj_kernel oj_cuda_cumsum[] = {
    oj_with_integers(
        {"cumsum", OJ_BY_FORMAT(run_of, scan), OJ_BY_FORMAT(run_of, scan), plan_any, OJ_AS_STORED},
        scan<integers>),
    {},
};
