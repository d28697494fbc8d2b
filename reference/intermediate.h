/* A tensor between the steps of a chain. Its balls are those before its rounding: a kernel may round it
 * for one reader and keep it wide for another, and the judge allows for a result's last rounding itself. */
#ifndef OJ_REFERENCE_INTERMEDIATE_H
#define OJ_REFERENCE_INTERMEDIATE_H

#include "ops/move.h"
#include "reference/sweeps.h"

/* It starts as {0}. Stored data is exact, and planes may still be rounded to `held`. */
typedef struct oj_intermediate {
    oj_balls balls;
    oj_dtype held; /* its dtype, or a narrower one from which it was only widened */
    oj_arena memory;
    oj_running_sums sums; /* once there is a second term */
} oj_intermediate;

/* Planes whose balls are not initialized. */
void oj_intermediate_init(oj_intermediate *x, const oj_desc *desc, oj_dtype held, bool on_gpu);
void oj_intermediate_free(oj_intermediate *x);

/* Moves its balls to the GPU. */
void oj_intermediate_upload(oj_intermediate *x);

/* Cuts each radius down to the statistical bound. Left alone, radii grow with every sum until a divisor
 * may be 0, and any comparison go either way. */
void oj_intermediate_tighten(const oj_intermediate *x);

/* The balls that a step reads, with x rounded to `held` or to `narrow` or not at all. */
oj_balls oj_intermediate_rounded(const oj_intermediate *x, oj_dtype narrow, oj_arena *arena);

/* Exact values, with the error of a rounding to `dtype` after some factor. */
oj_balls oj_scaled_and_rounded(const oj_balls *x, oj_dtype dtype, oj_arena *arena);

/* Whether a few samples, zeros aside, have one magnitude. */
bool oj_is_one_value(const oj_balls *x);

/* Adds `term` to `sum`, which may be {0}, and frees it. Terms and partial sums may be rounded to `narrow`. */
void oj_intermediate_add(oj_intermediate *sum, oj_intermediate *term, oj_dtype narrow);

/* The same for a term that is a slice of the sum, which has its `desc`. */
void oj_intermediate_add_slice(oj_intermediate *sum, oj_intermediate *term, const oj_slice *slice,
                               oj_dtype narrow);

/* After the last term: allows for the other orders in which a kernel may add them, and for one that adds
 * their slopes first, and rounds that sum before it multiplies. */
void oj_intermediate_total(oj_intermediate *sum, oj_dtype narrow);

#endif
