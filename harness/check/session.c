#include "harness/check/session.h"

#include "base/parallel.h"
#include "harness/check/trial.h"
#include "judge/place.h"

/* Results of more bytes are not kept for the differential view. */
static const size_t MOST_COMPARED_BYTES = (size_t)256 << 20;
/* Each check is set against at most this many, or a case's labels would cost their number squared. */
static const size_t MOST_COMPARED = 16;

typedef struct visit {
    oj_session *session;
    const oj_recipe *recipe;
    oj_case_data case_data;
    oj_arena *records;
    oj_error *error;
    const oj_outcome **outcomes; /* the first of each backend */
    const oj_result **their_results;
    size_t outcome_count;
    bool is_lost; /* the case's tensors, with the GPU that they lay on */
} visit;

static void add_option(oj_text *text, const char *name, const char *value) {
    oj_text_add(text, " --%s ", name);
    oj_text_add_shell_word(text, value);
}

const char *oj_session_command(const oj_session *session, const oj_case *c, const oj_target *target,
                               const oj_case *earlier, const char *earlier_id, oj_arena *arena) {
    const oj_settings *settings = &session->settings;
    if (!c->path || (earlier && !earlier->path)) return NULL;
    oj_text text = {0};
    oj_arena words = {0};
    oj_text_add(&text, "opjudge run");
    const char *paths[] = {earlier && strcmp(earlier->path, c->path) != 0 ? earlier->path : NULL, c->path};
    for (int i = paths[0] ? 0 : 1; i < 2; i++) {
        oj_text_add(&text, *paths[i] == '-' ? " ./" : " ");
        oj_text_add_shell_word(&text, paths[i]);
    }
    const char *backend = target->backend ? target->backend->pool.spec.name : OJ_OBSERVED;
    /* A program, too, has some variants only on request. */
    bool on_request = target->backend && oj_is_on_request(&target->backend->pool, target->variant);
    bool by_name = *target->variant && (earlier ? on_request : on_request || c->step_count > 1);
    const char *variant = earlier ? "*" : target->variant;
    add_option(&text, "backend", by_name ? oj_format(&words, "%s/%s", backend, variant) : backend);
    for (size_t i = 0; i < session->define_count; i++) add_option(&text, "define", session->defines[i]);
    if (earlier) add_option(&text, "filter", earlier_id);
    add_option(&text, "filter", target->id);
    if (earlier) oj_text_add(&text, " --jobs 1");
    if (settings->seed) oj_text_add(&text, " --seed %llu", (unsigned long long)settings->seed);
    if (settings->limits.timeout != OJ_DEFAULT_TIMEOUT)
        oj_text_add(&text, " --timeout %g", settings->limits.timeout);
    if (settings->probes != OJ_ALL_PROBES) oj_text_add(&text, " --probes %s", settings->probes ? "" : "none");
    for (int probe = 1; probe < OJ_PROBE_COUNT && settings->probes != OJ_ALL_PROBES; probe++)
        if (settings->probes & OJ_BIT(probe))
            oj_text_add(&text, "%s%s", settings->probes & (OJ_BIT(probe) - 1) ? "," : "",
                        oj_probe_names[probe]);
    if (c->large || (earlier && earlier->large)) oj_text_add(&text, " --large");
    for (const char *const *word = session->repeat_options; word && *word; word++) {
        oj_text_add(&text, " ");
        oj_text_add_shell_word(&text, *word);
    }
    oj_arena_free(&words);
    return oj_text_finish(&text, arena);
}

static bool blame_earlier(const visit *v, const oj_target *victim, const oj_past_check *culprit,
                          oj_finding *fault) {
    oj_arena arena = {0};
    oj_case c;
    bool made = culprit->recipe.make(culprit->recipe.context, culprit->recipe.number, &arena, &c, v->error);
    if (made) {
        oj_late_fault *late = OJ_NEW(v->records, oj_late_fault, 1);
        late->id = oj_format(v->records, "%s%s@%s%s%s", c.name, c.combination, victim->name,
                             *culprit->variant ? "/" : "", culprit->variant);
        late->command = oj_session_command(v->session, v->case_data.c, victim, &c, late->id, v->records);
        late->backend = victim->name;
        late->variant = culprit->variant;
        late->recipe = culprit->recipe;
        late->finding = fault;
        fault->message =
            oj_format(v->records, "it damaged the worker, and in a later %s %s", fault->op, fault->message);
        fault->op = c.step_count == 1 ? c.steps[0].problem.op->name : "steps";
        fault->step = fault->tensor = fault->setup = NULL;
        fault->probe = OJ_NO_PROBE;
        fault->surfaced_in = victim->id;
        late->next = v->session->late_faults;
        while (!atomic_compare_exchange_weak(&v->session->late_faults, &late->next, late)) {
        }
    }
    oj_arena_free(&arena);
    return made;
}

static void mark_known(const visit *v, const oj_target *target, oj_result *result) {
    if (v->session->known && result->findings)
        oj_known_mark(v->session->known, result, target->backend ? target->backend->pool.versions : "");
}

static void confirm(const visit *v, const oj_target *target, oj_check *check, size_t history) {
    oj_result *result = check->result;
    mark_known(v, target, result);
    const oj_pool *pool = &target->backend->pool;
    const oj_variants *listed = oj_pool_variants(pool, v->case_data.c->steps[0].problem.op);
    /* A worker takes up to seconds to replace. Once a finding that it outlives has come back in a fresh
     * one, the next of that kind in that operator are taken at their word. */
    atomic_bool never = false,
                *confirmed = listed->listed
                                 ? &target->backend->confirmed[listed - pool->variants][result->fault]
                                 : &never;
    bool survived = !check->worker_replaced;
    bool was_alone = history == 0 && (result->fault == OJ_FAULT_TIMEOUT || !result->fault);
    if (check->settings->limits.mode == OJ_IN_PROCESS) return; /* there is no fresh worker to be had */
    if (check->settings->unconfirmed || result->known || was_alone || (survived && *confirmed)) return;

    const oj_finding *before = result->findings;
    oj_past_check culprit;
    oj_finding *fault = oj_confirm(check, history, &culprit);
    if (fault && !check->aborted) check->aborted = !blame_earlier(v, target, &culprit, fault);
    if (survived && !fault && result->findings != before) *confirmed = true;
}

/* A device has few workers, so the reference is computed before one is taken, where it is sure to be needed.
 */
static bool compute_ahead(const visit *v, const oj_pool *pool) {
    const oj_case *c = v->case_data.c;
    if (v->session->settings.unjudged) return true;
    if (!pool->profile.device_count || c->expect_reject || c->step_count > 1 || *pool->profile.fallback)
        return true;
    return !oj_pool_variants(pool, c->steps[0].problem.op)->listed ||
           oj_suits_gpu(&c->steps[0].problem, v->case_data.home.on_gpu) ||
           oj_oracle_prepare(&v->case_data.calls[0]->given, pool->profile.arithmetic, v->error);
}

static bool is_known_to_damage(const visit *v, const oj_pool *pool, const oj_result *result) {
    return v->session->known && result->verdict != OJ_UNSUPPORTED && pool->limits.mode != OJ_IN_PROCESS &&
           oj_known_may_damage(v->session->known, result, pool->versions);
}

static void run_on_backend(const visit *v, const oj_target *target, oj_check *check) {
    check->aborted = !compute_ahead(v, &target->backend->pool);
    if (check->aborted) return;
    check->worker = oj_pool_acquire(&target->backend->pool);
    size_t history = oj_run_first(check);
    bool failed = check->result->fault || check->result->verdict == OJ_MISMATCH;
    if (failed && !check->aborted) confirm(v, target, check, history);
    if (is_known_to_damage(v, &target->backend->pool, check->result))
        oj_process_stop(&check->worker->process);
    oj_remember(check, v->recipe);
    oj_pool_release(check->worker);
}

/* Each backend is set against the first variant of those before it; its own other variants are only
 * where their verdicts differ. */
static bool compare(visit *v, oj_check *check, bool keep) {
    oj_result *result = check->result;
    bool any = check->outcome.got;
    for (size_t i = 0; any && i < v->outcome_count; i++) {
        const oj_result *theirs = v->their_results[i];
        if (theirs->backend == result->backend && theirs->verdict == result->verdict) continue;
        const int count = oj_result_count(v->case_data.c->steps[0].problem.op);
        if (!oj_check_to_host(check, check->outcome.got, count, check->tensors) ||
            !oj_check_to_host(check, v->outcomes[i]->got, count, &v->case_data.arena) ||
            !oj_compare_outcomes(&result->differences, v->records, &v->case_data.calls[0]->given,
                                 &check->outcome, v->outcomes[i], v->error))
            return false;
    }
    if (!any || !keep) return true;
    oj_outcome *kept = OJ_NEW(&v->case_data.arena, oj_outcome, 1);
    *kept = check->outcome;
    v->outcomes[v->outcome_count] = kept;
    v->their_results[v->outcome_count++] = result;
    return true;
}

static bool worth_keeping(const visit *v, const oj_target *target) {
    const oj_problem *p = &v->case_data.c->steps[0].problem;
    size_t bytes = 0;
    for (int i = 0; i < oj_result_count(p->op); i++) bytes += oj_bytes(oj_judged_desc(p, i));
    bool has_one = v->outcome_count && v->their_results[v->outcome_count - 1]->backend == target->name;
    return !has_one && v->outcome_count < MOST_COMPARED && v->case_data.c->step_count == 1 &&
           bytes <= MOST_COMPARED_BYTES;
}

static bool claims_a_step(const oj_pool *pool, const oj_case *c) {
    for (int s = 0; s < c->step_count; s++)
        if (oj_pool_variants(pool, c->steps[s].problem.op)->listed) return true;
    return false;
}

static bool run_target(visit *v, const oj_target *target, const char *case_name, oj_result *result) {
    const oj_case *c = v->case_data.c;
    double started = oj_seconds();
    *result = (oj_result){.id = target->id,
                          .case_name = case_name,
                          .op = c->steps[0].name ? "steps" : c->steps[0].problem.op->name,
                          .backend = target->name,
                          .variant = *target->variant ? target->variant : NULL};
    if (v->is_lost) {
        result->verdict = OJ_UNSUPPORTED;
        result->reason = "not run, since the check before it lost the GPU";
        return true;
    }
    oj_arena tensors = {0};
    bool keep = worth_keeping(v, target);
    oj_check check = {.settings = &v->session->settings,
                      .case_data = &v->case_data,
                      .variant = target->variant,
                      .result = result,
                      .records = v->records,
                      .tensors = keep ? &v->case_data.arena : &tensors,
                      .outcome.backend = target->id + strlen(c->name) + strlen(c->combination) + 1,
                      .error = v->error};
    if (target->backend)
        run_on_backend(v, target, &check);
    else
        oj_check_observation(&check, target->observation);
    result->unclaimed =
        result->verdict == OJ_UNSUPPORTED && target->backend && !claims_a_step(&target->backend->pool, c);
    v->is_lost = check.device_lost && v->case_data.home.on_gpu;
    bool ok = !check.aborted && (v->is_lost || compare(v, &check, keep));
    oj_arena_free(&tensors);
    if (result->findings) result->command = oj_session_command(v->session, c, target, NULL, NULL, v->records);
    mark_known(v, target, result);
    result->seconds = oj_seconds() - started;
    return ok;
}

static bool all_reach_gpu(const oj_target *targets, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (targets[i].backend && !oj_pool_lends_slots(&targets[i].backend->pool)) return false;
    return true;
}

bool oj_session_check(oj_session *session, const oj_case *c, const oj_recipe *recipe, oj_arena *records,
                      oj_results *results, oj_error *error) {
    size_t count;
    const oj_target *targets = oj_session_targets(session, c, records, &count);
    *results = (oj_results){OJ_NEW(records, oj_result, count), 0};
    if (!count) return true;
    visit v = {session, recipe, {.c = c, .seed = session->settings.seed}, records, error};
    v.case_data.reused = count > 1 || (targets[0].backend && targets[0].backend->pool.profile.device_count);
    v.outcomes = OJ_NEW(&v.case_data.arena, const oj_outcome *, count);
    v.their_results = OJ_NEW(&v.case_data.arena, const oj_result *, count);
    if (all_reach_gpu(targets, count))
        v.case_data.home = oj_home_for(c, &session->settings, targets[0].backend);
    bool filled = oj_case_data_fill(&v.case_data, session->settings.probes, error);
    const char *case_name = oj_copy_text(records, c->name);
    while (filled && results->count < count &&
           run_target(&v, &targets[results->count], case_name, &results->items[results->count]))
        results->count++;
    oj_arena_free(&v.case_data.arena);
    return results->count == count;
}

oj_session oj_session_view(const oj_session *session, const char *const *filters, size_t count) {
    return (oj_session){.settings = session->settings,
                        .known = session->known,
                        .filters = filters,
                        .filter_count = count,
                        .defines = session->defines,
                        .define_count = session->define_count,
                        .repeat_options = session->repeat_options,
                        .backends = session->backends,
                        .backend_count = session->backend_count,
                        .labels = session->labels,
                        .named = session->named};
}

bool oj_session_declines(const oj_session *session, const oj_case *c, const oj_target *target) {
    oj_arena arena = {0};
    oj_error error;
    oj_worker *worker = oj_pool_acquire(&target->backend->pool);
    oj_check check = {&session->settings,
                      &(oj_case_data){.c = c},
                      worker,
                      target->variant,
                      &(oj_result){.id = target->id},
                      &arena,
                      &arena,
                      .error = &error};
    oj_trial t = oj_trial_new(&check, 0, &(oj_oracle){.p = &c->steps[0].problem}, &arena);
    bool declines = !oj_trial_query(&t) && t.declined[OJ_FORWARD];
    oj_pool_release(worker);
    oj_arena_free(&arena);
    return declines;
}
