#include "harness/cli/suite_run.h"

static const oj_option options[] = {
    OJ_BACKEND_ROW,
    OJ_FILTER_ROW,
    OJ_STRICT_ROW,
    OJ_RUN_ROW("fail-fast", NULL, OJ_OPTION_FLAG, fail_fast, "Start no more checks after one has failed."),
    OJ_PROBES_ROW,
    OJ_SEED_ROW,
    OJ_LARGE_ROW,
    OJ_KNOWN_ROW,
    OJ_DEFINE_ROW,
    OJ_PRELOAD_ROW,
    OJ_SHARD_ROW,
    OJ_JOBS_ROW,
    OJ_GPU_WORKERS_ROW,
    OJ_TIMEOUT_ROW,
    OJ_MEMORY_ROW,
    OJ_SCOPE_ROW("dump", "DIR", OJ_OPTION_PATH, dump,
                 "Write each finding's inputs, results and bounds as .npy files."),
    OJ_SCOPE_ROW("terse", NULL, OJ_OPTION_FLAG, terse,
                 "Spend no time on a finding: no diagnosis, no heat map, and a fault ends its check."),
    OJ_SCOPE_ROW("in-process", NULL, OJ_OPTION_FLAG, in_process,
                 "Run the kernels in this process, for a debugger; a crash then ends the run."),
    OJ_REPORT_ROWS,
    {0},
};

static int run(oj_arena *arena, const void *parsed, oj_words paths, oj_error *error) {
    (void)arena;
    return oj_run_suite(parsed, paths, error);
}

const oj_command oj_command_run = {
    .name = "run",
    .arguments = "[PATH...]",
    .summary = "Judge backends on case files",
    .description =
        "Runs the cases in the files and folders, by default the shipped suite, on each backend, and "
        "judges every result and gradient against the reference. Exits with 0 when nothing is wrong, "
        "with 1 on a finding or lost coverage, and with 2 on bad input, when a named backend cannot start, "
        "or when nothing was judged for a filter, a named backend or the whole run.",
    .options = options,
    .options_size = sizeof(oj_run_options),
    .run = run,
};
