/* Any number of sums of any length, as oj_sum_add makes them.
 *
 * A part of a long sum starts its serial run from the true partial sum. What an addition loses depends on the
 * term and on the accumulator's last place, so the parts together lose what one run does while that stays in
 * the true sum's binade. A run that has stalled loses whole terms either way. */
#ifndef OJ_ENGINE_SUMS_CUH
#define OJ_ENGINE_SUMS_CUH

#include "engine/fold.cuh"

struct oj_sum_fold {
    using state = oj_sum;

    struct lead {
        double value, anchor;
        uint64_t signs;
    };

    __device__ static lead lead_of(const oj_sum &sum) {
        return {sum.value, sum.terms.anchor, sum.terms.signs};
    }

    /* A part is no shorter than `signs`. */
    __device__ static lead then(const lead &a, const lead &b) {
        return {a.value + b.value, b.anchor != 0 ? b.anchor : a.anchor, b.signs};
    }

    __device__ static oj_sum resumed(const oj_rounding *how, const lead &before) {
        oj_sum first = {}, sum = {};
        oj_sum_add(how, &first, oj_exact(before.value));
        sum.value = first.value;
        sum.serial = first.serial;
        sum.terms.anchor = before.anchor;
        sum.terms.signs = before.signs;
        return sum;
    }

    __device__ static oj_sum moved(const oj_rounding *how, oj_sum sum, double value, double serial) {
        const double next = sum.value + value, taken = next - sum.value;
        sum.serial += serial;
        if (how->storage == OJ_F64) sum.serial += (sum.value - (next - taken)) + (value - taken);
        sum.value = next;
        return sum;
    }

    __device__ static oj_sum since(const oj_rounding *how, const oj_sum &end, const oj_sum &start) {
        return moved(how, end, -start.value, -start.serial);
    }

    __device__ static oj_sum joined(const oj_rounding *how, oj_sum a, const oj_sum &b) {
        a.squares += b.squares;
        a.peak = oj_most(a.peak, b.peak);
        a.r += b.r;
        a.s2 += b.s2;
        a.e += b.e;
        a.not_finite += b.not_finite;
        a.terms.count += b.terms.count;
        a.terms.zeros += b.terms.zeros;
        a.terms.magnitude += b.terms.magnitude;
        a.terms.equal += b.terms.equal;
        a.terms.alike += b.terms.alike;
        a.terms.periodic += b.terms.periodic;
        return moved(how, a, b.value, b.serial);
    }
};

extern template void oj_scan_leads<oj_sum_fold>(oj_sum_fold::lead *, int64_t, int64_t);
extern template void oj_join_parts<oj_sum_fold>(oj_rounding, const oj_sum *, int64_t, int64_t, oj_sum *);

struct oj_sum_adder {
    oj_rounding how;

    __device__ void operator()(oj_sum &sum, oj_ball term) const { oj_sum_add(&how, &sum, term); }
};

template <class F> oj_terms<F, oj_sum_adder> oj_summed(const oj_rounding &how, F term) {
    return {term, {how}};
}

/* The `count` sums from `first` on, whose terms are `[=] __device__(int64_t sum, int64_t k) { return ball;
 * }`.
 */
template <class F> void oj_add_up(const oj_walk &walk, int64_t first, int64_t count, F term, oj_sum *to) {
    oj_fold<oj_sum_fold>(walk, first, count, oj_summed(walk.how, term), to);
}

/* oj_sum_total of each. */
void oj_total_sums(const oj_rounding *how, const oj_sum *sums, int64_t count, const oj_planes &to);

/* How many sums to take at once. */
inline int64_t oj_sums_at_once(int64_t count) {
    return oj_min(oj_at_once(count, 2 * (sizeof(oj_sum) + sizeof(oj_ball))), 1 << 20);
}

/* Puts a result, if it is wanted, each of whose elements is the sum of `length` such terms. */
template <class F> void oj_put_sums(oj_ref *ref, int result, int64_t length, F term) {
    if (!oj_wants(ref, result)) return;
    const oj_walk walk = oj_walk_of(ref, oj_count(oj_result_desc(ref->p, result)), length);
    const int64_t at_once = oj_sums_at_once(walk.lines);
    oj_scratch scratch;
    oj_sum *sums = scratch.room<oj_sum>(at_once);
    oj_gpu_tile tile = {0, 0, scratch.planes(at_once)};
    for (; tile.first < walk.lines && oj_goes_on(ref, (double)tile.first / walk.lines);
         tile.first += at_once) {
        tile.count = oj_min(walk.lines - tile.first, at_once);
        oj_add_up(walk, tile.first, tile.count, term, sums);
        oj_total_sums(ref->how, sums, tile.count, tile.planes);
        oj_put_tile(ref, result, tile);
    }
}

/* One sum by a warp, inside a kernel of its own. Each term is a part. It starts as {}. */
struct oj_warp_sum {
    oj_sum own;
    double value, anchor; /* the same in all lanes */
    unsigned count, signs;

    /* All lanes call it, with the next terms in their order; past the end, with an exact 0. */
    __device__ void add(const oj_rounding *how, oj_ball term) {
        const unsigned lane = threadIdx.x % OJ_WARP, earlier = (1U << lane) - 1;
        const double v = isfinite(term.v) ? term.v : 0;
        double upto = v;
#pragma unroll
        for (unsigned distance = 1; distance < OJ_WARP; distance *= 2) {
            const double other = __shfl_up_sync(~0U, upto, distance);
            if (lane >= distance) upto += other;
        }
        const bool counts = isfinite(term.v) && fabs(v) + term.r != 0;
        const unsigned counted = __ballot_sync(~0U, counts);
        const unsigned anchors = __ballot_sync(~0U, counts && (count + __popc(counted & earlier)) % 16 == 0);
        const double recent = __shfl_sync(~0U, fabs(v), 31 - __clz((anchors & earlier) | 1));
        const oj_sum start = oj_sum_fold::resumed(
            how, {value + (upto - v), anchors & earlier ? recent : anchor, (uint64_t)signs << 62});
        oj_sum end = start;
        oj_sum_add(how, &end, term);
        own = oj_sum_fold::joined(how, own, oj_sum_fold::since(how, end, start));
        value += __shfl_sync(~0U, upto, OJ_WARP - 1);
        if (anchors) anchor = __shfl_sync(~0U, fabs(v), 31 - __clz(anchors));
        count += __popc(counted);
        signs = signs << 1 | (signbit(v) != 0);
    }

    /* All lanes call it, and get the same. Its zeros are not counted, since some lie past the end. */
    __device__ oj_sum whole(const oj_rounding *how) const {
        oj_sum all = oj_merge_warp(
            own, [=](const oj_sum &a, const oj_sum &b) { return oj_sum_fold::joined(how, a, b); });
        all.terms.zeros = 0;
        return all;
    }
};

#endif
