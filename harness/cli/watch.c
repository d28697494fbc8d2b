/* `watch` and `capture` need PyTorch, so the user's interpreter takes the process over. */
#include "harness/check/runner.h"
#include "harness/cli/options.h"
#include "harness/cli/outputs.h"
#include "harness/cli/python.h"

typedef struct watch_options {
    const char *out;
    bool tensors;
    oj_words ops, modules, steps, arithmetic, preloads;
    double timeout;
    oj_report_paths reports;
} watch_options;

/* clang-format off */
#define ROW(name, value, kind, member, help) {name, value, kind, offsetof(watch_options, member), help}
#define SHARED_ROWS \
    ROW("op", "A,B", OJ_OPTION_LIST, ops, "Only these operators, by opjudge's names or PyTorch's; * is any text."), \
    ROW("module", "A,B", OJ_OPTION_LIST, modules, "Only the calls within these modules, by name or class."), \
    ROW("steps", "A,B", OJ_OPTION_LIST, steps, "Only these steps, from 1; a range is 3-5 or 100-."), \
    ROW("arithmetic", "A,B", OJ_OPTION_LIST, arithmetic, "What the device declares, beyond PyTorch's settings."), \
    ROW("preload", "MODULE", OJ_OPTION_PATHS, preloads, "Import this module or .py file first; may be repeated."), \
    ROW("timeout", "SECONDS", OJ_OPTION_SECONDS, timeout, "The limit for one call; default: 60.")
#define REPORT_ROWS \
    ROW("json", "FILE", OJ_OPTION_REPORT, reports.json, "Write the report as JSON."), \
    ROW("junit", "FILE", OJ_OPTION_REPORT, reports.junit, "Write it as JUnit XML."), \
    ROW("html", "FILE", OJ_OPTION_REPORT, reports.html, "Write it as one web page.")
/* clang-format on */

extern const oj_command oj_command_watch, oj_command_capture;

static bool spares(const void *files, const char *path, oj_error *error) {
    return oj_spares_files(*(const oj_words *)files, path, error);
}

static int hand_over(const oj_command *command, oj_arena *arena, const watch_options *o, oj_words arguments,
                     oj_error *error) {
    if (!arguments.count) {
        oj_error_set(error, "%s needs a Python script", command->name);
    } else if (oj_check_outputs(OJ_REPORT_PATHS(&o->reports), &(oj_replace_rule){spares, &arguments},
                                error)) {
        oj_words words = {0}, rest = oj_spell_options(arena, command->options, o, arguments);
        oj_append_word(arena, &words, command->name);
        for (size_t i = 0; i < rest.count; i++) oj_append_word(arena, &words, rest.items[i]);
        oj_become_python(arena, "watch.py", words, error);
    }
    return OJ_EXIT_USAGE;
}

static int watch(oj_arena *arena, const void *options, oj_words arguments, oj_error *error) {
    return hand_over(&oj_command_watch, arena, options, arguments, error);
}

static int capture(oj_arena *arena, const void *options, oj_words arguments, oj_error *error) {
    return hand_over(&oj_command_capture, arena, options, arguments, error);
}

const oj_command oj_command_watch = {
    .name = "watch",
    .arguments = "SCRIPT [ARGUMENT...]",
    .summary = "Run a PyTorch script and name its first wrong call",
    .description =
        "Runs the script in the interpreter that OPJUDGE_PYTHON names, and judges each call that it makes, "
        "forward, backward and in the optimizer, on that call's own inputs. The first wrong call of each "
        "cause is saved as a case. Options go before the script, and what follows it is the script's own. "
        "Exits with 0 when nothing is wrong, with 1 on a finding, and with 2 if the script fails or "
        "nothing was judged.",
    .options =
        (const oj_option[]){
            ROW("out", "DIR", OJ_OPTION_PATH, out, "Where wrong calls go; default: watched."),
            SHARED_ROWS,
            REPORT_ROWS,
            {0},
        },
    .options_size = sizeof(watch_options),
    .passes_rest = true,
    .run = watch,
};

const oj_command oj_command_capture = {
    .name = "capture",
    .arguments = "SCRIPT [ARGUMENT...]",
    .summary = "Run a PyTorch script and write its calls as cases",
    .description =
        "Runs the script in the interpreter that OPJUDGE_PYTHON names, writes a case file for each "
        "distinct call that opjudge can express, and lists the other calls. Options go before "
        "the script, and what follows it is the script's own.",
    .options =
        (const oj_option[]){
            ROW("out", "DIR", OJ_OPTION_PATH, out, "Where the cases go; default: captured."),
            ROW("tensors", NULL, OJ_OPTION_FLAG, tensors,
                "Keep real inputs, and results as observed; also keep every call that is wrong."),
            SHARED_ROWS,
            {0},
        },
    .options_size = sizeof(watch_options),
    .passes_rest = true,
    .run = capture,
};

/* Unlike `merge`, it takes the report of a run that failed, and adds this machine to it. */
static int rewrite(oj_arena *arena, const void *parsed, oj_words arguments, oj_error *error) {
    const watch_options *o = parsed;
    oj_report report = {0};
    bool ok = (arguments.count == 1 || oj_fail(error, "rewrite needs one report")) &&
              oj_read_json(&report, arguments.items[0], error);
    if (ok) report.environment = oj_format(arena, "%s%s", oj_describe_machine(arena), report.environment);
    ok = ok && oj_write_reports(&report, &o->reports, error);
    oj_arena_free(&report.arena);
    return ok ? OJ_EXIT_OK : OJ_EXIT_USAGE;
}

/* How `watch` writes its reports. */
const oj_command oj_command_rewrite = {
    .name = "rewrite",
    .arguments = "REPORT",
    .options = (const oj_option[]){REPORT_ROWS, {0}},
    .options_size = sizeof(watch_options),
    .run = rewrite,
};
