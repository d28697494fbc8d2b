#include "reports/escape.h"
#include "reports/pairs.h"
#include "reports/terminal.h"
#include "reports/wording.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { LOGGED_FINDINGS = 50, LOG_SECONDS = 15, REDRAWS_A_SECOND = 10 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void oj_say(const oj_console *console, const char *style, const char *format, ...) {
    oj_arena arena = {0};
    va_list args;
    va_start(args, format);
    const char *text = oj_vformat(&arena, format, args);
    va_end(args);
    bool styled = console->color && *style, ends_line = *format && format[strlen(format) - 1] == '\n';
    if (styled) printf("\033[%sm", style);
    oj_put_escaped_bytes(stdout, text, strlen(text) - ends_line, OJ_FOR_TERMINAL);
    if (styled) fputs("\033[0m", stdout);
    if (ends_line) putchar('\n');
    oj_arena_free(&arena);
}

void oj_console_open(oj_console *console) {
    const char *term = getenv("TERM"), *no_color = getenv("NO_COLOR");
    *console = (oj_console){.started = now()};
    console->terminal = isatty(STDOUT_FILENO) && !(term && strcmp(term, "dumb") == 0);
    console->color = console->terminal && !(no_color && *no_color);
    console->last_shown = console->started;
}

static bool same_reason(const oj_backend_record *a, const oj_backend_record *b) {
    return b->not_run && strcmp(a->not_run, b->not_run) == 0;
}

static void print_not_run(const oj_console *console, const oj_report *report) {
    oj_text line = {0};
    for (size_t i = 0; i < report->backend_count; i++) {
        const oj_backend_record *backend = &report->backends[i];
        if (!backend->not_run) continue;
        oj_text_add(&line, "%s%s", line.length ? ", " : "", backend->name);
        if (i + 1 == report->backend_count || !same_reason(backend, backend + 1))
            oj_text_add(&line, " (%s)", backend->not_run);
    }
    if (line.length) oj_say(console, OJ_YELLOW, "Not run: %s\n", line.data);
    free(line.data);
}

/* A module that changes the mode as it loads changes it for every program that uses it. */
static void print_modes(const oj_console *console, const oj_report *report) {
    oj_arena arena = {0};
    for (const oj_backend_record *b = report->backends; b < report->backends + report->backend_count; b++) {
        const char *mode = oj_pair_value(oj_line_pairs(b->versions, &arena), "floating_point_mode");
        if (mode)
            oj_say(console, OJ_YELLOW, "Loading %s changed the floating-point mode: %s\n", b->name, mode);
    }
    oj_arena_free(&arena);
}

void oj_console_begin(oj_console *console, const oj_report *report, size_t combinations) {
    oj_console_open(console);
    oj_say(console, OJ_PLAIN, "Running %zu combination%s", combinations, oj_plural(combinations));
    for (size_t i = 0, shown = 0; i < report->backend_count; i++)
        if (!report->backends[i].not_run)
            oj_say(console, OJ_PLAIN, "%s%s", shown++ ? ", " : " on ", report->backends[i].name);
    if (report->shard_count) oj_say(console, OJ_PLAIN, " (shard %d/%d)", report->shard, report->shard_count);
    putchar('\n');
    print_not_run(console, report);
    print_modes(console, report);
    fflush(stdout);
}

static void add_counts(oj_text *text, const oj_totals *totals, bool zeros) {
    for (int verdict = 0, shown = 0; verdict < OJ_VERDICT_COUNT; verdict++)
        if (zeros || verdict == OJ_PASS || totals->verdicts[verdict] > totals->known_verdicts[verdict])
            oj_text_add(text, "%s%zu %s", shown++ ? ", " : "",
                        totals->verdicts[verdict] - totals->known_verdicts[verdict],
                        oj_verdict_names[verdict]);
    if (totals->known) oj_text_add(text, "; %zu known", totals->known);
}

void oj_erase_progress(const oj_console *console) {
    if (console->terminal) fputs("\r\033[K", stdout);
}

/* A line that wrapped could not be erased. */
static int terminal_width(void) {
    struct winsize size = {0};
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col - 1 : 79;
}

static void print_progress(const oj_console *console, size_t done, size_t total) {
    oj_text line = {0};
    oj_text_add(&line, "[%zu/%zu, %.0f s] ", done, total, console->last_shown - console->started);
    add_counts(&line, &console->totals, false);
    oj_erase_progress(console);
    if (console->terminal)
        printf("%.*s", terminal_width(), line.data);
    else
        puts(line.data);
    free(line.data);
}

void oj_console_progress(oj_console *console, const oj_result *result, size_t done, size_t total) {
    oj_totals_add(&console->totals, result);
    /* A log names findings as they come, in case the job is killed before its summary. */
    if (!console->terminal && oj_result_fails(result)) {
        if (console->totals.failing <= LOGGED_FINDINGS)
            oj_say(console, OJ_PLAIN, "%s: %s\n", oj_finding_kind(oj_main_finding(result)), result->id);
        if (console->totals.failing == LOGGED_FINDINGS + 1) puts("Further findings are in the summary.");
    }
    double time = now();
    if (time - console->last_shown >= (console->terminal ? 1.0 / REDRAWS_A_SECOND : LOG_SECONDS)) {
        console->last_shown = time;
        print_progress(console, done, total);
    }
    fflush(stdout);
}

void oj_console_searching(oj_console *console, int64_t checks, int64_t failed, const oj_result *news) {
    double time = now();
    if (!news && time - console->last_shown < (console->terminal ? 1.0 / REDRAWS_A_SECOND : LOG_SECONDS))
        return;
    oj_erase_progress(console);
    if (news && !news->known)
        oj_say(console, OJ_PLAIN, "%s: %s\n", oj_finding_kind(oj_main_finding(news)), news->id);
    if (!news) {
        console->last_shown = time;
        printf("[%.0f s] %" PRId64 " checks, %" PRId64 " with a finding%s", time - console->started, checks,
               failed, console->terminal ? "" : "\n");
    }
    fflush(stdout);
}

static void print_left_out(const oj_console *console, const oj_report *report) {
    if (report->forbidden)
        oj_say(console, OJ_DIM,
               "Left out: %" PRId64 " combination%s that the operators' definitions forbid\n",
               report->forbidden, oj_plural((size_t)report->forbidden));
    if (report->large_cases)
        oj_say(console, OJ_DIM, "Left out: %" PRId64 " large case%s (see --large)\n", report->large_cases,
               oj_plural((size_t)report->large_cases));
    if (report->partial) oj_say(console, OJ_YELLOW, "The run ended early: checks are missing.\n");
}

void oj_console_end(oj_console *console, const oj_report *report) {
    oj_erase_progress(console);
    oj_print_findings(console, report);
    oj_print_table(console, report);
    putchar('\n');
    print_left_out(console, report);
    oj_totals totals = oj_report_totals(report);
    oj_text line = {0};
    add_counts(&line, &totals, true);
    if (report->stale_count) oj_text_add(&line, "; %zu stale", report->stale_count);
    if (report->lost_count) oj_text_add(&line, "; %zu lost", report->lost_count);
    if (totals.no_backward) oj_text_add(&line, "; %zu with no backward judged", totals.no_backward);
    bool judged = report->result_count > totals.verdicts[OJ_UNSUPPORTED] && !report->partial;
    const char *style = oj_report_fails(report) ? OJ_RED : judged ? OJ_GREEN : OJ_YELLOW;
    oj_say(console, style, "%zu check%s in %.1f s: %s\n", report->result_count,
           oj_plural(report->result_count), report->seconds, line.data);
    free(line.data);
    fflush(stdout);
}
