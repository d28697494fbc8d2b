/* The differential view: how two backends' results on the same inputs differ, and who is to blame. */
#ifndef OJ_JUDGE_DIFFERENCE_H
#define OJ_JUDGE_DIFFERENCE_H

#include "judge/judge.h"

/* What one backend gave in a check's first run. `data` is null for a result that it did not give. */
typedef struct oj_outcome {
    const char *backend; /* with its variant */
    unsigned arithmetic;
    oj_array *got; /* by result; null where the check gave none at all */
    oj_judgement *judgements;
} oj_outcome;

/* The elements that differ in value. The sign of a zero and a NaN's payload do not count. */
typedef struct oj_disagreement {
    int64_t count, first;
    double largest;
} oj_disagreement;

oj_disagreement oj_compare(const oj_array *a, const oj_array *b);

/* Appends to the list a difference for each tensor in which `own` departs from `other`. */
bool oj_compare_outcomes(oj_difference **list, oj_arena *records, oj_oracle *oracle, const oj_outcome *own,
                         const oj_outcome *other, oj_error *error);

#endif
