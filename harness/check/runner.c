#include "harness/check/runner.h"

#include "harness/worker/interrupt.h"

typedef struct shared {
    oj_runner *runner;
    oj_results *results; /* by item */
    pthread_mutex_t lock;
    pthread_cond_t memory_freed;
    size_t next, done, memory_used;
    int threads_started;
    bool over, failed;
    oj_error *error;
} shared;

static bool make_case(const void *source, int64_t combination, oj_arena *arena, oj_case *c, oj_error *error) {
    return oj_resolve(source, combination, arena, c, error) == OJ_RESOLVED;
}

oj_recipe oj_item_recipe(const oj_item *item) {
    return (oj_recipe){make_case, item->source, item->combination};
}

/* Items start in their order, so that a large one does not wait for ever. The lock is held. */
static const oj_item *take_item(shared *s) {
    const oj_plan *plan = s->runner->plan;
    while (!s->over && !oj_interruption() && s->next < plan->count) {
        const oj_item *item = &plan->items[s->next];
        if (s->memory_used == 0 || s->memory_used + item->memory <= s->runner->memory) {
            s->next++;
            s->memory_used += item->memory;
            return item;
        }
        pthread_cond_wait(&s->memory_freed, &s->lock);
    }
    return NULL;
}

static void *work(void *argument) {
    shared *s = argument;
    oj_runner *runner = s->runner;
    pthread_mutex_lock(&s->lock);
    oj_arena *records = &runner->records[s->threads_started++];
    for (const oj_item *item; (item = take_item(s));) {
        pthread_mutex_unlock(&s->lock);
        oj_results *results = &s->results[item - runner->plan->items];
        oj_recipe recipe = oj_item_recipe(item);
        oj_arena arena = {0};
        oj_case c;
        oj_error error;
        bool ok = make_case(item->source, item->combination, &arena, &c, &error) &&
                  oj_session_check(runner->session, &c, &recipe, records, results, &error);
        oj_arena_free(&arena);

        pthread_mutex_lock(&s->lock);
        if (!ok && !s->failed) oj_error_set(s->error, "%s: %s", item->id, error.text);
        s->failed |= !ok;
        s->over |= !ok;
        s->done += ok;
        for (size_t i = 0; i < results->count && runner->progress; i++)
            s->over |= !runner->progress(runner->context, &results->items[i], s->done);
        s->memory_used -= item->memory;
        pthread_cond_broadcast(&s->memory_freed);
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

static const char *versions_of(const oj_session *session, const char *backend) {
    for (size_t i = 0; i < session->backend_count; i++)
        if (session->backends[i].pool.profile.name == backend) return session->backends[i].pool.versions;
    return "";
}

static void add_late_faults(const oj_session *session, oj_report *report) {
    for (const oj_late_fault *late = session->late_faults; late; late = late->next)
        for (oj_result *result = report->results; result < report->results + report->result_count; result++) {
            if (strcmp(result->id, late->id) != 0) continue;
            oj_result_add(result, late->finding);
            result->command = late->command;
            result->known = false;
            if (session->known) oj_known_mark(session->known, result, versions_of(session, result->backend));
        }
}

static void gather(const shared *s, oj_report *report) {
    size_t count = 0, items = s->runner->plan->count;
    for (size_t i = 0; i < items; i++) count += s->results[i].count;
    report->results = oj_alloc_uninitialized(&report->arena, count * sizeof(oj_result));
    report->result_count = 0;
    for (size_t i = 0; i < items; i++)
        for (size_t k = 0; k < s->results[i].count; k++)
            report->results[report->result_count++] = s->results[i].items[k];
    add_late_faults(s->runner->session, report);
}

bool oj_runner_run(oj_runner *runner, oj_report *report, oj_error *error) {
    oj_arena arena = {0};
    int count = (int)oj_max(oj_min(runner->session->settings.limits.jobs, (int64_t)runner->plan->count), 1),
        started = 0;
    runner->records = OJ_NEW(&runner->session->arena, oj_arena, count);
    runner->thread_count = count;
    shared s = {.runner = runner,
                .results = OJ_NEW(&arena, oj_results, runner->plan->count),
                .lock = PTHREAD_MUTEX_INITIALIZER,
                .memory_freed = PTHREAD_COND_INITIALIZER,
                .error = error};
    pthread_t *threads = OJ_NEW(&arena, pthread_t, count);
    while (started < count - 1 && pthread_create(&threads[started], NULL, work, &s) == 0) started++;
    work(&s);
    while (started > 0) pthread_join(threads[--started], NULL);
    gather(&s, report);
    oj_arena_free(&arena);
    report->partial = s.done < runner->plan->count;
    if (oj_interruption()) return oj_fail(error, "interrupted");
    return !s.failed;
}

void oj_runner_free(oj_runner *runner) {
    for (int i = 0; i < runner->thread_count; i++) oj_arena_free(&runner->records[i]);
    runner->thread_count = 0;
}

static size_t most_checks(const oj_session *session, const oj_plan *plan, const oj_item *item) {
    size_t count = plan->label_count;
    for (size_t i = 0; i < session->backend_count; i++) {
        const oj_session_backend *b = &session->backends[i];
        if (b->not_run) continue;
        count += item->op ? (size_t)oj_pool_variants(&b->pool, item->op)->count : 1;
        for (int op = 0; op < b->pool.listed_count && !item->op; op++)
            count += (size_t)b->pool.variants[op].count;
    }
    return count;
}

bool oj_check_run_size(const oj_session *session, const oj_plan *plan, oj_error *error) {
    size_t at_most = 0, count = 0;
    for (size_t i = 0; i < plan->count; i++) at_most += most_checks(session, plan, &plan->items[i]);
    for (size_t i = 0; i < plan->count && at_most > OJ_MAX_CHECKS && count <= OJ_MAX_CHECKS; i++) {
        oj_arena arena = {0};
        oj_case c;
        size_t targets = 0;
        if (make_case(plan->items[i].source, plan->items[i].combination, &arena, &c, error))
            oj_session_targets(session, &c, &arena, &targets);
        count += targets;
        oj_arena_free(&arena);
    }
    return count <= OJ_MAX_CHECKS ||
           oj_fail(
               error,
               "the run has more than %d checks; split it with --shard, or name fewer backends or variants",
               OJ_MAX_CHECKS);
}
