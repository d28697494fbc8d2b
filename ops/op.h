/* What an operator is: its inputs, results, attributes and shape rule. Validation, `describe`, the
 * manual, the JSON Schema and the fuzzer all read this one definition. */
#ifndef OJ_OPS_OP_H
#define OJ_OPS_OP_H

#include "base/array.h"
#include "base/error.h"
#include "base/set.h"
#include "ops/fill.h"

#include <opjudge/call.h>

/* Of a primitive. A defined operator may have many more. */
enum { OJ_MAX_INPUTS = 6, OJ_MAX_OUTPUTS = 4, OJ_MAX_ATTRS = 8 };

enum oj_arg_flags {
    OJ_OPTIONAL = 1,   /* an input that may be absent */
    OJ_NO_GRAD = 2,    /* a floating input without a gradient; integer tensors never have one */
    OJ_KEPT = 4,       /* backward may read this input or result */
    OJ_INDEX = 8,      /* i64, or i32 as an input */
    OJ_ANY_DTYPE = 16, /* an input whose dtype the shape rule checks, if at all */
    OJ_PARAMETER = 32, /* an input that may be f32 beside a half-precision call */
    /* An input that scales y: y(c x) = c y(x) for c > 0, so <y, grad.y> = <x, grad.x>, which the
     * adjoint probe checks. An OJ_ADDEND input spoils that where it is present. */
    OJ_HOMOGENEOUS = 64,
    OJ_ADDEND = 128,
    /* An input that enters only sums of products. The exact probe gives it small integers. */
    OJ_FACTOR = 256,
    OJ_SAME_DTYPE = 512,      /* an input of any dtype, but of the same as the other inputs with this flag */
    OJ_BOOLEAN = 1024,        /* an input that is bool */
    OJ_DIFFERENTIABLE = 2048, /* a result after the first that has an upstream gradient too */
    /* The usual dtype of a defined operator's input: `dtype`, or the one that the call computes in. */
    OJ_OWN_DTYPE = 4096,
    OJ_WIDE = 8192,
    OJ_MOVED =
        16384, /* the first OJ_SAME_DTYPE input of an operator that also moves narrow and packed dtypes */
};

/* An input or a result. */
typedef struct oj_arg_def {
    const char *name;
    const char *doc;
    unsigned flags;
    double low, high;    /* the default fill of a floating input is uniform in these; default: [-1, 1] */
    const oj_fill *fill; /* optional, in place of those */
    oj_dtype dtype;
} oj_arg_def;

enum oj_attr_flags {
    OJ_REQUIRED = 1,   /* has no default */
    OJ_DTYPE_NAME = 2, /* an enumeration of oj_dtype_names, so that a dtype's other spellings are read */
    OJ_ADDED = 4,      /* came with revision 2 (ops/revision.h), and stands after those that did not */
};

typedef struct oj_attr_def {
    const char *name;
    const char *doc;
    oj_attr_kind kind;
    /* A number, "true", "false" or a choice. Null: required, or else the attribute may be unset. */
    const char *fallback;
    const char *const *choices; /* ends with null */
    unsigned flags;
} oj_attr_def;

typedef struct oj_op oj_op;
typedef struct oj_draw oj_draw;

/* A call without its data. A copy by assignment shares the lists: see oj_problem_copy. */
typedef struct oj_problem {
    const oj_op *op;
    /* The dtype of the first floating input that is not an OJ_PARAMETER, as oj_infer finds it. For
     * an operator without one, the caller sets it: it is the case's dtype. */
    oj_dtype dtype;
    /* Each list is at least as long as a primitive's may be, with zeros beyond the operator's own. */
    oj_attr *attrs;
    oj_desc *in, *out;
    const struct oj_graph *graph; /* of a valid call of a defined operator */
} oj_problem;

/* The valid values of an OJ_INDEX input: [lowest, limit), and `exempt` where `has_exempt`. */
typedef struct oj_index_range {
    int64_t limit, exempt;
    bool has_exempt;
    int64_t lowest;
} oj_index_range;

/* Each list ends at the first entry without a name. */
struct oj_op {
    const char *name;
    const char *summary; /* one line */
    const char *doc;     /* the formula, the edges, and what is unspecified */
    const oj_arg_def *inputs, *outputs;
    const oj_attr_def *attrs;
    int tag; /* tells the operators of a family apart */

    /* Checks the preconditions and sets `out`. oj_infer has already checked that required inputs
     * and attributes are there, the inputs' dtypes, and that no size or integer exceeds 2^40. */
    bool (*shapes)(oj_problem *p, oj_error *error);
    /* Needed with an OJ_INDEX input. */
    oj_index_range (*index_range)(const oj_problem *p, int input);
    /* The most terms in one sum, forward or backward. Needed with an OJ_FACTOR input. */
    int64_t (*fan_in)(const oj_problem *p);
    /* Arithmetic operations in a forward call; default: one for each element read or written. */
    double (*flops)(const oj_problem *p);
    /* Draws the inputs' shapes and the numeric attributes for the fuzzer (ops/draw.h). */
    void (*draw)(oj_problem *p, oj_draw *draw);
    /* Optional: names what only revision 2 allows in these inputs, which may be invalid; or null. */
    const char *(*added_inputs)(const oj_desc *in);

    /* A primitive's row leaves the rest to its table. */
    int input_count, output_count, attr_count;
    const oj_attr *defaults;
    const struct oj_definition *definition; /* null for a primitive */
    const int *updates;                     /* see oj_updated_input */
};

/* The lists of a primitive's row. One that is left out is empty. */
#define OJ_INPUTS(...) .inputs = ((const oj_arg_def[OJ_MAX_INPUTS + 1]){__VA_ARGS__})
#define OJ_OUTPUTS(...) .outputs = ((const oj_arg_def[OJ_MAX_OUTPUTS + 1]){__VA_ARGS__})
#define OJ_ATTRS(...) .attrs = ((const oj_attr_def[OJ_MAX_ATTRS + 1]){__VA_ARGS__})

/* The input that a result is written over, or -1. */
static inline int oj_updated_input(const oj_op *op, int result) {
    return op->updates ? op->updates[result] : -1;
}

static inline bool oj_is_updated(const oj_op *op, int input) {
    for (int result = 0; op->updates && result < op->output_count; result++)
        if (op->updates[result] == input) return true;
    return false;
}

/* The dtype of an input that is given none, in a call of that dtype. */
oj_dtype oj_usual_dtype(const oj_arg_def *input, oj_dtype call);

/* Ends with null. */
const char **oj_arg_names(oj_arena *arena, const oj_arg_def *args);

/* The position by name, or -1. */
int oj_attr_position(const oj_op *op, const char *name);

/* No inputs yet, and every attribute at its default. */
oj_problem oj_problem_new(oj_arena *arena, const oj_op *op, oj_dtype dtype);

/* The same for a primitive, with no arena. */
typedef struct oj_problem_room {
    oj_attr attrs[OJ_MAX_ATTRS];
    oj_desc in[OJ_MAX_INPUTS], out[OJ_MAX_OUTPUTS];
} oj_problem_room;
oj_problem oj_problem_in(oj_problem_room *room, const oj_op *primitive, oj_dtype dtype);

/* With lists of its own. It shares the graph until it is inferred again. */
oj_problem oj_problem_copy(oj_arena *arena, const oj_problem *p);

/* Checks everything but the values of indices, and sets `dtype`, `out` and `graph`. After a failure `out`
 * holds one empty `y`. A primitive needs no arena. */
bool oj_infer(oj_problem *p, oj_arena *arena, oj_error *error);

/* The part of that which comes before the operator's shape rule. */
bool oj_check_operands(oj_problem *p, oj_error *error);

/* Checks `count` contiguous values of an OJ_INDEX input. */
bool oj_check_indices(const oj_problem *p, int input, const oj_array *values, oj_error *error);

static inline bool oj_has_upstream(const oj_problem *p, int result) {
    return (result == 0 || (p->op->outputs[result].flags & OJ_DIFFERENTIABLE)) && p->out[result].present &&
           oj_is_floating(p->out[result].dtype);
}

/* The inputs that have a gradient in this call. */
oj_set oj_differentiable_inputs(const oj_problem *p);

double oj_flops(const oj_problem *p);

/* Attributes by their position in the definition. */
static inline bool oj_flag(const oj_problem *p, int attr) {
    return p->attrs[attr].ints[0] != 0;
}

/* An integer, or the position of an enumeration's choice. */
static inline int64_t oj_int(const oj_problem *p, int attr) {
    return p->attrs[attr].ints[0];
}

static inline double oj_float(const oj_problem *p, int attr) {
    return p->attrs[attr].floats[0];
}

static inline bool oj_attr_is_floating(const oj_attr *attr) {
    return attr->kind == OJ_ATTR_FLOAT || attr->kind == OJ_ATTR_FLOATS;
}

/* To the bit. */
bool oj_attr_equals(const oj_attr *a, const oj_attr *b);

static inline bool oj_attr_is_default(const oj_problem *p, int attr) {
    return oj_attr_equals(&p->attrs[attr], &p->op->defaults[attr]);
}

/* Sets a boolean, an integer, a list of one, or an enumeration by its choice's position. */
void oj_set_int(oj_problem *p, int attr, int64_t value);
void oj_set_ints(oj_problem *p, int attr, int count, const int64_t *values);
void oj_set_float(oj_problem *p, int attr, double value);
void oj_set_floats(oj_problem *p, int attr, int count, const double *values);

/* The number of values of an enumeration or a boolean; 0 for other kinds. */
int oj_choice_count(const oj_attr_def *def);

#endif
