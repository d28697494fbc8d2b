#include "reference/narrow_pulls.h"

#include "reference/panel.h"
#include "reference/vectors.h"

/* Of an element or a mean that is not 0. What then underflows is far below the mean's own rounding. */
static const double LEAST = 0x1p-30, MOST = 0x1p30;

static inline bool is_moderate(double x) {
    return x == 0 || (fabs(x) >= LEAST && fabs(x) <= MOST);
}

oj_narrow_rows oj_narrow_rows_new(oj_arena *arena, int64_t width) {
    const int64_t room = oj_ceil_div(width, OJ_NARROW_LANES) * OJ_NARROW_LANES;
    return (oj_narrow_rows){.room = room,
                            .elements = OJ_NEW(arena, float, OJ_CACHED_ROWS *room),
                            .low = OJ_NEW(arena, double, room),
                            .high = OJ_NEW(arena, double, room)};
}

OJ_ON_VECTORS static bool take_row(const oj_narrow_rows *narrow, const double *row, int64_t width) {
    float *restrict to = narrow->elements + narrow->count * narrow->room;
    double *restrict low = narrow->low, *restrict high = narrow->high;
    int64_t unfit = 0;
#pragma omp simd reduction(+ : unfit)
    for (int64_t j = 0; j < width; j++) {
        const double x = is_moderate(row[j]) ? row[j] : 0;
        to[j] = (float)x;
        unfit += to[j] != row[j];
        low[j] = oj_least(x, low[j]);
        high[j] = oj_most(x, high[j]);
    }
    return unfit == 0;
}

bool oj_narrow_rows_take(oj_narrow_rows *narrow, const oj_rows *rows, int64_t first, int64_t count) {
    if (oj_kind_of_rows(rows, first, count) != OJ_EXACT_ROW) return false;
    for (int64_t j = 0; j < rows->width; j++) {
        narrow->low[j] = INFINITY;
        narrow->high[j] = -INFINITY;
    }
    for (narrow->count = 0; narrow->count < count; narrow->count++)
        if (!take_row(narrow, rows->planes.v + oj_row_start(rows, first + narrow->count), rows->width))
            return false;
    return true;
}

/* The errors of the rows that are not absent, as shares of their sums. */
typedef struct shares {
    int count;
    const float *rows[OJ_CACHED_ROWS];
    float r[OJ_CACHED_ROWS], s2[OJ_CACHED_ROWS], e[OJ_CACHED_ROWS];
    oj_ball sums;
} shares;

static inline bool take_shares(shares *s, const oj_ball *errors, const oj_narrow_rows *rows) {
    double r[OJ_CACHED_ROWS], s2[OJ_CACHED_ROWS], e[OJ_CACHED_ROWS];
    oj_ball sums = {0, DBL_MIN, DBL_MIN, DBL_MIN};
    int count = 0;
    for (int64_t k = 0; k < rows->count; k++) {
        if (oj_is_absent(errors[k])) continue;
        s->rows[count] = rows->elements + k * rows->room;
        sums.r += r[count] = errors[k].r;
        sums.s2 += s2[count] = errors[k].s2;
        sums.e += fabs(e[count++] = errors[k].e);
    }
    if (!(sums.r + sums.s2 + sums.e <= MOST)) return false;
    s->count = count;
    s->sums = sums;
    const oj_ball by = {0, 1 / sums.r, 1 / sums.s2, 1 / sums.e};
#pragma omp simd
    for (int k = 0; k < count; k++) {
        s->r[k] = oj_narrowed(r[k], by.r);
        s->s2[k] = oj_narrowed(s2[k], by.s2);
        s->e[k] = oj_narrowed(e[k], by.e);
    }
    return true;
}

/* The mean is the sum of two floats, so that a distance is good to two roundings however small it is. */
static inline void pull_columns(oj_planes sums, int64_t width, const shares *s, int64_t first) {
    float mean[OJ_NARROW_LANES] = {0}, rest[OJ_NARROW_LANES] = {0};
    float r[OJ_NARROW_LANES] = {0}, s2[OJ_NARROW_LANES] = {0}, e[OJ_NARROW_LANES] = {0};
#pragma omp simd
    for (int64_t j = 0; j < width; j++) {
        mean[j] = (float)sums.v[j];
        rest[j] = (float)(sums.v[j] - mean[j]);
    }
    for (int k = 0; k < s->count; k++) {
        const float *row = s->rows[k] + first, by_r = s->r[k], by_s2 = s->s2[k], by_e = s->e[k];
#pragma GCC unroll 2 /* so that the sums stay in registers */
        for (int half = 0; half < OJ_NARROW_LANES; half += OJ_LANES)
#pragma omp simd
            for (int lane = 0; lane < OJ_LANES; lane++) {
                const int j = half + lane;
                const float distance = row[j] - mean[j] - rest[j];
                r[j] += by_r * fabsf(distance);
                s2[j] += by_s2 * distance * distance;
                e[j] += by_e * distance;
            }
    }
    const double outward = oj_outward(s->count);
    const oj_ball by = {0, s->sums.r * outward, s->sums.s2 * outward, s->sums.e};
#pragma omp simd
    for (int64_t j = 0; j < width; j++) {
        sums.r[j] += r[j] * by.r;
        sums.s2[j] += s2[j] * by.s2;
        sums.e[j] += e[j] * by.e;
    }
}

static inline void widen_range(const oj_pulls *pulls, const shares *s, const oj_narrow_rows *rows) {
    double *restrict low = pulls->low, *restrict high = pulls->high;
    if (s->count == rows->count) {
#pragma omp simd
        for (int64_t j = 0; j < pulls->width; j++) {
            low[j] = oj_least(rows->low[j], low[j]);
            high[j] = oj_most(rows->high[j], high[j]);
        }
        return;
    }
    for (int k = 0; k < s->count; k++)
#pragma omp simd
        for (int64_t j = 0; j < pulls->width; j++) {
            low[j] = oj_least(s->rows[k][j], low[j]);
            high[j] = oj_most(s->rows[k][j], high[j]);
        }
}

OJ_ON_VECTORS static bool pull(const oj_pulls *pulls, const oj_ball *errors, const oj_narrow_rows *rows) {
    int64_t beyond = 0;
#pragma omp simd reduction(+ : beyond)
    for (int64_t j = 0; j < pulls->width; j++) beyond += !is_moderate(pulls->sums.v[j]);
    shares s;
    if (beyond || !take_shares(&s, errors, rows)) return false;
    for (int64_t first = 0; first < pulls->width; first += OJ_NARROW_LANES)
        pull_columns(oj_planes_from(&pulls->sums, first), oj_min(pulls->width - first, OJ_NARROW_LANES), &s,
                     first);
    widen_range(pulls, &s, rows);
    return true;
}

bool oj_pulls_add_narrow(const oj_pulls *pulls, const oj_ball *errors, const oj_narrow_rows *rows) {
    return pull(pulls, errors, rows);
}
