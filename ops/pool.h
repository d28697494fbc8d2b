/* The maximum or the mean of each window of a plane. */
#ifndef OJ_OPS_POOL_H
#define OJ_OPS_POOL_H

#include "ops/op.h"

/* An operator's tag is a sum of these. */
enum { OJ_POOL_MAX = 1, OJ_POOL_ADAPTIVE = 2 };

enum { OJ_POOL_X };
enum { OJ_POOL_Y, OJ_POOL_INDICES };
enum { OJ_POOL_KERNEL_SIZE, OJ_POOL_STRIDE, OJ_POOL_PADDING, OJ_POOL_CEIL_MODE, OJ_MAX_POOL_DILATION };
enum { OJ_AVG_POOL_COUNT_INCLUDE_PAD = OJ_POOL_CEIL_MODE + 1 };
enum { OJ_POOL_OUTPUT_SIZE };

/* For an adaptive operator `kernel` is an upper bound, and the rest is as for a plain window. */
typedef struct oj_pooling_axis {
    int64_t size, windows;
    int64_t kernel, stride, padding, dilation;
} oj_pooling_axis;

typedef struct oj_pooling {
    int64_t planes;
    oj_pooling_axis rows, columns;
    bool takes_max, adaptive, counts_padding;
} oj_pooling;

/* Of a valid call. */
oj_pooling oj_pooling_of(const oj_problem *p);

/* For kernels: the same, but a plane that is a single window is described as one long row. */
oj_pooling oj_pooling_flattened(const oj_problem *p);

/* Whether every position along an axis, padding included, fits 31 bits with room for a sum of two. */
bool oj_pooling_has_short_axes(const oj_pooling *pool);

#endif
