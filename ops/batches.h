/* Stacks of matrices that are broadcast against each other. `own` is the shape of one operand's
 * stack, and `all` the shape that it is broadcast to. Positions are in row-major order. */
#ifndef OJ_OPS_BATCHES_H
#define OJ_OPS_BATCHES_H

#include "ops/draw.h"
#include "ops/rules.h"

/* All axes but the last `trailing`. */
static inline oj_desc oj_leading(const oj_desc *desc, int trailing) {
    return oj_desc_make(desc->dtype, (int)oj_max(desc->rank - trailing, 0), desc->shape);
}

/* The size of the axis `from_end` >= 1 places from the end; 1 before the first axis. */
static inline int64_t oj_size_from_end(const oj_desc *desc, int from_end) {
    return from_end <= desc->rank ? desc->shape[desc->rank - from_end] : 1;
}

/* The shape of a stack of matrices. `batches` has at most OJ_MAX_RANK - 2 axes. */
oj_desc oj_stack_of(const oj_desc *batches, int64_t rows, int64_t columns);

/* The position in `own` that is seen at position i of `all`. */
int64_t oj_batch_source(const oj_desc *own, const oj_desc *all, int64_t i);

/* At how many positions of `all` each one of `own` is seen. */
int64_t oj_batch_copies(const oj_desc *own, const oj_desc *all);

/* Where in `all` that copy of position i of `own` is. */
int64_t oj_batch_copy(const oj_desc *own, const oj_desc *all, int64_t i, int64_t copy);

/* A shape that broadcasts to `all`: with `chance` each, leading axes are dropped and a size is 1. */
oj_desc oj_draw_broadcast(oj_draw *draw, const oj_desc *all, double chance);

#endif
