/* The softmax of one line of logits, which softmax, log_softmax and cross_entropy are made of. */
#ifndef OJ_REFERENCE_LOGITS_H
#define OJ_REFERENCE_LOGITS_H

#include "ops/rules.h"
#include "reference/reference.h"

/* Each puts `lines->length` balls into `result`, and returns false if they are all NaN. */
bool oj_softmax_line(const oj_rounding *how, const oj_balls *x, const oj_lines *lines, int64_t line,
                     oj_ball *result);
bool oj_log_softmax_line(const oj_rounding *how, const oj_balls *x, const oj_lines *lines, int64_t line,
                         oj_ball *result);

#endif
