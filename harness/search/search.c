/* The search. By count, the operators take turns and every call runs, so the outcome depends on
 * the seed alone. By time, the next call goes to the operator that has had the least of it. */
#include "harness/search/fuzz.h"

#include "base/parallel.h"
#include "harness/plan/plan.h"
#include "harness/worker/interrupt.h"

/* From ASKED_FROM elements a backend is asked before the data is made. */
enum { ASKED_FROM = 1 << 12, MOST_REPLAYED = 256 };

/* The n-th call in a row that no backend runs is charged n times this many seconds. So an operator
 * that is always declined fades out, and one that is seldom taken does not. */
static const double IDLE_CHARGE = 2e-4;
/* Of an operator's share of the time, what may go to replacing one backend's workers. */
static const double MOST_LOST_SHARE = 0.3;
/* The start of the replacement falls to a later check, so this much is assumed at least. */
static const double HOST_START_SECONDS = 0.02, DEVICE_START_SECONDS = 1;

typedef struct shared {
    oj_fuzzer *f;
    pthread_mutex_t lock;
    pthread_cond_t memory_freed;
    double started;
    int64_t taken;
    size_t memory_used;
    bool over, failed;
    oj_error *error;
} shared;

/* One call on its way. */
typedef struct call {
    oj_op_search *op_search;
    int64_t number;
    oj_arena arena;
    oj_draft draft;
    oj_case c;
    oj_target *targets;
    size_t target_count;
    oj_results results;
    const oj_late_fault *late_faults;
} call;

static bool remake(const void *op_search, int64_t number, oj_arena *arena, oj_case *c, oj_error *error) {
    oj_draft s;
    if (!oj_generate(&((const oj_op_search *)op_search)->source, number, arena, &s, error)) return false;
    *c = oj_draft_case(arena, &s);
    return true;
}

static oj_op_search *take_search(shared *s) {
    oj_fuzzer *f = s->f;
    if (s->over || oj_interruption() || (f->count && s->taken == f->count) ||
        (f->seconds && oj_seconds() - s->started >= f->seconds))
        return NULL;
    oj_op_search *op_search = &f->searches[s->taken++ % f->search_count];
    for (oj_op_search *other = f->searches; !f->count && other < f->searches + f->search_count; other++)
        if (other->charge < op_search->charge) op_search = other;
    return op_search;
}

static oj_backend_stats *stats_of(const oj_fuzzer *f, const oj_op_search *op_search, const char *backend) {
    oj_backend_stats *stats = op_search->stats;
    while (stats < op_search->stats + f->session->backend_count - 1 &&
           strcmp(stats->counts.backend, backend) != 0)
        stats++;
    return stats;
}

/* Calls like those that have killed the worker wait, while that has taken too much of the time. */
static bool must_wait(const shared *s, const oj_backend_stats *stats, oj_traits traits) {
    double share = (oj_seconds() - s->started) / s->f->search_count;
    return !s->f->count && stats->deaths > 1 && oj_has_traits(traits, stats->deadly) &&
           stats->lost_seconds > MOST_LOST_SHARE * share;
}

static void pass_over_deadly(const shared *s, call *k) {
    oj_traits traits = oj_traits_of(&k->draft, OJ_PROBE_LAYOUT);
    size_t kept = 0;
    for (size_t i = 0; i < k->target_count; i++) {
        oj_backend_stats *stats = stats_of(s->f, k->op_search, k->targets[i].name);
        if (must_wait(s, stats, traits))
            stats->counts.passed_over++;
        else
            k->targets[kept++] = k->targets[i];
    }
    k->target_count = kept;
}

static bool run_call(const oj_fuzzer *f, call *k, oj_error *error) {
    const char **ids = OJ_NEW(&k->arena, const char *, k->target_count);
    oj_result *all = OJ_NEW(&k->arena, oj_result, k->target_count);
    size_t taken = 0, declined = 0;
    bool asks = oj_problem_elements(&k->draft.problem) >= ASKED_FROM;
    for (const oj_target *t = k->targets; t < k->targets + k->target_count; t++) {
        if (asks && oj_session_declines(f->session, &k->c, t))
            all[declined++] = (oj_result){.backend = t->name, .verdict = OJ_UNSUPPORTED};
        else
            ids[taken++] = t->id;
    }
    oj_session session = oj_session_view(f->session, ids, taken);
    session.settings.terse = true;
    session.settings.most_replayed = MOST_REPLAYED;
    oj_results ran = {0};
    bool ok = !taken || oj_session_check(&session, &k->c, &(oj_recipe){remake, k->op_search, k->number},
                                         &k->arena, &ran, error);
    for (size_t i = 0; i < ran.count; i++) all[declined + i] = ran.items[i];
    k->results = (oj_results){all, declined + ran.count};
    k->late_faults = session.late_faults;
    return ok;
}

static void note_death(const oj_fuzzer *f, oj_backend_stats *stats, const call *k, const oj_result *result) {
    const oj_finding *fault = result->findings;
    while (fault && !fault->signal && fault->fault != OJ_FAULT_CRASH && fault->fault != OJ_FAULT_TIMEOUT &&
           fault->fault != OJ_FAULT_DEVICE_ERROR && fault->fault != OJ_FAULT_OUT_OF_BOUNDS)
        fault = fault->next;
    if (!fault) return;
    bool on_device = f->session->backends[stats - k->op_search->stats].pool.profile.device_count;
    oj_traits traits = oj_traits_of(&k->draft, fault->probe);
    stats->deadly = stats->deaths++ ? stats->deadly & traits : traits;
    stats->lost_seconds += result->seconds + (on_device ? DEVICE_START_SECONDS : HOST_START_SECONDS);
}

static oj_cluster *note_finding(shared *s, const oj_op_search *op_search, int64_t number,
                                const oj_draft *draft, oj_result *result) {
    oj_fuzzer *f = s->f;
    oj_cluster *cluster = oj_add_hit(f, op_search, number, draft, result);
    f->totals.failed++;
    stats_of(f, op_search, result->backend)->counts.failed++;
    s->over |= f->fail_fast && oj_result_fails(result);
    if (cluster && cluster->count == 1) f->progress(f->context, f, result);
    return cluster;
}

static bool note_late_fault(shared *s, call *k, const oj_late_fault *late) {
    const oj_op_search *op_search = late->recipe.context;
    oj_draft culprit;
    if (!oj_generate(&op_search->source, late->recipe.number, &k->arena, &culprit, s->error)) return false;
    oj_result *result = OJ_NEW(&k->arena, oj_result, 1);
    *result = (oj_result){late->id, culprit.name, op_search->source.op->name, late->backend,
                          *late->variant ? late->variant : NULL};
    oj_result_add(result, late->finding);
    oj_goal goal = oj_goal_of(s->f->session, result, late->finding);
    if (s->f->session->known) oj_known_mark(s->f->session->known, result, goal.backend->pool.versions);
    oj_cluster *cluster = note_finding(s, op_search, late->recipe.number, &culprit, result);
    if (!cluster) return false;
    cluster->victim = k->op_search;
    cluster->victim_number = k->number;
    return true;
}

static void account(shared *s, call *k, double seconds) {
    oj_fuzzer *f = s->f;
    bool ran = false, kept = false;
    for (oj_result *result = k->results.items; result < k->results.items + k->results.count; result++) {
        oj_backend_stats *stats = stats_of(f, k->op_search, result->backend);
        bool declined = result->verdict == OJ_UNSUPPORTED;
        stats->counts.checks++;
        stats->counts.declined += declined;
        f->totals.checks++;
        f->totals.declined += declined;
        ran |= !declined;
        note_death(f, stats, k, result);
        if (result->findings && note_finding(s, k->op_search, k->number, &k->draft, result)) kept = true;
    }
    for (const oj_late_fault *late = k->late_faults; late; late = late->next)
        kept |= note_late_fault(s, k, late);
    k->op_search->idle_calls = ran ? 0 : k->op_search->idle_calls + 1;
    k->op_search->charge += seconds + IDLE_CHARGE * (double)k->op_search->idle_calls;
    f->totals.calls += k->results.count > 0;
    f->progress(f->context, f, NULL);
    if (kept) oj_keep_records(f, &k->arena);
}

/* Entered and left with the lock held. */
static bool make_and_run(shared *s, call *k, oj_error *error) {
    double started = oj_seconds();
    pthread_mutex_unlock(&s->lock);
    bool ok = oj_generate(&k->op_search->source, k->number, &k->arena, &k->draft, error);
    if (ok) {
        k->c = oj_draft_case(&k->arena, &k->draft);
        k->targets = oj_session_targets(s->f->session, &k->c, &k->arena, &k->target_count);
    }
    pthread_mutex_lock(&s->lock);
    if (!ok) return false;
    pass_over_deadly(s, k);
    size_t memory = oj_case_memory(&k->c);
    while (s->memory_used && s->memory_used + memory > s->f->memory)
        pthread_cond_wait(&s->memory_freed, &s->lock);
    s->memory_used += memory;

    pthread_mutex_unlock(&s->lock);
    ok = run_call(s->f, k, error) || oj_fail_in(error, "%s", k->c.name);
    pthread_mutex_lock(&s->lock);
    s->memory_used -= memory;
    pthread_cond_broadcast(&s->memory_freed);
    account(s, k, oj_seconds() - started);
    return ok;
}

static void *work(void *argument) {
    shared *s = argument;
    pthread_mutex_lock(&s->lock);
    for (oj_op_search *op_search; (op_search = take_search(s));) {
        call k = {op_search, op_search->next++};
        oj_error error;
        if (!make_and_run(s, &k, &error) && !s->failed) {
            *s->error = error;
            s->over = s->failed = true;
        }
        oj_arena_free(&k.arena);
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

static void open_searches(oj_fuzzer *f) {
    while (f->ops[f->search_count]) f->search_count++;
    f->searches = OJ_NEW(&f->arena, oj_op_search, f->search_count);
    for (int i = 0; i < f->search_count; i++) {
        oj_op_search *op_search = &f->searches[i];
        *op_search = (oj_op_search){f->source,
                                    .stats = OJ_NEW(&f->arena, oj_backend_stats, f->session->backend_count)};
        op_search->source.op = f->ops[i];
        for (size_t k = 0; k < f->session->backend_count; k++) {
            const oj_session_backend *b = &f->session->backends[k];
            op_search->stats[k].counts =
                (oj_search_record){f->ops[i]->name, b->not_run ? "" : b->pool.profile.name};
        }
    }
}

bool oj_fuzz_search(oj_fuzzer *f, oj_error *error) {
    open_searches(f);
    shared s = {f, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, oj_seconds(), .error = error};
    oj_on_threads(f->session->settings.limits.jobs, work, &s);
    return oj_interruption() ? oj_fail(error, "interrupted") : !s.failed;
}
