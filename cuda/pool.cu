/* Forward pooling. A window of up to 3 x 3 belongs to one thread, which has all its loads in flight at
 * once. A larger one belongs to a team, from one thread to a whole block, that reads along its rows. */
#include "cuda/pool.cuh"

namespace {

constexpr int THREADS = 256, SMALL = 3;

template <class C> struct mean_so_far {
    C sum;

    OJ_DEVICE static mean_so_far none() { return {0}; }
    OJ_DEVICE void take(C value, int, int) { sum += value; }
    OJ_DEVICE void take(mean_so_far other) { sum += other.sum; }

    template <class T> OJ_DEVICE void store(T *y, int64_t *, int64_t i, C terms, int) const {
        y[i] = oj_narrow<T>(sum / terms);
    }
};

template <class C> struct max_so_far {
    C best;
    int row, column;

    OJ_DEVICE static max_so_far none() { return {-INFINITY, -1, -1}; }

    OJ_DEVICE void take(C value, int at_row, int at_column) {
        if (value > best || value != value || row < 0) *this = {value, at_row, at_column};
    }

    OJ_DEVICE void take(max_so_far other) {
        if (other.row >= 0) take(other.best, other.row, other.column);
    }

    template <class T> OJ_DEVICE void store(T *y, int64_t *indices, int64_t i, C, int width) const {
        y[i] = oj_narrow<T>(best);
        indices[i] = (int64_t)row * width + column;
    }
};

/* The window of element i of y. */
struct window {
    pool_span layers = {0, 1, 1}, rows, columns;
    int64_t corner; /* in x */

    OJ_DEVICE window(const pool_windows &w, int64_t i) {
        columns = w.columns.window(w.columns.by_windows.peel(i));
        rows = w.rows.window(w.rows.by_windows.peel(i));
        if (w.deep) layers = w.layers.window(w.layers.by_windows.peel(i));
        rows.first += layers.first * w.rows.size; /* rows are counted through all layers */
        corner = (i * w.layers.size * w.rows.size + rows.first) * w.columns.size + columns.first;
    }

    template <class C> OJ_DEVICE C terms() const {
        return (C)layers.terms * (C)rows.terms * (C)columns.terms;
    }
};

template <class T, class Result>
__global__ void pool_small(T *y, int64_t *indices, const T *x, int64_t count, pool_windows w) {
    using C = oj_compute<T>;
    OJ_GRID_LOOP(i, count) {
        window at(w, i);
        T values[SMALL][SMALL] = {};
#pragma unroll
        for (int a = 0; a < SMALL; a++) {
            const T *row = x + at.corner + (int64_t)a * w.rows.dilation * w.columns.size;
#pragma unroll
            for (int b = 0; b < SMALL; b++)
                if (a < at.rows.count && b < at.columns.count) values[a][b] = row[b * w.columns.dilation];
        }
        Result result = Result::none();
#pragma unroll
        for (int a = 0; a < SMALL; a++)
#pragma unroll
            for (int b = 0; b < SMALL; b++)
                if (a < at.rows.count && b < at.columns.count)
                    result.take(oj_to_compute(values[a][b]), at.rows.first + a * w.rows.dilation,
                                at.columns.first + b * w.columns.dilation);
        result.store(y, indices, i, at.terms<C>(), w.columns.size);
    }
}

/* 2^bits threads, of which 2^column_bits lie side by side. A team is at most a warp, or else the block. */
struct team {
    int bits, column_bits;
};

template <class T, class Result>
OJ_DEVICE Result scan_window(const T *x, const pool_windows &w, const window &at, team t) {
    int member = threadIdx.x & ((1 << t.bits) - 1), across = 1 << t.column_bits;
    Result result = Result::none();
    for (int d = 0; d < at.layers.count; d++)
        for (int a = member >> t.column_bits; a < at.rows.count; a += 1 << (t.bits - t.column_bits)) {
            int down = d * w.layers.dilation * w.rows.size + a * w.rows.dilation;
            const T *row = x + at.corner + (int64_t)down * w.columns.size;
#pragma unroll 4
            for (int b = member & (across - 1); b < at.columns.count; b += across)
                result.take(oj_to_compute(row[b * w.columns.dilation]), at.rows.first + down,
                            at.columns.first + b * w.columns.dilation);
        }
    return result;
}

template <class T, class Result>
__global__ void pool_in_teams(T *y, int64_t *indices, const T *x, int64_t count, pool_windows w, team t) {
    using C = oj_compute<T>;
    auto combine = [](Result a, Result b) { return a.take(b), a; };
    int teams = THREADS >> t.bits;
    for (int64_t first = (int64_t)blockIdx.x * teams; first < count; first += (int64_t)gridDim.x * teams) {
        int64_t i = first + (threadIdx.x >> t.bits);
        window at(w, i);
        Result result = i < count ? scan_window<T, Result>(x, w, at, t) : Result::none();
        result = teams == 1 ? oj_block_reduce(result, combine, Result::none())
                            : oj_warp_reduce(result, combine, 1 << t.bits);
        if (i < count && threadIdx.x % (1 << t.bits) == 0)
            result.store(y, indices, i, at.terms<C>(), w.columns.size);
    }
}

/* Windows that overlap much are read from the cache, so they get a team only to fill the GPU. */
team choose_team(const oj_pooling &pool, int64_t count) {
    int64_t width = oj_min(pool.columns.kernel, pool.columns.size);
    int64_t area = oj_min(pool.rows.kernel, pool.rows.size) * width;
    int64_t spacing = pool.columns.size / pool.columns.windows, enough = oj_gpu.multiprocessors * 1024;
    int bits = 0;
    while ((1 << bits) < OJ_WARP && (8 << bits) <= area && ((4 << bits) <= spacing || count << bits < enough))
        bits++;
    if (area >= 8 * THREADS && count * OJ_WARP < enough)
        while ((1 << bits) < THREADS) bits++;
    int column_bits = 0;
    while (column_bits < bits && (1 << column_bits) < width) column_bits++;
    return {bits, column_bits};
}

template <class T, template <class> class Result> oj_status forward(const oj_args *args) {
    oj_pooling pool = oj_pooling_flattened(args->p);
    int64_t count = oj_count(&args->p->out[OJ_POOL_Y]);
    T *y = (T *)args->out[OJ_POOL_Y];
    int64_t *indices = (int64_t *)args->out[OJ_POOL_INDICES];
    const T *x = (const T *)args->in[OJ_POOL_X];
    if (pool.layers.kernel == 1 && pool.rows.kernel <= SMALL && pool.columns.kernel <= SMALL)
        return oj_launch(args->call, pool_small<T, Result<oj_compute<T>>>, oj_grid_for(count, THREADS), y,
                         indices, x, count, pool_windows(pool));
    team t = choose_team(pool, count);
    return oj_launch(args->call, pool_in_teams<T, Result<oj_compute<T>>>,
                     oj_grid_for(count << t.bits, THREADS), y, indices, x, count, pool_windows(pool), t);
}

oj_status plan(const oj_args *args, oj_support *) {
    oj_pooling pool = oj_pooling_of(args->p);
    if (oj_pooling_has_short_axes(&pool)) return OJ_OK;
    return oj_refuse(args->call, OJ_DECLINED, "takes no size, window or stride beyond 2^29");
}

} // namespace

extern "C" const oj_kernel oj_cuda_pool[] = {
    OJ_POOL_ROWS("max_pool", OJ_STORED_TYPES(forward, max_so_far), oj_pool_backward, plan, OJ_AS_STORED),
    OJ_POOL_ROWS("avg_pool", OJ_STORED_TYPES(forward, mean_so_far), oj_pool_backward, plan, OJ_AS_STORED),
    OJ_POOL_ROWS("adaptive_avg_pool", OJ_STORED_TYPES(forward, mean_so_far), oj_pool_backward, plan,
                 OJ_AS_STORED),
    OJ_POOL_ROWS("adaptive_max_pool", OJ_STORED_TYPES(forward, max_so_far), oj_pool_backward, plan,
                 OJ_AS_STORED),
    {},
};
