/* Runs a check so that a fault goes to the call that caused it: again alone in a fresh worker, and
 * if it does not come back there, after the checks that the dead worker had run. */
#ifndef OJ_HARNESS_CHECK_BLAME_H
#define OJ_HARNESS_CHECK_BLAME_H

#include "harness/check/check.h"

/* How to make a case again. The context must last as long as the workers. */
typedef struct oj_recipe {
    bool (*make)(const void *context, int64_t number, oj_arena *arena, oj_case *c, oj_error *error);
    const void *context;
    int64_t number;
} oj_recipe;

typedef struct oj_past_check {
    oj_recipe recipe;
    const char *variant;
} oj_past_check;

/* Runs the check, and returns how many checks its worker had run before. */
size_t oj_run_first(oj_check *check);

/* For a check that had a fault or a mismatch after `history` others in its worker. The result becomes that of
 * a run alone, or its faults are marked as not reproduced. Where an earlier check left the damage, returns
 * the fault and sets `culprit`. */
oj_finding *oj_confirm(oj_check *check, size_t history, oj_past_check *culprit);

/* Adds the check to its worker's history. */
void oj_remember(const oj_check *check, const oj_recipe *recipe);

#endif
