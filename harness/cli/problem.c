/* `check` needs PyTorch, so the user's interpreter takes the process over. */
#include "harness/cli/outputs.h"
#include "harness/cli/python.h"
#include "reports/report.h"

typedef struct problem_options {
    bool backward, eval;
    const char *device, *dtype, *save;
    oj_words probes, arithmetic, overwrites, fixed, sizes;
    uint64_t seed;
    double timeout;
    oj_report_paths reports;
} problem_options;

/* clang-format off */
#define ROW(name, value, kind, member, help) {name, value, kind, offsetof(problem_options, member), help}
/* clang-format on */

static const oj_option options[] = {
    ROW("backward", NULL, OJ_OPTION_FLAG, backward, "Also judge the gradients of the inputs and parameters."),
    ROW("eval", NULL, OJ_OPTION_FLAG, eval, "Put both models in evaluation mode."),
    ROW("device", "NAME", OJ_OPTION_TEXT, device, "cpu or cuda; default: cuda if PyTorch has a GPU."),
    ROW("dtype", "NAME", OJ_OPTION_TEXT, dtype, "Convert the models and their floating inputs, as to bf16."),
    ROW("size", "NAME=VALUE", OJ_OPTION_PATHS, sizes,
        "Another value for a top-level name of the files; may be repeated."),
    ROW("probes", "A,B", OJ_OPTION_LIST, probes, "As for run, where all includes values."),
    ROW("arithmetic", "A,B", OJ_OPTION_LIST, arithmetic, "What the solution declares, such as tf32."),
    ROW("overwrites", "A,B", OJ_OPTION_LIST, overwrites,
        "The positions of the arguments that the solution uses as scratch, from 0, or grad."),
    ROW("fixed", "A,B", OJ_OPTION_LIST, fixed,
        "The arguments and parameters whose values no probe may change."),
    ROW("seed", "N", OJ_OPTION_SEED, seed, "For the models, the inputs and the probes; default: 0."),
    ROW("timeout", "SECONDS", OJ_OPTION_SECONDS, timeout, "The limit for one call; default: 60."),
    ROW("save", "DIR", OJ_OPTION_PATH, save, "Where a failing call goes; default: a temporary folder."),
    ROW("json", "FILE", OJ_OPTION_REPORT, reports.json, "Write the report as JSON."),
    ROW("junit", "FILE", OJ_OPTION_REPORT, reports.junit, "Write it as JUnit XML."),
    ROW("html", "FILE", OJ_OPTION_REPORT, reports.html, "Write it as one web page."),
    {0},
};

static bool spares(const void *files, const char *path, oj_error *error) {
    return oj_spares_files(*(const oj_words *)files, path, error);
}

static int check(oj_arena *arena, const void *parsed, oj_words files, oj_error *error) {
    const problem_options *o = parsed;
    if (files.count < 1 || files.count > 2) {
        oj_error_set(error, "check needs a problem file, and at most one solution");
        return OJ_EXIT_USAGE;
    }
    oj_replace_rule rule = {spares, &files};
    if (oj_check_outputs(OJ_REPORT_PATHS(&o->reports), &rule, error))
        oj_become_python(arena, "check.py", oj_spell_options(arena, options, parsed, files), error);
    return OJ_EXIT_USAGE;
}

const oj_command oj_command_check = {
    .name = "check",
    .arguments = "PROBLEM.py [SOLUTION.py]",
    .summary = "Judge a PyTorch module against a reference module",
    .description =
        "The problem defines Model, get_inputs and get_init_inputs. The solution defines ModelNew, which "
        "is built from the same arguments and seed, and runs in a worker. Without a solution, "
        "PyTorch's own run of Model is judged. Exits with 0 on a pass, with 1 on a finding, and with 2 "
        "on bad input or a model that opjudge cannot express.",
    .options = options,
    .options_size = sizeof(problem_options),
    .run = check,
};
