/* An operator that is defined by steps over others. For a call, oj_infer binds its named sizes and
 * expands it to a graph of primitives. docs/definitions.md has the rules. */
#ifndef OJ_OPS_DEFINITION_H
#define OJ_OPS_DEFINITION_H

#include "ops/expression.h"
#include "ops/graph.h"

enum {
    OJ_MOST_DEFINED_TENSORS = 2000, /* inputs, and as many results */
    OJ_MOST_DEFINED_ATTRS = 32,
    OJ_MOST_SIZES = 64,
    OJ_MOST_EXPANDED_STEPS = 100000,
    OJ_MOST_NESTING = 32,
};
_Static_assert(2 * OJ_MOST_DEFINED_TENSORS <= OJ_SET_CAPACITY, "a set holds all results and gradients");

/* A list of numbers. The variables are the definition's attributes and then its sizes. The rest are the
 * axes that "..." stands for; all inputs that have them have the same. */
typedef struct oj_terms {
    bool has_rest;
    int before_rest; /* how many of the items */
    const oj_expression *items;
    int count;
} oj_terms;

typedef struct oj_defined_input {
    bool has_shape;
    bool broadcasts; /* to that shape, so it settles no size */
    oj_terms shape;
    const oj_expression *lowest, *limit, *exempt; /* of an index, or null */
} oj_defined_input;

/* The definition's tensors are numbered: its inputs, and then every result of each step. */
typedef struct oj_operand_rule {
    int tensor;                  /* or -1 */
    const oj_expression *number; /* or null */
} oj_operand_rule;

/* Where a step's attribute comes from. */
typedef struct oj_attr_rule {
    enum {
        OJ_BY_DEFAULT,
        OJ_BY_CHOICE, /* `which` */
        OJ_BY_TERMS,
        OJ_BY_ATTR,     /* the definition's attribute `which` */
        OJ_BY_SHAPE_OF, /* the tensor `which` */
        OJ_BY_DTYPE_OF, /* likewise */
        OJ_BY_COMPUTE_DTYPE,
    } kind;
    int which;
    oj_terms terms;
} oj_attr_rule;

/* An attribute has a value, which is NaN for unset; or a tensor is present (1) or absent (0). */
typedef struct oj_fact {
    bool of_tensor;
    int which;
    double value;
} oj_fact;

typedef struct oj_facts {
    const oj_fact *items;
    int count;
} oj_facts;

typedef struct oj_defined_step {
    const char *name, *place;
    const oj_op *op;
    const oj_operand_rule *in;
    const oj_attr_rule *attrs;
    int out;                  /* the number of its first result */
    oj_facts only_if, unless; /* it runs if all of the first hold, and not all of the second */
    int otherwise;            /* the tensor that its first result is where it does not run, or -1 */
} oj_defined_step;

typedef struct oj_definition {
    const char *text; /* as JSON */
    bool shipped;
    int depth; /* of nesting, from 1 */
    const char *const *sizes;
    int size_count;
    const oj_defined_input *inputs;
    const oj_terms *samples; /* by attribute: what the fuzzer tries besides the default */
    const char *const *tensor_names;
    int tensor_count;
    const oj_defined_step *steps;
    int step_count;
    const int *results;
} oj_definition;

/* Makes `op`, which has its names and lists, the operator of this definition. */
void oj_define(oj_op *op, const oj_definition *definition);

/* The values of a call's variables, NaN where there is none, and the rest of its axes. */
typedef struct oj_binding {
    double variables[OJ_MOST_DEFINED_ATTRS + OJ_MOST_SIZES];
    oj_desc rest;
} oj_binding;

/* Fails where the inputs' shapes do not fit the definition's. */
bool oj_bind(const oj_problem *p, oj_binding *binding, oj_error *error);

/* Returns how many values there are, of which it writes at most OJ_MAX_ATTR_VALUES. */
int oj_terms_values(const oj_terms *terms, const oj_binding *binding, double *values);

/* "[..., D / 2]" */
const char *oj_terms_text(oj_arena *arena, const oj_terms *terms);

/* Sets the axis of an input, and all others that have its named size. False where it has none. */
bool oj_resize_named(oj_problem *p, int input, int axis, int64_t size);

/* The shape rule of a defined operator. It also sets `graph`, which lies in the arena. */
bool oj_expand(oj_problem *p, oj_arena *arena, oj_error *error);

#endif
