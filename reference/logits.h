/* The softmax of one line of logits, which softmax, log_softmax and cross_entropy are made of. */
#ifndef OJ_REFERENCE_LOGITS_H
#define OJ_REFERENCE_LOGITS_H

#include "ops/rules.h"
#include "reference/reference.h"

/* One thread's means to work through the lines of `x`. */
typedef struct oj_logits {
    const oj_rounding *how;
    const oj_balls *x;
    oj_lines lines;
    double common;          /* see oj_shared: of the sums of the lines */
    oj_ball *line, *powers; /* scratch */
} oj_logits;

oj_logits oj_logits_of(const oj_ref *ref, const oj_balls *x, oj_lines lines, double common);

/* The sum of exp(x - largest) over a line, roughly. */
double oj_sum_of_powers(const oj_balls *x, oj_lines lines, int64_t line);

/* Each puts a line's balls into `result`, and returns false if they are all NaN or all unspecified. */
bool oj_softmax_line(const oj_logits *logits, int64_t line, oj_ball *result);
bool oj_log_softmax_line(const oj_logits *logits, int64_t line, oj_ball *result);

#endif
