/* One call of an operator, as a backend receives it. `opjudge describe OP` lists an operator's
 * inputs, results and attributes in the order used here.
 *
 * Every struct starts with its size and only ever grows at its end. */
#ifndef OPJUDGE_CALL_H
#define OPJUDGE_CALL_H

#include <opjudge/tensor.h>

#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum oj_status {
    OJ_OK,
    OJ_DECLINED,     /* from `supports`: the backend does not take this call */
    OJ_INVALID,      /* the call breaks a precondition of the operator */
    OJ_ERROR,        /* the backend failed */
    OJ_DEVICE_ERROR, /* the device reported an error */
    OJ_BAD_ADDRESS,  /* the device reported an access to unmapped memory */
    OJ_DEFECT, /* like OJ_ERROR, but the backend's own code is at fault, so it never counts as a refusal */
    OJ_MISDECLARED, /* from `supports`: the backend is put together wrongly; the run ends with status 2 */
    OJ_OVERRAN      /* the backend saw the kernel overrun memory of its own: the fault out_of_bounds */
} oj_status;

typedef enum oj_phase { OJ_FORWARD, OJ_BACKWARD } oj_phase;

typedef enum oj_attr_kind {
    OJ_ATTR_BOOL,   /* ints[0] */
    OJ_ATTR_INT,    /* ints[0] */
    OJ_ATTR_FLOAT,  /* floats[0] */
    OJ_ATTR_ENUM,   /* text; ints[0] is its position among the choices */
    OJ_ATTR_INTS,   /* ints[0..count) */
    OJ_ATTR_FLOATS, /* floats[0..count) */
} oj_attr_kind;

#define OJ_MAX_ATTR_VALUES 16

/* An attribute. Defaults are already applied; one that has no default and was not given has
 * `is_set` false. */
typedef struct oj_attr {
    size_t size;
    const char *name;
    const char *text;
    oj_attr_kind kind;
    int32_t count;
    bool is_set;
    int64_t ints[OJ_MAX_ATTR_VALUES];
    double floats[OJ_MAX_ATTR_VALUES];
} oj_attr;

/* An absent optional input, a result that the call does not produce and a gradient that nobody
 * asked for are null. A tensor that the phase may not touch has its shape and null `data`: so are
 * the gradients during forward, everything during `supports`, and during backward the inputs and
 * results that the operator's definition does not keep for it. */
typedef struct oj_call {
    size_t size;
    const char *op;
    const char *variant; /* "" for a backend without variants */
    oj_phase phase;
    int32_t input_count, output_count, attr_count;
    const char *const *input_names;
    const char *const *output_names;
    const oj_attr *const *attrs;
    const DLTensor *const *inputs;
    const DLTensor *const *outputs;      /* forward overwrites these */
    const DLTensor *const *grad_outputs; /* upstream gradients, by result */
    const DLTensor *const *grad_inputs;  /* by input; backward overwrites these */
    void *saved;                         /* written by forward for backward; its layout is the backend's */
    size_t saved_bytes;
    void *workspace; /* scratch for this phase, 256-byte aligned */
    size_t workspace_bytes;
    size_t alignment; /* every tensor's `data` is a multiple of this many bytes */
    void *stream;     /* on a device, where all work must be queued */
    char *message;    /* says why, for any status but OJ_OK: see oj_refuse */
    size_t message_capacity;
    bool is_defined; /* the operator is defined by steps, even if a built-in one has its name */
    /* Null, or by result: the input that it is written over, or -1. In forward the two are one tensor. */
    const int32_t *updates;
    int32_t opset; /* of the ONNX model that the case came from, or 0 */
    /* With OJ_WHOLE_GRAPH, the forward calls of a defined operator's primitives, in order. A tensor is the
     * same pointer wherever it occurs, `inputs` included. Those that steps compute have no data. */
    int32_t step_count;
    const struct oj_call *const *steps;
    const DLTensor *const *step_results; /* by result: the tensor of a step that it is */
} oj_call;

/* Records a reason and returns `status`. */
__attribute__((format(printf, 3, 4))) static inline oj_status oj_refuse(const oj_call *call, oj_status status,
                                                                        const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(call->message, call->message_capacity, format, args);
    va_end(args);
    return status;
}

/* The attribute of that name, or null where the operator has none. */
static inline const oj_attr *oj_call_attr(const oj_call *call, const char *name) {
    for (int i = 0; i < call->attr_count; i++)
        if (strcmp(call->attrs[i]->name, name) == 0) return call->attrs[i];
    return NULL;
}

/* A per-axis attribute holds one value for all axes, or one for each. */
static inline int64_t oj_attr_int_at(const oj_attr *attr, int axis) {
    return attr->ints[attr->count == 1 ? 0 : axis];
}

static inline double oj_attr_float_at(const oj_attr *attr, int axis) {
    return attr->floats[attr->count == 1 ? 0 : axis];
}

#ifdef __cplusplus
}
#endif
#endif
