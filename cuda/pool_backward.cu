/* A thread owns a few neighbouring elements of x, in several planes that share the index arithmetic, and
 * visits the windows that reach them. So there are no atomics, nothing is cleared first, and a
 * half-precision gradient is summed in f32 registers. */
#include "cuda/pool.cuh"

namespace {

constexpr int PACK = 4, PLANES = 4;

template <class T, bool takes_max>
__global__ void pool_backward(T *grad_x, const T *grad_y, const int64_t *indices, int64_t pack_count,
                              oj_divider packs_in_row, pool_windows w) {
    using C = oj_compute<T>;
    const int64_t x_plane = (int64_t)w.layers.size * w.rows.size * w.columns.size,
                  y_plane = (int64_t)w.layers.windows * w.rows.windows * w.columns.windows;
    OJ_GRID_LOOP(pack, pack_count) {
        int64_t group = pack;
        int column = (int)packs_in_row.peel(group) * PACK, row = w.rows.by_size.peel(group);
        int layer = w.deep ? w.layers.by_size.peel(group) : 0;
        int width = min(PACK, w.columns.size - column);
        int last = (int)min(w.planes - group * PLANES, (int64_t)PLANES) - 1;
        int64_t position = ((int64_t)layer * w.rows.size + row) * w.columns.size + column;
        pool_span through = w.deep ? w.layers.windows_over(layer, layer) : pool_span{0, 1};
        pool_span down = w.rows.windows_over(row, row);
        pool_span across = w.columns.windows_over(column, column + width - 1);
        oj_pack<C, PACK> sums[PLANES] = {};
#pragma unroll 1
        for (int d = through.first; d < through.first + through.count; d++)
#pragma unroll 1
            for (int a = down.first; a < down.first + down.count; a++) {
                int64_t start =
                    group * PLANES * y_plane + ((int64_t)d * w.rows.windows + a) * w.columns.windows;
                C row_terms =
                    takes_max ? 1 : (C)w.rows.window(a).terms * (w.deep ? w.layers.window(d).terms : 1);
#pragma unroll 1
                for (int b = across.first; b < across.first + across.count; b++) {
                    C shares[PLANES];
                    int64_t lanes[PLANES];
#pragma unroll
                    for (int p = 0; p < PLANES; p++) {
                        int64_t at = start + b + min(p, last) * y_plane;
                        shares[p] = oj_to_compute(grad_y[at]);
                        lanes[p] = takes_max ? indices[at] - position : 0;
                    }
                    pool_span span = takes_max ? pool_span{} : w.columns.window(b);
#pragma unroll
                    for (int p = 0; p < PLANES; p++) {
                        C share = takes_max ? shares[p] : shares[p] / (row_terms * span.terms);
#pragma unroll
                        for (int k = 0; k < PACK; k++)
                            if (takes_max ? lanes[p] == k
                                          : (unsigned)(column + k - span.first) < (unsigned)span.count)
                                sums[p].at[k] += share;
                    }
                }
            }
#pragma unroll
        for (int p = 0; p < PLANES; p++)
            if (p <= last)
                oj_store_some<PACK>(grad_x + (group * PLANES + p) * x_plane + position, width, sums[p]);
    }
}

/* Where a plane is one window, packs run on across the planes, and so are whole however odd their size.
 * A pack meets at most two planes. `indices` is null for a mean. */
template <class T>
__global__ void spread_over_planes(T *grad_x, const T *grad_y, const int64_t *indices, int64_t count,
                                   oj_divider area) {
    using C = oj_compute<T>;
    constexpr int N = oj_lanes<T>;
    OJ_GRID_LOOP(pack, (count + N - 1) / N) {
        int64_t plane = pack * N;
        int position = (int)area.peel(plane), left = (int)area.divisor - position;
        int64_t next = left < N && pack * N + left < count ? plane + 1 : plane;
        C first = oj_to_compute(grad_y[plane]), second = oj_to_compute(grad_y[next]);
        oj_pack<C, N> values;
        if (indices) {
            int at_first = (int)indices[plane] - position, at_second = (int)indices[next] + left;
            OJ_UNROLLED (k, N) values.at[k] = k == at_first ? first : k == at_second ? second : 0;
        } else {
            first /= (C)area.divisor, second /= (C)area.divisor;
            OJ_UNROLLED (k, N) values.at[k] = k < left ? first : second;
        }
        oj_store_some<N>(grad_x + pack * N, count - pack * N, values);
    }
}

bool takes_whole_planes(const oj_pooling &pool) {
    const oj_pooling_axis &a = pool.columns;
    return pool.layers.size * pool.rows.size * pool.layers.kernel * pool.rows.kernel == 1 &&
           pool.layers.windows * pool.rows.windows * a.windows == 1 && a.kernel == a.size && a.padding == 0 &&
           a.dilation == 1;
}

template <class T> oj_status backward(const oj_args *args) {
    oj_pooling pool = oj_pooling_flattened(args->p);
    if (takes_whole_planes(pool) && pool.columns.size >= oj_lanes<T>) {
        int64_t count = pool.planes * pool.columns.size;
        return oj_launch(args->call, spread_over_planes<T>, oj_grid_for(oj_ceil_div(count, oj_lanes<T>)),
                         (T *)args->grad[OJ_POOL_X], (const T *)args->grad_y,
                         pool.takes_max ? (const int64_t *)args->out[OJ_POOL_INDICES] : nullptr, count,
                         oj_divider(pool.columns.size));
    }
    int64_t packs_in_row = oj_ceil_div(pool.columns.size, PACK);
    int64_t count = oj_ceil_div(pool.planes, PLANES) * pool.layers.size * pool.rows.size * packs_in_row;
    return oj_launch(args->call, pool.takes_max ? pool_backward<T, true> : pool_backward<T, false>,
                     oj_grid_for(count), (T *)args->grad[OJ_POOL_X], (const T *)args->grad_y,
                     (const int64_t *)args->out[OJ_POOL_INDICES], count, oj_divider(packs_in_row),
                     pool_windows(pool));
}

} // namespace

oj_status oj_pool_backward(const oj_args *args) {
    return OJ_STORED_TYPES(backward)(args);
}
