#include "reference/pulls.h"

#include "reference/product_sum.h"

/* They are added while the sums are in registers. */
enum { ROWS_AT_ONCE = 32 };

/* The loops below take whole blocks, which the compiler vectorizes. oj_rows has room for that. */
static int64_t in_whole_blocks(int64_t width) {
    return oj_ceil_div(width, OJ_LANES) * OJ_LANES;
}

oj_pulls oj_pulls_new(oj_arena *arena, const oj_ball *mean, int64_t width) {
    int64_t room = in_whole_blocks(width);
    oj_pulls pulls = {width, oj_planes_new(arena, room), OJ_NEW(arena, double, room),
                      OJ_NEW(arena, double, room)};
    for (int64_t j = 0; j < room; j++) {
        pulls.low[j] = pulls.high[j] = j < width ? mean[j].v : 0;
        oj_planes_set(&pulls.sums, j, oj_exact(pulls.low[j]));
    }
    return pulls;
}

typedef struct pulling_row {
    oj_ball errors;
    const double *values;
} pulling_row;

OJ_FOR_EACH_INSTRUCTION_SET static void pull(const oj_pulls *pulls, const pulling_row *rows, int count) {
    for (int64_t first = 0; first < pulls->width; first += OJ_LANES) {
        double mean[OJ_LANES], r[OJ_LANES], s2[OJ_LANES], e[OJ_LANES], low[OJ_LANES], high[OJ_LANES];
        double *const held[] = {mean, r, s2, e, low, high};
        double *const whole[] = {pulls->sums.v, pulls->sums.r, pulls->sums.s2,
                                 pulls->sums.e, pulls->low,    pulls->high};
#pragma GCC unroll 6
        for (int i = 0; i < OJ_LENGTH(held); i++) memcpy(held[i], whole[i] + first, sizeof mean);
        for (int k = 0; k < count; k++) {
            const oj_ball errors = rows[k].errors;
            const double *row = rows[k].values + first;
#pragma omp simd
            for (int j = 0; j < OJ_LANES; j++) {
                double distance = row[j] - mean[j];
                r[j] += errors.r * fabs(distance);
                s2[j] += errors.s2 * distance * distance;
                e[j] += errors.e * distance;
                low[j] = oj_least(row[j], low[j]);
                high[j] = oj_most(row[j], high[j]);
            }
        }
#pragma GCC unroll 6
        for (int i = 1; i < OJ_LENGTH(held); i++) memcpy(whole[i] + first, held[i], sizeof mean);
    }
}

OJ_FOR_EACH_INSTRUCTION_SET static void add_radii(const oj_pulls *pulls, double by, oj_planes row) {
#pragma omp simd
    for (int64_t j = 0; j < pulls->width; j++) {
        pulls->sums.r[j] += by * row.r[j];
        pulls->low[j] = oj_least(pulls->low[j], row.v[j] - row.r[j]);
        pulls->high[j] = oj_most(pulls->high[j], row.v[j] + row.r[j]);
    }
}

void oj_pulls_add(const oj_pulls *pulls, const oj_ball *errors, const oj_rows *rows, int64_t first,
                  int64_t count) {
    pulling_row waiting[ROWS_AT_ONCE];
    int waiting_count = 0;
    for (int64_t k = 0; k < count; k++) {
        if (oj_is_absent(errors[k])) continue;
        const int64_t start = oj_row_start(rows, first + k);
        if (rows->kinds[first + k] == OJ_INEXACT_ROW)
            add_radii(pulls, errors[k].r, oj_planes_from(&rows->planes, start));
        waiting[waiting_count++] = (pulling_row){errors[k], rows->planes.v + start};
        if (waiting_count < ROWS_AT_ONCE) continue;
        pull(pulls, waiting, waiting_count);
        waiting_count = 0;
    }
    if (waiting_count > 0) pull(pulls, waiting, waiting_count);
}

oj_ball oj_pulled(const oj_pulls *pulls, int64_t j, oj_ball mean, double rounding) {
    return oj_pulled_mean(mean, oj_planes_at(&pulls->sums, j), pulls->low[j], pulls->high[j], rounding);
}

OJ_FOR_EACH_INSTRUCTION_SET static void mix(double *restrict sums, const oj_ball *weights,
                                            const oj_rows *rows, int64_t first, int64_t count) {
    const int64_t room = in_whole_blocks(rows->width);
    for (int64_t k = 0; k < count; k++) {
        const double *restrict row = rows->planes.v + oj_row_start(rows, first + k), weight = weights[k].v;
        if (weight == 0) continue;
#pragma omp simd
        for (int64_t j = 0; j < room; j++) sums[j] += weight * row[j];
    }
}

void oj_mix_rows(double *sums, const oj_ball *weights, const oj_rows *rows, int64_t first, int64_t count) {
    mix(sums, weights, rows, first, count);
}
