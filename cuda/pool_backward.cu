/* A thread owns a few neighbouring elements of x and visits the windows that reach them. So there are no
 * atomics, nothing is cleared first, and a half-precision gradient is summed in f32 registers. */
#include "cuda/pool.cuh"

namespace {

constexpr int PACK = 4;

template <class T, bool takes_max>
__global__ void pool_backward(T *grad_x, const T *grad_y, const int64_t *indices, int64_t pack_count,
                              oj_divider packs_in_row, pool_windows w) {
    using C = oj_compute<T>;
    OJ_GRID_LOOP(pack, pack_count) {
        int64_t plane = pack;
        int column = (int)packs_in_row.peel(plane) * PACK, row = w.rows.by_size.peel(plane);
        int width = min(PACK, w.columns.size - column);
        int64_t position = (int64_t)row * w.columns.size + column;
        pool_span down = w.rows.windows_over(row, row);
        pool_span across = w.columns.windows_over(column, column + width - 1);
        oj_pack<C, PACK> sums = {};
#pragma unroll 1
        for (int a = down.first; a < down.first + down.count; a++) {
            int64_t start = (plane * w.rows.windows + a) * w.columns.windows;
            C row_terms = takes_max ? 1 : w.rows.window(a).terms;
#pragma unroll 2
            for (int b = across.first; b < across.first + across.count; b++) {
                C share = oj_widen(grad_y[start + b]);
                if constexpr (takes_max) {
                    int64_t lane = indices[start + b] - position;
#pragma unroll
                    for (int k = 0; k < PACK; k++) sums.at[k] += lane == k ? share : 0;
                } else {
                    pool_span span = w.columns.window(b);
                    share /= row_terms * span.terms;
#pragma unroll
                    for (int k = 0; k < PACK; k++)
                        sums.at[k] += (unsigned)(column + k - span.first) < (unsigned)span.count ? share : 0;
                }
            }
        }
        oj_store_some<PACK>(grad_x + plane * w.rows.size * w.columns.size + position, width, sums);
    }
}

template <class T> oj_status backward(const oj_args *args) {
    oj_pool pool = oj_pool_flattened(args->p);
    int64_t packs_in_row = oj_ceil_div(pool.columns.size, PACK);
    int64_t count = pool.planes * pool.rows.size * packs_in_row;
    return oj_launch(args->call, pool.takes_max ? pool_backward<T, true> : pool_backward<T, false>,
                     oj_grid_for(count), (T *)args->grad[OJ_POOL_X], (const T *)args->grad_y,
                     (const int64_t *)args->out[OJ_POOL_INDICES], count, oj_divider(packs_in_row),
                     pool_windows(pool));
}

} // namespace

oj_status oj_pool_backward(const oj_args *args) {
    return OJ_STORED_TYPES(backward)(args);
}
