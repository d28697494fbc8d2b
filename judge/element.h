/* One value against one ball. */
#ifndef OJ_JUDGE_ELEMENT_H
#define OJ_JUDGE_ELEMENT_H

#include "reference/deviation.h"

/* How far from `got`, toward `target`, values still round to it. It is 0 for f64, in which the
 * balls themselves are rounded, and for integers. */
OJ_INLINE_RULE double oj_rounding_reach(oj_dtype dtype, double got, double target) {
    if (dtype == OJ_F64 || !oj_is_floating(dtype)) return 0;
    const oj_dtype_info *info = &oj_dtypes[dtype];
    uint64_t bits = oj_double_bits(fabs(got));
    bits -=
        got != 0 && (got > 0) == (target < got); /* toward zero from a power of two, steps are half as long */
    int exponent = (int)(bits >> 52), lowest = info->min_exponent + 1023;
    return oj_bits_double((uint64_t)((exponent > lowest ? exponent : lowest) - info->digits) << 52);
}

/* The ball with the radius that an element is held to: the typical one, and `more`. */
OJ_INLINE_RULE oj_ball oj_as_judged(oj_ball ball, double more, double coherence) {
    if (ball.s2 > 0) ball.r = oj_typical_radius(ball, coherence);
    if (isfinite(ball.v)) ball.r += more;
    return ball;
}

/* The ends of the ball, rounded to the dtype. */
OJ_RULE void oj_accepted_range(oj_ball ball, oj_dtype dtype, double *low, double *high);

/* The error of `got` beyond its own rounding, over the radius. It is at most 1 exactly where the
 * value is accepted, and infinite for a wrong NaN or infinity, or where the radius is 0. */
OJ_RULE double oj_share_of(oj_ball ball, oj_dtype dtype, double got);

/* The same for the side that suits `got` best, which is stored in `side`. `more` widens each. */
OJ_RULE double oj_share_at_jump(const oj_jump *jump, double more, oj_dtype dtype, double got, oj_ball *side);

#endif
