/* Sums over each row of a result's errors, in deviations. They are integers, so that they do not depend on
 * the order in which tiles arrive. */
#ifndef OJ_JUDGE_MOMENTS_H
#define OJ_JUDGE_MOMENTS_H

#include "reference/reference.h"

/* Errors are counted in these fractions of a deviation, up to OJ_MOST_DEVIATIONS. */
enum { OJ_DEVIATION_STEPS = 256, OJ_MOST_DEVIATIONS = 128 };

typedef enum oj_moment {
    OJ_COUNTED,     /* elements whose rounding to the dtype is not all that may happen to them */
    OJ_SQUARES,     /* of the errors */
    OJ_LEAN,        /* the errors, each with the sign of the expected value */
    OJ_RUN_SQUARES, /* the same two of the rounded run */
    OJ_RUN_LEAN,
    OJ_SIZE,        /* |expected value| in deviations, in units of oj_size_unit */
    OJ_COPIES,      /* elements with the magnitude of the one before them */
    OJ_LIKE_BEFORE, /* those within their error of it */
    OJ_LIKE_ABOVE,  /* and of the one a row before */
    OJ_MOMENT_COUNT
} oj_moment;

typedef struct oj_row_moments {
    int64_t of[OJ_MOMENT_COUNT];
} oj_row_moments;

/* A row is the last axis, or as many last axes as make it long enough to be tested. */
typedef struct oj_moments {
    const oj_array *got;
    int outer_axes;
    int64_t row_count, row_length;
    oj_row_moments *rows; /* null for a dtype that is not floating */
} oj_moments;

oj_moments oj_moments_new(oj_arena *arena, const oj_array *got);

/* `more` widens each ball. Several threads may call it at once. */
void oj_moments_add(const oj_moments *moments, const oj_tile *tile, double more);

static inline double oj_size_unit(oj_dtype dtype) {
    return ldexp(1, oj_dtypes[dtype].digits - 28);
}

#endif
