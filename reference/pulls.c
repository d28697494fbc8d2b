#include "reference/pulls.h"

#include "reference/deviation.h"

/* The loops below take whole blocks, which the compiler vectorizes. oj_rows has room for that. */
static int64_t in_whole_blocks(int64_t width) {
    return oj_ceil_div(width, OJ_LANES) * OJ_LANES;
}

oj_pulls oj_pulls_new(oj_arena *arena, int64_t width) {
    int64_t room = in_whole_blocks(width);
    oj_pulls pulls = {width, oj_planes_new(arena, room), OJ_NEW(arena, double, room),
                      OJ_NEW(arena, double, room)};
    for (int64_t j = 0; j < room; j++) oj_planes_set(&pulls.sums, j, oj_exact(0));
    return pulls;
}

void oj_pulls_start(const oj_pulls *pulls, const oj_ball *mean) {
    for (int64_t j = 0; j < pulls->width; j++) {
        oj_planes_set(&pulls->sums, j, oj_exact(mean[j].v));
        pulls->low[j] = pulls->high[j] = mean[j].v;
    }
}

OJ_FOR_EACH_INSTRUCTION_SET static void pull(int64_t room, const double *restrict row,
                                             const double *restrict mean, double *restrict r,
                                             double *restrict s2, double *restrict e, double *restrict low,
                                             double *restrict high, oj_ball errors) {
    for (int64_t block = 0; block < room; block += OJ_LANES)
        for (int64_t lane = 0; lane < OJ_LANES; lane++) {
            int64_t j = block + lane;
            double distance = row[j] - mean[j];
            r[j] += errors.r * fabs(distance);
            s2[j] += errors.s2 * distance * distance;
            e[j] += errors.e * distance;
            low[j] = oj_least(row[j], low[j]);
            high[j] = oj_most(row[j], high[j]);
        }
}

void oj_pulls_add(const oj_pulls *pulls, oj_ball errors, const oj_rows *rows, int64_t row) {
    const oj_planes *sums = &pulls->sums;
    int64_t first = oj_row_start(rows, row);
    pull(in_whole_blocks(pulls->width), rows->planes.v + first, sums->v, sums->r, sums->s2, sums->e,
         pulls->low, pulls->high, errors);
    for (int64_t j = 0; rows->kinds[row] == OJ_INEXACT_ROW && j < pulls->width; j++) {
        sums->r[j] += errors.r * rows->planes.r[first + j];
        pulls->low[j] = oj_least(pulls->low[j], rows->planes.v[first + j] - rows->planes.r[first + j]);
        pulls->high[j] = oj_most(pulls->high[j], rows->planes.v[first + j] + rows->planes.r[first + j]);
    }
}

oj_ball oj_pulled(const oj_pulls *pulls, int64_t j, oj_ball mean, double rounding) {
    if (!oj_is_finite(mean)) return mean;
    double low = pulls->low[j], high = pulls->high[j];
    return oj_within(oj_disturbed(mean, oj_planes_at(&pulls->sums, j)), low, high,
                     mean.r + rounding * fmax(-low, high));
}

OJ_FOR_EACH_INSTRUCTION_SET static void add_scaled(int64_t width, double *restrict sums, double factor,
                                                   const double *restrict row) {
    int64_t j = 0;
    for (; j + OJ_LANES <= width; j += OJ_LANES)
        for (int64_t lane = 0; lane < OJ_LANES; lane++) sums[j + lane] += factor * row[j + lane];
    for (; j < width; j++) sums[j] += factor * row[j];
}

void oj_add_row_values(double *sums, double factor, const oj_rows *rows, int64_t row) {
    if (factor != 0) add_scaled(rows->width, sums, factor, rows->planes.v + oj_row_start(rows, row));
}
