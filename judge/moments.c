#include "judge/moments.h"

enum { SHORTEST_ROW = 32 };

oj_moments oj_moments_of(const oj_array *got) {
    oj_moments moments = {got, got->desc.rank, .row_length = 1};
    while (moments.outer_axes > 0 && moments.row_length < SHORTEST_ROW)
        moments.row_length *= got->desc.shape[--moments.outer_axes];
    moments.row_count = oj_span(&got->desc, 0, moments.outer_axes);
    return moments;
}

/* Elements `begin` to `end` of a tile, which lie in one row. */
__attribute__((always_inline)) static inline oj_row_moments
moments_of(const oj_moments *moments, oj_dtype dtype, oj_tile tile, int64_t begin, int64_t end, double more) {
    const void *data = moments->got->data;
    const int64_t row_length = moments->row_length;
    oj_row_moments sum = {0};
    for (int64_t k = begin, i = tile.first + k * tile.step; k < end; k++, i += tile.step)
        oj_add_to_row(&sum, data, dtype, row_length, i, oj_planes_at(&tile.planes, k), more);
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
