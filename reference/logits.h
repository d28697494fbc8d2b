/* The host's walks along lines of logits. */
#ifndef OJ_REFERENCE_LOGITS_H
#define OJ_REFERENCE_LOGITS_H

#include "ops/rules.h"
#include "reference/softmax_rules.h"

/* One thread's means to work through the lines of `x`. */
typedef struct oj_logits {
    const oj_rounding *how;
    const oj_balls *x;
    oj_lines lines;
    bool logarithmic;
    double common;   /* see oj_shared: of the sums of the lines */
    oj_ball *powers; /* scratch */
} oj_logits;

oj_logits oj_logits_of(const oj_ref *ref, const oj_balls *x, oj_lines lines, bool logarithmic, double common);

/* The sum of exp(x - largest) over a line, roughly. */
double oj_sum_of_powers(const oj_balls *x, oj_lines lines, int64_t line);

/* Puts a line's softmax, or its logarithm, into `result`. */
oj_logit_range oj_softmax_line(const oj_logits *logits, int64_t line, oj_ball *result);

#endif
