/* The host's walks along lines of logits. */
#ifndef OJ_REFERENCE_LOGITS_H
#define OJ_REFERENCE_LOGITS_H

#include "reference/softmax_rules.h"
#include "reference/strip.h"

/* One thread's means to work through the lines of `x`. */
typedef struct oj_logits {
    const oj_rounding *how;
    const oj_balls *x;
    oj_lines lines;
    bool logarithmic;
    double common; /* see oj_shared: of the sums of the lines */

    oj_runs elements; /* of the line that was measured last */
    oj_line_of_logits line;
    double *powers; /* their values */
} oj_logits;

oj_logits oj_logits_of(const oj_ref *ref, const oj_balls *x, oj_lines lines, bool logarithmic, double common);

/* The sum of exp(x - largest) over a line, roughly. */
double oj_sum_of_powers(const oj_balls *x, oj_lines lines, int64_t line);

void oj_measure_line(oj_logits *logits, int64_t line);

/* A piece of that line's softmax, or of its logarithm. */
void oj_softmax_strip(const oj_logits *logits, oj_piece piece, oj_strip *y);

#endif
