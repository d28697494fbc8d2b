/* One combination of a case, fully resolved: every shape, dtype, fill and attribute is known.
 * The reader makes these from JSON, and the fuzzer and the shrinker make them directly. */
#ifndef OJ_HARNESS_CASE_CASE_H
#define OJ_HARNESS_CASE_CASE_H

#include "harness/case/layout.h"
#include "judge/results.h"
#include "ops/graph.h"

typedef struct oj_tensor_spec {
    const char *name;
    oj_desc desc;
    const oj_array *values; /* inline or from a file, in a dtype of their own; null: use `fill` */
    oj_fill fill;
    oj_layout layout;
    double resolution; /* of an observed tensor */
    bool is_gathered;  /* `values` were read with the layout's strides, so those at one address are equal */
} oj_tensor_spec;

typedef struct oj_observation {
    const char *label;
    unsigned arithmetic;
    oj_tensor_spec *results; /* by result; `desc.present` where given */
} oj_observation;

typedef struct oj_case {
    const char *name;
    const char *combination; /* "[N=1,dtype=f32]", or "" without a matrix */
    const char *path;        /* of its file, as the user named it; null for a generated case */
    const char *source, *note;
    uint64_t seed;
    int opset;        /* of the ONNX model that it came from, or 0 */
    bool large, weak; /* its tags; `weak` says that it is meant to be a check that zeros would pass */
    bool expect_reject;

    oj_tensor_spec *tensors; /* the inputs, then the steps' results, of which only name and desc count */
    int input_count, tensor_count;
    oj_step *steps;
    int step_count;
    oj_set *grads;             /* by step: the inputs whose gradients the backward pass needs from it */
    int *starts;               /* the tensors that the gradients start from; none without a backward pass */
    oj_tensor_spec *upstreams; /* their gradients */
    int start_count;

    oj_observation *observations;
    int observation_count;
} oj_case;

static inline oj_graph oj_case_graph(const oj_case *c) {
    return (oj_graph){c->input_count, c->tensor_count, c->steps, c->step_count, c->starts, c->start_count};
}

/* The tensor's position among the starts, or -1. */
int oj_start_position(const oj_case *c, int tensor);

/* The fill of an input that names none: the operator's. The problem must have passed oj_infer. */
oj_fill oj_default_fill(const oj_problem *p, int input);

/* A case of one operator, with default fills, contiguous inputs and the gradients in `grads`, or else all. */
oj_case oj_case_of_problem(oj_arena *arena, const char *name, const oj_problem *p, const oj_set *grads);

/* The same with these tensors: by input, and then the upstream gradient of each output. */
oj_case oj_case_of_tensors(oj_arena *arena, const char *name, const oj_problem *p, const oj_set *grads,
                           const oj_tensor_spec *tensors);

/* Such a list for a valid call, with default fills. */
oj_tensor_spec *oj_default_tensors(oj_arena *arena, const oj_problem *p, const oj_set *grads);

/* Where values are to be generated. The bits are the same, and the host serves if the GPU fails. */
typedef struct oj_home {
    bool on_gpu;
    const void *beside; /* as oj_gpu_enter takes it */
} oj_home;

oj_array oj_filled(oj_arena *arena, const oj_desc *desc, const oj_fill *fill, uint64_t key, oj_home home);

/* Whether `values` serve as they are. Only such ones may lie on the GPU. */
bool oj_has_ready_values(const oj_tensor_spec *spec);

/* The values of one of the case's inputs, or of an upstream gradient, under the run's seed. They
 * may share memory with `spec->values`. Elements that the layout overlaps are equal. */
oj_array oj_tensor_values(oj_arena *arena, const oj_case *c, const oj_tensor_spec *spec, uint64_t seed);
oj_array oj_tensor_values_at(oj_arena *arena, const oj_case *c, const oj_tensor_spec *spec, uint64_t seed,
                             oj_home home);

/* On the host. Overwrites elements so that all which the layout puts at one address are equal to the last of
 * them. */
void oj_apply_overlap(oj_array *values, const oj_layout *layout);

#endif
