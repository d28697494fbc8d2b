#include "judge/judge.h"

#include "base/parallel.h"
#include "judge/element.h"

#include <inttypes.h>
#include <stdlib.h>

/* The worst-case radius alone would accept 0 for a sum of a million terms. */
static const double MOST_TYPICAL_RADII = 128;

/* A thread's judgements, by result, are made when it first needs them. */
typedef struct tally {
    const oj_answers *answers;
    int result_count;
    oj_judgement *threads[OJ_MAX_THREADS];
} tally;

static oj_judgement *judgement_of(tally *t, int thread, int result) {
    if (!t->threads[thread])
        t->threads[thread] = oj_lengthen(NULL, 0, (size_t)t->result_count, sizeof(oj_judgement));
    return &t->threads[thread][result];
}

/* Of equal shares the first element's stands, however the work was split. */
static void note_share(oj_judgement *j, double share, int64_t i, oj_ball ball) {
    if (share < j->share || (share == j->share && i >= j->worst)) return;
    j->share = share;
    j->worst = i;
    j->ball = ball;
}

static inline void note_magnitude(oj_judgement *j, oj_ball ball) {
    if (fabs(ball.v) > j->magnitude && isfinite(ball.v) && ball.r < INFINITY) j->magnitude = fabs(ball.v);
}

static void note_wrong(oj_judgement *j, oj_ball ball, double got) {
    j->wrong++;
    if (isfinite(got) && isfinite(ball.v))
        j->error = fmax(j->error, fabs(got - ball.v));
    else
        j->not_finite++;
}

static void weigh(oj_judgement *j, int64_t i, oj_ball ball, oj_dtype dtype, double got) {
    j->unspecified += oj_is_unspecified(ball);
    double share = oj_share_of(ball, dtype, got);
    if (share > 1) note_wrong(j, ball, got);
    note_share(j, share, i, ball);
}

/* An element that is inside its ball by more than the worst so far cannot change the judgement,
 * and nearly all are. Each comparison is false for a NaN. */
static inline void weigh_all(oj_judgement *j, const void *data, oj_dtype dtype, double more, oj_tile tile) {
    double limit = j->share < 1 ? j->share : 1;
    for (int64_t k = 0, i = tile.first; k < tile.count; k++, i += tile.step) {
        oj_ball ball = oj_planes_at(&tile.planes, k);
        if (oj_is_jump_mark(ball)) continue;
        note_magnitude(j, ball);
        if (more > 0) ball = oj_widen(ball, more);
        double got = oj_load(data, dtype, i), error = fabs(got - ball.v), room = limit * ball.r;
        if (ball.r < INFINITY && (error <= room || error - oj_rounding_reach(dtype, got, ball.v) < room))
            continue;
        weigh(j, i, ball, dtype, got);
        limit = j->share < 1 ? j->share : 1;
    }
}

/* Doubles cannot tell these apart. */
static void weigh_long_integers(oj_judgement *j, const int64_t *got, oj_tile tile) {
    for (int64_t k = 0, i = tile.first; k < tile.count; k++, i += tile.step) {
        oj_ball ball = oj_planes_at(&tile.planes, k);
        if (!oj_is_long_integer(ball) || (double)got[i] != ball.v || got[i] == oj_integer_of(ball)) continue;
        note_wrong(j, ball, ball.v);
        note_share(j, INFINITY, i, ball);
    }
}

static void judge_tile(void *context, int thread, int result, const oj_tile *tile) {
    tally *t = context;
    oj_judgement *j = judgement_of(t, thread, result);
    const oj_array *got = &t->answers->got[result];
    double more = t->answers->resolution ? t->answers->resolution[result] : 0;
    if (got->desc.dtype == OJ_F32)
        weigh_all(j, got->data, OJ_F32, more, *tile);
    else
        weigh_all(j, got->data, got->desc.dtype, more, *tile);
    if (got->desc.dtype == OJ_I64 && more == 0) weigh_long_integers(j, got->data, *tile);
    for (int64_t k = 0; k < tile->count && !j->rejects_zero; k++) {
        oj_ball ball = oj_planes_at(&tile->planes, k);
        j->rejects_zero = !oj_is_jump_mark(ball) && ball.v != 0 &&
                          oj_share_of(oj_widen(ball, more), got->desc.dtype, 0) > 1;
    }
}

static void judge_jump(void *context, int thread, int result, int64_t i, const oj_jump *jump) {
    tally *t = context;
    oj_judgement *j = judgement_of(t, thread, result);
    const oj_array *got = &t->answers->got[result];
    double more = t->answers->resolution ? t->answers->resolution[result] : 0;
    oj_ball side;
    j->rejects_zero = j->rejects_zero || oj_share_at_jump(jump, more, got->desc.dtype, 0, &side) > 1;
    double share = oj_share_at_jump(jump, more, got->desc.dtype, oj_at(got, i), &side);
    j->at_jumps++;
    note_magnitude(j, side);
    if (share > 1) note_wrong(j, side, oj_at(got, i));
    note_share(j, share, i, side);
}

static bool judge_once(oj_oracle *oracle, const oj_answers *answers, bool worst, oj_judgement *judgements,
                       oj_error *error) {
    tally t = {answers, oj_result_count(oracle->p->op)};
    bool ok = oj_oracle_visit(oracle, answers, worst, &(oj_sink){judge_tile, judge_jump, &t}, error);
    OJ_FOR_EACH(result, &answers->results) {
        oj_judgement *sum = &judgements[result];
        *sum = (oj_judgement){0};
        for (int thread = 0; thread < OJ_MAX_THREADS; thread++) {
            if (!t.threads[thread]) continue;
            const oj_judgement *part = &t.threads[thread][result];
            sum->wrong += part->wrong;
            sum->not_finite += part->not_finite;
            sum->error = fmax(sum->error, part->error);
            sum->magnitude = fmax(sum->magnitude, part->magnitude);
            sum->at_jumps += part->at_jumps;
            sum->unspecified += part->unspecified;
            sum->rejects_zero |= part->rejects_zero;
            note_share(sum, part->share, part->worst, part->ball);
        }
    }
    for (int thread = 0; thread < OJ_MAX_THREADS; thread++) free(t.threads[thread]);
    return ok;
}

bool oj_judge(oj_oracle *oracle, const oj_answers *answers, oj_judgement *judgements, oj_error *error) {
    if (!judge_once(oracle, answers, false, judgements, error)) return false;
    oj_answers doubtful = *answers;
    OJ_FOR_EACH(result, &answers->results) {
        oj_judgement *j = &judgements[result];
        if (j->wrong) j->verdict = j->share > MOST_TYPICAL_RADII ? OJ_MISMATCH : OJ_IMPRECISE;
        if (j->verdict != OJ_IMPRECISE) oj_set_remove(&doubtful.results, result);
    }
    if (!oj_set_any(&doubtful.results)) return true;
    oj_arena arena = {0};
    oj_judgement *at_worst = OJ_NEW(&arena, oj_judgement, oj_result_count(oracle->p->op));
    bool ok = judge_once(oracle, &doubtful, true, at_worst, error);
    OJ_FOR_EACH(result, &doubtful.results)
    if (at_worst[result].wrong) judgements[result].verdict = OJ_MISMATCH;
    oj_arena_free(&arena);
    return ok;
}

oj_finding *oj_finding_of(oj_arena *arena, const oj_op *op, int result, const oj_array *got,
                          const oj_judgement *judgement) {
    oj_element *worst = OJ_NEW(arena, oj_element, 1);
    *worst = (oj_element){.rank = got->desc.rank,
                          .value = oj_at(got, judgement->worst),
                          .expected = judgement->ball.v,
                          .share = judgement->share};
    oj_unravel(&got->desc, judgement->worst, worst->index);
    oj_accepted_range(judgement->ball, got->desc.dtype, &worst->low, &worst->high);

    oj_finding *finding = OJ_NEW(arena, oj_finding, 1);
    *finding = (oj_finding){.verdict = judgement->verdict,
                            .phase = oj_phase_of(op, result),
                            .op = op->name,
                            .tensor = oj_result_name(arena, op, result),
                            .count = judgement->wrong,
                            .total = oj_count(&got->desc),
                            .not_finite = judgement->not_finite,
                            .error = judgement->error / (judgement->magnitude ? judgement->magnitude : 1),
                            .worst = worst};
    finding->message = oj_format(arena, "%s is %s", finding->tensor,
                                 finding->verdict == OJ_MISMATCH
                                     ? "wrong beyond rounding"
                                     : "outside the typical bound, though rounding could explain it");
    if (got->desc.dtype == OJ_I64 && oj_is_long_integer(judgement->ball))
        finding->message =
            oj_format(arena, "%s holds %" PRId64 ", expected %" PRId64, finding->tensor,
                      oj_load_int(got->data, OJ_I64, judgement->worst), oj_integer_of(judgement->ball));
    return finding;
}
