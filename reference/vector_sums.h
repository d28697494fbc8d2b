/* The totals of many sums. Those of short ones are taken on vectors. */
#ifndef OJ_REFERENCE_VECTOR_SUMS_H
#define OJ_REFERENCE_VECTOR_SUMS_H

#include "reference/sum.h"

/* Whether the accumulator is f32 and rounds to the nearest. */
static inline bool oj_sums_in_f32(const oj_rounding *how) {
    return how->storage != OJ_F64 && !how->integers && how->sum_huge == how->huge && !how->sum_dropped_bits &&
           how->part_u == 0;
}

/* The same arithmetic, with that known to the compiler. */
static inline oj_rounding oj_as_f32_sums(const oj_rounding *how) {
    return (oj_rounding){OJ_F32, .tiny = how->tiny, .huge = FLT_MAX, .sum_u = how->sum_u,
                         .sum_huge = FLT_MAX};
}

/* oj_sum_total of sums that lie `step` apart. */
void oj_sum_totals(const oj_rounding *how, const oj_sum *sums, int64_t step, int64_t count, oj_planes to);

#endif
