/* oj_context_check: from a question to a case, and from its checks to a conclusion. */
#include "base/memory.h"
#include "base/parallel.h"
#include "harness/check/runner.h"
#include "harness/library/context.h"
#include "harness/worker/local.h"

#include <fenv.h>
#include <stdlib.h>

bool oj_read_question(oj_library_check *q) {
    const oj_question *question = &q->question;
    q->conclusion = calloc(1, sizeof *q->conclusion);
    if (!q->conclusion) oj_out_of_memory(sizeof *q->conclusion);
    oj_suite *suite = &q->conclusion->suite;
    if (!question->text) return oj_fail(q->error, "the question has no `text`");
    if (question->tensor_count < 0 || (question->tensor_count && !question->tensors))
        return oj_fail(q->error, "the question has %d tensors, and no list of so many",
                       question->tensor_count);
    const oj_backend_spec *spec = q->context ? &q->context->spec : &(oj_backend_spec){0};
    const DLDevice gpu = {kDLCUDA, spec->device};
    suite->given = (oj_given_tensors){question->tensors, question->tensor_count, &q->arena, !spec->table,
                                      spec->name ? &gpu : NULL};
    if (!oj_suite_parse(suite, "text", question->text, strlen(question->text), q->error)) return false;
    if (suite->count != 1 || oj_combination_count(suite->sources[0]) != 1)
        return oj_fail(q->error, "the text has %s, expected one call",
                       suite->count == 1 ? "a matrix"
                       : suite->count    ? "several cases"
                                         : "no case");
    if (oj_resolve(suite->sources[0], 0, &q->arena, &q->c, q->error) != OJ_RESOLVED) return false;
    q->c.path = NULL;
    return true;
}

/* Linux would sooner kill the process than refuse it the memory. */
static bool check_memory(const oj_library_check *q) {
    enum { ALWAYS_THERE = 64 << 20 }; /* finding the limit takes longer than a small check */
    size_t needed = oj_case_memory(&q->c);
    if (needed <= ALWAYS_THERE || needed <= q->context->most_memory) return true;
    const size_t limit = oj_machine_memory();
    if (needed > limit)
        return oj_fail(q->error, "out of memory: the check needs %s, and there is %s",
                       oj_bytes_text(needed).text, oj_bytes_text(limit).text);
    q->context->most_memory = needed;
    return true;
}

static bool read_probes(oj_library_check *q, unsigned *probes) {
    const char *text = q->question.probes ? q->question.probes : "all";
    const char **words = OJ_NEW(&q->arena, const char *, strlen(text) + 1);
    size_t count = 0;
    for (char *rest = oj_copy_text(&q->arena, text); rest;) words[count++] = strsep(&rest, ",");
    if (!oj_parse_probes(words, count, probes, q->error)) return false;
    if (strcmp(text, "all") == 0) *probes |= OJ_BIT(OJ_PROBE_VALUES);
    return true;
}

/* `upstream` is null where "grad" is no name. */
static bool read_names(const oj_library_check *q, const char *const *names, oj_set *inputs, bool *upstream) {
    const oj_op *op = q->c.steps[0].problem.op;
    for (int i = 0; names && *names; names++) {
        if (q->c.step_count > 1)
            return oj_fail(q->error, "`fixed` and `scratch` need a case of one operator");
        int tried = 0; /* from the last one on, since names tend to come in order */
        for (; tried < op->input_count && strcmp(op->inputs[i].name, *names) != 0; tried++)
            i = (i + 1) % op->input_count;
        if (tried < op->input_count)
            oj_set_add(inputs, i);
        else if (upstream && strcmp(*names, "grad") == 0)
            *upstream = true;
        else
            return oj_fail(q->error, "%s has no input \"%s\"", op->name, *names);
    }
    return true;
}

static void witness(void *check, const oj_oracle *oracle, const oj_finding *finding) {
    oj_save_call(check, oracle, finding->probe);
}

static bool apply_question(oj_library_check *q, oj_settings *settings) {
    settings->seed = q->question.seed;
    settings->terse = q->question.terse;
    settings->witness = witness;
    settings->before_redrawn = oj_spare_redrawn;
    settings->witness_context = q;
    settings->fixed = &q->fixed;
    settings->scratch = &q->scratch;
    settings->scratch_upstream = false;
    return read_probes(q, &settings->probes) && read_names(q, q->question.fixed, &q->fixed, NULL) &&
           read_names(q, q->question.scratch, &q->scratch, &settings->scratch_upstream);
}

/* An error that sticks to the device would be put down to a kernel that has not run yet. */
static bool prepare_table(oj_library_check *q, oj_pool *pool) {
    oj_worker *worker = oj_pool_acquire(pool);
    bool ok = oj_worker_ensure(worker, q->error) && oj_local_prepare(worker->process.local, q->error);
    oj_pool_release(worker);
    if (ok) oj_watch_kernel(q);
    return ok;
}

static bool run_check(void *argument, oj_error *error) {
    oj_library_check *q = argument;
    oj_context *context = q->context;
    oj_session *session = &context->session;
    double started = oj_seconds();
    q->error = error;
    if (!oj_read_question(q) || !check_memory(q)) return false;
    q->is_running = true;

    oj_report *report = &q->conclusion->report;
    oj_results results;
    bool ok = oj_context_start(context, error) && apply_question(q, &session->settings) && oj_spare_case(q) &&
              (!context->spec.table || prepare_table(q, &session->backends->pool)) &&
              oj_session_check(session, &q->c, NULL, &report->arena, &results, error);
    q->is_running = false;
    if (context->cancelled) return oj_fail(error, "cancelled");
    if (!ok) return false;
    if (!results.count)
        return oj_fail(error, context->spec.name
                                  ? "the backend has no such variant of this operator"
                                  : "the context has no backend, and the case has nothing \"observed\"");
    for (size_t i = 0; i < results.count; i++)
        if (results.items[i].findings) oj_save_call(q, NULL, OJ_NO_PROBE);
    if (*q->unsaved.text) return oj_fail(error, "the check has a finding, but %s", q->unsaved.text);
    oj_conclude(q->conclusion, session, results);
    report->seconds = oj_seconds() - started;
    return true;
}

static bool admit(void *argument, oj_error *error) {
    oj_library_check *q = argument;
    if (!q->context) return oj_fail(error, "the context is null");
    if (!oj_adopt(&q->question, sizeof q->question, q->asked, "oj_question", error)) return false;
    if (atomic_exchange(&q->context->busy, true))
        return oj_fail(error, "the context is in the middle of a check; open one for each thread");
    q->is_admitted = true;
    q->context->cancelled = false;
    if (q->context->spec.table) q->context->spec.mode->mode = q->callers_mode;
    oj_take_device(q->context);
    return run_check(q, error);
}

oj_conclusion *oj_context_check(oj_context *context, const oj_question *question, oj_note *error) {
    oj_library_check q = {context, question};
    fegetenv(&q.callers_mode);
    bool ok = oj_enter(admit, &q, error);
    if (!q.is_admitted) return NULL;
    oj_unwatch_kernel(&q);
    if (q.is_running) oj_context_stop(context); /* memory ran out, and left it half-way */
    oj_leave_device(context);
    oj_arena_free(&q.arena);
    context->busy = false;
    if (ok) return &q.conclusion->shown;
    oj_conclusion_free(q.conclusion ? &q.conclusion->shown : NULL);
    return NULL;
}
