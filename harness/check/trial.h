/* One run of one operator on a worker, under the guards that are always on. */
#ifndef OJ_HARNESS_CHECK_TRIAL_H
#define OJ_HARNESS_CHECK_TRIAL_H

#include "harness/check/check.h"
#include "harness/check/guards.h"

/* All that a probe may change, besides the data. */
typedef struct oj_setup {
    oj_set grads;
    oj_layout *layouts; /* by slot; a copy by assignment shares them */
    oj_placement placement;
    bool margins;
    oj_patterns patterns;
    bool late;            /* the inputs arrive late, on a stream of their own */
    double timed_seconds; /* above 0, a phase is repeated for about this long */
} oj_setup;

typedef struct oj_trial {
    oj_check *check;
    oj_worker *worker;
    const char *variant;
    const oj_step *step;
    oj_oracle *oracle;
    oj_setup setup;
    oj_probe probe;
    const char *change; /* what the probe changed */
    oj_arena *arena;    /* for the results */

    oj_support support[2];   /* by phase, after the query */
    const char *declined[2]; /* the reason, for a phase that is not to run */
    bool refused;            /* the fault is the backend's own error, as an invalid call deserves */
    bool bad_address;        /* the fault is a device's access to unmapped memory */
    bool costly;             /* the fault took a timeout, or a device's worker, which is slow to replace */
    oj_array *got, saved;    /* by result, as are the judgements */
    oj_judgement *judgements;
    double seconds; /* of a call in the last phase that was timed */
} oj_trial;

/* A step's first run, on the check's worker, with the layouts of the case. */
oj_trial oj_trial_new(oj_check *check, int step, oj_oracle *oracle, oj_arena *arena);

/* Each returns the fault, if there is one, without adding it to the result. It also returns one
 * where the check is aborted. A fault that may have left damage stops the worker. Either may
 * set `declined`. */
oj_finding *oj_trial_query(oj_trial *trial);
oj_finding *oj_trial_run(oj_trial *trial, oj_phase phase);

/* Null where the call has no such tensor. */
const oj_desc *oj_trial_desc(const oj_trial *trial, int slot);

/* The results that the phase writes. */
oj_set oj_trial_results(const oj_trial *trial, oj_phase phase);

static inline bool oj_trial_has_backward(const oj_trial *trial) {
    return oj_set_any(&trial->setup.grads) && !trial->declined[OJ_BACKWARD];
}

/* Says in which step and probe a finding arose. */
oj_finding *oj_trial_sign(const oj_trial *trial, oj_finding *finding);

#endif
