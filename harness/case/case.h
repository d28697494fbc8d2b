/* One combination of a case, fully resolved: every shape, dtype, fill and attribute is known.
 * The reader makes these from JSON, and the fuzzer and the shrinker make them directly. */
#ifndef OJ_HARNESS_CASE_CASE_H
#define OJ_HARNESS_CASE_CASE_H

#include "harness/case/layout.h"
#include "reference/reference.h"

typedef enum oj_fill_kind {
    OJ_FILL_UNIFORM,  /* in [a, b] */
    OJ_FILL_NORMAL,   /* mean a, standard deviation b */
    OJ_FILL_INTEGERS, /* in [a, b], times `scale` */
    OJ_FILL_CONST,    /* a */
    OJ_FILL_RAMP,     /* a + i b */
    OJ_FILL_CHOICE,   /* any of `choices` */
} oj_fill_kind;

/* Overwrites `count` elements from row-major position `first`, which may count from the end.
 * Positions outside the tensor are passed over. */
typedef struct oj_patch {
    int64_t first, count;
    double value;
} oj_patch;

typedef struct oj_fill {
    oj_fill_kind kind;
    double a, b, scale;
    const double *choices;
    const oj_patch *patches;
    int choice_count, patch_count;
} oj_fill;

/* Of an upstream gradient that names none. */
#define OJ_UPSTREAM_FILL ((oj_fill){OJ_FILL_UNIFORM, -1, 1})

/* A scale that was left at 0 is 1. */
static inline double oj_fill_scale(const oj_fill *fill) {
    return fill->scale == 0 ? 1 : fill->scale;
}

typedef struct oj_tensor_spec {
    const char *name;
    oj_desc desc;
    const oj_array *values; /* inline or from a file, in a dtype of their own; null: use `fill` */
    oj_fill fill;
    oj_layout layout;
    double resolution; /* of an observed tensor */
} oj_tensor_spec;

/* Tensors are named by their position in oj_case.tensors, or -1 where there is none. */
typedef struct oj_step {
    const char *name; /* null in a case of one operator */
    oj_problem problem;
    int in[OJ_MAX_INPUTS];
    int out[OJ_MAX_OUTPUTS];
    unsigned grads; /* OJ_BIT of each input whose gradient the backward pass needs from this step */
} oj_step;

typedef struct oj_observation {
    const char *label;
    unsigned arithmetic;
    oj_tensor_spec results[OJ_MAX_RESULTS]; /* `desc.present` where given */
} oj_observation;

typedef struct oj_case {
    const char *name;
    const char *combination; /* "[N=1,dtype=f32]", or "" without a matrix */
    const char *path;        /* of its file, as the user named it; null for a generated case */
    const char *source, *note;
    uint64_t seed;
    bool large, weak; /* its tags; `weak` says that it is meant to be a check that zeros would pass */
    bool expect_reject;

    oj_tensor_spec *tensors; /* the inputs, then the steps' results, of which only name and desc count */
    int input_count, tensor_count;
    oj_step *steps;
    int step_count;
    int backward;            /* the tensor that the gradients start from, or -1 */
    oj_tensor_spec upstream; /* its gradient */

    oj_observation *observations;
    int observation_count;
} oj_case;

/* The fill of an input that names none: the operator's. The problem must have passed oj_infer. */
oj_fill oj_default_fill(const oj_problem *p, int input);

/* A case of one operator, with default fills, contiguous inputs and the gradients in `grads`. */
oj_case oj_case_of_problem(oj_arena *arena, const char *name, const oj_problem *p, unsigned grads);

/* The values of one of the case's inputs, or of its upstream gradient, under the run's seed. They
 * may share memory with `spec->values`. Elements that the layout overlaps are equal. */
oj_array oj_tensor_values(oj_arena *arena, const oj_case *c, const oj_tensor_spec *spec, uint64_t seed);

/* Overwrites elements so that all which the layout puts at one address are equal to the last of them. */
void oj_apply_overlap(oj_array *values, const oj_layout *layout);

#endif
