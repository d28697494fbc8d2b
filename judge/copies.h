/* Operands whose values repeat, so that their errors do. */
#ifndef OJ_JUDGE_COPIES_H
#define OJ_JUDGE_COPIES_H

#include "judge/oracle.h"

/* How many further copies of each term the sums behind the result `got` may hold. Terms that are all equal
 * count as none, since a sum sees those itself. */
int64_t oj_find_copies(const oj_oracle *oracle, oj_phase phase, const oj_array *got);

/* How many independent errors a result has whose inputs take few values, however an upstream gradient varies:
 * a pointwise one, or attention's. Or one that takes few values itself, some of them subnormal. 0 for any
 * other, or where they are too many to matter. */
int oj_count_values(const oj_oracle *oracle, unsigned arithmetic, const oj_array *got);

#endif
