#include "judge/judge.h"

#include "base/parallel.h"
#include "judge/cuts.h"
#include "judge/element.h"

#include <inttypes.h>
#include <stdlib.h>

/* This far beyond a typical limit, a result is a mismatch whatever the worst case might excuse. */
static const double FAR_BEYOND = 3;

/* And this far, the worst case is not worth computing. */
static const double HOPELESS = 128;

/* A few seconds of the scalar reference. */
static const double MOST_FLOPS_CONFIRMED = 0x1p32;

/* A thread's judgements, by result, are made when it first needs them. */
typedef struct tally {
    const oj_answers *answers;
    int result_count;
    bool worst;
    const oj_judgement *earlier; /* by result, for their coherence; null in the first pass */
    const oj_moments *moments;   /* by result, in the first pass */
    oj_cuts *cuts;               /* likewise */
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
static inline void weigh_all(oj_judgement *j, const void *data, oj_dtype dtype, double more, double coherence,
                             oj_tile tile) {
    double limit = j->share < 1 ? j->share : 1;
    for (int64_t k = 0, i = tile.first; k < tile.count; k++, i += tile.step) {
        oj_ball ball = oj_planes_at(&tile.planes, k);
        if (oj_is_jump_mark(ball)) continue;
        note_magnitude(j, ball);
        ball = oj_as_judged(ball, more, coherence);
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
    double coherence = t->worst ? INFINITY : t->earlier ? t->earlier[result].coherence : 1;
    if (got->desc.dtype == OJ_F32)
        weigh_all(j, got->data, OJ_F32, more, coherence, *tile);
    else
        weigh_all(j, got->data, got->desc.dtype, more, coherence, *tile);
    if (t->moments) oj_moments_add(&t->moments[result], tile, more);
    if (t->cuts && more == 0) oj_cuts_add(&t->cuts[result], got, tile);
    if (got->desc.dtype == OJ_I64 && more == 0) weigh_long_integers(j, got->data, *tile);
    for (int64_t k = 0; k < tile->count && !j->rejects_zero; k++) {
        oj_ball ball = oj_planes_at(&tile->planes, k);
        j->rejects_zero = !oj_is_jump_mark(ball) && ball.v != 0 &&
                          oj_share_of(oj_as_judged(ball, more, coherence), got->desc.dtype, 0) > 1;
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

/* Judges each element. */
static bool judge_once(oj_oracle *oracle, tally t, oj_judgement *judgements, oj_error *error) {
    const oj_answers *answers = t.answers;
    t.result_count = oj_result_count(oracle->p->op);
    bool ok = oj_oracle_visit(oracle, answers, t.worst, &(oj_sink){judge_tile, judge_jump, &t}, error);
    OJ_FOR_EACH(result, &answers->results) {
        oj_judgement *sum = &judgements[result];
        *sum = t.earlier ? (oj_judgement){.coherence = t.earlier[result].coherence,
                                          .excess = t.earlier[result].excess,
                                          .cut = t.earlier[result].cut}
                         : (oj_judgement){0};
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

/* The coherence is known only once all tiles have been seen. It seldom matters, and then they are seen again.
 */
static bool judge_typically(oj_oracle *oracle, const oj_answers *answers, oj_judgement *judgements,
                            oj_arena *arena, oj_error *error) {
    oj_moments *moments = OJ_NEW(arena, oj_moments, oj_result_count(oracle->p->op));
    OJ_FOR_EACH(result, &answers->results) moments[result] = oj_moments_new(arena, &answers->got[result]);
    oj_cuts *cuts = OJ_NEW(arena, oj_cuts, oj_result_count(oracle->p->op));
    if (!judge_once(oracle, (tally){answers, .moments = moments, .cuts = cuts}, judgements, error))
        return false;
    oj_answers again = *answers;
    OJ_FOR_EACH(result, &answers->results) {
        oj_judgement *j = &judgements[result];
        j->excess = oj_test_moments(&moments[result], &j->coherence);
        j->cut = oj_is_cut_off(&cuts[result]) ? cuts[result].cut : 0;
        if (j->wrong == j->not_finite || j->coherence == 1) oj_set_remove(&again.results, result);
    }
    return !oj_set_any(&again.results) ||
           judge_once(oracle, (tally){&again, .earlier = judgements}, judgements, error);
}

static void decide(oj_judgement *j, bool beyond_radius) {
    j->rule = beyond_radius         ? OJ_RULE_RADIUS
              : j->cut              ? OJ_RULE_CUT
              : j->excess.share > 1 ? j->excess.rule
              : j->wrong            ? OJ_RULE_ELEMENT
                                    : OJ_NO_RULE;
    j->verdict = beyond_radius || j->cut || oj_bound_share(j) > FAR_BEYOND ? OJ_MISMATCH
                 : j->rule                                                 ? OJ_IMPRECISE
                                                                           : OJ_PASS;
}

static bool judge(oj_oracle *oracle, const oj_answers *answers, oj_judgement *judgements, oj_error *error) {
    oj_arena arena = {0};
    bool ok = judge_typically(oracle, answers, judgements, &arena, error);
    oj_answers doubtful = *answers;
    OJ_FOR_EACH(result, &answers->results) {
        oj_judgement *j = &judgements[result];
        decide(j, j->share > HOPELESS);
        if (!j->wrong || j->rule == OJ_RULE_RADIUS) oj_set_remove(&doubtful.results, result);
    }
    if (ok && oj_set_any(&doubtful.results)) {
        oj_judgement *at_worst = OJ_NEW(&arena, oj_judgement, oj_result_count(oracle->p->op));
        ok = judge_once(oracle, (tally){&doubtful, .worst = true}, at_worst, error);
        OJ_FOR_EACH(result, &doubtful.results) decide(&judgements[result], at_worst[result].wrong > 0);
    }
    oj_arena_free(&arena);
    return ok;
}

/* The scalar reference is the definition. Where it is affordable, it decides all that an engine's balls fail.
 */
bool oj_judge(oj_oracle *oracle, const oj_answers *answers, oj_judgement *judgements, oj_error *error) {
    if (!judge(oracle, answers, judgements, error)) return false;
    if (!oracle->engine || !oracle->engine->used) return true;
    oj_answers failed = *answers;
    OJ_FOR_EACH(result, &answers->results) {
        judgements[result].by_engine = true;
        if (judgements[result].verdict == OJ_PASS) oj_set_remove(&failed.results, result);
    }
    if (!oj_set_any(&failed.results) || oj_flops(oracle->p) > MOST_FLOPS_CONFIRMED) return true;
    oj_oracle scalar = *oracle;
    scalar.arena = NULL;
    scalar.engine = NULL;
    return judge(&scalar, &failed, judgements, error);
}

static const char *message_of(oj_arena *arena, const char *tensor, const oj_array *got,
                              const oj_judgement *j) {
    if (got->desc.dtype == OJ_I64 && oj_is_long_integer(j->ball))
        return oj_format(arena, "%s holds %" PRId64 ", expected %" PRId64, tensor,
                         oj_load_int(got->data, OJ_I64, j->worst), oj_integer_of(j->ball));
    if (j->rule == OJ_RULE_CUT)
        return oj_format(arena, "%s is biased: it is rounded toward zero, not to the nearest", tensor);
    oj_text text = {0};
    oj_text_add(&text, "%s is %s", tensor,
                j->rule == OJ_RULE_RADIUS ? "wrong beyond rounding"
                : j->rule == OJ_RULE_BIAS ? "biased"
                                          : "too far off");
    /* Sums of clamped errors say nothing of their size. */
    bool in_words = j->excess.share > 1 && !j->excess.clamped &&
                    j->share * OJ_DEVIATIONS * j->coherence < OJ_MOST_DEVIATIONS;
    bool by_element = !in_words && j->rule != OJ_RULE_RADIUS && j->wrong;
    if (in_words || by_element) oj_text_add(&text, ": ");
    if (in_words)
        oj_describe_excess(&text, &j->excess, &got->desc);
    else if (by_element)
        oj_text_add(&text, "an element's error is %.3g times the most that a right kernel's reaches",
                    j->share);
    return oj_text_finish(&text, arena);
}

static const oj_element *worst_of(oj_arena *arena, const oj_array *got, const oj_judgement *j) {
    oj_element *worst = OJ_NEW(arena, oj_element, 1);
    *worst = (oj_element){
        .rank = got->desc.rank, .value = oj_at(got, j->worst), .expected = j->ball.v, .share = j->share};
    oj_unravel(&got->desc, j->worst, worst->index);
    oj_accepted_range(j->ball, got->desc.dtype, &worst->low, &worst->high);
    return worst;
}

/* Where no element is wrong by itself, those that failed together are counted, and the one nearest to its
 * bound gives the error. */
oj_finding *oj_finding_of(oj_arena *arena, const oj_op *op, int result, const oj_array *got,
                          const oj_judgement *j) {
    const char *tensor = oj_result_name(arena, op, result);
    double error = j->wrong ? j->error : fabs(oj_at(got, j->worst) - j->ball.v);
    oj_finding *finding = OJ_NEW(arena, oj_finding, 1);
    *finding = (oj_finding){.verdict = j->verdict,
                            .rule = j->rule,
                            .phase = oj_phase_of(op, result),
                            .op = op->name,
                            .tensor = tensor,
                            .message = message_of(arena, tensor, got, j),
                            .count = j->wrong ? j->wrong
                                     : j->cut ? j->cut
                                              : j->excess.count,
                            .total = oj_count(&got->desc),
                            .not_finite = j->not_finite,
                            .error = error / (j->magnitude ? j->magnitude : 1),
                            .worst = j->wrong ? worst_of(arena, got, j) : NULL};
    return finding;
}
