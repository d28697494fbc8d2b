/* The options and the set-up of the commands that run cases on backends. */
#ifndef OJ_HARNESS_CLI_SCOPE_H
#define OJ_HARNESS_CLI_SCOPE_H

#include "harness/check/runner.h"
#include "harness/cli/outputs.h"

/* A command's own struct of options starts with this one, and its table has the rows that it takes. */
typedef struct oj_scope_options {
    oj_words backends, filters, probes, known, defines, preloads;
    uint64_t seed;
    int64_t jobs, gpu_workers;
    double timeout;
    double timed_seconds; /* see oj_settings */
    size_t memory;
    bool large, terse, in_process, unjudged;
    const char *shard, *dump;
} oj_scope_options;

/* clang-format off */
#define OJ_SCOPE_ROW(name, value, kind, member, help) {name, value, kind, offsetof(oj_scope_options, member), help}
#define OJ_BACKEND_ROW OJ_SCOPE_ROW("backend", "A,B", OJ_OPTION_LIST, backends, \
    "Names, NAME/VARIANT, or paths of .so and .py files; default: the built-in ones that can run here, and observed.")
#define OJ_FILTER_ROW OJ_SCOPE_ROW("filter", "GLOB", OJ_OPTION_PATHS, filters, \
    "Only the checks whose id or case name matches; only * is special; may be repeated.")
#define OJ_PROBES_ROW OJ_SCOPE_ROW("probes", "A,B", OJ_OPTION_LIST, probes, \
    "One of all (default) and none, or some of grads, layout, align, repeat, exact, adjoint, stream; and values, which all leaves out.")
#define OJ_KNOWN_ROW OJ_SCOPE_ROW("known", "FILE", OJ_OPTION_PATHS, known, \
    "Findings that keep their verdict and do not fail the run; may be repeated.")
#define OJ_DEFINE_HELP "The operators that this file defines, for every case and backend; may be repeated."
#define OJ_DEFINE_ROW OJ_SCOPE_ROW("define", "FILE", OJ_OPTION_PATHS, defines, OJ_DEFINE_HELP)
#define OJ_PRELOAD_ROW OJ_SCOPE_ROW("preload", "MODULE", OJ_OPTION_PATHS, preloads, \
    "A module or .py file that Python backends import first, such as your device's; may be repeated.")
#define OJ_SEED_ROW OJ_SCOPE_ROW("seed", "N", OJ_OPTION_SEED, seed, "The seed of the generated values; default: 0.")
#define OJ_JOBS_ROW OJ_SCOPE_ROW("jobs", "N", OJ_OPTION_COUNT, jobs, "Checks at a time, and the threads that references share; default: the cores.")
#define OJ_GPU_WORKERS_ROW OJ_SCOPE_ROW("gpu-workers", "N", OJ_OPTION_COUNT, gpu_workers, \
    "Workers of one backend on each GPU; default: 1.")
#define OJ_TIMEOUT_ROW OJ_SCOPE_ROW("timeout", "SECONDS", OJ_OPTION_SECONDS, timeout, "The limit for one call; default: 60.")
#define OJ_MEMORY_ROW OJ_SCOPE_ROW("memory", "BYTES", OJ_OPTION_BYTES, memory, \
    "What the checks in progress may take together, such as 8G; default: half of what there is.")
#define OJ_LARGE_ROW OJ_SCOPE_ROW("large", NULL, OJ_OPTION_FLAG, large, "Also the cases tagged large.")
#define OJ_SHARD_ROW OJ_SCOPE_ROW("shard", "I/N", OJ_OPTION_TEXT, shard, "Only part I of N, from 1.")
/* clang-format on */

/* Starts as {0}. */
typedef struct oj_scope {
    oj_arena arena;
    const oj_scope_options *options;
    oj_suite suite;
    oj_selection selection;
    oj_plan plan;
    oj_known known;
    struct oj_known_path {
        struct oj_known_path *next;
        const char *path;
        bool is_implied; /* the command line does not name it */
    } * known_paths;
    oj_session session;
    bool part_of_suite;
    bool keeps_files;     /* set by the caller: no file that differs is replaced */
    oj_replace_rule rule; /* that, and that no input is */
} oj_scope;

/* Reads the files of --define, unless it has already. */
bool oj_scope_define(oj_scope *scope, const oj_scope_options *options, oj_error *error);

/* Reads the cases, by default the shipped suite, with the known failures beside them, and plans. */
bool oj_scope_plan(oj_scope *scope, const oj_scope_options *options, oj_words paths, oj_error *error);

/* Reads the files of --known and starts the backends. */
bool oj_scope_start(oj_scope *scope, const oj_scope_options *options, oj_error *error);

/* Adds a known-failures file that the command line does not name. */
bool oj_scope_imply_known(oj_scope *scope, const char *path, oj_error *error);

/* Prints the names of those files. */
void oj_scope_name_known(const oj_scope *scope);

/* As oj_check_outputs, against the inputs that the options name and the cases that have been read. */
bool oj_scope_check_outputs(oj_scope *scope, const oj_scope_options *options, const char *const *paths,
                            int count, oj_error *error);

void oj_scope_close(oj_scope *scope);

/* 128 plus the signal after an interruption; else that of a failure. */
int oj_failure_status(void);

#endif
