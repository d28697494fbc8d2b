/* Operands that repeat along an axis, as broadcast ones do. */
#ifndef OJ_JUDGE_COPIES_H
#define OJ_JUDGE_COPIES_H

#include "judge/oracle.h"

/* How many further copies of each term the sums behind the result `got` may hold. Terms that are all equal
 * count as none, since a sum sees those itself. */
int64_t oj_find_copies(const oj_oracle *oracle, oj_phase phase, const oj_array *got);

#endif
