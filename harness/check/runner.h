/* Runs a plan on a session's backends, on several threads that share a budget of memory. */
#ifndef OJ_HARNESS_CHECK_RUNNER_H
#define OJ_HARNESS_CHECK_RUNNER_H

#include "harness/check/session.h"
#include "harness/plan/plan.h"

/* The caller fills in all but `records`. */
typedef struct oj_runner {
    oj_session *session;
    const oj_plan *plan;
    size_t memory;
    /* Optional. Called by one thread at a time, when `done` combinations are finished. Returning
     * false ends the run early, which is no failure. */
    bool (*progress)(void *context, const oj_result *result, size_t done);
    void *context;

    oj_arena *records; /* by thread: what the results point to */
    int thread_count;
} oj_runner;

/* Sets the report's results, in the plan's order. False after a signal or a failure of the harness,
 * with the results so far. */
bool oj_runner_run(oj_runner *runner, oj_report *report, oj_error *error);
void oj_runner_free(oj_runner *runner);

oj_recipe oj_item_recipe(const oj_item *item);

/* Fails beyond OJ_MAX_CHECKS. */
bool oj_check_run_size(const oj_session *session, const oj_plan *plan, oj_error *error);

/* As the "key=value" lines of a report's environment. */
const char *oj_describe_machine(oj_arena *arena);

/* Sets the report's environment, settings and backends. `plan` may be null. */
void oj_describe_run(oj_report *report, const oj_session *session, const oj_plan *plan);

#endif
