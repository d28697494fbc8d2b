/* Runs the reference of a primitive, or the chain of a defined operator, on an oracle's data. */
#ifndef OJ_JUDGE_EVALUATE_H
#define OJ_JUDGE_EVALUATE_H

#include "judge/oracle.h"

/* The sink gets the answers' results under their numbers of judge/results.h. */
bool oj_evaluate_answers(const oj_oracle *oracle, const oj_answers *answers, bool worst, const oj_sink *sink,
                         oj_error *error);

#endif
