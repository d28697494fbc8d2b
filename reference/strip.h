/* Some hundred balls along a row, for rules that run on vectors where nothing nears overflow. Either way they
 * give the same bits. */
#ifndef OJ_REFERENCE_STRIP_H
#define OJ_REFERENCE_STRIP_H

#include "reference/vectors.h"

/* A loop takes whole vectors of floats. The planes do not all begin at the same place in a page. */
enum { OJ_STRIP_LENGTH = OJ_TILE_LENGTH, OJ_STRIP_LANES = 16, OJ_STRIP_ROOM = OJ_STRIP_LENGTH + 8 };

typedef struct oj_strip {
    _Alignas(64) double v[OJ_STRIP_ROOM];
    double r[OJ_STRIP_ROOM], s2[OJ_STRIP_ROOM], e[OJ_STRIP_ROOM];
} oj_strip;

OJ_ALWAYS_INLINE oj_ball oj_strip_at(const oj_strip *strip, int64_t j) {
    return (oj_ball){strip->v[j], strip->r[j], strip->s2[j], strip->e[j]};
}

OJ_ALWAYS_INLINE void oj_strip_set(oj_strip *strip, int64_t j, oj_ball ball) {
    strip->v[j] = ball.v;
    strip->r[j] = ball.r;
    strip->s2[j] = ball.s2;
    strip->e[j] = ball.e;
}

static inline int64_t oj_lanes_for(int64_t count) {
    const int64_t lanes = (count + OJ_STRIP_LANES - 1) & -OJ_STRIP_LANES;
    if (lanes < count || lanes < OJ_STRIP_LANES) __builtin_unreachable();
    return lanes;
}

/* Runs of `length` elements, `step` apart, which begin `stride` apart. */
typedef struct oj_runs {
    int64_t start, step, length, stride;
} oj_runs;

static inline oj_runs oj_run_from(int64_t start, int64_t step) {
    return (oj_runs){start, step, INT64_MAX};
}

/* As one run, if they are one. */
static inline oj_runs oj_runs_of(int64_t start, int64_t step, int64_t length, int64_t stride) {
    if (length == 1 || stride == length * step) return oj_run_from(start, length == 1 ? stride : step);
    return (oj_runs){start, step, length, stride};
}

/* Which elements of the runs a strip has. */
typedef struct oj_piece {
    int64_t first, count;
} oj_piece;

#define OJ_EACH_PIECE(piece, length)                                                                    \
    for (oj_piece piece = {0}; ((piece).count = oj_min((length) - (piece).first, OJ_STRIP_LENGTH)) > 0; \
         (piece).first += (piece).count)

/* The farthest that the balls reach, and at least 1; NaN if one is. */
double oj_strip_extent(const oj_strip *strip, int64_t count);

static inline double oj_extent_of(oj_ball a) {
    return oj_most(1, fabs(a.v) + a.r);
}

/* With exact balls. */
void oj_fill_strip(oj_strip *strip, int64_t count, double value);

/* As oj_read and oj_get. They return the extent. */
double oj_read_strip(oj_strip *strip, const oj_balls *x, oj_runs runs, oj_piece piece);
double oj_get_strip(const oj_rounding *how, oj_strip *strip, const oj_balls *x, oj_runs runs, oj_piece piece);

void oj_put_strip(oj_ref *ref, int result, oj_strip *strip, oj_runs runs, oj_piece piece);

/* oj_exp of each ball. `values` has exp of their values, or is null. */
void oj_exp_strip(const oj_rounding *how, oj_strip *from, const double *values, int64_t count, oj_strip *to);

/* oj_stored of each. */
void oj_store_strip(const oj_rounding *how, oj_strip *strip, int64_t count);

void oj_add_strip(const oj_rounding *how, oj_sum *sum, const oj_strip *terms, int64_t count);

/* Whether nothing overflows in a rule whose values and stages are within a few times `reach`. */
static inline bool oj_is_in_range(const oj_rounding *how, double reach) {
    return how->storage != OJ_F64 && !how->integers &&
           8 * reach <= (how->declared & OJ_ROUNDS_STAGES ? oj_dtypes[how->storage].highest : how->huge);
}

/* GCC does not vectorize a loop that branches on what stays the same in it. These make it seem to vary. */
extern const double oj_ones[OJ_STRIP_LENGTH];

static inline bool oj_flag_in_lane(double flag, int64_t j) {
    return flag == oj_ones[j];
}

static inline oj_ball oj_ball_in_lane(oj_ball a, int64_t j) {
    return (oj_ball){a.v * oj_ones[j], a.r * oj_ones[j], a.s2, a.e};
}

#define OJ_ON_ALL_LANES(dtype, stages, statement)                            \
    do {                                                                     \
        const oj_rounding known = {.storage = (dtype),                       \
                                   .declared = (stages),                     \
                                   .in_range = true,                         \
                                   .u = u_,                                  \
                                   .tiny = tiny_,                            \
                                   .huge = huge_};                           \
        const oj_rounding *const how = &known;                               \
        _Pragma("omp simd") for (int64_t j = 0; j < lanes_; j++)(statement); \
    } while (0)

/* Runs a statement of `how` and `j` for each j below `count`, and perhaps for a few more, in a function that
 * is OJ_ON_VECTORS. The rule may have additions, products and stages. */
#define OJ_ALONG_STRIP(given, reach, count, statement)                              \
    do {                                                                            \
        const int64_t lanes_ = oj_lanes_for(count);                                 \
        const double u_ = (given)->u, tiny_ = (given)->tiny, huge_ = (given)->huge; \
        if (!oj_is_in_range(given, reach)) {                                        \
            const oj_rounding *const how = given;                                   \
            for (int64_t j = 0; j < (count); j++) (statement);                      \
        } else if (!((given)->declared & OJ_ROUNDS_STAGES)) {                       \
            OJ_ON_ALL_LANES(OJ_F32, 0, statement);                                  \
        } else if ((given)->storage == OJ_BF16) {                                   \
            OJ_ON_ALL_LANES(OJ_BF16, OJ_ROUNDS_STAGES, statement);                  \
        } else if ((given)->storage == OJ_F16) {                                    \
            OJ_ON_ALL_LANES(OJ_F16, OJ_ROUNDS_STAGES, statement);                   \
        } else {                                                                    \
            OJ_ON_ALL_LANES(OJ_F32, OJ_ROUNDS_STAGES, statement);                   \
        }                                                                           \
    } while (0)

#endif
