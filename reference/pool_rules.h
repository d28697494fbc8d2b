/* The windows of a pooling, and their means. */
#ifndef OJ_REFERENCE_POOL_RULES_H
#define OJ_REFERENCE_POOL_RULES_H

#include "ops/pool.h"
#include "reference/peak.h"

/* A window along one axis: its positions in x are begin, begin + step, ... below `end`. */
typedef struct oj_span_of_window {
    int64_t begin, end, step;
    int64_t terms; /* what a mean divides by */
} oj_span_of_window;

OJ_INLINE_RULE oj_span_of_window oj_window_along(const oj_pooling *pool, const oj_pooling_axis *axis,
                                                 int64_t i) {
    if (pool->adaptive) {
        __extension__ __int128 size = axis->size;
        int64_t begin = (int64_t)(i * size / axis->windows);
        int64_t end = (int64_t)(((i + 1) * size + axis->windows - 1) / axis->windows);
        return (oj_span_of_window){begin, end, 1, end - begin};
    }
    int64_t start = i * axis->stride - axis->padding, stop = start + (axis->kernel - 1) * axis->dilation + 1;
    int64_t begin = start < 0 ? start + oj_ceil_div(-start, axis->dilation) * axis->dilation : start;
    int64_t end = oj_min(stop, axis->size), padded_end = oj_min(stop, axis->size + axis->padding_end);
    return (oj_span_of_window){begin, end, axis->dilation,
                               pool->counts_padding ? padded_end - start : end - begin};
}

/* Of `count` elements. A kernel may scale each term before it adds, or average rows and then columns. */
OJ_INLINE_RULE oj_ball oj_mean_of_window(const oj_rounding *how, const oj_sum *sum, int64_t count,
                                         double terms) {
    oj_ball mean = oj_div(how, oj_sum_total(how, sum), oj_const(how, terms));
    double scaled_first = 2 * how->u * sum->terms.magnitude / terms + (double)count * how->tiny;
    return oj_widen(mean, sum->terms.magnitude > 0 ? scaled_first : 0);
}

/* The shares are a tensor of y's shape, which is then summed as a broadcast is. */
OJ_INLINE_RULE oj_ball oj_share_of_window(const oj_rounding *how, oj_ball upstream, double terms) {
    return oj_stage(how, oj_div(how, upstream, oj_const(how, terms)));
}

#endif
