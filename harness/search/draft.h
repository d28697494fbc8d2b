/* One call in a form that is easy to change: the fuzzer draws these, and the shrinker edits them. */
#ifndef OJ_HARNESS_SEARCH_DRAFT_H
#define OJ_HARNESS_SEARCH_DRAFT_H

#include "harness/case/case.h"

/* A copy by assignment shares the lists. The values, choices and patches are never changed in place. */
typedef struct oj_draft {
    const char *name;
    uint64_t seed;
    oj_problem problem;
    oj_tensor_spec *tensors; /* the inputs by position, then the upstream gradient of each output */
    oj_set grads;
    bool invalid; /* the call is to be refused */
    int opset;
} oj_draft;

static inline int oj_draft_tensor_count(const oj_draft *s) {
    return s->problem.op->input_count + s->problem.op->output_count;
}

static inline bool oj_draft_is_upstream(const oj_draft *s, int tensor) {
    return tensor >= s->problem.op->input_count;
}

/* With default fills, contiguous tensors and every gradient. */
oj_draft oj_draft_of_problem(oj_arena *arena, const char *name, const oj_problem *p);

/* Tensors that other steps compute get default fills. */
oj_draft oj_draft_of_step(oj_arena *arena, const oj_case *c, int position);

oj_case oj_draft_case(oj_arena *arena, const oj_draft *s);

/* A copy with lists of its own, to be edited; and one that shares nothing at all. */
oj_draft oj_draft_variant(oj_arena *arena, const oj_draft *s);
oj_draft oj_draft_copy(oj_arena *arena, const oj_draft *s);

/* Without gradients there are no upstream ones either. */
void oj_draft_keep_grads(oj_draft *s, const oj_set *grads);

oj_fill oj_draft_default_fill(const oj_draft *s, int tensor);
bool oj_draft_is_index(const oj_draft *s, int tensor);

/* Replaces a tensor's fill by the values that it gives under the run's seed. */
void oj_draft_freeze(oj_arena *arena, oj_draft *s, int tensor, uint64_t seed);

/* Why the call is invalid; false where it is valid. */
bool oj_draft_flaw(const oj_draft *s, oj_error *flaw);

/* Gives every input of the call's dtype another one. Only for a valid call. */
void oj_draft_convert(oj_arena *arena, oj_draft *s, oj_dtype dtype);

/* Of the inputs and results together. */
int64_t oj_problem_elements(const oj_problem *p);

/* Equal for equal calls on equal data. */
uint64_t oj_draft_hash(const oj_draft *s);

#endif
