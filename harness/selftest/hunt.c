#include "harness/selftest/hunt.h"

#include "base/parallel.h"
#include "harness/case/source.h"
#include "harness/check/runner.h"
#include "harness/worker/interrupt.h"
#include "reports/wording.h"

#include <stdlib.h>

typedef struct shared {
    oj_hunt *hunt;
    oj_item *items; /* the cheapest first */
    pthread_mutex_t lock;
    size_t next, shown;
    int hunters_started;
    bool failed;
    oj_error *error;
} shared;

typedef struct hunter {
    const shared *s;
    oj_arena *records;
    oj_session session;
    const char *backend;     /* of the session, or null */
    const char *not_started; /* why that did not start, or null */
    const char *variants[3];
    oj_error error;
} hunter;

static int by_cost(const void *a, const void *b) {
    const oj_item *x = a, *y = b;
    return x->cost != y->cost ? (x->cost < y->cost ? -1 : 1) : strcmp(x->id, y->id);
}

static bool uses_op(const oj_item *item, const oj_op *op) {
    for (int s = 0; s < item->source->step_count; s++)
        if (item->source->steps[s].op == op) return true;
    return false;
}

static void settle(oj_bug *bug, oj_fate fate, const char *check, const char *command,
                   const oj_finding *finding) {
    bool as_expected = (bug->kinds & OJ_BIT(finding->fault)) && strcmp(finding->op, bug->op->name) == 0 &&
                       bug->damages == (finding->surfaced_in != NULL);
    bug->fate = fate == OJ_CAUGHT && !as_expected ? OJ_MISJUDGED : fate;
    bug->check = check;
    bug->command = command;
    bug->finding = finding;
}

/* A bug is caught by a mismatch or a fault, and the control must have no finding at all. */
static void weigh(oj_bug *bug, const oj_results *results) {
    for (const oj_result *r = results->items; r < results->items + results->count && !bug->fate; r++) {
        bool is_control = !r->variant || strcmp(r->variant, bug->variant) != 0;
        bug->checks += !is_control && r->verdict != OJ_UNSUPPORTED;
        if (oj_result_fails(r) && (is_control || r->verdict != OJ_IMPRECISE))
            settle(bug, is_control ? OJ_CONTROL_FAILED : OJ_CAUGHT, r->id, r->command, oj_main_finding(r));
    }
}

static bool try_item(hunter *h, oj_bug *bug, const oj_item *item) {
    oj_recipe recipe = oj_item_recipe(item);
    oj_arena arena = {0};
    oj_case c;
    oj_results results;
    bool ok = recipe.make(recipe.context, recipe.number, &arena, &c, &h->error) &&
              oj_session_check(&h->session, &c, &recipe, h->records, &results, &h->error);
    oj_arena_free(&arena);
    if (!ok) return oj_fail_in(&h->error, "%s: %s", bug->id, item->id);
    weigh(bug, &results);
    const oj_late_fault *late = atomic_exchange(&h->session.late_faults, NULL);
    if (late && !bug->fate) {
        const char *variant = strrchr(late->id, '/') + 1;
        settle(bug, strcmp(variant, bug->variant) == 0 ? OJ_CAUGHT : OJ_CONTROL_FAILED, late->id,
               late->command, late->finding);
    }
    return true;
}

/* A hunter keeps its worker from bug to bug, since one on a GPU takes a second to start. */
static void open_backend(hunter *h, const char *backend) {
    if (h->backend && strcmp(h->backend, backend) == 0) return;
    oj_session_close(&h->session);
    h->session = (oj_session){.settings = h->s->hunt->settings};
    h->backend = backend;
    bool started = oj_session_open(&h->session, &backend, 1, &h->error);
    h->not_started = started ? NULL : oj_copy_text(h->records, h->error.text);
}

static bool choose_variant(hunter *h, const oj_bug *bug) {
    oj_session_backend *b = &h->session.backends[0];
    h->variants[0] = OJ_CONTROL_VARIANT;
    h->variants[1] = bug->variant;
    b->variants = h->variants;
    b->pool.limits.timeout = bug->timeout ? bug->timeout : h->s->hunt->settings.limits.timeout;
    h->session.settings.limits.timeout = b->pool.limits.timeout;
    for (const char **name = h->variants; *name; name++)
        if (oj_name_position(oj_pool_variants(&b->pool, bug->op)->names, *name) < 0)
            return oj_fail(&h->error, "backend %s has no variant \"%s\" of %s", bug->backend, *name,
                           bug->op->name);
    return true;
}

static bool hunt_one(hunter *h, oj_bug *bug) {
    double started = oj_seconds();
    open_backend(h, bug->backend);
    if (h->not_started) {
        if (!bug->needs_gpu || h->s->hunt->needs_gpu) return oj_fail(&h->error, "%s", h->not_started);
        bug->fate = OJ_SKIPPED;
        bug->reason = h->not_started;
        return true;
    }
    if (!choose_variant(h, bug)) return false;
    for (size_t i = 0; i < h->s->hunt->plan->count && !bug->fate; i++)
        if (uses_op(&h->s->items[i], bug->op) && !try_item(h, bug, &h->s->items[i])) return false;
    if (!bug->fate) bug->fate = OJ_ESCAPED;
    bug->seconds = oj_seconds() - started;
    return true;
}

static void *work(void *argument) {
    shared *s = argument;
    oj_bugs *bugs = &s->hunt->bugs;
    pthread_mutex_lock(&s->lock);
    hunter h = {s, &s->hunt->records[s->hunters_started++]};
    while (s->next < bugs->count && !s->failed && !oj_interruption()) {
        size_t position = s->next++;
        oj_bug bug = bugs->items[position];
        pthread_mutex_unlock(&s->lock);
        bool ok = bug.fate || hunt_one(&h, &bug);
        pthread_mutex_lock(&s->lock);
        if (!ok && !s->failed) *s->error = h.error;
        s->failed |= !ok;
        bugs->items[position] = bug;
        while (s->shown < bugs->count && bugs->items[s->shown].fate)
            s->hunt->on_fate(&bugs->items[s->shown++]);
    }
    pthread_mutex_unlock(&s->lock);
    oj_session_close(&h.session);
    return NULL;
}

bool oj_hunt_run(oj_hunt *hunt, oj_error *error) {
    hunt->records = calloc((size_t)hunt->jobs, sizeof *hunt->records);
    if (!hunt->records) oj_out_of_memory((size_t)hunt->jobs * sizeof *hunt->records);
    oj_arena arena = {0};
    size_t count = hunt->plan->count;
    shared s = {hunt, OJ_NEW(&arena, oj_item, count), PTHREAD_MUTEX_INITIALIZER, .error = error};
    for (size_t i = 0; i < count; i++) s.items[i] = hunt->plan->items[i];
    qsort(s.items, count, sizeof *s.items, by_cost);

    pthread_t *threads = OJ_NEW(&arena, pthread_t, hunt->jobs);
    int started = 0;
    while (started < hunt->jobs - 1 && pthread_create(&threads[started], NULL, work, &s) == 0) started++;
    work(&s);
    while (started > 0) pthread_join(threads[--started], NULL);
    oj_arena_free(&arena);
    return oj_interruption() ? oj_fail(error, "interrupted") : !s.failed;
}

void oj_hunt_free(oj_hunt *hunt) {
    for (int i = 0; hunt->records && i < hunt->jobs; i++) oj_arena_free(&hunt->records[i]);
    free(hunt->records);
    hunt->records = NULL;
}
