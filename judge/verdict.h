/* What the judge and the guards conclude. Strings live in an arena that outlasts the report; any may
 * be null. */
#ifndef OJ_JUDGE_VERDICT_H
#define OJ_JUDGE_VERDICT_H

#include "base/arena.h"

#include <opjudge/backend.h>

/* The first four are in order of severity. */
typedef enum oj_verdict {
    OJ_PASS,
    OJ_IMPRECISE,
    OJ_MISMATCH,
    OJ_FAULT,
    OJ_UNSUPPORTED,
    OJ_VERDICT_COUNT
} oj_verdict;

typedef enum oj_fault {
    OJ_NO_FAULT,
    OJ_FAULT_CRASH,
    OJ_FAULT_TIMEOUT,
    OJ_FAULT_DEVICE_ERROR,
    OJ_FAULT_ERROR,
    OJ_FAULT_OUT_OF_BOUNDS,
    OJ_FAULT_UNWRITTEN,
    OJ_FAULT_INPUT_MODIFIED,
    OJ_FAULT_NONDETERMINISTIC,
    OJ_FAULT_COUNT
} oj_fault;

/* What decided that a result's values are wrong. */
typedef enum oj_rule {
    OJ_NO_RULE,
    OJ_RULE_RADIUS,  /* an element is beyond anything that rounding can do */
    OJ_RULE_ELEMENT, /* an element is beyond what it does in practice */
    OJ_RULE_SPREAD,
    OJ_RULE_BIAS,
    OJ_RULE_CUT, /* the last rounding is toward zero */
} oj_rule;

typedef enum oj_probe {
    OJ_NO_PROBE, /* the check's first run, as its case describes it */
    OJ_PROBE_GRADS,
    OJ_PROBE_LAYOUT,
    OJ_PROBE_ALIGN,
    OJ_PROBE_REPEAT,
    OJ_PROBE_EXACT,
    OJ_PROBE_ADJOINT,
    OJ_PROBE_STREAM,
    OJ_PROBE_VALUES, /* runs only by name, and in libopjudge: a suite's cases choose their own values */
    OJ_PROBE_COUNT
} oj_probe;

#define OJ_ALL_PROBES (OJ_BIT(OJ_PROBE_VALUES) - 2)

typedef enum oj_guard {
    OJ_GUARD_PROCESS, /* crashes, hangs and errors */
    OJ_GUARD_FENCES,
    OJ_GUARD_CANARIES,
    OJ_GUARD_POISON,
    OJ_GUARD_INPUTS,
    OJ_GUARD_DEVICE_ERRORS,
    OJ_GUARD_COUNT
} oj_guard;

/* Names as reports spell them, by value (the declarations by bit), each list ending with null. */
extern const char *const oj_verdict_names[], *const oj_fault_names[], *const oj_probe_names[];
extern const char *const oj_rule_names[];
extern const char *const oj_guard_names[], *const oj_phase_names[], *const oj_arithmetic_names[];

/* The position of `name` in such a list, or -1. */
int oj_name_position(const char *const *names, const char *name);

/* The worst element of a tensor. */
typedef struct oj_element {
    int rank;
    int64_t index[OJ_MAX_RANK];
    double value, expected;
    double low, high; /* the accepted range */
    double share;     /* its error over its bound */
} oj_element;

/* The largest share of the bound in each cell of a grid laid over the tensor: the columns cover
 * its last axis, and the rows the one before. */
typedef struct oj_heat_map {
    int rows, columns;
    float *cells;
} oj_heat_map;

typedef struct oj_finding {
    struct oj_finding *next;
    oj_verdict verdict;
    oj_fault fault;
    oj_rule rule;
    oj_phase phase;
    oj_probe probe;
    const char *setup;  /* what the probe changed: "every tensor channels_last" */
    const char *step;   /* in a program */
    const char *op;     /* the operator that is blamed */
    const char *tensor; /* "y", "grad.x" */
    const char *message;

    int64_t count, total; /* elements that are wrong, of how many */
    /* The failure's size, in terms that no bound enters: how many of the wrong elements are or should be
     * a NaN or an infinity, and the largest error of the others over the tensor's largest expected value. */
    int64_t not_finite;
    double error;
    const oj_element *worst;
    const oj_heat_map *heat_map;
    const char *diagnosis; /* lines, such as "matches align_corners=true" */

    const char *signal;  /* "SIGSEGV" */
    const char *address; /* "0x0" */
    const char *stack;   /* a frame a line */
    const char *output;  /* the end of what the worker printed */
    bool not_reproduced;
    const char *surfaced_in; /* the later check in which this one's damage showed */

    struct oj_finding *again; /* the same kind of failure in later runs of the check, not explained again */

    const char *known_reason; /* set where a known-failures file lists it */
    const char *beyond;       /* set where an entry would list it, but for its size or its message */
} oj_finding;

/* How a result differs from that of another backend on the same inputs. */
typedef struct oj_difference {
    struct oj_difference *next;
    const char *other; /* a backend, with its variant */
    const char *tensor;
    int64_t count;
    double largest;
    const char *conclusion; /* which of the two is wrong, if either */
} oj_difference;

#endif
