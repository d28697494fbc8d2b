#include "judge/judge.h"

#include "judge/copies.h"
#include "judge/evaluate.h"
#include "judge/place.h"
#include "judge/tally.h"

#include <inttypes.h>

/* This far beyond a typical limit, a result is a mismatch whatever the worst case might excuse. */
static const double FAR_BEYOND = 3;

/* And this far, the worst case is not worth computing. */
static const double HOPELESS = 128;

/* A few seconds of the scalar reference, by oj_cost_of: on the host, and on a GPU. */
static const double MOST_CONFIRMED = 0x1p33, MOST_CONFIRMED_ON_GPU = 0x1p41;

/* The coherence is known only once all tiles have been seen. It seldom matters, and then they are seen again.
 */
static bool judge_typically(oj_oracle *oracle, const oj_answers *answers, oj_judgement *judgements,
                            oj_error *error) {
    if (!oj_judge_elements(oracle, answers, OJ_TYPICAL, judgements, error)) return false;
    oj_answers again = *answers;
    OJ_FOR_EACH(result, &answers->results) {
        oj_judgement *j = &judgements[result];
        if (j->wrong == j->not_finite || j->coherence == 1) oj_set_remove(&again.results, result);
        j->coherence *= oj_tail_of(answers->arithmetic);
    }
    return !oj_set_any(&again.results) || oj_judge_elements(oracle, &again, OJ_COHERENT, judgements, error);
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

static bool judge(void *context, oj_oracle *oracle, const oj_answers *answers, oj_error *error) {
    oj_judgement *judgements = context;
    oj_arena arena = {0};
    bool ok = judge_typically(oracle, answers, judgements, error);
    oj_answers doubtful = *answers;
    OJ_FOR_EACH(result, &answers->results) {
        oj_judgement *j = &judgements[result];
        decide(j, j->share > HOPELESS);
        if (!j->wrong || j->rule == OJ_RULE_RADIUS) oj_set_remove(&doubtful.results, result);
    }
    if (ok && oj_set_any(&doubtful.results)) {
        oj_judgement *at_worst = OJ_NEW(&arena, oj_judgement, oj_result_count(oracle->p->op));
        ok = oj_judge_elements(oracle, &doubtful, OJ_WORST_CASE, at_worst, error);
        OJ_FOR_EACH(result, &doubtful.results) decide(&judgements[result], at_worst[result].wrong > 0);
    }
    oj_arena_free(&arena);
    return ok;
}

bool oj_judge_unconfirmed(oj_oracle *oracle, const oj_answers *answers, oj_judgement *judgements,
                          oj_error *error) {
    return oj_in_best_place(oracle, answers, judge, judgements, error);
}

typedef struct lone_element {
    int64_t index;
    oj_ball ball;
    bool found;
} lone_element;

static void find_element(void *context, int thread, int result, const oj_tile *tile) {
    (void)thread;
    (void)result;
    lone_element *lone = context;
    for (int64_t k = 0; k < tile->count; k++)
        if (tile->first + k * tile->step == lone->index)
            *lone = (lone_element){lone->index, oj_planes_at(&tile->planes, k), true};
}

bool oj_accepts_worst(const oj_oracle *oracle, const oj_answers *answers, int result, const oj_judgement *j) {
    if (oracle->p->graph || !j->wrong) return false;
    lone_element lone = {j->worst};
    oj_answers one = {answers->got, .arithmetic = answers->arithmetic};
    oj_set_add(&one.results, result);
    oj_error ignored;
    oj_evaluate_answers(oracle, &one, false, &(oj_sink){find_element, NULL, &lone, .means.only = &j->worst},
                        &ignored);
    const oj_array *got = &answers->got[result];
    const double more = answers->resolution ? answers->resolution[result] : 0;
    const double coherence = fmax(j->coherence, oj_tail_of(answers->arithmetic));
    return lone.found &&
           oj_share_of(oj_as_judged(lone.ball, more, coherence), got->desc.dtype, oj_at(got, j->worst)) <= 1;
}

static bool is_on_host(const oj_oracle *oracle, const oj_array *got) {
    bool on_gpu = got->on_gpu;
    for (int i = 0; i < oracle->p->op->input_count; i++) on_gpu |= oracle->in[i].on_gpu;
    for (int i = 0; i < oracle->p->op->output_count; i++) on_gpu |= oracle->upstream[i].on_gpu;
    return !on_gpu;
}

/* The scalar reference is the definition. Where it is affordable, it decides all that an engine's balls fail:
 * on the host, or else compiled for the GPU. So it does at any cost once it disagrees on the worst element.
 */
static bool judge_and_confirm(oj_oracle *oracle, const oj_answers *answers, oj_judgement *judgements,
                              oj_error *error) {
    oj_engine_use *use = oracle->means.engine;
    if (!oj_judge_unconfirmed(oracle, answers, judgements, error)) return false;
    if (!use || !use->used) return true;
    oj_answers failed = *answers;
    OJ_FOR_EACH(result, &answers->results) {
        judgements[result].engine = use->used;
        if (judgements[result].verdict == OJ_PASS) oj_set_remove(&failed.results, result);
    }
    if (!oj_set_any(&failed.results)) return true;
    const double cost = oj_cost_of(oracle->p);
    oj_engine_use serial = {use->least_flops, .serial = true};
    oj_oracle scalar = *oracle;
    scalar.arena = NULL;
    scalar.means.engine = cost <= MOST_CONFIRMED ? NULL : &serial;
    if (scalar.means.engine && !(use->used_cublas && cost <= MOST_CONFIRMED_ON_GPU)) {
        OJ_FOR_EACH(result, &answers->results)
        if (!is_on_host(oracle, &answers->got[result]) ||
            !oj_accepts_worst(oracle, answers, result, &judgements[result]))
            oj_set_remove(&failed.results, result);
        if (!oj_set_any(&failed.results)) return true;
        serial.least_flops = INFINITY;
    }
    if (!oj_judge_unconfirmed(&scalar, &failed, judgements, error)) return false;
    OJ_FOR_EACH(result, &failed.results) judgements[result].engine = serial.used;
    return true;
}

/* Operands seldom repeat, so they are searched for that only where it might change a verdict. */
bool oj_judge(oj_oracle *oracle, const oj_answers *answers, oj_judgement *judgements, oj_error *error) {
    if (!judge_and_confirm(oracle, answers, judgements, error)) return false;
    OJ_FOR_EACH(result, &answers->results) {
        const oj_judgement *j = &judgements[result];
        if (j->verdict == OJ_PASS || j->share > HOPELESS) continue;
        oj_oracle with_copies = *oracle;
        with_copies.arena = NULL;
        with_copies.copies =
            oj_find_copies(oracle, oj_phase_of(oracle->p->op, result), &answers->got[result]);
        with_copies.values =
            j->wrong ? 0 : oj_count_values(oracle, answers->arithmetic, &answers->got[result]);
        if (!with_copies.copies && !with_copies.values) continue;
        oj_answers one = *answers;
        one.results = (oj_set){0};
        oj_set_add(&one.results, result);
        if (!judge_and_confirm(&with_copies, &one, judgements, error)) return false;
    }
    return true;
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
