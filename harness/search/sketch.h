/* One call in a form that is easy to change: the fuzzer draws these, and the shrinker edits them. */
#ifndef OJ_HARNESS_SEARCH_SKETCH_H
#define OJ_HARNESS_SEARCH_SKETCH_H

#include "harness/case/case.h"

enum { OJ_UPSTREAM = OJ_MAX_INPUTS, OJ_SKETCH_TENSORS };

/* A copy by assignment shares the values, choices and patches, which are never changed in place. */
typedef struct oj_sketch {
    const char *name;
    uint64_t seed;
    oj_problem problem;
    oj_tensor_spec tensors[OJ_SKETCH_TENSORS]; /* the inputs by position, then the upstream gradient */
    unsigned grads;
    bool invalid; /* the call is to be refused */
} oj_sketch;

/* With default fills, contiguous tensors and every gradient. */
oj_sketch oj_sketch_of_problem(const char *name, const oj_problem *p);

/* Tensors that other steps compute get default fills. */
oj_sketch oj_sketch_of_step(const oj_case *c, const oj_step *step);

oj_case oj_sketch_case(oj_arena *arena, const oj_sketch *s);
oj_sketch oj_sketch_copy(oj_arena *arena, const oj_sketch *s);

oj_fill oj_sketch_default_fill(const oj_sketch *s, int tensor);
bool oj_sketch_is_index(const oj_sketch *s, int tensor);

/* Replaces a tensor's fill by the values that it gives under the run's seed. */
void oj_sketch_freeze(oj_arena *arena, oj_sketch *s, int tensor, uint64_t seed);

/* Why the call is invalid; false where it is valid. */
bool oj_sketch_flaw(const oj_sketch *s, oj_error *flaw);

/* Gives every input of the call's dtype another one. Only for a valid call. */
void oj_sketch_convert(oj_sketch *s, oj_dtype dtype);

/* Of the inputs and results together. */
int64_t oj_problem_elements(const oj_problem *p);

bool oj_attr_is_default(const oj_problem *p, int attr);

/* Equal for equal calls on equal data. */
uint64_t oj_sketch_hash(const oj_sketch *s);

#endif
