#include "judge/moments.h"

#include "reference/vectors.h"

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

/* For each element of the tile, the one so far before it, or NaN. */
static void load_earlier(double *to, const oj_array *got, const oj_tile *tile, int64_t distance) {
    int64_t begin = 0, end = tile->count;
    const int64_t first = tile->first - distance;
    while (begin < end && first + begin * tile->step < 0) to[begin++] = NAN;
    while (begin < end && first + (end - 1) * tile->step < 0) to[--end] = NAN;
    oj_load_all(to + begin, got->data, got->desc.dtype, first + begin * tile->step, tile->step, end - begin);
}

OJ_ALWAYS_INLINE void measure(batch *restrict b, oj_dtype dtype, oj_tile tile, double more) {
#pragma omp simd
    for (int64_t k = 0; k < tile.count; k++) measure_one(b, k, dtype, oj_planes_at(&tile.planes, k), more);
}

OJ_FOR_EACH_INSTRUCTION_SET static void add_batch(const oj_moments *moments, oj_tile tile, double more) {
    _Alignas(64) batch b;
    load_earlier(b.got, moments->got, &tile, 0);
    load_earlier(b.before, moments->got, &tile, 1);
    load_earlier(b.above, moments->got, &tile, moments->row_length);
    switch (moments->got->desc.dtype) {
    case OJ_F32: measure(&b, OJ_F32, tile, more); break;
    case OJ_F64: measure(&b, OJ_F64, tile, more); break;
    case OJ_F16: measure(&b, OJ_F16, tile, more); break;
    default: measure(&b, OJ_BF16, tile, more);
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

OJ_FOR_EACH_INSTRUCTION_SET static bool is_exact(const double *r, int64_t count) {
    if (r[0] > 0) return false;
    double inexact = 0;
#pragma omp simd reduction(+ : inexact)
    for (int64_t k = 0; k < count; k++) inexact += r[k] > 0 ? 1.0 : 0.0;
    return inexact == 0;
}

void oj_moments_add(const oj_moments *moments, const oj_tile *tile, double more) {
    for (int64_t k = 0; moments->rows && k < tile->count; k += BATCH) {
        oj_tile part = {tile->first + k * tile->step, tile->step, oj_min(tile->count - k, BATCH),
                        oj_planes_from(&tile->planes, k)};
        if (more > 0 || !(oj_vector_is_exact(part.planes) || is_exact(part.planes.r, part.count)))
            add_batch(moments, part, more);
    }
}
