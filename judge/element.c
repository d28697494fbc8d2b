#include "judge/element.h"

#include <float.h>

OJ_RULE void oj_accepted_range(oj_ball ball, oj_dtype dtype, double *low, double *high) {
    *low = oj_round_to(dtype, ball.v - ball.r);
    *high = oj_round_to(dtype, ball.v + ball.r);
}

OJ_RULE double oj_share_of(oj_ball ball, oj_dtype dtype, double got) {
    if (oj_is_unspecified(ball)) return 0;
    if (isnan(ball.v)) return isnan(got) ? 0 : INFINITY;
    double low, high;
    oj_accepted_range(ball, dtype, &low, &high);
    bool accepted = low <= got && got <= high; /* which NaN is not */
    if (!isfinite(got) || !isfinite(ball.v) || !(ball.r > 0)) return accepted ? 0 : INFINITY;
    double share = (fabs(got - ball.v) - oj_rounding_reach(dtype, got, ball.v)) / ball.r;
    return accepted ? fmin(fmax(share, 0), 1) : fmax(share, 1 + DBL_EPSILON);
}

OJ_RULE double oj_share_at_jump(const oj_jump *jump, double more, oj_dtype dtype, double got, oj_ball *side) {
    *side = oj_widen(jump->sides[0], more);
    double best = oj_share_of(*side, dtype, got);
    for (int i = 1; i < jump->count; i++) {
        oj_ball other = oj_widen(jump->sides[i], more);
        double share = oj_share_of(other, dtype, got);
        if (share < best || (share == best && fabs(got - other.v) < fabs(got - side->v))) {
            best = share;
            *side = other;
        }
    }
    if (!jump->between) return best;
    oj_ball a = jump->sides[0], b = jump->sides[1];
    if (!(fmin(a.v, b.v) <= got && got <= fmax(a.v, b.v))) return best;
    *side = oj_widen(oj_around(got, fmax(a.r, b.r)), more);
    return 0;
}
