/* From the public call of a primitive back to its problem. */
#ifndef OJ_KERNELS_PROBLEM_H
#define OJ_KERNELS_PROBLEM_H

#include "ops/op.h"

/* OJ_INVALID, with the reason, for a call that breaks the operator's definition. */
oj_status oj_problem_of_call(const oj_call *call, oj_problem_room *room, oj_problem *p);

#endif
