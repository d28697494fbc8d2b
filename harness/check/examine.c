#include "harness/check/examine.h"

#include "harness/case/bits.h"
#include "harness/check/explain.h"
#include "harness/check/faults.h"

static bool same_text(const char *a, const char *b) {
    return a == b || (a && b && strcmp(a, b) == 0);
}

/* Files the finding under an earlier one of its kind, from the first run or from the same probe. What two
 * probes find has two causes, as a rule. */
static bool is_repeat(oj_result *result, oj_finding *finding) {
    for (oj_finding *old = result->findings; old; old = old->next) {
        if (old->verdict < finding->verdict || old->fault != finding->fault || old->phase != finding->phase ||
            !same_text(old->tensor, finding->tensor) || !same_text(old->step, finding->step) ||
            (old->probe && old->probe != finding->probe))
            continue;
        oj_finding **end = &old->again;
        while (*end) end = &(*end)->next;
        *end = finding;
        return true;
    }
    return false;
}

bool oj_record(oj_trial *t, oj_finding *finding) {
    if (t->check->aborted || is_repeat(t->check->result, finding)) return false;
    oj_result_add(t->check->result, finding);
    oj_dump_trial(t, finding);
    const oj_settings *settings = t->check->settings;
    if (settings->witness) settings->witness(settings->witness_context, t->oracle, finding);
    return true;
}

oj_trial oj_trial_again(const oj_trial *t, oj_arena *arena) {
    oj_trial again = *t;
    again.arena = arena;
    int count = oj_result_count(t->oracle->p->op);
    again.got = OJ_NEW(arena, oj_array, count);
    again.judgements = OJ_NEW(arena, oj_judgement, count);
    return again;
}

bool oj_examine_support(oj_trial *t) {
    oj_finding *fault = oj_trial_query(t);
    if (fault) oj_record(t, fault);
    return !fault;
}

/* Null where the trial gets through `phase` or the backend declines it. */
static oj_finding *run_through(oj_trial *t, oj_phase phase) {
    oj_finding *fault = oj_trial_query(t);
    if (fault || t->declined[phase]) return fault;
    fault = oj_trial_run(t, OJ_FORWARD);
    return fault || phase == OJ_FORWARD || t->declined[phase] ? fault : oj_trial_run(t, OJ_BACKWARD);
}

/* A device does not say which address was bad. If wide margins make the error go away, it was a fence. */
static void classify_bad_address(const oj_trial *t, oj_finding *fault) {
    oj_arena scratch = {0};
    oj_trial roomy = oj_trial_again(t, &scratch);
    roomy.setup.margins = true;
    oj_finding *other = run_through(&roomy, fault->phase);
    bool breached = other && other->fault == OJ_FAULT_OUT_OF_BOUNDS;
    if (breached || (!roomy.declined[fault->phase] && (!other || other->fault == OJ_FAULT_UNWRITTEN))) {
        fault->fault = OJ_FAULT_OUT_OF_BOUNDS;
        fault->tensor = breached ? other->tensor : NULL;
        fault->message =
            oj_format(t->check->records, "%s (%s)",
                      breached ? other->message : "a read beyond a tensor's ends", fault->message);
    }
    oj_arena_free(&scratch);
}

static bool changes_with(const oj_trial *t, oj_patterns patterns, int result) {
    oj_arena scratch = {0};
    oj_trial other = oj_trial_again(t, &scratch);
    other.setup.patterns = patterns;
    bool changes = false;
    if (!run_through(&other, oj_phase_of(t->oracle->p->op, result)) && other.got[result].data &&
        oj_check_to_host(t->check, &other.got[result], 1, &scratch)) {
        int64_t worst = t->judgements[result].worst;
        double before = oj_at(&t->got[result], worst), after = oj_at(&other.got[result], worst);
        changes = isnan(before) ? !isnan(after) : before != after;
    }
    oj_arena_free(&scratch);
    return changes;
}

/* Poison and canaries that a kernel reads come out as NaN, or as any integer. If the wrong element
 * changes with one of them, the mismatch is a fault. */
static void classify_mismatch(const oj_trial *t, int result, oj_finding *finding) {
    const oj_patterns *now = &t->setup.patterns, *other = &oj_finite_patterns;
    if (!finding->worst || (oj_is_floating(t->got[result].desc.dtype) && !isnan(finding->worst->value)))
        return;
    if (changes_with(t, (oj_patterns){other->poison, now->input_canary, now->output_canary}, result))
        finding->fault = OJ_FAULT_UNWRITTEN;
    else if (!t->check->aborted &&
             changes_with(t, (oj_patterns){now->poison, other->input_canary, other->output_canary}, result))
        finding->fault = OJ_FAULT_OUT_OF_BOUNDS;
    else
        return;
    finding->verdict = OJ_FAULT;
    finding->message = oj_format(t->check->records, "%s depends on memory %s", finding->tensor,
                                 finding->fault == OJ_FAULT_UNWRITTEN
                                     ? "that nothing had written: a result, the saved state or the workspace"
                                     : "outside the elements of a tensor");
}

/* Those of a phase's results whose bits are not those of the first run. */
static oj_set changed_results(const oj_trial *t, oj_phase phase, const oj_trial *first) {
    oj_set results = oj_trial_results(t, phase);
    OJ_FOR_EACH(i, &results)
    if (first->got[i].data && oj_same_bits(&t->got[i], &first->got[i])) oj_set_remove(&results, i);
    return results;
}

/* The results that need judging. One that follows the others is settled only if they all are. */
static oj_set unsettled(const oj_trial *t, oj_phase phase, const oj_trial *first) {
    oj_set results = oj_trial_results(t, phase);
    if (!first || first->oracle != t->oracle ||
        (first->support[phase].arithmetic & ~t->support[phase].arithmetic))
        return results;
    oj_set open = changed_results(t, phase, first), following = oj_oracle_following(t->oracle);
    oj_set_intersect(&following, &results);
    if (!oj_set_any(&following)) return open;
    oj_set followed = changed_results(t, OJ_FORWARD, first);
    if (oj_set_any(&open) || oj_set_any(&followed)) oj_set_unite(&open, &following);
    return open;
}

static bool report(oj_trial *t, const oj_answers *answers, int result) {
    oj_check *check = t->check;
    if (!oj_check_to_host(check, &t->got[result], 1, t->arena)) return false;
    oj_finding *finding = oj_trial_sign(
        t, oj_finding_of(check->records, t->oracle->p->op, result, &t->got[result], &t->judgements[result]));
    if (is_repeat(check->result, finding)) return true;
    if (finding->verdict == OJ_MISMATCH) classify_mismatch(t, result, finding);
    if (oj_record(t, finding)) oj_explain(check, t->oracle, answers, result, &t->judgements[result], finding);
    return !finding->fault;
}

bool oj_examine_results(oj_trial *t, oj_phase phase, const oj_trial *first) {
    oj_check *check = t->check;
    /* Gradients are computed from what forward stored, so they inherit its arithmetic. */
    unsigned arithmetic = t->support[OJ_FORWARD].arithmetic | t->support[phase].arithmetic;
    oj_answers answers = {.got = t->got, .results = unsettled(t, phase, first), .arithmetic = arithmetic};
    check->result->arithmetic |= arithmetic;
    if (check->settings->unjudged) {
        check->result->weak = "its values were not judged";
        return true;
    }
    check->result->backward |= phase == OJ_BACKWARD;
    if (oj_set_any(&answers.results) && !oj_judge(t->oracle, &answers, t->judgements, check->error))
        check->aborted = true;
    bool sound = true;
    OJ_FOR_EACH(i, &answers.results) {
        if (!sound || check->aborted) break;
        check->result->bound_share = fmax(check->result->bound_share, oj_bound_share(&t->judgements[i]));
        if (!first) oj_check_count(check, &t->got[i].desc, &t->judgements[i]);
        if (t->judgements[i].verdict != OJ_PASS) sound = report(t, &answers, i);
    }
    return sound && !check->aborted;
}

static bool has_nan(const oj_trial *t, oj_array *array) {
    if (!oj_check_to_host(t->check, array, 1, t->arena)) return true;
    for (int64_t i = 0; i < oj_count(&array->desc); i++)
        if (isnan(oj_at(array, i))) return true;
    return false;
}

/* A call that wrote where it should not has given its results all the same, and they may be wrong too. But
 * poison in a result is only the other end of a write that went astray. */
static bool left_results(const oj_trial *t, const oj_finding *fault) {
    oj_set results = oj_trial_results(t, fault->phase);
    OJ_FOR_EACH(i, &results)
    if (!t->got[i].data || (fault->fault == OJ_FAULT_OUT_OF_BOUNDS && has_nan(t, &t->got[i]))) return false;
    return fault->fault == OJ_FAULT_INPUT_MODIFIED || fault->fault == OJ_FAULT_OUT_OF_BOUNDS;
}

bool oj_examine(oj_trial *t, oj_phase phase, const oj_trial *first) {
    oj_check *check = t->check;
    oj_finding *fault = oj_trial_run(t, phase);
    if (!fault) return t->declined[phase] || oj_examine_results(t, phase, first);
    if (t->bad_address && !check->aborted && !check->device_lost) classify_bad_address(t, fault);
    oj_record(t, fault);
    return !check->aborted && !check->settings->terse && left_results(t, fault) &&
           oj_examine_results(t, phase, first) && fault->fault == OJ_FAULT_INPUT_MODIFIED;
}
