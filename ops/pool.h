/* The maximum or the mean of each window of a plane, which has one to three axes. */
#ifndef OJ_OPS_POOL_H
#define OJ_OPS_POOL_H

#include "ops/op.h"

/* An operator's tag is a sum of these, the last once for each axis. */
enum { OJ_POOL_MAX = 1, OJ_POOL_ADAPTIVE = 2, OJ_POOL_AXIS = 4 };

enum { OJ_POOL_X };
enum { OJ_POOL_Y, OJ_POOL_INDICES };
enum { OJ_POOL_KERNEL_SIZE, OJ_POOL_STRIDE, OJ_POOL_PADDING, OJ_POOL_CEIL_MODE, OJ_MAX_POOL_DILATION };
enum { OJ_AVG_POOL_COUNT_INCLUDE_PAD = OJ_POOL_CEIL_MODE + 1, OJ_POOL_PADDING_END };
enum { OJ_POOL_OUTPUT_SIZE };

/* For an adaptive operator `kernel` is an upper bound, and the rest is as for a plain window. */
typedef struct oj_pooling_axis {
    int64_t size, windows;
    int64_t kernel, stride, padding, dilation, padding_end;
} oj_pooling_axis;

typedef struct oj_pooling {
    int64_t planes;
    int axes; /* of the call; those that it lacks, the first ones, have size 1 */
    oj_pooling_axis layers, rows, columns;
    bool takes_max, adaptive, counts_padding;
} oj_pooling;

/* Of a valid call. */
oj_pooling oj_pooling_of(const oj_problem *p);

/* The elements in a plane of x, and of y. */
static inline int64_t oj_pooling_area(const oj_pooling *pool) {
    return pool->layers.size * pool->rows.size * pool->columns.size;
}

static inline int64_t oj_pooling_windows(const oj_pooling *pool) {
    return pool->layers.windows * pool->rows.windows * pool->columns.windows;
}

/* No window has more elements of x. */
int64_t oj_largest_window(const oj_pooling *pool);

/* For kernels: the same, but a plane that is a single window is described as one long row. */
oj_pooling oj_pooling_flattened(const oj_problem *p);

/* Whether every position along an axis, padding included, fits 31 bits with room for a sum of two.
 * The rows of all layers count as one axis. */
bool oj_pooling_has_short_axes(const oj_pooling *pool);

/* A table's rows for the operator's three ranks, each of which begins with its name. */
#define OJ_POOL_ROWS(name, ...)                           \
    {name "1d", __VA_ARGS__}, {name "2d", __VA_ARGS__}, { \
        name "3d", __VA_ARGS__                            \
    }

#endif
