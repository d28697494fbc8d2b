#include "harness/cli/suite_run.h"

#include "base/parallel.h"
#include "harness/cli/accounts.h"
#include "harness/cli/ceiling.h"
#include "harness/worker/interrupt.h"
#include "reports/console.h"

typedef struct display {
    oj_console console;
    size_t total;
    bool fail_fast;
} display;

static bool show_progress(void *context, const oj_result *result, size_t done) {
    display *d = context;
    oj_console_progress(&d->console, result, done, d->total);
    return !(d->fail_fast && oj_result_fails(result));
}

static bool check_finished(const oj_suite *suite, oj_error *error) {
    return !suite->unfinished ||
           oj_fail(error, "these cases are of a run that broke off: %s", suite->unfinished);
}

static bool explain_empty_plan(const oj_scope *scope, const oj_run_options *o, oj_error *error) {
    if (!check_finished(&scope->suite, error)) return false;
    const char *hint = scope->plan.large_cases ? "; cases tagged large run only with --large" : "";
    if (o->scope.filters.count)
        return oj_fail(error, "no check matches the filter \"%s\"%s; see `opjudge list checks`",
                       o->scope.filters.items[0], hint);
    return oj_fail(error, "there is no check to run%s", hint);
}

static int judge(oj_scope *scope, const oj_run_options *o, oj_report *report, double started,
                 oj_error *error) {
    oj_describe_run(report, &scope->session, &scope->plan);
    report->strict = o->strict;
    report->filter = o->scope.filters.count ? o->scope.filters.items[0] : NULL;
    report->part_of_suite = scope->part_of_suite || o->scope.filters.count > 1;
    report->shard = scope->selection.shard;
    report->shard_count = scope->selection.shard_count;
    if (report->shard_count) report->digest = oj_suite_digest(&scope->suite);

    display d = {.total = scope->plan.count, .fail_fast = o->fail_fast};
    oj_console_begin(&d.console, report, d.total);
    oj_scope_name_known(scope);
    oj_runner runner = {&scope->session, &scope->plan, scope->selection.memory, show_progress, &d};
    bool whole = oj_runner_run(&runner, report, error);
    bool timed = o->scope.timed_seconds > 0;
    if (whole && timed && !o->no_ceiling) whole = oj_apply_ceilings(&scope->session, report, error);
    report->seconds = oj_seconds() - started;
    oj_known_find_stale(&scope->known, report);
    oj_account_for_coverage(scope, report);
    if (!report->partial) oj_account_for_options(scope, report);
    /* --fail-fast leaves checks out, and has a finding to show for it. */
    if (!whole || !check_finished(&scope->suite, error) ||
        (!report->partial && !oj_check_judged(report, error)))
        report->error = oj_copy_text(&report->arena, error->text);
    oj_console_end(&d.console, report);
    if (timed) oj_console_times(&d.console, report);

    int status = oj_report_fails(report) ? OJ_EXIT_FINDING : OJ_EXIT_OK;
    if (!oj_write_reports(report, &o->reports, error) || report->error) status = oj_failure_status();
    oj_runner_free(&runner);
    return status;
}

int oj_run_suite(const oj_run_options *o, oj_words paths, oj_error *error) {
    double started = oj_seconds();
    oj_scope scope = {0};
    oj_report report = {0};
    bool ready = oj_scope_plan(&scope, &o->scope, paths, error) &&
                 oj_scope_check_outputs(&scope, &o->scope, OJ_REPORT_PATHS(&o->reports), error) &&
                 (scope.plan.count_in_all_shards || explain_empty_plan(&scope, o, error)) &&
                 oj_scope_start(&scope, &o->scope, error) &&
                 oj_check_run_size(&scope.session, &scope.plan, error);
    int status = ready ? judge(&scope, o, &report, started, error) : oj_failure_status();
    if (!ready && oj_interruption()) {
        report.partial = true;
        report.error = "interrupted";
        oj_describe_run(&report, &(oj_session){.settings = scope.session.settings}, NULL);
        oj_error_set(error, "interrupted");
        oj_write_reports(&report, &o->reports, error);
    }
    oj_arena_free(&report.arena);
    oj_scope_close(&scope);
    return status;
}
