#include "judge/moments.h"

#include "reference/rows.h"

enum { SHORTEST_ROW = 32, BATCH = 256 };

oj_moments oj_moments_of(const oj_array *got) {
    oj_moments moments = {got, got->desc.rank, .row_length = 1};
    while (moments.outer_axes > 0 && moments.row_length < SHORTEST_ROW)
        moments.row_length *= got->desc.shape[--moments.outer_axes];
    moments.row_count = oj_span(&got->desc, 0, moments.outer_axes);
    return moments;
}

/* Some elements of a tile, with an array for each of their moments. */
typedef struct batch {
    double got[BATCH], before[BATCH], above[BATCH];
    int32_t of[OJ_MOMENT_COUNT][BATCH];
} batch;

OJ_ALWAYS_INLINE void measure_one(batch *restrict b, int64_t k, oj_dtype dtype, oj_ball ball, double more) {
    oj_element_moments own = oj_moments_at(dtype, ball, more, b->got[k], b->before[k], b->above[k]);
#pragma GCC unroll OJ_MOMENT_COUNT
    for (int m = 0; m < OJ_MOMENT_COUNT; m++) b->of[m][k] = own.of[m];
}

OJ_ALWAYS_INLINE void measure(batch *restrict b, const oj_moments *moments, oj_dtype dtype, oj_tile tile,
                              double more) {
    const void *data = moments->got->data;
    for (int64_t k = 0, i = tile.first, length = moments->row_length; k < tile.count; k++, i += tile.step) {
        b->got[k] = oj_load(data, dtype, i);
        b->before[k] = i > 0 ? oj_load(data, dtype, i - 1) : NAN;
        b->above[k] = i >= length ? oj_load(data, dtype, i - length) : NAN;
    }
#pragma omp simd
    for (int64_t k = 0; k < tile.count; k++) measure_one(b, k, dtype, oj_planes_at(&tile.planes, k), more);
}

OJ_FOR_EACH_INSTRUCTION_SET static void add_batch(const oj_moments *moments, oj_tile tile, double more) {
    batch b;
    switch (moments->got->desc.dtype) {
    case OJ_F32: measure(&b, moments, OJ_F32, tile, more); break;
    case OJ_F64: measure(&b, moments, OJ_F64, tile, more); break;
    case OJ_F16: measure(&b, moments, OJ_F16, tile, more); break;
    default: measure(&b, moments, OJ_BF16, tile, more);
    }
    for (int64_t begin = 0, end; begin < tile.count; begin = end) {
        int64_t i = tile.first + begin * tile.step, row = i / moments->row_length;
        int64_t left = (row + 1) * moments->row_length - i;
        end = oj_min(begin + (tile.step > 0 ? oj_ceil_div(left, tile.step) : 1), tile.count);
        for (int m = 0; m < OJ_MOMENT_COUNT; m++) {
            int64_t sum = 0;
#pragma omp simd reduction(+ : sum)
            for (int64_t k = begin; k < end; k++) sum += b.of[m][k];
            if (sum) __atomic_fetch_add(&moments->rows[row].of[m], sum, __ATOMIC_RELAXED);
        }
    }
}

static bool is_exact(const oj_tile *tile) {
    for (int64_t k = 0; k < tile->count; k++)
        if (tile->planes.r[k] > 0) return false;
    return true;
}

void oj_moments_add(const oj_moments *moments, const oj_tile *tile, double more) {
    for (int64_t k = 0; moments->rows && k < tile->count; k += BATCH) {
        oj_tile part = {tile->first + k * tile->step, tile->step, oj_min(tile->count - k, BATCH),
                        oj_planes_from(&tile->planes, k)};
        if (more > 0 || !is_exact(&part)) add_batch(moments, part, more);
    }
}
