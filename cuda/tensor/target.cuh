/* Where the sums of a tile go. They pass through shared memory, so that a warp writes along whichever axis
 * is contiguous, four elements to a thread. */
#ifndef OJ_CUDA_TENSOR_TARGET_CUH
#define OJ_CUDA_TENSOR_TARGET_CUH

#include "cuda/tensor/tile.cuh"

constexpr int OJ_QUAD = 4;
using oj_quad = oj_pack<float, OJ_QUAD>;

/* Element j of line i becomes alpha * sum + bias. The lines are the product's rows, or its columns. */
struct oj_target {
    void *data;
    oj_dtype dtype;
    oj_batch_walk batches;
    oj_line_walk lines, along;
    bool by_columns = false;
    float alpha = 1;
    const void *bias = nullptr;
    oj_dtype bias_dtype = OJ_F32;
    int64_t bias_batch = 0, bias_line = 0, bias_along = 0;
    /* Of each `period` sums along a line only the first `used` are elements. The others come of padding. */
    oj_divider period = oj_divider(2 * OJ_MOST_TENSOR_SIZE);
    int used = 2 * OJ_MOST_TENSOR_SIZE;
};

inline oj_target oj_target_of(const oj_matrices &matrices, const oj_extent &extent) {
    oj_target target = {matrices.data, matrices.dtype, oj_batch_walk_of(matrices, extent)};
    target.lines.add(extent.rows, matrices.row);
    target.along.add(extent.columns, matrices.column);
    return target;
}

/* Writes the quad that starts at sum j, in any line of one matrix. */
struct oj_quad_writer {
    const oj_target &target;
    int64_t at[OJ_QUAD], bias_start;
    oj_quad bias = {};
    int count;
    bool neighbours;

    OJ_DEVICE oj_quad_writer(const oj_target &to, int batch, int j)
        : target(to), bias_start(batch * to.bias_batch) {
        int within = to.period.peel(j);
        j = j * to.used + within;
        count = min(OJ_QUAD, min(to.used - within, (int)to.along.count - j));
        neighbours = count == OJ_QUAD;
        int64_t matrix = to.batches.offset(batch);
#pragma unroll
        for (int q = 0; q < OJ_QUAD; q++) {
            at[q] = matrix + to.along.offset(j + q);
            neighbours &= at[q] == at[0] + q;
            if (to.bias && to.bias_line == 0 && q < count)
                bias.at[q] = oj_load_any<float>(to.bias, to.bias_dtype, bias_start + (j + q) * to.bias_along);
        }
    }

    OJ_DEVICE float bias_of_line(int i) const {
        if (!target.bias_line) return 0;
        return oj_load_any<float>(target.bias, target.bias_dtype, bias_start + i * target.bias_line);
    }

    OJ_DEVICE oj_quad finished(oj_quad sums, float of_line) const {
#pragma unroll
        for (int q = 0; q < OJ_QUAD; q++) sums.at[q] = target.alpha * sums.at[q] + (bias.at[q] + of_line);
        return sums;
    }

    /* Lines first, first + apart, ... before `end`. `values` gives a line's quad by its distance from
     * `first`. */
    template <class T, class F> OJ_DEVICE void put_as(int first, int apart, int end, F values) const {
        T *data = static_cast<T *>(target.data);
        int64_t stride = target.lines.strides[0];
        if (neighbours && target.lines.rank <= 1 && stride % OJ_QUAD == 0 &&
            oj_aligned<OJ_QUAD>(data + at[0])) {
            T *to = data + at[0] + first * stride;
#pragma unroll 4
            for (int i = 0; i < end - first; i += apart, to += apart * stride)
                oj_store_pack<OJ_QUAD>(to, values(i));
            return;
        }
#pragma unroll 1
        for (int i = first; i < end; i += apart) {
            T *line = data + target.lines.offset(i);
            oj_quad quad = values(i - first);
            bool at_once = neighbours && oj_aligned<OJ_QUAD>(line + at[0]);
            if (at_once) oj_store_pack<OJ_QUAD>(line + at[0], quad);
#pragma unroll
            for (int q = 0; q < OJ_QUAD; q++)
                if (!at_once && q < count) line[at[q]] = oj_narrow<T>(quad.at[q]);
        }
    }

    /* The target has the type T, or f32. */
    template <class T, class F> OJ_DEVICE void put(int first, int apart, int end, F values) const {
        if (sizeof(T) == 4 || target.dtype == OJ_F32)
            put_as<float>(first, apart, end, values);
        else
            put_as<T>(first, apart, end, values);
    }
};

/* The padding of a line spreads the writes of a warp over the banks, and holds the line's bias. */
constexpr size_t oj_staging_bytes(int rows, int columns) {
    return (rows * columns + 8 * (rows > columns ? rows : columns)) * sizeof(float);
}

/* All threads call it, once they have no products or copies pending. It overwrites the tiles. */
template <class T, int THREADS, int COUNT>
OJ_DEVICE void oj_store_tile(const float (&sums)[COUNT], const oj_target &target, int batch, int first_row,
                             int first_column) {
    constexpr int ROWS = THREADS / OJ_WARPGROUP * OJ_GROUP_ROWS, COLUMNS = 2 * COUNT;
    float *staged = reinterpret_cast<float *>(oj_tile_memory());
    bool by_columns = target.by_columns;
    int length = by_columns ? ROWS : COLUMNS, pitch = by_columns ? ROWS + 4 : COLUMNS + 8;
    __syncthreads();
    if (by_columns) {
        float *own = staged + oj_own_column() * pitch + oj_own_row();
#pragma unroll
        for (int n = 0; n < COUNT; n++) own[oj_column_of(n) * pitch + oj_row_of(n)] = sums[n];
    } else {
        float *own = staged + oj_own_row() * pitch + oj_own_column();
#pragma unroll
        for (int n = 0; n < COUNT; n += 2)
            oj_store_pack<2>(own + oj_row_of(n) * pitch + oj_column_of(n), {sums[n], sums[n + 1]});
    }
    int j = threadIdx.x * OJ_QUAD % length, first_line = by_columns ? first_column : first_row;
    oj_quad_writer writer(target, batch, (by_columns ? first_row : first_column) + j);
    int lines = min(ROWS * COLUMNS / length, (int)target.lines.count - first_line);
    for (int i = threadIdx.x; i < lines; i += THREADS)
        staged[i * pitch + length] = writer.bias_of_line(first_line + i);
    __syncthreads();
    if (writer.count <= 0) return;
    int own = threadIdx.x * OJ_QUAD / length;
    writer.put<T>(first_line + own, THREADS * OJ_QUAD / length, first_line + lines, [&](int i) {
        const float *line = staged + (own + i) * pitch;
        return writer.finished(oj_load_pack<OJ_QUAD>(line + j), line[length]);
    });
}

#endif
