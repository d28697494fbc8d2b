/* One check in progress: a combination of a case on one backend, with all its probes. */
#ifndef OJ_HARNESS_CHECK_CHECK_H
#define OJ_HARNESS_CHECK_CHECK_H

#include "harness/case/case.h"
#include "harness/worker/pool.h"
#include "judge/difference.h"
#include "reports/output.h"
#include "reports/result.h"

typedef struct oj_settings {
    uint64_t seed;
    unsigned probes;
    oj_pool_limits limits;
    const char *dump;            /* a folder, or null */
    const oj_replace_rule *rule; /* for dumps and the case files of findings; or null */
    bool terse;                  /* findings get no heat map and no diagnosis, and a fault ends the check */
    bool unconfirmed;            /* a fault is not run again */
    size_t most_replayed;        /* of the checks before a fault that does not come back alone; 0: all */
    /* Optional. Sees the data of each finding's call. */
    void (*witness)(void *context, const oj_oracle *oracle, const oj_finding *finding);
    void (*before_redrawn)(void *context,
                           const oj_oracle *oracle); /* optional: before the values probe runs */
    void *witness_context;
    double timed_seconds;          /* above 0, each phase is repeated and timed for about this long */
    bool unjudged;                 /* for a measurement of the machine, whose results nobody reads */
    const _Atomic bool *cancelled; /* optional: aborts the check before its next call */
    /* Optional: the inputs of a case of one operator whose values no probe may change, and those that
     * the backend may overwrite. */
    const oj_set *fixed, *scratch;
    bool scratch_upstream;
} oj_settings;

static inline bool oj_is_fixed(const oj_settings *settings, int input) {
    return settings->fixed && oj_set_has(settings->fixed, input);
}

/* One call's data, and the data that probes derive from it. */
typedef struct oj_call_data {
    oj_oracle given;
    oj_oracle *small_integers, *broadcast; /* made when first needed */
    oj_arena *arena;                       /* where those are made */
} oj_call_data;

/* With no data yet. Balls are kept in the arena if they are `reused`. */
oj_call_data *oj_call_data_new(oj_arena *arena, const oj_case *c, int step, bool reused);

/* What all the checks of one combination share. */
typedef struct oj_case_data {
    const oj_case *c;
    uint64_t seed;
    bool reused;  /* more than one check will run */
    oj_home home; /* where its tensors stay between calls, as far as there is room */
    oj_arena arena;
    oj_array *inputs, *upstreams;
    oj_call_data **calls; /* by step; null for a step whose data depends on the backend */
} oj_case_data;

/* Generates the inputs, unless it has already. It starts with `c`, `seed`, `reused` and `home`. */
bool oj_case_data_fill(oj_case_data *case_data, unsigned probes, oj_error *error);

/* The home that suits a case, if its results can stay on the GPU too. */
oj_home oj_home_for(const oj_case *c, const oj_settings *settings, bool has_backend);

/* The values of one of the case's tensors, at its home if they can be. */
bool oj_case_data_values(const oj_case_data *case_data, const oj_tensor_spec *spec, oj_arena *arena,
                         oj_array *values, oj_error *error);

typedef struct oj_check {
    const oj_settings *settings;
    oj_case_data *case_data;
    oj_worker *worker;   /* null for observed results */
    const char *variant; /* a step whose operator has no such variant takes its default one */
    oj_result *result;
    oj_arena *records; /* for all that the result points to */
    oj_arena *tensors; /* for the outcome */
    oj_outcome outcome;
    bool worker_replaced; /* by a fault */
    bool device_lost;     /* in this process, where no other worker can take over */
    bool aborted;         /* by a signal, or by a failure of the harness that `error` tells */
    oj_error *error;
    bool rejects_zero;
    bool has_open_result; /* of which no element is specified */
} oj_check;

/* Runs the check on its worker, and fills in the result. */
void oj_check_run(oj_check *check);

/* Judges results that were recorded elsewhere. */
void oj_check_observation(oj_check *check, const oj_observation *observation);

/* Replaces those arrays that lie on the GPU by copies. A failure aborts the check. */
bool oj_check_to_host(oj_check *check, oj_array *arrays, int count, oj_arena *arena);

/* Records what the check left out, once for each `what`. */
void oj_check_skip(oj_check *check, const char *what, const char *reason);

/* Adds a judged result of the check's first run to its totals, and says at the end if it is weak. */
void oj_check_count(oj_check *check, const oj_desc *desc, const oj_judgement *judgement);
void oj_check_weigh(oj_check *check);

#endif
