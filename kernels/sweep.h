/* The loops of a kernel that computes a term at each position of a space, from operands that are
 * broadcast to it, and combines the terms along the axes that its result lacks. An elementwise operator
 * combines none, a reduction has one operand, and the gradient of a broadcast does both.
 *
 * Only backends use this. The references walk the axes one by one, so that a mistake here shows. */
#ifndef OJ_KERNELS_SWEEP_H
#define OJ_KERNELS_SWEEP_H

#include "kernels/portable.h"
#include "ops/op.h"

enum { OJ_SWEEP_OPERANDS = 3 };

typedef struct oj_loop {
    int64_t size, strides[OJ_SWEEP_OPERANDS];
} oj_loop;

/* At least one loop, the innermost first. Axes that every operand stores as one share a loop. */
typedef struct oj_nest {
    int depth;
    int64_t count;
    oj_loop loops[OJ_MAX_RANK];
} oj_nest;

/* The first operand's offset at a position of the nest. */
OJ_PORTABLE int64_t oj_nest_offset(const oj_nest *nest, int64_t position) {
    int64_t offset = 0;
    for (int level = 0; level < nest->depth - 1; level++) {
        offset += position % nest->loops[level].size * nest->loops[level].strides[0];
        position /= nest->loops[level].size;
    }
    return offset + position * nest->loops[nest->depth - 1].strides[0];
}

typedef struct oj_sweep {
    oj_nest kept; /* in the order of the result's elements */
    oj_nest reduced;
    /* Whether the space's innermost axis is in `reduced`, not in `kept`. Its strides are 0 or 1. */
    bool along_rows;
} oj_sweep;

/* All tensors are contiguous and broadcast to `space`. An operand may be null. */
oj_sweep oj_plan_sweep(const oj_desc *space, const oj_desc *result, const oj_desc *const *operands);

/* Of a call that reduces x (ops/axes.h), with x as the only operand. */
oj_sweep oj_reducing_sweep(const oj_problem *p);

#endif
