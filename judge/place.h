/* Whether a call is judged on the host or on the GPU. That follows from its sizes and from where its tensors
 * lie, and from nothing that ran before. */
#ifndef OJ_JUDGE_PLACE_H
#define OJ_JUDGE_PLACE_H

#include "judge/oracle.h"

/* What the reference of a forward call costs, in operations of a product. */
double oj_cost_of(const oj_problem *p);

/* Whether the CUDA engine is to judge the call, which also loads it. `resident`: some tensor is on the GPU.
 */
bool oj_suits_gpu(const oj_problem *p, bool resident);

/* Gets an oracle and answers whose tensors all lie on one side. Of an earlier attempt it must keep nothing.
 */
typedef bool (*oj_placed_work)(void *context, oj_oracle *oracle, const oj_answers *answers, oj_error *error);

/* Runs the work on the GPU where that suits the call. Else, or if the GPU fails, it runs it on the host. */
bool oj_in_best_place(oj_oracle *oracle, const oj_answers *answers, oj_placed_work work, void *context,
                      oj_error *error);

#endif
