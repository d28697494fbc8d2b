/* A table of planted bugs, and what became of each. docs/selftest.md has the file's format. */
#ifndef OJ_HARNESS_SELFTEST_BUGS_H
#define OJ_HARNESS_SELFTEST_BUGS_H

#include "ops/op.h"
#include "reports/result.h"

/* The variant of each backend that runs the same kernels without a bug. */
#define OJ_CONTROL_VARIANT "control"

typedef enum oj_fate {
    OJ_NOT_HUNTED, /* yet, or before the run was interrupted */
    OJ_CAUGHT,
    OJ_MISJUDGED, /* caught as another kind, or blamed on another call */
    OJ_ESCAPED,
    OJ_CONTROL_FAILED,
    OJ_SKIPPED,
    OJ_FATE_COUNT
} oj_fate;

typedef struct oj_bug {
    const char *backend, *variant, *id; /* the id is BACKEND/VARIANT */
    const char *what;
    const oj_op *op;
    unsigned kinds; /* OJ_BIT of each oj_fault that it may be caught as; OJ_NO_FAULT stands for a mismatch */
    double timeout; /* of a call, for a bug that hangs; else 0 */
    bool needs_gpu, needs_large;
    bool damages; /* it shows only in a later check */

    oj_fate fate;
    const char *reason;        /* why it was skipped */
    const char *check;         /* the id of the check that has the finding */
    const char *command;       /* repeats that check */
    const oj_finding *finding; /* the bug's, or the control's if that failed */
    int64_t checks;            /* that the backend ran with the bug */
    double seconds;
} oj_bug;

/* The bugs of one backend are neighbours. */
typedef struct oj_bugs {
    oj_bug *items;
    size_t count;
} oj_bugs;

bool oj_bugs_read(oj_bugs *bugs, oj_arena *arena, const char *path, oj_error *error);

/* "mismatch", or the fault's name. */
const char *oj_kind_name(oj_fault kind);

#endif
