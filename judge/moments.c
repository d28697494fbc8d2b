#include "judge/moments.h"

enum { SHORTEST_ROW = 32 };

/* Where the radius is less than this share of the last rounding, each element's own bound says it all. */
static const double LEAST_RADIUS = 1.0 / 16;

oj_moments oj_moments_new(oj_arena *arena, const oj_array *got) {
    oj_moments moments = {got, got->desc.rank, .row_length = 1};
    while (moments.outer_axes > 0 && moments.row_length < SHORTEST_ROW)
        moments.row_length *= got->desc.shape[--moments.outer_axes];
    moments.row_count = oj_span(&got->desc, 0, moments.outer_axes);
    if (oj_is_floating(got->desc.dtype) && oj_count(&got->desc) > 0)
        moments.rows = OJ_NEW(arena, oj_row_moments, moments.row_count);
    return moments;
}

static inline int64_t in_steps(double steps) {
    const double most = OJ_MOST_DEVIATIONS * OJ_DEVIATION_STEPS;
    return (int64_t)(oj_least(oj_most(steps, -most), most) + copysign(0.5, steps));
}

/* Elements `begin` to `end` of a tile, which lie in one row. */
__attribute__((always_inline)) static inline oj_row_moments
moments_of(const oj_moments *moments, oj_dtype dtype, oj_tile tile, int64_t begin, int64_t end, double more) {
    const void *data = moments->got->data;
    double size_units = 1 / (oj_size_unit(dtype) * OJ_DEVIATION_STEPS);
    oj_row_moments sum = {0};
    for (int64_t k = begin, i = tile.first + k * tile.step; k < end; k++, i += tile.step) {
        if (!(tile.planes.r[k] + more > 0)) continue;
        oj_ball ball = oj_planes_at(&tile.planes, k);
        if (more > 0) ball = oj_widen(ball, more);
        double got = oj_load(data, dtype, i), last = oj_half_ulp(dtype, ball.v);
        double variance = ball.s2 + last * last * (1.0 / 3);
        /* Each comparison is false for a NaN. */
        if (!(ball.r > LEAST_RADIUS * last && variance > 0x1p-1000 &&
              variance + ball.r + fabs(got) < INFINITY))
            continue;
        double deviation = sqrt(variance), steps = copysign(OJ_DEVIATION_STEPS, ball.v) / deviation;
        int64_t z = in_steps((got - ball.v) * steps), run = in_steps(oj_run_error(dtype, ball) * steps);
        sum.of[OJ_COUNTED]++;
        sum.of[OJ_SQUARES] += z * z;
        sum.of[OJ_LEAN] += z;
        sum.of[OJ_RUN_SQUARES] += run * run;
        sum.of[OJ_RUN_LEAN] += run;
        sum.of[OJ_SIZE] += (int64_t)(ball.v * steps * size_units);
        double before = i > 0 ? fabs(oj_load(data, dtype, i - 1)) : NAN;
        double above = i >= moments->row_length ? fabs(oj_load(data, dtype, i - moments->row_length)) : NAN;
        sum.of[OJ_COPIES] += fabs(got) == before;
        sum.of[OJ_LIKE_BEFORE] += fabs(fabs(got) - before) <= 4 * deviation;
        sum.of[OJ_LIKE_ABOVE] += fabs(fabs(got) - above) <= 4 * deviation;
    }
    return sum;
}

void oj_moments_add(const oj_moments *moments, const oj_tile *tile, double more) {
    oj_dtype dtype = moments->got->desc.dtype;
    for (int64_t begin = 0, end; moments->rows && begin < tile->count; begin = end) {
        int64_t i = tile->first + begin * tile->step, row = i / moments->row_length;
        int64_t left = (row + 1) * moments->row_length - i;
        end = oj_min(begin + (tile->step > 0 ? oj_ceil_div(left, tile->step) : 1), tile->count);
        oj_row_moments sum = dtype == OJ_F32    ? moments_of(moments, OJ_F32, *tile, begin, end, more)
                             : dtype == OJ_BF16 ? moments_of(moments, OJ_BF16, *tile, begin, end, more)
                                                : moments_of(moments, dtype, *tile, begin, end, more);
        for (int m = 0; m < OJ_MOMENT_COUNT && sum.of[OJ_COUNTED] > 0; m++)
            if (sum.of[m]) __atomic_fetch_add(&moments->rows[row].of[m], sum.of[m], __ATOMIC_RELAXED);
    }
}
