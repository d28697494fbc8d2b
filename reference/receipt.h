/* What becomes of a ball that a step of a chain has put: later steps read it, and the judge may. */
#ifndef OJ_REFERENCE_RECEIPT_H
#define OJ_REFERENCE_RECEIPT_H

#include "reference/holding.h"
#include "reference/piecewise.h"

/* Of one result of the step. */
typedef struct oj_receipt {
    oj_planes tensor; /* null if no step reads it */
    oj_array shown;   /* optional: the backend's integers, which stand wherever they are right */
    bool is_gradient, has_shape_of_upstream;
    oj_balls upstream;
    /* The judge allows for a rounding to the result's dtype, and for none to a narrower one before it. */
    bool is_judged, is_widened;
    oj_holding holding;
} oj_receipt;

OJ_INLINE_RULE bool oj_holds(oj_ball ball, double value) {
    return oj_is_finite(ball) && fabs(value - ball.v) <= ball.r;
}

OJ_INLINE_RULE oj_ball oj_shown_at(const oj_array *shown, int64_t i) {
    return oj_is_narrow(shown->desc.dtype) ? oj_exact(oj_at(shown, i))
                                           : oj_exact_integer(oj_int_at(shown, i));
}

/* Zero times an infinite slope is NaN step by step, and 0 in a kernel that selects. A sum times such a slope
 * is infinite, and NaN in a kernel that multiplies first. */
OJ_INLINE_RULE bool oj_depends_on_grouping(const oj_receipt *r, int64_t i, oj_ball gradient) {
    if (!r->is_gradient || isfinite(gradient.v)) return false;
    if (isinf(gradient.v)) return r->upstream.planes.v;
    return r->has_shape_of_upstream && oj_holds(oj_read(&r->upstream, i), 0);
}

/* Returns the ball for the judge. */
OJ_INLINE_RULE oj_ball oj_receive(const oj_receipt *r, int64_t i, oj_ball ball) {
    if (oj_depends_on_grouping(r, i, ball)) ball = oj_unspecified();
    bool is_shown = r->shown.data && !oj_is_certain(ball) && oj_holds(ball, oj_at(&r->shown, i));
    if (r->tensor.v) oj_planes_set(&r->tensor, i, is_shown ? oj_shown_at(&r->shown, i) : ball);
    return r->is_judged && r->is_widened ? oj_held(&r->holding, ball) : ball;
}

/* Later steps get the side that the backend shows, or else all of them. Returns a jump mark, or the ball that
 * the judge gets instead. */
OJ_INLINE_RULE oj_ball oj_receive_jump(const oj_receipt *r, int64_t i, const oj_jump *jump) {
    oj_ball ball = jump->sides[0];
    for (int side = 1; side < jump->count; side++) ball = oj_hull(ball, jump->sides[side]);
    if (jump->blurred.r > 0) ball = jump->blurred;
    if (r->is_widened) return oj_receive(r, i, ball);
    for (int side = 0; r->shown.data && side < jump->count; side++)
        if (oj_holds(jump->between ? ball : jump->sides[side], oj_at(&r->shown, i)))
            ball = oj_shown_at(&r->shown, i);
    if (r->tensor.v) oj_planes_set(&r->tensor, i, ball);
    return oj_jump_mark();
}

/* Keeps a ball as stored data, and says whether that is all of it. */
OJ_INLINE_RULE bool oj_store_exactly(const oj_array *stored, int64_t i, oj_ball ball) {
    oj_store(stored->data, stored->desc.dtype, i, ball.v);
    return ball.r == 0 && (oj_at(stored, i) == ball.v || isnan(ball.v));
}

#endif
