#include "cuda/tensor/operand.cuh"

namespace {

/* A thread gathers one chunk. Two neighbours write a whole sector, and where the source runs down the
 * columns, further neighbours take further rows, so that they read whole sectors too. */
struct packing {
    oj_walk<OJ_MAX_RANK> rows;
    int64_t columns, column_stride, chunks, threads;
    oj_divider abreast, chunk_pairs;
};

template <class T>
__global__ void __launch_bounds__(256) pack_rows(oj_pack<T, oj_lanes<T>> *to, const T *from, packing p) {
    OJ_GRID_LOOP(thread, p.threads) {
        int64_t rest = thread / 2, row = p.abreast.peel(rest),
                chunk = 2 * p.chunk_pairs.peel(rest) + thread % 2;
        row += rest * p.abreast.divisor;
        if (row >= p.rows.count || chunk >= p.chunks) continue;
        const T *source = from + p.rows.offset(row) + chunk * oj_lanes<T> * p.column_stride;
        int count = (int)min(p.columns - chunk * oj_lanes<T>, (int64_t)oj_lanes<T>);
        oj_pack<T, oj_lanes<T>> values;
#pragma unroll
        for (int i = 0; i < oj_lanes<T>; i++) values.at[i] = i < count ? source[i * p.column_stride] : 0;
        to[row * p.chunks + chunk] = values;
    }
}

template <class T> oj_status launch(const oj_steps *steps, void *to, const void *from, const packing &p) {
    return oj_steps_launch(steps, pack_rows<T>, oj_grid_for(p.threads), (oj_pack<T, oj_lanes<T>> *)to,
                           (const T *)from, p);
}

int64_t lanes_of(const oj_source &source) {
    return OJ_CHUNK / oj_dtypes[source.dtype].bytes;
}

oj_status check_size(const oj_source &source) {
    return oj_max(source.rows.count, source.columns) <= OJ_MOST_TENSOR_SIZE ? OJ_OK : OJ_DECLINED;
}

} // namespace

oj_source oj_source_of(const oj_matrices &matrices, const oj_extent &batches, int64_t rows, int64_t columns) {
    oj_source source = {matrices.data, matrices.dtype, oj_batch_walk_of(matrices, batches), {},
                        columns,       matrices.column};
    source.rows.add(rows, matrices.row);
    return source;
}

bool oj_is_dense(const oj_steps *steps, const oj_source &source) {
    /* A plan has no addresses. It may reserve room for a copy that turns out not to be needed. */
    uintptr_t alignment = steps->plan ? steps->args->call->alignment : (uintptr_t)source.data;
    int64_t strides = source.columns | source.rows.strides[0];
    for (int axis = 0; axis < source.batches.rank; axis++) strides |= source.batches.strides[axis];
    return alignment % OJ_CHUNK == 0 && source.column_stride == 1 && source.rows.rank <= 1 &&
           strides % lanes_of(source) == 0;
}

oj_status oj_pack_operand(oj_steps *steps, const oj_source &source, oj_dense *operand) {
    OJ_TRY(check_size(source));
    packing p = {{}, source.columns, source.column_stride, oj_ceil_div(source.columns, lanes_of(source))};
    *operand = {nullptr, source.batches, p.chunks * OJ_CHUNK, (int)source.rows.count, (int)p.chunks};
    for (int axis = 0; axis < source.rows.rank; axis++)
        p.rows.add(source.rows.sizes[axis].divisor, source.rows.strides[axis]);
    p.rows.count = source.rows.count;
    for (int axis = 0; axis < source.batches.rank; axis++) {
        if (source.batches.strides[axis] == 0) continue;
        operand->batches.strides[axis] = p.rows.count * operand->row_stride;
        p.rows.add(source.batches.sizes[axis].divisor, source.batches.strides[axis]);
    }
    p.abreast = oj_divider(source.column_stride > 1 ? oj_min(p.rows.count, 128) : 1);
    p.chunk_pairs = oj_divider(oj_ceil_div(p.chunks, 2));
    p.threads =
        oj_ceil_div(p.rows.count, p.abreast.divisor) * p.abreast.divisor * oj_ceil_div(p.chunks, 2) * 2;
    void *copy = oj_steps_take(steps, p.rows.count * operand->row_stride);
    operand->data = (const char *)copy;
    return (source.dtype == OJ_F32 ? launch<uint32_t> : launch<uint16_t>)(steps, copy, source.data, p);
}

oj_status oj_operand_of(oj_steps *steps, const oj_source &source, oj_dense *operand) {
    if (!oj_is_dense(steps, source)) return oj_pack_operand(steps, source, operand);
    int64_t bytes = oj_dtypes[source.dtype].bytes;
    *operand = {(const char *)source.data, source.batches, source.rows.strides[0] * bytes,
                (int)source.rows.count, (int)(source.columns / lanes_of(source))};
    for (int64_t &stride : operand->batches.strides) stride *= bytes;
    return check_size(source);
}
