/* The largest or the smallest of some balls, and which of them may be it. */
#ifndef OJ_REFERENCE_PEAK_H
#define OJ_REFERENCE_PEAK_H

#include "reference/integer.h"
#include "reference/reference.h"

/* It starts as {least}. */
typedef struct oj_peak {
    bool least;
    int64_t count, first;  /* of the balls seen, and the first with the extreme value, which a NaN is */
    oj_ball top, tallest;  /* the latter reaches furthest */
    double floor, ceiling; /* the largest lower and upper ends; with `least`, of the negated balls */
    bool inexact;          /* some ball is in doubt */
} oj_peak;

static inline bool oj_beats(const oj_peak *peak, oj_ball x) {
    if (isnan(x.v)) return !isnan(peak->top.v);
    oj_ball low = peak->least ? x : peak->top, high = peak->least ? peak->top : x;
    return low.v < high.v ||
           (low.v == high.v && oj_is_long_integer(x) && oj_integer_of(low) < oj_integer_of(high));
}

static inline void oj_peak_add(oj_peak *peak, oj_ball x) {
    const double height = peak->least ? -x.v : x.v;
    if (peak->count == 0 || oj_beats(peak, x)) {
        peak->top = x;
        peak->first = peak->count;
    }
    if (peak->count == 0 || height - x.r > peak->floor) peak->floor = height - x.r;
    if (peak->count == 0 || height + x.r > peak->ceiling) {
        peak->ceiling = height + x.r;
        peak->tallest = x;
    }
    peak->inexact |= !oj_is_certain(x);
    peak->count++;
}

/* Of at least one ball. */
oj_ball oj_peak_value(const oj_peak *peak);

/* Whether a ball that was added may be the extreme one. */
static inline bool oj_contends(const oj_peak *peak, oj_ball x) {
    if (isnan(peak->top.v)) return isnan(x.v) || oj_is_unspecified(x);
    return (peak->least ? -x.v : x.v) + x.r >= peak->floor;
}

/* Each contender may take any part of the upstream gradient, and the last must take what the others
 * have left. */
typedef struct oj_shares {
    oj_ball whole, left;
    int64_t contenders, to_come;
    bool at_nan;
} oj_shares;

oj_shares oj_share_out(const oj_rounding *how, const oj_peak *peak, int64_t contenders, oj_ball upstream);

/* Puts the gradient of one ball, which is `sign` times its share. The pass `follows`. */
void oj_put_share(oj_ref *ref, int result, int64_t i, oj_shares *shares, bool contends, double sign);

#endif
