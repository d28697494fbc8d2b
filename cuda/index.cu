/* gather and scatter_add, each the other's gradient, and embedding. A thread reads several indices before
 * it follows any, so that the two waits for memory overlap. Sums are taken with atomics, in f32 for the
 * half types. */
#include "cuda/common.cuh"

extern "C" {
#include "ops/index.h"
}

namespace {

constexpr int THREADS = 256, ITEMS = 4;

/* Where an element of `index` points in x, and where it lies in src. */
struct places {
    int64_t x, src;
};

struct walker {
    oj_index_walk walk;
    oj_divider sizes[OJ_MAX_RANK];
    int64_t count, stride_along;
    const int64_t *index;
    oj_index_guard guard;
    bool is_small = true; /* an int holds every offset */

    explicit walker(const oj_args *args)
        : walk(oj_index_walk_of(args->p)), sizes(), count(oj_count(&args->p->in[OJ_INDEXED_INDEX])),
          stride_along(walk.axes[walk.along].x), index((const int64_t *)args->in[OJ_INDEXED_INDEX]),
          guard(args, OJ_INDEXED_INDEX) {
        walk.axes[walk.along].x = 0;
        for (int i = 0; i < args->call->input_count; i++)
            is_small &= oj_count(&args->p->in[i]) < INT32_MAX / 2;
        for (int axis = 0; axis < walk.rank; axis++) sizes[axis] = oj_divider(walk.axes[axis].size);
    }

    oj_grid grid() const { return {oj_blocks(oj_ceil_div(count, THREADS * ITEMS)), THREADS}; }

    /* The places of elements first, first + THREADS, ... `x` is -1 past the end and for a bad index. */
    OJ_DEVICE void find(int64_t first, places (&found)[ITEMS]) const {
        int64_t values[ITEMS];
#pragma unroll
        for (int k = 0; k < ITEMS; k++)
            values[k] = first + k * THREADS < count ? index[first + k * THREADS] : 0;
        if (is_small)
            locate((int)first, found);
        else
            locate(first, found);
#pragma unroll
        for (int k = 0; k < ITEMS; k++) {
            bool exists = first + k * THREADS < count && guard.admits(values[k]);
            found[k].x = exists ? found[k].x + values[k] * stride_along : -1;
        }
    }

    /* But for the index's own part. */
    template <class I> OJ_DEVICE void locate(I first, places (&found)[ITEMS]) const {
        I rest[ITEMS], x[ITEMS] = {}, src[ITEMS] = {};
#pragma unroll
        for (int k = 0; k < ITEMS; k++) rest[k] = min(first + k * THREADS, (I)count - 1);
#pragma unroll 1
        for (int axis = walk.rank - 1; axis >= 0; axis--)
#pragma unroll
            for (int k = 0; k < ITEMS; k++) {
                I position = axis > 0 ? sizes[axis].peel(rest[k]) : rest[k];
                x[k] += position * (I)walk.axes[axis].x;
                src[k] += position * (I)walk.axes[axis].src;
            }
#pragma unroll
        for (int k = 0; k < ITEMS; k++) found[k] = {x[k], src[k]};
    }
};

/* The first of a thread's ITEMS items, which lie THREADS apart. */
#define EACH_GROUP(first, count)                                                               \
    for (int64_t first = (int64_t)blockIdx.x * THREADS * ITEMS + threadIdx.x; first < (count); \
         first += (int64_t)gridDim.x * THREADS * ITEMS)

template <class T> __global__ void gather(T *to, const T *x, const __grid_constant__ walker w) {
    EACH_GROUP (first, w.count) {
        places at[ITEMS];
        T values[ITEMS] = {};
        w.find(first, at);
#pragma unroll
        for (int k = 0; k < ITEMS; k++)
            if (at[k].x >= 0) values[k] = x[at[k].x];
#pragma unroll
        for (int k = 0; k < ITEMS; k++)
            if (at[k].x >= 0) to[at[k].src] = values[k];
    }
}

template <class T>
__global__ void scatter(oj_compute<T> *sums, const T *src, const __grid_constant__ walker w) {
    EACH_GROUP (first, w.count) {
        places at[ITEMS];
        T values[ITEMS] = {};
        w.find(first, at);
#pragma unroll
        for (int k = 0; k < ITEMS; k++)
            if (at[k].x >= 0) values[k] = src[at[k].src];
#pragma unroll
        for (int k = 0; k < ITEMS; k++)
            if (at[k].x >= 0) atomicAdd(&sums[at[k].x], oj_to_compute(values[k]));
    }
}

template <class To, class T>
oj_status launch(const oj_args *args, void (*kernel)(To *, const T *, walker), void *to, const void *from) {
    walker w(args);
    return oj_launch(args->call, kernel, w.grid(), (To *)to, (const T *)from, w);
}

template <class T> size_t bytes_of(const oj_args *args, int input) {
    return oj_count(&args->p->in[input]) * sizeof(T);
}

template <class T> oj_status copy_like_x(const oj_args *args, void *to, const void *from) {
    cudaError_t error = cudaMemcpyAsync(to, from, bytes_of<T>(args, OJ_INDEXED_X), cudaMemcpyDeviceToDevice,
                                        (cudaStream_t)args->call->stream);
    return oj_cuda_status(args->call, error, "cudaMemcpyAsync");
}

template <class T> oj_status gather_forward(const oj_args *args) {
    return launch(args, gather<T>, args->out[0], args->in[OJ_INDEXED_X]);
}

template <class T> oj_status gather_backward(const oj_args *args) {
    OJ_TRY(oj_cuda_zero(args, args->grad[OJ_INDEXED_X], bytes_of<oj_compute<T>>(args, OJ_INDEXED_X)));
    return launch(args, scatter<T>, args->grad[OJ_INDEXED_X], args->grad_y);
}

/* The sums start as x, in f32. */
oj_status widen_x(const oj_args *args) {
    int64_t count = oj_count(&args->p->in[OJ_INDEXED_X]), stride = 1;
    DLTensor x = {(void *)args->in[OJ_INDEXED_X], {}, 1, oj_dtypes[args->p->dtype].dl, &count, &stride},
             sums = x;
    sums.data = args->out[0];
    sums.dtype = oj_dtypes[OJ_F32].dl;
    return oj_cuda_copy(args->call, &sums, &x);
}

template <class T> oj_status scatter_forward(const oj_args *args) {
    OJ_TRY(oj_is_half_type<T> ? widen_x(args) : copy_like_x<T>(args, args->out[0], args->in[OJ_INDEXED_X]));
    return launch(args, scatter<T>, args->out[0], args->in[OJ_INDEXED_SRC]);
}

template <class T> oj_status scatter_backward(const oj_args *args) {
    const oj_desc *in = args->p->in;
    if ((args->wanted & OJ_BIT(OJ_INDEXED_X)) && oj_count(&in[OJ_INDEXED_X]) > 0)
        OJ_TRY(copy_like_x<T>(args, args->grad[OJ_INDEXED_X], args->grad_y));
    if (!(args->wanted & OJ_BIT(OJ_INDEXED_SRC))) return OJ_OK;
    if (oj_count(&in[OJ_INDEXED_INDEX]) < oj_count(&in[OJ_INDEXED_SRC]))
        OJ_TRY(oj_cuda_zero(args, args->grad[OJ_INDEXED_SRC], bytes_of<T>(args, OJ_INDEXED_SRC)));
    return launch(args, gather<T>, args->grad[OJ_INDEXED_SRC], args->grad_y);
}

/* ---- embedding ---- */

struct lookups {
    const int64_t *index;
    oj_divider width; /* of a row, in units */
    int64_t count;    /* units in y */
    oj_index_guard guard;

    lookups(const oj_args *args, int64_t units)
        : index((const int64_t *)args->in[OJ_EMBEDDING_INDEX]), width(units),
          count(oj_count(&args->p->in[OJ_EMBEDDING_INDEX]) * units), guard(args, OJ_EMBEDDING_INDEX) {}

    oj_grid grid() const { return {oj_blocks(oj_ceil_div(count, THREADS * ITEMS)), THREADS}; }

    /* The places in the table of units first, first + THREADS, ... of y; -1 where there is none. */
    OJ_DEVICE void find(int64_t first, int64_t skipped_row, int64_t (&found)[ITEMS]) const {
        int64_t rows[ITEMS];
#pragma unroll
        for (int k = 0; k < ITEMS; k++) {
            int64_t lookup = min(first + k * THREADS, count - 1);
            found[k] = width.peel(lookup);
            rows[k] = index[lookup];
        }
#pragma unroll
        for (int k = 0; k < ITEMS; k++) {
            bool exists = first + k * THREADS < count && guard.admits(rows[k]) && rows[k] != skipped_row;
            found[k] = exists ? rows[k] * width.divisor + found[k] : -1;
        }
    }
};

template <class Unit> __global__ void look_up(Unit *y, const Unit *table, lookups l) {
    EACH_GROUP (first, l.count) {
        int64_t at[ITEMS];
        Unit values[ITEMS] = {};
        l.find(first, -1, at);
#pragma unroll
        for (int k = 0; k < ITEMS; k++)
            if (at[k] >= 0) values[k] = table[at[k]];
#pragma unroll
        for (int k = 0; k < ITEMS; k++)
            if (at[k] >= 0) y[first + k * THREADS] = values[k];
    }
}

template <class T>
__global__ void add_to_rows(oj_compute<T> *sums, const T *grad_y, lookups l, int64_t padding) {
    EACH_GROUP (first, l.count) {
        int64_t at[ITEMS];
        T values[ITEMS];
#pragma unroll
        for (int k = 0; k < ITEMS; k++) values[k] = grad_y[min(first + k * THREADS, l.count - 1)];
        l.find(first, padding, at);
#pragma unroll
        for (int k = 0; k < ITEMS; k++)
            if (at[k] >= 0) atomicAdd(&sums[at[k]], oj_to_compute(values[k]));
    }
}

template <class Unit> oj_status look_up_in(const oj_args *args, size_t row_bytes) {
    lookups l(args, row_bytes / sizeof(Unit));
    return oj_launch(args->call, look_up<Unit>, l.grid(), (Unit *)args->out[0],
                     (const Unit *)args->in[OJ_EMBEDDING_WEIGHT], l);
}

/* Rows are moved in the widest unit that their size and both addresses allow. */
oj_status embedding_forward(const oj_args *args) {
    size_t row_bytes = args->p->in[OJ_EMBEDDING_WEIGHT].shape[1] * oj_dtypes[args->p->dtype].bytes;
    size_t all = row_bytes | (uintptr_t)args->out[0] | (uintptr_t)args->in[OJ_EMBEDDING_WEIGHT];
    if (all % 16 == 0) return look_up_in<oj_pack<uint32_t, 4>>(args, row_bytes);
    return (all % 4 == 0 ? look_up_in<uint32_t> : look_up_in<uint16_t>)(args, row_bytes);
}

template <class T> oj_status embedding_backward(const oj_args *args) {
    auto *sums = (oj_compute<T> *)args->grad[OJ_EMBEDDING_WEIGHT];
    lookups l(args, args->p->in[OJ_EMBEDDING_WEIGHT].shape[1]);
    OJ_TRY(oj_cuda_zero(args, sums, bytes_of<oj_compute<T>>(args, OJ_EMBEDDING_WEIGHT)));
    return oj_launch(args->call, add_to_rows<T>, l.grid(), sums, (const T *)args->grad_y, l,
                     oj_padding_row(args->p));
}

template <oj_phase phase> oj_status atomics_in(const oj_args *args, oj_support *support) {
    support->uses_atomics = args->call->phase == phase;
    return OJ_OK;
}

} // namespace

extern "C" const oj_kernel oj_cuda_index[] = {
    oj_with_integers({"gather", OJ_STORED_TYPES(gather_forward), OJ_STORED_TYPES(gather_backward),
                      atomics_in<OJ_BACKWARD>, OJ_AS_STORED, 0, OJ_BIT(OJ_INDEXED_X)},
                     gather_forward<oj_word>),
    oj_with_integers({"scatter_add", OJ_STORED_TYPES(scatter_forward), OJ_STORED_TYPES(scatter_backward),
                      atomics_in<OJ_FORWARD>, OJ_AS_STORED, OJ_BIT(0)},
                     scatter_forward<oj_word>),
    {"embedding", embedding_forward, OJ_STORED_TYPES(embedding_backward), atomics_in<OJ_BACKWARD>,
     OJ_AS_STORED, 0, OJ_BIT(OJ_EMBEDDING_WEIGHT)},
    {},
};
