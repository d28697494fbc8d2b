/* Runs the cases of each bug's operator, the cheapest first, on the bug and on the control, until one
 * of the two has a finding. The checks are those of `opjudge run`, which know nothing of the table. */
#ifndef OJ_HARNESS_SELFTEST_HUNT_H
#define OJ_HARNESS_SELFTEST_HUNT_H

#include "harness/check/check.h"
#include "harness/plan/plan.h"
#include "harness/selftest/bugs.h"

/* The caller fills in all but `records`. */
typedef struct oj_hunt {
    oj_bugs bugs; /* those that have no fate yet are hunted */
    const oj_plan *plan;
    oj_settings settings;
    int jobs;       /* bugs at a time; each job has a worker of its own */
    bool needs_gpu; /* without one the hunt fails, where it would skip */
    /* Called in the table's order, by one thread at a time. */
    void (*on_fate)(const oj_bug *bug);

    oj_arena *records; /* by job: what the bugs' findings point to */
} oj_hunt;

/* False after a signal or a failure of the harness. The hunt is to be freed whatever this returns. */
bool oj_hunt_run(oj_hunt *hunt, oj_error *error);
void oj_hunt_free(oj_hunt *hunt);

#endif
