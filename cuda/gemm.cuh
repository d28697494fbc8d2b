/* The one matrix product under matmul, linear, convolution and attention.
 *
 * multiply_tiles gives a block a square of the result. Panels of both factors pass through two shared
 * buffers, the next being fetched while this one is used, and a thread keeps 4 x 4 or 8 x 8 sums in
 * registers. multiply_thin gives each result a thread or a warp, for products so narrow that a tile would
 * be mostly empty. Where the results alone cannot fill the GPU, the depth is split, and add_splits adds
 * the pieces in a fixed order.
 *
 * A factor is any type with these members, so a convolution needs no matrix in memory:
 *
 *     static bool ALONG_DEPTH     whether neighbours in memory are neighbours in depth
 *     Line line(batch, i)         where row i of the left factor, or column i of the right one, is
 *     Step step(k)                where depth k is
 *     T at(Line, Step) */
#ifndef OJ_CUDA_GEMM_CUH
#define OJ_CUDA_GEMM_CUH

#include "cuda/steps.cuh"

/* An axis that may be made of up to four of a tensor's: parts from the innermost on, and the outermost
 * stride. */
struct oj_gemm_axis {
    struct part {
        int64_t size, stride;
    };
    oj_divider sizes[3];
    int64_t strides[3], outer_stride;

    oj_gemm_axis() = default;
    oj_gemm_axis(part inner, part second, part third, int64_t outer)
        : sizes{oj_divider(inner.size), oj_divider(second.size), oj_divider(third.size)},
          strides{inner.stride, second.stride, third.stride}, outer_stride(outer) {}
    oj_gemm_axis(int64_t inner_size, int64_t stride, int64_t outer)
        : oj_gemm_axis({inner_size, stride}, {1}, {1}, outer) {}
    explicit oj_gemm_axis(int64_t stride) : oj_gemm_axis(1, 0, stride) {}

    OJ_DEVICE int64_t offset(int64_t i) const {
        int64_t within = sizes[0].peel(i) * strides[0];
        if (sizes[1].divisor > 1) within += sizes[1].peel(i) * strides[1];
        if (sizes[2].divisor > 1) within += sizes[2].peel(i) * strides[2];
        return i * outer_stride + within;
    }
};

/* Element (i, j) becomes alpha * sum + bias[batch * bias_batch + i * bias_row + j * bias_column]. */
template <class T> struct oj_gemm_result {
    T *data;
    oj_batch_walk batches;
    int64_t row;
    oj_gemm_axis columns;
    T alpha;
    const T *bias; /* may be null */
    int64_t bias_batch, bias_row, bias_column;

    OJ_DEVICE T finished(T sum, int64_t batch, int64_t i, int64_t j) const {
        return bias ? alpha * sum + bias[batch * bias_batch + i * bias_row + j * bias_column] : alpha * sum;
    }
};

struct oj_gemm_size {
    int64_t batches, rows, columns, depth;
};

namespace oj_gemm_detail {

constexpr int THREADS = 256, SIDE = 16, QUAD = 4;

/* A task is a tile, or one element, of one split of one batch. */
struct schedule {
    oj_gemm_size size;
    oj_divider across, down, batches;
    int64_t split_depth, tasks;
};

struct task {
    int64_t across, down, batch, split, begin, end;

    OJ_DEVICE task(const schedule &s, int64_t number) {
        across = s.across.peel(number);
        down = s.down.peel(number);
        batch = s.batches.peel(number);
        split = number;
        begin = split * s.split_depth;
        end = min(begin + s.split_depth, s.size.depth);
    }

    /* Where its matrix starts: splits follow each other like further batches. */
    template <class T> OJ_DEVICE T *matrix(const schedule &s, const oj_gemm_result<T> &c) const {
        return c.data + c.batches.offset(split * s.size.batches + batch);
    }
};

/* The padding spreads the stores of a factor that runs along the depth over the banks. */
template <class T, int TILE, int DEPTH> struct alignas(16) panel { T at[DEPTH][TILE + QUAD]; };

/* One thread's share in moving a factor's panels to shared memory. */
template <class T, class Factor, int TILE, int DEPTH> struct fetcher {
    static constexpr bool ALONG = Factor::ALONG_DEPTH;
    static constexpr int COUNT = TILE * DEPTH / THREADS, LINES = ALONG ? COUNT : 1;
    typename Factor::Line lines[LINES];
    T fetched[COUNT];

    static OJ_DEVICE int line_of(int n) {
        return ALONG ? threadIdx.x / DEPTH + n * (THREADS / DEPTH) : threadIdx.x % TILE;
    }
    static OJ_DEVICE int step_of(int n) {
        return ALONG ? threadIdx.x % DEPTH : threadIdx.x / TILE + n * (THREADS / TILE);
    }

    /* Lines past the last repeat it, for results that are not stored. */
    OJ_DEVICE fetcher(const Factor &factor, int64_t batch, int64_t first, int64_t count) {
#pragma unroll
        for (int n = 0; n < LINES; n++) lines[n] = factor.line(batch, min(first + line_of(n), count - 1));
    }

    OJ_DEVICE void fetch(const Factor &factor, int64_t first, int64_t end) {
        typename Factor::Step step{};
#pragma unroll
        for (int n = 0; n < COUNT; n++) {
            int64_t k = first + step_of(n);
            if (n == 0 || !ALONG) step = factor.step(k);
            fetched[n] = k < end ? factor.at(lines[n % LINES], step) : T(0);
        }
    }

    OJ_DEVICE void store(panel<T, TILE, DEPTH> &to) const {
#pragma unroll
        for (int n = 0; n < COUNT; n++) to.at[step_of(n)][line_of(n)] = fetched[n];
    }
};

/* A thread's lines come in quads that lie SIDE quads apart, so a warp reads shared memory without conflicts.
 */
OJ_DEVICE int own_line(int thread, int n) {
    return (n / QUAD * SIDE + thread) * QUAD + n % QUAD;
}

template <class T, int TILE, int DEPTH, int OWN>
OJ_DEVICE void accumulate(T (&sums)[OWN][OWN], const panel<T, TILE, DEPTH> &a,
                          const panel<T, TILE, DEPTH> &b) {
#pragma unroll
    for (int k = 0; k < DEPTH; k++) {
        oj_pack<T, QUAD> left[OWN / QUAD], right[OWN / QUAD];
#pragma unroll
        for (int q = 0; q < OWN / QUAD; q++) {
            left[q] = oj_load_pack<QUAD>(&a.at[k][own_line(threadIdx.x / SIDE, q * QUAD)]);
            right[q] = oj_load_pack<QUAD>(&b.at[k][own_line(threadIdx.x % SIDE, q * QUAD)]);
        }
#pragma unroll
        for (int i = 0; i < OWN; i++)
#pragma unroll
            for (int j = 0; j < OWN; j++)
                sums[i][j] += left[i / QUAD].at[i % QUAD] * right[j / QUAD].at[j % QUAD];
    }
}

template <class T, int OWN>
OJ_DEVICE void store_tile(const T (&sums)[OWN][OWN], const oj_gemm_result<T> &c, const schedule &s,
                          const task &t) {
    T *matrix = t.matrix(s, c);
#pragma unroll
    for (int n = 0; n < OWN; n += QUAD) {
        int64_t j = t.across * (OWN * SIDE) + own_line(threadIdx.x % SIDE, n), at[QUAD];
        if (j >= s.size.columns) break;
        const int count = (int)min(s.size.columns - j, (int64_t)QUAD);
        bool neighbours = count == QUAD;
#pragma unroll
        for (int q = 0; q < QUAD; q++) {
            at[q] = c.columns.offset(j + q);
            neighbours &= at[q] == at[0] + q;
        }
#pragma unroll
        for (int m = 0; m < OWN; m++) {
            int64_t i = t.down * (OWN * SIDE) + own_line(threadIdx.x / SIDE, m);
            if (i >= s.size.rows) break;
            T *row = matrix + i * c.row;
            oj_pack<T, QUAD> values;
#pragma unroll
            for (int q = 0; q < QUAD; q++)
                values.at[q] = c.finished(sums[m][n + q], t.batch, i, j + min(q, count - 1));
            if (neighbours && oj_aligned<QUAD>(row + at[0])) {
                oj_store_pack<QUAD>(row + at[0], values);
                continue;
            }
#pragma unroll
            for (int q = 0; q < QUAD; q++)
                if (q < count) row[at[q]] = values.at[q];
        }
    }
}

template <class T, class A, class B, int TILE>
__global__ void __launch_bounds__(THREADS, 2) multiply_tiles(A a, B b, oj_gemm_result<T> c, schedule s) {
    constexpr int DEPTH = QUAD * THREADS / TILE, OWN = TILE / SIDE;
    __shared__ panel<T, TILE, DEPTH> lefts[2], rights[2];
    for (int64_t number = blockIdx.x; number < s.tasks; number += gridDim.x) {
        task t(s, number);
        fetcher<T, A, TILE, DEPTH> left(a, t.batch, t.down * TILE, s.size.rows);
        fetcher<T, B, TILE, DEPTH> right(b, t.batch, t.across * TILE, s.size.columns);
        T sums[OWN][OWN] = {};
        left.fetch(a, t.begin, t.end);
        right.fetch(b, t.begin, t.end);
        int buffer = 0;
        for (int64_t k = t.begin; k < t.end; k += DEPTH, buffer ^= 1) {
            left.store(lefts[buffer]);
            right.store(rights[buffer]);
            /* Plain loads cannot pass the barrier. The compiler would sink an __ldg below the products. */
            left.fetch(a, k + DEPTH, t.end);
            right.fetch(b, k + DEPTH, t.end);
            __syncthreads();
            accumulate(sums, lefts[buffer], rights[buffer]);
        }
        store_tile(sums, c, s, t);
        __syncthreads();
    }
}

/* `lanes` is 1 or a whole warp. */
template <class T, class A, class B>
__global__ void __launch_bounds__(THREADS)
    multiply_thin(A a, B b, oj_gemm_result<T> c, schedule s, int lanes) {
    OJ_GRID_LOOP(thread, s.tasks * lanes) {
        int lane = threadIdx.x & (lanes - 1);
        task t(s, lanes == 1 ? thread : thread / OJ_WARP);
        typename A::Line row = a.line(t.batch, t.down);
        typename B::Line column = b.line(t.batch, t.across);
        T sum = 0;
        for (int64_t k = t.begin + lane; k < t.end; k += lanes)
            sum += a.at(row, a.step(k)) * b.at(column, b.step(k));
        if (lanes > 1) sum = oj_warp_reduce(sum, oj_plus());
        if (lane == 0)
            t.matrix(s, c)[t.down * c.row + c.columns.offset(t.across)] =
                c.finished(sum, t.batch, t.down, t.across);
    }
}

template <class T> __global__ void add_splits(const T *pieces, int splits, oj_gemm_result<T> c, schedule s) {
    OJ_GRID_LOOP(element, s.tasks) {
        task t(s, element);
        T sum = 0;
#pragma unroll 8
        for (int split = 0; split < splits; split++) sum += pieces[split * s.tasks + element];
        t.matrix(s, c)[t.down * c.row + c.columns.offset(t.across)] =
            c.finished(sum, t.batch, t.down, t.across);
    }
}

inline schedule schedule_for(oj_gemm_size size, int tile, int64_t splits) {
    int64_t across = oj_ceil_div(size.columns, tile), down = oj_ceil_div(size.rows, tile);
    return {size,
            oj_divider(across),
            oj_divider(down),
            oj_divider(size.batches),
            oj_ceil_div(oj_ceil_div(size.depth, splits), SIDE) * SIDE,
            across * down * size.batches * splits};
}

struct method {
    int tile, lanes; /* a tile of 1 is multiply_thin */
    int64_t splits;
};

template <class T, class A, class B> method method_for(oj_gemm_size size) {
    constexpr int LEAST_SPLIT_DEPTH = 64, MOST_SPLITS = 256;
    int64_t narrow = oj_min(size.rows, size.columns), filling = 2 * oj_gpu.multiprocessors;
    method m = {64, 1, 1};
    if (narrow <= 4 || size.rows * size.columns <= 128) {
        bool along_depth = size.rows > size.columns ? A::ALONG_DEPTH : B::ALONG_DEPTH;
        m = {1, along_depth && size.depth >= OJ_WARP ? OJ_WARP : 1, 1};
        filling *= 4 * THREADS / m.lanes;
    } else if (sizeof(T) == 4 && narrow > 64 && 4 * schedule_for(size, 128, 1).tasks >= 3 * filling / 2) {
        m.tile = 128;
    }
    int64_t wanted = filling / schedule_for(size, m.tile, 1).tasks;
    m.splits = oj_max(oj_min(oj_min(wanted, MOST_SPLITS), size.depth / (LEAST_SPLIT_DEPTH * m.lanes)), 1);
    return m;
}

template <class T, class A, class B>
oj_status launch(const oj_steps *steps, method m, oj_gemm_size size, A a, B b, oj_gemm_result<T> c) {
    schedule s = schedule_for(size, m.tile, m.splits);
    if (m.tile == 1)
        return oj_steps_launch(steps, multiply_thin<T, A, B>, oj_grid_for(s.tasks * m.lanes), a, b, c, s,
                               m.lanes);
    auto kernel = multiply_tiles<T, A, B, 64>;
    if constexpr (sizeof(T) == 4)
        if (m.tile == 128) kernel = multiply_tiles<T, A, B, 128>;
    return oj_steps_launch(steps, kernel, {oj_blocks(s.tasks), THREADS}, a, b, c, s);
}

} // namespace oj_gemm_detail

template <class T, class A, class B>
oj_status oj_gemm_run(oj_steps *steps, oj_gemm_size size, const A &a, const B &b,
                      const oj_gemm_result<T> &c) {
    using namespace oj_gemm_detail;
    int64_t matrix = size.rows * size.columns;
    if (matrix == 0 || size.batches == 0) return OJ_OK;
    method m = method_for<T, A, B>(size);
    if (m.splits == 1) return launch(steps, m, size, a, b, c);

    size_t used = steps->used;
    T *memory = (T *)oj_steps_take(steps, m.splits * size.batches * matrix * sizeof(T));
    steps->used = used;
    oj_gemm_result<T> pieces = {memory, {}, size.columns, oj_gemm_axis(1), 1};
    pieces.batches.add(m.splits * size.batches, matrix);
    OJ_TRY(launch(steps, m, size, a, b, pieces));
    schedule s = schedule_for(size, 1, 1);
    return oj_steps_launch(steps, add_splits<T>, oj_grid_for(s.tasks, 64), memory, (int)m.splits, c, s);
}

#endif
