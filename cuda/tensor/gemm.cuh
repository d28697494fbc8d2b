/* The matrix product on tensor cores, under matmul, linear and convolution.
 *
 * Two warpgroups take 128 rows and 64, 128 or 256 columns of the result. Slices of both factors, 128 bytes
 * deep, pass through a ring of stages in shared memory: while one is multiplied, the next two or three are on
 * their way. Where the tiles alone cannot fill the GPU, the depth is split, and add_splits adds the pieces
 * in a fixed order. */
#ifndef OJ_CUDA_TENSOR_GEMM_CUH
#define OJ_CUDA_TENSOR_GEMM_CUH

#include "cuda/tensor/target.cuh"

/* An operand as a factor. With ALONG its rows are the product's lines and its columns the depth. Without,
 * it is the other way round. */
template <class Of, bool IS_ALONG> struct oj_factor {
    using Operand = Of;
    static constexpr bool ALONG = IS_ALONG;
    Operand operand;
};

struct oj_product_size {
    int64_t batches, rows, columns, depth;
};

namespace oj_tensor_gemm {

constexpr int THREADS = 2 * OJ_WARPGROUP, ROWS = 2 * OJ_GROUP_ROWS, STEPS = 4;

template <class T> constexpr int SLICE = OJ_PANEL_ROW / sizeof(T);
template <int COLUMNS>
constexpr int STAGES = COLUMNS == 128 ? 3 : 4; /* the narrow tiles leave room for two blocks */

/* Tasks go down a strip of the result that is a few tiles wide, so that those that run at once share their
 * factors in the cache. */
struct schedule {
    oj_divider strip, down, strips, batches;
    int across, slices, split_slices;
};

template <class T, class Factor, int LINES> struct slice_loader {
    static constexpr bool ALONG = Factor::ALONG, STORED_ALONG = ALONG || sizeof(T) == 4;
    static constexpr int BYTES = LINES * OJ_PANEL_ROW;
    oj_tile_loader<typename Factor::Operand, ALONG ? LINES : SLICE<T>, ALONG ? 1 : LINES / SLICE<T>, THREADS>
        loader;

    OJ_DEVICE slice_loader(const Factor &factor, int batch, int first_line) : loader(factor.operand, batch) {
        if (ALONG)
            loader.seek_row(first_line);
        else
            loader.seek_chunk(first_line / oj_lanes<T>);
    }

    OJ_DEVICE void load(uint32_t tile, int slice) {
        if (ALONG)
            loader.seek_chunk(slice * OJ_PANEL_CHUNKS);
        else
            loader.seek_row(slice * SLICE<T>);
        if constexpr (ALONG == STORED_ALONG)
            loader.load(tile);
        else
            loader.load_transposed(tile);
    }

    static OJ_DEVICE uint64_t descriptor(uint32_t tile, int step) {
        return oj_descriptor < STORED_ALONG ? LINES : SLICE<T>, STORED_ALONG > (tile, step);
    }
};

template <class T, class A, class B, int COLUMNS>
__global__ void __launch_bounds__(THREADS, COLUMNS > 128 ? 1 : 2)
    multiply_tiles(const __grid_constant__ A a, const __grid_constant__ B b,
                   const __grid_constant__ oj_target c, schedule s) {
    using Left = slice_loader<T, A, ROWS>;
    using Right = slice_loader<T, B, COLUMNS>;
    constexpr int RING = STAGES<COLUMNS>, STAGE_BYTES = Left::BYTES + Right::BYTES;
    int task = blockIdx.x, across = s.strip.peel(task), down = s.down.peel(task);
    across += s.strips.peel(task) * (int)s.strip.divisor;
    if (across >= s.across) return;
    int piece = task, batch = s.batches.peel(task), first = task * s.split_slices;
    int count = min(s.split_slices, s.slices - first);

    Left left(a, batch, down * ROWS);
    Right right(b, batch, across * COLUMNS);
    uint32_t ring = oj_shared_address(oj_tile_memory());
    auto fetch = [&](int n, int stage) {
        if (n < count) {
            left.load(ring + stage * STAGE_BYTES, first + n);
            right.load(ring + stage * STAGE_BYTES + Left::BYTES, first + n);
        }
        oj_commit_copies();
    };
#pragma unroll 1
    for (int n = 0; n < RING - 1; n++) fetch(n, n);

    float sums[COLUMNS / 2] = {};
    uint32_t own_rows = threadIdx.x / OJ_WARPGROUP * (Left::BYTES / 2);
    oj_pin(sums);
#pragma unroll 1
    for (int n = 0, stage = 0, before = RING - 1; n < count;
         n++, before = stage, stage = stage == RING - 1 ? 0 : stage + 1) {
        oj_await_copies<RING - 2>();
        __syncthreads();
        uint32_t tiles = ring + stage * STAGE_BYTES;
        oj_begin_products();
#pragma unroll
        for (int step = 0; step < STEPS; step++)
            oj_multiply_async<T, Left::STORED_ALONG, Right::STORED_ALONG>(
                sums, Left::descriptor(tiles + own_rows, step), Right::descriptor(tiles + Left::BYTES, step),
                true);
        oj_commit_products();
        /* The tensor cores work on this slice while the stage of the one before is filled again. */
        oj_await_products<1>();
        __syncthreads();
        fetch(n + RING - 1, before);
    }
    oj_await_products<0>();
    oj_pin(sums);
    oj_store_tile<T, THREADS>(sums, c, piece, down * ROWS, across * COLUMNS);
}

template <class T>
__global__ void __launch_bounds__(THREADS)
    add_splits(const oj_quad *pieces, int splits, int count, oj_divider quads,
               const __grid_constant__ oj_target c, oj_divider lines) {
    OJ_GRID_LOOP(element, count) {
        oj_quad sums = {};
#pragma unroll 4
        for (int split = 0; split < splits; split++) {
            oj_quad piece = pieces[(int64_t)split * count + element];
#pragma unroll
            for (int q = 0; q < OJ_QUAD; q++) sums.at[q] += piece.at[q];
        }
        int batch = (int)element, j = quads.peel(batch) * OJ_QUAD, i = lines.peel(batch);
        oj_quad_writer writer(c, batch, j);
        writer.put<T>(i, 1, i + 1, [&](int) { return writer.finished(sums, writer.bias_of_line(i)); });
    }
}

inline int64_t tile_count(oj_product_size size, int columns) {
    return size.batches * oj_ceil_div(size.rows, ROWS) * oj_ceil_div(size.columns, columns);
}

/* A split costs a launch and a pass over its sums, so each is left enough to do: much more, if it only
 * gives a busy multiprocessor its second block. */
inline int splits_for(int64_t tiles, int slices, int columns) {
    int64_t blocks = oj_gpu.multiprocessors * (columns > 128 ? 1 : 2);
    int least_slices = 3 * tiles > 2 * oj_gpu.multiprocessors ? 32 : 4;
    return (int)oj_max(oj_min(blocks / tiles, slices / least_slices), 1);
}

template <class T, int COLUMNS, class A, class B>
oj_status launch(const oj_steps *steps, oj_product_size size, int splits, const A &a, const B &b,
                 const oj_target &c) {
    constexpr int MOST_STRIP = 16;
    int64_t across = oj_ceil_div(size.columns, COLUMNS), down = oj_ceil_div(size.rows, ROWS);
    int64_t strips = oj_ceil_div(across, MOST_STRIP), strip = oj_ceil_div(across, strips);
    int64_t slices = oj_ceil_div(size.depth, SLICE<T>), tasks = strip * down * strips * size.batches * splits;
    if (tasks > INT32_MAX) return OJ_DECLINED;
    schedule s = {oj_divider(strip),
                  oj_divider(down),
                  oj_divider(strips),
                  oj_divider(size.batches),
                  (int)across,
                  (int)slices,
                  (int)oj_ceil_div(slices, splits)};
    constexpr size_t BYTES = STAGES<COLUMNS> * (ROWS + COLUMNS) * OJ_PANEL_ROW;
    static_assert(BYTES >= oj_staging_bytes(ROWS, COLUMNS));
    return oj_steps_launch(steps, multiply_tiles<T, A, B, COLUMNS>,
                           {(unsigned)tasks, THREADS, BYTES + OJ_TILE_ALIGNMENT}, a, b, c, s);
}

} // namespace oj_tensor_gemm

/* The product has at least one row, column and batch. */
template <class T, int COLUMNS, class A, class B>
oj_status oj_tensor_multiply(oj_steps *steps, oj_product_size size, const A &a, const B &b,
                             const oj_target &c) {
    using namespace oj_tensor_gemm;
    if (oj_max(oj_max(size.rows, size.columns), size.depth) > OJ_MOST_TENSOR_SIZE) return OJ_DECLINED;
    int splits = splits_for(tile_count(size, COLUMNS), (int)oj_ceil_div(size.depth, SLICE<T>), COLUMNS);
    if (splits == 1) return launch<T, COLUMNS>(steps, size, 1, a, b, c);

    int64_t quads = oj_ceil_div(c.by_columns ? size.rows : size.columns, OJ_QUAD),
            count = size.batches * c.lines.count * quads;
    oj_extent extent = {c.lines.count, quads * OJ_QUAD, 1, {splits * size.batches}};
    size_t used = steps->used;
    oj_target pieces = oj_target_of(oj_steps_take_matrices(steps, OJ_F32, &extent), extent);
    steps->used = used;
    pieces.by_columns = c.by_columns;
    OJ_TRY((launch<T, COLUMNS>(steps, size, splits, a, b, pieces)));
    return oj_steps_launch(steps, add_splits<T>, oj_grid_for(count, 128), (const oj_quad *)pieces.data,
                           splits, (int)count, oj_divider(quads), c, oj_divider(c.lines.count));
}

#endif
