/* A case as its file has it. Names are looked up and values checked once, when it is read, so that
 * resolving a combination only picks among them. Private to harness/case and harness/plan. */
#ifndef OJ_HARNESS_CASE_SOURCE_H
#define OJ_HARNESS_CASE_SOURCE_H

#include "base/json.h"
#include "harness/case/suite.h"

/* A number, or a size from the matrix. */
typedef struct oj_term {
    double value;
    const struct oj_matrix_key *size;
} oj_term;

/* What a case says about one property. */
typedef struct oj_value {
    oj_place place;
    const char *label; /* in a check's id, for a value from the matrix */
    bool is_default;
    int choice;           /* a dtype, a layout, or whether an input is present */
    int count;            /* of `terms` */
    const oj_term *terms; /* a shape, an attribute, a size, or the slots of `grads` */
    const oj_fill *fill;  /* where `is_default`, only its patches count */
} oj_value;

typedef struct oj_matrix_key {
    const char *name;
    const oj_value *values;
    int64_t count;
    int64_t period; /* the value changes once in this many combinations */
} oj_matrix_key;

/* A property that is fixed, or comes from the matrix, or neither. */
typedef struct oj_selector {
    const oj_value *fixed;
    const oj_matrix_key *key;
} oj_selector;

typedef struct oj_tensor_source {
    const char *name;
    oj_place place;
    bool is_declared;
    oj_selector shape, dtype, fill, layout, present;
    const oj_array *values;
    bool is_stored;   /* its values come with a dtype of their own, as a file's do */
    bool is_gathered; /* see oj_tensor_spec */
    const oj_patch *patches;
    int patch_count;
    int stride_count; /* -1 without explicit strides */
    int64_t strides[OJ_MAX_RANK], offset;
    double resolution;
    int step, input; /* the first use of an input, which decides its defaults; step -1: none */
} oj_tensor_source;

/* Slots number the inputs, and then every result that a step could have. */
typedef struct oj_step_source {
    const char *name;
    oj_place place;
    const oj_op *op;
    oj_selector *attrs;
    int *in; /* slots, or -1 */
    int out; /* the slot of y; the other results follow it */
} oj_step_source;

typedef struct oj_observed_source {
    const char *label;
    unsigned arithmetic;
    const oj_tensor_source **results; /* by result */
} oj_observed_source;

struct oj_source {
    oj_case header; /* the members up to `expect_reject` */
    oj_place place;
    oj_selector dtype, grads;
    oj_matrix_key *keys;
    int key_count;
    int64_t combinations;

    const char **slot_names; /* ends with null */
    int slot_count;
    oj_tensor_source *inputs;
    int input_count;
    oj_step_source *steps;
    int step_count;
    int backward;                /* the first slot that the gradients may start from, or -1 */
    oj_tensor_source *upstreams; /* of that slot and the next ones */
    int upstream_count;

    oj_observed_source *observed;
    int observed_count;
};

/* Sets an attribute, with the sizes of that combination. */
void oj_set_attr_value(oj_problem *p, int attr, const oj_value *value, int64_t combination);

/* Whether the tensor's values are the same under every seed. */
bool oj_has_fixed_values(const oj_tensor_source *tensor);
#define OJ_NEEDS_VALUES \
    "observed results need the values of %s: give \"data\", \"file\", or a \"const\" or \"ramp\" fill"

static inline bool oj_is_set(oj_selector selector) {
    return selector.fixed || selector.key;
}

static inline bool oj_is_program(const oj_source *source) {
    return source->steps[0].name != NULL;
}

#endif
