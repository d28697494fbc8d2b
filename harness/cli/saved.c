/* The commands that work on saved reports: `merge` and `known`. */
#include "harness/cli/outputs.h"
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

static bool spares_reports(const void *arguments, const char *path, oj_error *error) {
    return oj_spares_files(*(const oj_words *)arguments, path, error);
}

static int merge(oj_arena *arena, const void *options, oj_words arguments, oj_error *error) {
    const oj_report_paths *paths = options;
    oj_report *parts = OJ_NEW(arena, oj_report, arguments.count), whole = {0};
    int status = OJ_EXIT_USAGE;
    if (oj_check_outputs(OJ_REPORT_PATHS(paths), &(oj_replace_rule){spares_reports, &arguments}, error) &&
        read_reports(arguments, parts, error) &&
        oj_merge(parts, arguments.items, arguments.count, &whole, error)) {
        if (!oj_check_judged(&whole, error)) whole.error = oj_copy_text(arena, error->text);
        oj_console console;
        oj_console_open(&console);
        oj_console_end(&console, &whole);
        if (oj_write_reports(&whole, paths, error) && !whole.error)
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
            {"json", "FILE", OJ_OPTION_REPORT, offsetof(oj_report_paths, json), "Write the report as JSON."},
            {"junit", "FILE", OJ_OPTION_REPORT, offsetof(oj_report_paths, junit), "Write it as JUnit XML."},
            {"html", "FILE", OJ_OPTION_REPORT, offsetof(oj_report_paths, html), "Write it as one HTML page."},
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
    bool ok = (!options->out || oj_spares_files(arguments, options->out, error)) &&
              read_reports(arguments, reports, error);
    for (size_t i = 0; i < arguments.count && ok; i++)
        ok = oj_check_whole(&reports[i], arguments.items[i], error);
    oj_known_changes changes;
    ok = ok && oj_known_write(reports, arguments.count, options->reason, options->out, &changes, error);
    if (ok && options->out && !oj_glob_matches("/dev/*", options->out))
        printf("Entries: %zu kept, %zu added. Checks recorded as judged: %zu, and %zu no longer.\n",
               changes.kept, changes.added, changes.judged, changes.dropped);
    free_reports(reports, arguments.count);
    return ok ? OJ_EXIT_OK : OJ_EXIT_USAGE;
}

const oj_command oj_command_known = {
    .name = "known",
    .arguments = "REPORT...",
    .summary = "Record a JSON report's failures and what it judged",
    .description = "Writes a file for --known that lists each finding of the JSON reports and no other, so "
                   "that today's failures pass, and new or larger ones do not. It also records which checks "
                   "were judged, "
                   "so that a run which loses one fails. A file that exists keeps all that it has, and gets "
                   "the entries that it lacks.",
    .options =
        (const oj_option[]){
            {"out", "FILE", OJ_OPTION_PATH, offsetof(known_options, out),
             "The file to write or to add to. Default: standard output."},
            {"reason", "TEXT", OJ_OPTION_TEXT, offsetof(known_options, reason),
             "The reason of each new entry. Default: what was found."},
            {0},
        },
    .options_size = sizeof(known_options),
    .run = known,
};
