/* The parts of the case reader. Each fails with a message in the document's error. */
#ifndef OJ_HARNESS_CASE_READ_H
#define OJ_HARNESS_CASE_READ_H

#include "harness/case/source.h"

enum {
    OJ_MAX_NAME = 1024,  /* bytes of a name, or of a matrix value in an id */
    OJ_MAX_STEPS = 1000, /* and as many inputs of a program, and labels of observed results */
    OJ_MAX_MATRIX_KEYS = 64,
};

typedef struct oj_reader {
    oj_json *json;
    oj_suite *suite;
    oj_arena *arena;
    oj_source *source;
    const cJSON *matrix;
    const oj_op_table *ops;
    bool size_is_used[OJ_MAX_MATRIX_KEYS];
} oj_reader;

typedef enum oj_property_kind {
    OJ_CASE_DTYPE,
    OJ_TENSOR_DTYPE,
    OJ_SHAPE,
    OJ_FILL,
    OJ_LAYOUT,
    OJ_PRESENT,
    OJ_GRADS,
    OJ_ATTRIBUTE,
    OJ_SIZE,
} oj_property_kind;

typedef struct oj_property {
    oj_property_kind kind;
    const oj_attr_def *attr;
} oj_property;

/* read_case.c. `position` is from 1. */
bool oj_read_case(oj_suite *suite, const oj_op_table *ops, oj_json *json, const cJSON *node, int position,
                  oj_source **out);
bool oj_read_version(const oj_json *json, const cJSON *object);

/* read_steps.c: the operator or the program, the slots, and the names of the inputs. */
bool oj_read_steps(oj_reader *r, const cJSON *node);
bool oj_read_attrs(oj_reader *r, const cJSON *node);
bool oj_read_op(oj_reader *r, const oj_op_table *ops, const cJSON *parent, const oj_op **op);
bool oj_read_attr_name(oj_reader *r, const cJSON *member, const oj_op *op, int *attr);

/* read_definitions.c. Lays a table of those operators, if there are any, over `*table`. */
bool oj_read_definitions(oj_arena *arena, oj_json *json, const cJSON *operators, bool shipped,
                         const oj_op_table **table);

/* suite.c: the same for a file of the suite, or for one of its cases. */
bool oj_suite_read_operators(oj_suite *suite, oj_json *json, const cJSON *object, const oj_op_table **table);

/* read_value.c */
bool oj_read_value(oj_reader *r, const cJSON *node, oj_property property, oj_value *value);
bool oj_read_selector(oj_reader *r, const cJSON *node, oj_property property, oj_selector *selector);
bool oj_read_name(oj_reader *r, const cJSON *node, const char **name);
/* The values that "*" stands for, by name and ending with null; null where there is no such list. */
const char *const *oj_property_choices(oj_property property, int *count);

/* read_fill.c */
bool oj_read_fill(oj_reader *r, const cJSON *node, oj_value *value);
bool oj_read_patches(oj_reader *r, const cJSON *node, const oj_patch **patches, int *count);

/* read_tensor.c */
bool oj_read_tensor(oj_reader *r, const cJSON *node, bool is_observed, oj_tensor_source *tensor);

/* read_given.c. Without a layout of its own, the tensor takes the strides that it has in memory. */
bool oj_read_given(oj_reader *r, const cJSON *node, bool has_layout, oj_tensor_source *tensor);

/* read_matrix.c. The sizes come first, since everything else may name them. */
bool oj_read_sizes(oj_reader *r);
bool oj_read_matrix(oj_reader *r);

/* read_observed.c */
bool oj_read_observed(oj_reader *r, const cJSON *node);
bool oj_check_observed(oj_reader *r); /* after the matrix */

/* suite.c: a tensor that stays open as long as the suite. `key` may be null. */
bool oj_suite_open_array(oj_suite *suite, const char *path, const char *key, const oj_array **array,
                         oj_error *error);

/* "PATH:LINE:COLUMN: case "NAME": MESSAGE", for a fault found after its node is out of reach. */
#define oj_reader_fail(r, place, ...)                                                         \
    (oj_error_set((r)->json->error, __VA_ARGS__),                                             \
     oj_fail_in((r)->json->error, "%s:%d:%d: %s", (place).path, (place).line, (place).column, \
                (r)->json->context))

static inline bool oj_is_size_name(const char *name) {
    return *name >= 'A' && *name <= 'Z' && !strchr(name, '.');
}

#endif
