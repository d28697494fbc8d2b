/* pad. A thread takes one place in several slices of the unpadded leading axis, so the index
 * arithmetic is shared and several loads are in flight. Backward gathers, without atomics. */
#include "cuda/common.cuh"

extern "C" {
#include "kernels/pad_indices.h"
}

namespace {

/* Only a constant pads more axes than FOLDED_AXES, and that makes one copy of an element at most. */
constexpr int X = OJ_PAD_X, SLICES = 8, FOLDED_AXES = 3;

/* `rank` leaves out the leading axis, which has `slices`. */
struct padding : oj_padding {
    oj_divider size[OJ_MAX_RANK];
    int64_t slices, source_slice, result_slice;

    __host__ __device__ int64_t tasks() const { return (slices + SLICES - 1) / SLICES * result_slice; }
};

/* Stores a thread's values. `group` is what its task number leaves after the place. */
template <class T>
OJ_DEVICE void store(T *result, const padding &g, int64_t task, int64_t group, const oj_compute<T> *values) {
    T *to = result + task + group * (SLICES - 1) * g.result_slice;
#pragma unroll
    for (int s = 0; s < SLICES; s++)
        if (group * SLICES + s < g.slices) to[s * g.result_slice] = oj_narrow<T>(values[s]);
}

template <class T>
OJ_DEVICE void add(const T *source, const padding &g, int64_t group, int64_t offset, oj_compute<T> *values) {
    const T *from = source + group * SLICES * g.source_slice + offset;
#pragma unroll
    for (int s = 0; s < SLICES; s++)
        if (group * SLICES + s < g.slices) values[s] += oj_to_compute(from[s * g.source_slice]);
}

template <class T> __global__ void extend(T *__restrict__ y, const T *__restrict__ x, padding g) {
    OJ_GRID_LOOP(task, g.tasks()) {
        int64_t group = task, offset = 0, stride = 1;
        bool inside = true;
#pragma unroll
        for (int axis = 0; axis < OJ_MAX_RANK; axis++) {
            if (axis >= g.rank) break;
            int64_t i = oj_pad_source(&g.axes[axis], g.mode, g.size[axis].peel(group));
            inside &= i >= 0;
            offset += i * stride;
            stride *= g.axes[axis].in;
        }
        oj_compute<T> values[SLICES];
#pragma unroll
        for (auto &value : values) value = inside ? oj_compute<T>(-0.0) : (oj_compute<T>)g.value;
        if (inside) add(x, g, group, offset, values);
        store(y, g, task, group, values);
    }
}

template <class T> __global__ void fold(T *__restrict__ grad, const T *__restrict__ upstream, padding g) {
    OJ_GRID_LOOP(task, g.tasks()) {
        int64_t group = task;
        oj_pad_copies copies[FOLDED_AXES];
#pragma unroll
        for (int axis = 0; axis < FOLDED_AXES; axis++)
            copies[axis] = axis < g.rank ? oj_pad_copies_of(&g.axes[axis], g.mode, g.size[axis].peel(group))
                                         : oj_pad_copies{0, 1, -1, -1};
        oj_compute<T> sums[SLICES] = {};
#pragma unroll 1
        for (int64_t i = 0; i < oj_pad_copy_count(copies[2]); i++)
#pragma unroll 1
            for (int64_t j = 0; j < oj_pad_copy_count(copies[1]); j++) {
                int64_t row = oj_pad_copy(copies[2], i) * g.axes[1].out + oj_pad_copy(copies[1], j);
#pragma unroll 1
                for (int64_t k = 0; k < oj_pad_copy_count(copies[0]); k++)
                    add(upstream, g, group, row * g.axes[0].out + oj_pad_copy(copies[0], k), sums);
            }
        store(grad, g, task, group, sums);
    }
}

/* The gradient of padding with a constant is padding with zeros by the opposite amounts. */
oj_padding reversed(oj_padding g) {
    for (oj_padded_axis &a : g.axes) a = {a.out, a.in, -a.before, -a.after};
    g.value = 0;
    return g;
}

template <class T> oj_status run(const oj_args *args) {
    bool forward = args->call->phase == OJ_FORWARD;
    oj_padding geometry = oj_padding_of(args->p);
    bool folds = !forward && geometry.mode != OJ_PAD_CONSTANT;
    padding g = {forward || folds ? geometry : reversed(geometry), {}, 1, 1, 1};
    const oj_padded_axis &leading = g.axes[g.rank - 1];
    if (g.rank > 1 && leading.before == 0 && leading.after == 0) g.slices = g.axes[--g.rank].in;
    for (int axis = 0; axis < g.rank; axis++) {
        g.size[axis] = oj_divider(folds ? g.axes[axis].in : g.axes[axis].out);
        g.result_slice *= g.size[axis].divisor;
        g.source_slice *= folds ? g.axes[axis].out : g.axes[axis].in;
    }
    return oj_launch(args->call, folds ? fold<T> : extend<T>, oj_grid_for(g.tasks()),
                     (T *)(forward ? args->out[0] : args->grad[X]),
                     (const T *)(forward ? args->in[X] : args->grad_y), g);
}

} // namespace

extern "C" const oj_kernel oj_cuda_pad[] = {
    oj_with_integers({"pad", OJ_STORED_TYPES(run), OJ_STORED_TYPES(run), nullptr, OJ_AS_STORED},
                     run<int64_t>),
    {},
};
