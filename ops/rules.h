/* Preconditions and shape arithmetic that several operators share. */
#ifndef OJ_OPS_RULES_H
#define OJ_OPS_RULES_H

#include "ops/op.h"

bool oj_expect_rank(const oj_problem *p, int input, int lowest, int highest, oj_error *error);

/* An absent input passes. `why` names the source of the expectation: "the channels of x". */
bool oj_expect_shape(const oj_problem *p, int input, int rank, const int64_t *shape, const char *why,
                     oj_error *error);

/* A per-axis integer attribute: one value or `axes` of them, none below `lowest`. Unset passes. */
bool oj_expect_per_axis(const oj_problem *p, int attr, int axes, int64_t lowest, oj_error *error);

/* Every value of the attribute names an axis of the input, and none twice. A 0-d tensor has the
 * one axis 0, or -1. */
bool oj_expect_axes(const oj_problem *p, int attr, int input, oj_error *error);

/* An axis that may count from the end, as one that counts from 0. */
static inline int oj_axis(const oj_desc *desc, int64_t dim) {
    return (int)(dim < 0 ? dim + oj_max(desc->rank, 1) : dim);
}

/* A tensor seen as [outer, length, inner] around one axis. */
typedef struct oj_lines {
    int64_t outer, length, inner;
} oj_lines;

oj_lines oj_lines_along(const oj_desc *desc, int64_t dim);

/* Where line number `line`, of outer * inner, starts. Its elements lie `inner` apart. */
static inline int64_t oj_line_start(const oj_lines *lines, int64_t line) {
    return line / lines->inner * lines->length * lines->inner + line % lines->inner;
}

/* NumPy's rule. The result has a's dtype. False where the shapes do not fit. */
bool oj_broadcast(const oj_desc *a, const oj_desc *b, oj_desc *result);

/* The strides, over the axes of `result`, of a contiguous operand that is broadcast to it. */
void oj_broadcast_strides(const oj_desc *operand, const oj_desc *result, int64_t *strides);

#endif
