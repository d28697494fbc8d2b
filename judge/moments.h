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
    oj_row_moments *rows; /* null unless oj_has_moments */
    bool on_gpu;          /* the rows lie there */
} oj_moments;

static inline bool oj_has_moments(const oj_desc *desc) {
    return oj_is_floating(desc->dtype) && oj_count(desc) > 0;
}

/* With no `rows` yet. */
oj_moments oj_moments_of(const oj_array *got);

/* `more` widens each ball. Several threads may call it at once. */
void oj_moments_add(const oj_moments *moments, const oj_tile *tile, double more);

OJ_INLINE_RULE double oj_size_unit(oj_dtype dtype) {
    return oj_bits_double((uint64_t)(1023 + oj_dtypes[dtype].digits - 28) << 52);
}

/* Where the radius is less than this share of the last rounding, each element's own bound says it all. */
#define OJ_LEAST_RADIUS (1.0 / 16)

/* A NaN gives the lowest. */
OJ_INLINE_RULE int32_t oj_in_steps(double steps) {
    const double most = OJ_MOST_DEVIATIONS * OJ_DEVIATION_STEPS;
    return (int32_t)(oj_least(oj_most(steps, -most), most) + copysign(0.5, steps));
}

typedef struct oj_element_moments {
    int32_t of[OJ_MOMENT_COUNT];
} oj_element_moments;

/* What `got` adds to the sums of its row. `before` and `above` are its neighbours, or NaN. There is no
 * branch, so that a loop runs on vectors. */
OJ_ALWAYS_INLINE oj_element_moments oj_moments_at(oj_dtype dtype, oj_ball ball, double more, double got,
                                                  double before, double above) {
    ball = (oj_ball){ball.v, ball.r + more, ball.s2 + more * more, ball.e + more};
    double last = oj_half_ulp(dtype, ball.v), variance = ball.s2 + last * last * (1.0 / 3);
    /* Each comparison is false for a NaN. */
    int32_t counts = (ball.r > OJ_LEAST_RADIUS * last) & (variance > 0x1p-1000) &
                     (variance + ball.r + fabs(got) < INFINITY);
    double deviation = sqrt(variance), steps = copysign(OJ_DEVIATION_STEPS, ball.v) / deviation;
    double error = (got - ball.v) * steps, run_error = oj_run_error(dtype, ball) * steps;
    double size = ball.v * steps * (1 / (oj_size_unit(dtype) * OJ_DEVIATION_STEPS));
    int32_t z = counts * oj_in_steps(error), run = counts * oj_in_steps(run_error);
    oj_element_moments m;
    m.of[OJ_COUNTED] = counts;
    m.of[OJ_SQUARES] = z * z;
    m.of[OJ_LEAN] = z;
    m.of[OJ_RUN_SQUARES] = run * run;
    m.of[OJ_RUN_LEAN] = run;
    m.of[OJ_SIZE] = counts * (int32_t)(size < 0x1p30 ? size : 0x1p30);
    m.of[OJ_COPIES] = counts & (fabs(got) == fabs(before));
    m.of[OJ_LIKE_BEFORE] = counts & (fabs(fabs(got) - fabs(before)) <= 4 * deviation);
    m.of[OJ_LIKE_ABOVE] = counts & (fabs(fabs(got) - fabs(above)) <= 4 * deviation);
    return m;
}

/* Adds element i of `data` to the sums of its row. */
OJ_ALWAYS_INLINE void oj_add_to_row(oj_row_moments *sum, const void *data, oj_dtype dtype, int64_t row_length,
                                    int64_t i, oj_ball ball, double more) {
    if (!(ball.r + more > 0)) return;
    oj_element_moments own =
        oj_moments_at(dtype, ball, more, oj_load(data, dtype, i), i > 0 ? oj_load(data, dtype, i - 1) : NAN,
                      i >= row_length ? oj_load(data, dtype, i - row_length) : NAN);
    for (int m = 0; m < OJ_MOMENT_COUNT; m++) sum->of[m] += own.of[m];
}

#endif
