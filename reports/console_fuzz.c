/* The end of `fuzz` and `shrink`. Their results are already one for each cause. */
#include "reports/escape.h"
#include "reports/terminal.h"
#include "reports/wording.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { FINDINGS_A_CAUSE = 2 };

void oj_console_cause(const oj_console *console, const oj_result *result) {
    const oj_finding *finding = oj_main_finding(result);
    putchar('\n');
    oj_say(console, oj_result_fails(result) ? OJ_RED : OJ_YELLOW, "%s%s: %s on %s",
           result->known ? "known " : "", oj_finding_kind(finding), result->op, result->backend);
    if (result->hits > 1) oj_say(console, OJ_PLAIN, ", %" PRId64 " checks", result->hits);
    if (result->needs && *result->needs) oj_say(console, OJ_PLAIN, "; needs %s", result->needs);
    putchar('\n');
    if (result->known && !result->file) {
        oj_say(console, OJ_DIM, "    %s\n", finding->known_reason);
        return;
    }
    oj_say(console, OJ_BOLD, "  %s%s\n", result->file ? result->file : result->id,
           result->shrunk ? "" : " (not fully shrunk)");
    oj_text text = {0};
    oj_add_details(&text, result, 4, FINDINGS_A_CAUSE);
    oj_put_escaped(stdout, text.data, OJ_FOR_TERMINAL_LINES);
    free(text.data);
    if (result->command) oj_say(console, OJ_PLAIN, "    repeat: %s\n", result->command);
}

static void print_backend(const oj_console *console, const oj_report *report, const char *backend) {
    oj_search_record sum = {0};
    size_t ops = 0;
    for (size_t i = 0; i < report->searched_count; i++) {
        const oj_search_record *record = &report->searched[i];
        if (strcmp(record->backend, backend) != 0) continue;
        ops += record->declined < record->checks;
        sum.checks += record->checks;
        sum.declined += record->declined;
        sum.failed += record->failed;
        sum.passed_over += record->passed_over;
    }
    oj_say(console, OJ_PLAIN,
           "%s: %" PRId64 " checks of %zu operator%s ran, %" PRId64 " with a finding; %" PRId64 " declined",
           backend, sum.checks - sum.declined, ops, oj_plural(ops), sum.failed, sum.declined);
    if (sum.passed_over)
        oj_say(console, OJ_PLAIN, "; %" PRId64 " passed over as likely to kill the worker", sum.passed_over);
    putchar('\n');
}

void oj_console_searched(const oj_console *console, const oj_report *report) {
    oj_erase_progress(console);
    for (size_t i = 0; i < report->result_count; i++) oj_console_cause(console, &report->results[i]);
    putchar('\n');
    for (size_t i = 0; i < report->backend_count; i++) {
        const oj_backend_record *backend = &report->backends[i];
        if (backend->not_run)
            oj_say(console, OJ_YELLOW, "%s: not run (%s)\n", backend->name, backend->not_run);
        else
            print_backend(console, report, backend->name);
    }
    if (report->partial) oj_say(console, OJ_YELLOW, "The run was interrupted.\n");
    size_t known = oj_report_totals(report).known, found = report->result_count - known;
    oj_say(console, oj_report_fails(report) ? OJ_RED : OJ_GREEN, "%zu finding%s in %.1f s", found,
           oj_plural(found), report->seconds);
    if (known) oj_say(console, OJ_PLAIN, "; %zu known", known);
    putchar('\n');
    fflush(stdout);
}
