/* Whether a half-precision result is the exact one, cut off where it should be rounded. That loses half a
 * step on average, as a rounded statistic may; but a statistic's error is relative, and cannot match the cut
 * in every part of a binade. */
#ifndef OJ_JUDGE_CUTS_H
#define OJ_JUDGE_CUTS_H

#include "reference/reference.h"

/* It starts as {0}. */
typedef struct oj_cuts {
    int64_t cut;    /* elements that equal the cut value, where the nearest is another */
    int64_t others; /* those that do not equal it */
    int64_t slight; /* those that do, and have lost a smaller share than any that is `cut` */
    uint64_t parts; /* a bit for each 64th of a binade in which one was cut */
} oj_cuts;

/* The best relative error matches the cut in 11 elements of 12. The kernel's own f32 roundings move about
 * one in 1,000 across a step. */
enum { OJ_CUT_FOR_EACH_OTHER = 50 };

/* Beyond this many `others` the answer is no, whatever else comes. */
OJ_INLINE_RULE int64_t oj_most_uncut(const oj_desc *desc) {
    return oj_count(desc) / OJ_CUT_FOR_EACH_OTHER;
}

OJ_INLINE_RULE void oj_add_to_cuts(oj_cuts *cuts, oj_dtype dtype, double got, oj_ball ball) {
    if (!isfinite(ball.v + ball.r) || oj_is_jump_mark(ball)) return;
    double half = oj_half_ulp(dtype, ball.v), lost = fabs(ball.v) - got * copysign(1.0, ball.v);
    if (!(lost >= 0 && lost < 2 * half)) {
        cuts->others++;
    } else if (lost > half) {
        cuts->cut++;
        cuts->parts |= UINT64_C(1) << (oj_double_bits(ball.v) >> 46 & 63);
    } else {
        cuts->slight += lost > 0 && 2 * lost < fabs(ball.v) * oj_half_ulp(dtype, 1);
    }
}

/* Several threads may call it at once. */
void oj_cuts_add(oj_cuts *cuts, const oj_array *got, const oj_tile *tile);

bool oj_is_cut_off(const oj_cuts *cuts);

#endif
