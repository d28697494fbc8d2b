#include "reference/pulls.h"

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

OJ_FOR_EACH_INSTRUCTION_SET static void pull_waiting_rows(oj_pulls *pulls) {
    for (int64_t first = 0; first < pulls->width; first += OJ_LANES) {
        double mean[OJ_LANES], r[OJ_LANES], s2[OJ_LANES], e[OJ_LANES], low[OJ_LANES], high[OJ_LANES];
        double *const held[] = {mean, r, s2, e, low, high};
        double *const whole[] = {pulls->sums.v, pulls->sums.r, pulls->sums.s2,
                                 pulls->sums.e, pulls->low,    pulls->high};
#pragma GCC unroll 6
        for (int i = 0; i < OJ_LENGTH(held); i++) memcpy(held[i], whole[i] + first, sizeof mean);
        for (int k = 0; k < pulls->waiting_count; k++) {
            const oj_ball errors = pulls->waiting[k].factor;
            const double *row = pulls->waiting[k].row.v + first;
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
    pulls->waiting_count = 0;
}

void oj_pulls_add(oj_pulls *pulls, oj_ball errors, const oj_rows *rows, int64_t row) {
    const oj_planes *sums = &pulls->sums;
    int64_t first = oj_row_start(rows, row);
    if (pulls->waiting_count == OJ_LENGTH(pulls->waiting)) pull_waiting_rows(pulls);
    pulls->waiting[pulls->waiting_count].factor = errors;
    pulls->waiting[pulls->waiting_count++].row.v = rows->planes.v + first;
    for (int64_t j = 0; rows->kinds[row] == OJ_INEXACT_ROW && j < pulls->width; j++) {
        sums->r[j] += errors.r * rows->planes.r[first + j];
        pulls->low[j] = oj_least(pulls->low[j], rows->planes.v[first + j] - rows->planes.r[first + j]);
        pulls->high[j] = oj_most(pulls->high[j], rows->planes.v[first + j] + rows->planes.r[first + j]);
    }
}

oj_ball oj_pulled(oj_pulls *pulls, int64_t j, oj_ball mean, double rounding) {
    if (pulls->waiting_count > 0) pull_waiting_rows(pulls);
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
