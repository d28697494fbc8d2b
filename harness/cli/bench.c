#include "base/locate.h"
#include "harness/cli/suite_run.h"

static const double DEFAULT_SECONDS = 0.3;

static const oj_option options[] = {
    OJ_BACKEND_ROW,
    OJ_FILTER_ROW,
    OJ_SCOPE_ROW("seconds", "SECONDS", OJ_OPTION_SECONDS, timed_seconds,
                 "How long each phase is repeated; default: 0.3."),
    OJ_RUN_ROW("no-ceiling", NULL, OJ_OPTION_FLAG, no_ceiling,
               "Do not measure the machine's ceilings, which takes seconds."),
    OJ_SCOPE_ROW(
        "unjudged", NULL, OJ_OPTION_FLAG, unjudged,
        "Keep the guards, but do not judge the values, which takes most of the time at a GPU's sizes."),
    OJ_STRICT_ROW,
    OJ_SEED_ROW,
    OJ_LARGE_ROW,
    OJ_KNOWN_ROW,
    OJ_DEFINE_ROW,
    OJ_PRELOAD_ROW,
    OJ_TIMEOUT_ROW,
    OJ_MEMORY_ROW,
    OJ_REPORT_ROWS,
    {0},
};

static int bench(oj_arena *arena, const void *parsed, oj_words paths, oj_error *error) {
    oj_run_options o = *(const oj_run_options *)parsed;
    const char *none = oj_probe_names[OJ_NO_PROBE],
               *shipped = oj_format(arena, "%s/bench/cases", oj_locate()->data);
    o.scope.probes = (oj_words){&none, 1};
    if (o.scope.timed_seconds == 0) o.scope.timed_seconds = DEFAULT_SECONDS;
    return oj_run_suite(&o, paths.count ? paths : (oj_words){&shipped, 1}, error);
}

const oj_command oj_command_bench = {
    .name = "bench",
    .arguments = "[PATH...]",
    .summary = "Judge cases and time them on each backend side by side",
    .description = "Repeats forward and backward, and gives the median time after a warm-up, by device "
                   "events on a GPU. The results of the timed calls are judged, without probes. One call "
                   "runs at a time. Speeds are against the last backend named. Without a path it takes the "
                   "shipped benchmark cases. The exit statuses are those of `run`.",
    .options = options,
    .options_size = sizeof(oj_run_options),
    .run = bench,
};
