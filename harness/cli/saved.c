/* The commands that work on saved reports: `merge` and `known`. */
#include "harness/cli/cli.h"
#include "reports/console.h"
#include "reports/known.h"
#include "reports/merge.h"

static bool read_reports(oj_words paths, oj_report *reports, oj_error *error) {
    if (!paths.count) return oj_fail(error, "no report is named; expected files written by --json");
    for (size_t i = 0; i < paths.count; i++)
        if (!oj_read_json(&reports[i], paths.items[i], error)) return false;
    return true;
}

static void free_reports(oj_report *reports, size_t count) {
    for (size_t i = 0; i < count; i++) oj_arena_free(&reports[i].arena);
}

/* A shard may be empty or all declined, so only the whole can tell that nothing was checked. */
static bool check_something_ran(const oj_report *report, oj_error *error) {
    if (oj_report_totals(report).verdicts[OJ_UNSUPPORTED] == report->result_count)
        return oj_fail(error, "no check ran in any of these reports");
    const char *idle = oj_idle_backend(report);
    return !idle || oj_fail(error, "backend %s declined every check", idle);
}

static int merge(oj_arena *arena, const void *options, oj_words arguments, oj_error *error) {
    oj_report *parts = OJ_NEW(arena, oj_report, arguments.count), whole = {0};
    int status = OJ_EXIT_USAGE;
    if (oj_check_report_paths(options, error) && read_reports(arguments, parts, error) &&
        oj_merge(parts, arguments.items, arguments.count, &whole, error)) {
        oj_console console;
        oj_console_open(&console);
        oj_console_end(&console, &whole);
        if (oj_write_reports(&whole, options, error) && check_something_ran(&whole, error))
            status = oj_report_fails(&whole) ? OJ_EXIT_FINDING : OJ_EXIT_OK;
    }
    oj_arena_free(&whole.arena);
    free_reports(parts, arguments.count);
    return status;
}

const oj_command oj_command_merge = {
    .name = "merge",
    .arguments = "REPORT...",
    .summary = "Put the JSON reports of a run's shards together",
    .description =
        "Puts the JSON reports of a run's shards together, prints the result and exits as the whole "
        "run would have. A shard that is missing, repeated, interrupted or from another run is "
        "refused. The report of one whole run is taken too, to turn it into another format.",
    .options =
        (const oj_option[]){
            {"json", "FILE", OJ_OPTION_PATH, offsetof(oj_report_paths, json), "Write the report as JSON."},
            {"junit", "FILE", OJ_OPTION_PATH, offsetof(oj_report_paths, junit), "Write it as JUnit XML."},
            {"html", "FILE", OJ_OPTION_PATH, offsetof(oj_report_paths, html), "Write it as one HTML page."},
            {0},
        },
    .options_size = sizeof(oj_report_paths),
    .run = merge,
};

typedef struct known_options {
    const char *out, *reason;
} known_options;

static int known(oj_arena *arena, const void *given, oj_words arguments, oj_error *error) {
    const known_options *options = given;
    oj_report *reports = OJ_NEW(arena, oj_report, arguments.count);
    bool written = read_reports(arguments, reports, error) &&
                   oj_known_write(reports, arguments.count, options->reason, options->out, error);
    free_reports(reports, arguments.count);
    return written ? OJ_EXIT_OK : OJ_EXIT_USAGE;
}

const oj_command oj_command_known = {
    .name = "known",
    .arguments = "REPORT...",
    .summary = "Write a known-failures file from a JSON report",
    .description = "Writes a file for --known that lists each finding of the JSON reports and no other, so "
                   "that today's failures pass and new ones do not. A finding that was already known keeps "
                   "its reason.",
    .options =
        (const oj_option[]){
            {"out", "FILE", OJ_OPTION_PATH, offsetof(known_options, out),
             "Where to write it. Default: standard output."},
            {"reason", "TEXT", OJ_OPTION_TEXT, offsetof(known_options, reason),
             "The reason of each new entry. Default: what was found."},
            {0},
        },
    .options_size = sizeof(known_options),
    .run = known,
};
