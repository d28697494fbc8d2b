/* The elements of a reference on which a probe would show nothing. */
#ifndef OJ_HARNESS_CHECK_WILD_H
#define OJ_HARNESS_CHECK_WILD_H

#include "base/gpu.h"
#include "reference/reference.h"

/* Not finite, or unspecified. */
OJ_INLINE_RULE bool oj_is_wild(oj_ball ball, oj_dtype dtype) {
    return oj_is_floating(dtype) && !oj_is_jump_mark(ball) &&
           (!(fabs(ball.v) <= oj_dtypes[dtype].highest) || oj_is_unspecified(ball));
}

/* Adds to a count on the GPU. */
OJ_ENGINE_EXPORT void oj_engine_count_wild(int64_t *count, const oj_gpu_tile *tile, oj_dtype dtype);

#endif
