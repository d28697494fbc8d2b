/* One call in a form that is easy to change: the fuzzer draws these, and the shrinker edits them. */
#ifndef OJ_HARNESS_SEARCH_DRAFT_H
#define OJ_HARNESS_SEARCH_DRAFT_H

#include "harness/case/case.h"

enum { OJ_UPSTREAM = OJ_MAX_INPUTS, OJ_DRAFT_TENSORS };

/* A copy by assignment shares the values, choices and patches, which are never changed in place. */
typedef struct oj_draft {
    const char *name;
    uint64_t seed;
    oj_problem problem;
    oj_tensor_spec tensors[OJ_DRAFT_TENSORS]; /* the inputs by position, then the upstream gradient */
    unsigned grads;
    bool invalid; /* the call is to be refused */
} oj_draft;

/* With default fills, contiguous tensors and every gradient. */
oj_draft oj_draft_of_problem(const char *name, const oj_problem *p);

/* Tensors that other steps compute get default fills. */
oj_draft oj_draft_of_step(const oj_case *c, const oj_step *step);

oj_case oj_draft_case(oj_arena *arena, const oj_draft *s);
oj_draft oj_draft_copy(oj_arena *arena, const oj_draft *s);

oj_fill oj_draft_default_fill(const oj_draft *s, int tensor);
bool oj_draft_is_index(const oj_draft *s, int tensor);

/* Replaces a tensor's fill by the values that it gives under the run's seed. */
void oj_draft_freeze(oj_arena *arena, oj_draft *s, int tensor, uint64_t seed);

/* Why the call is invalid; false where it is valid. */
bool oj_draft_flaw(const oj_draft *s, oj_error *flaw);

/* Gives every input of the call's dtype another one. Only for a valid call. */
void oj_draft_convert(oj_draft *s, oj_dtype dtype);

/* Of the inputs and results together. */
int64_t oj_problem_elements(const oj_problem *p);

bool oj_attr_is_default(const oj_problem *p, int attr);

/* Equal for equal calls on equal data. */
uint64_t oj_draft_hash(const oj_draft *s);

#endif
