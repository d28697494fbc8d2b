/* How each element goes into the judgement of its result, on the host or the GPU. */
#ifndef OJ_JUDGE_WEIGH_H
#define OJ_JUDGE_WEIGH_H

#include "judge/element.h"
#include "judge/judge.h"

/* A result, and how its balls are widened: see oj_as_judged. */
typedef struct oj_gauge {
    oj_array got;
    double more, coherence;
} oj_gauge;

/* Of equal shares the first element's stands, however the work was split. */
OJ_INLINE_RULE void oj_note_share(oj_judgement *j, double share, int64_t i, oj_ball ball) {
    if (share < j->share || (share == j->share && i >= j->worst)) return;
    j->share = share;
    j->worst = i;
    j->ball = ball;
}

OJ_INLINE_RULE void oj_note_magnitude(oj_judgement *j, oj_ball ball) {
    if (fabs(ball.v) > j->magnitude && isfinite(ball.v) && ball.r < INFINITY) j->magnitude = fabs(ball.v);
}

OJ_INLINE_RULE void oj_note_wrong(oj_judgement *j, oj_ball ball, double got) {
    j->wrong++;
    if (isfinite(got) && isfinite(ball.v))
        j->error = fmax(j->error, fabs(got - ball.v));
    else
        j->not_finite++;
}

/* An element that is inside its ball by more than the worst so far cannot change the judgement, and nearly
 * all are. Each comparison is false for a NaN. */
OJ_ALWAYS_INLINE void oj_weigh_ball(oj_judgement *j, const oj_gauge *g, oj_dtype dtype, int64_t i,
                                    oj_ball ball) {
    oj_note_magnitude(j, ball);
    ball = oj_as_judged(ball, g->more, g->coherence);
    if (!j->rejects_zero) j->rejects_zero = ball.v != 0 && oj_share_of(ball, dtype, 0) > 1;
    double got = oj_load(g->got.data, dtype, i), error = fabs(got - ball.v),
           room = oj_least(j->share, 1) * ball.r;
    if (ball.r < INFINITY && (error <= room || error - oj_rounding_reach(dtype, got, ball.v) < room)) return;
    j->unspecified += oj_is_unspecified(ball);
    double share = oj_share_of(ball, dtype, got);
    if (share > 1) oj_note_wrong(j, ball, got);
    oj_note_share(j, share, i, ball);
}

/* Then, for i64: doubles cannot tell these apart. */
OJ_INLINE_RULE void oj_weigh_long_integer(oj_judgement *j, const oj_gauge *g, int64_t i, oj_ball ball) {
    int64_t got = oj_int_at(&g->got, i);
    if (g->more != 0 || !oj_is_long_integer(ball) || (double)got != ball.v || got == oj_integer_of(ball))
        return;
    oj_note_wrong(j, ball, ball.v);
    oj_note_share(j, INFINITY, i, ball);
}

OJ_INLINE_RULE void oj_weigh_jump(oj_judgement *j, const oj_gauge *g, int64_t i, const oj_jump *jump) {
    const oj_dtype dtype = g->got.desc.dtype;
    oj_ball side;
    j->rejects_zero = j->rejects_zero || oj_share_at_jump(jump, g->more, dtype, 0, &side) > 1;
    double got = oj_at(&g->got, i), share = oj_share_at_jump(jump, g->more, dtype, got, &side);
    j->at_jumps++;
    oj_note_magnitude(j, side);
    if (share > 1) oj_note_wrong(j, side, got);
    oj_note_share(j, share, i, side);
}

/* On the host: oj_weigh_ball and oj_weigh_long_integer for each ball that is no jump mark. */
void oj_weigh_tile(oj_judgement *j, const oj_gauge *g, const oj_tile *tile);

/* Adds what was found of some other elements. */
OJ_INLINE_RULE void oj_add_judgement(oj_judgement *sum, const oj_judgement *part) {
    sum->wrong += part->wrong;
    sum->not_finite += part->not_finite;
    sum->error = fmax(sum->error, part->error);
    sum->magnitude = fmax(sum->magnitude, part->magnitude);
    sum->at_jumps += part->at_jumps;
    sum->unspecified += part->unspecified;
    sum->rejects_zero |= part->rejects_zero;
    oj_note_share(sum, part->share, part->worst, part->ball);
}

#endif
