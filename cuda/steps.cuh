/* What the kernels behind cuda/steps.h share. */
#ifndef OJ_CUDA_STEPS_CUH
#define OJ_CUDA_STEPS_CUH

#include "cuda/common.cuh"
#include "cuda/steps.h"

template <class... P>
oj_status oj_steps_launch(const oj_steps *steps, void (*kernel)(P...), oj_grid grid,
                          typename oj_exactly<P>::type... arguments) {
    return steps->plan ? OJ_OK : oj_launch(steps->args->call, kernel, grid, arguments...);
}

/* The entry of the backend `cuda` for an operator that is made of steps. */
template <oj_status (*phase)(oj_steps *)> struct oj_cuda_steps {
    static oj_status plan(const oj_args *args, oj_support *support) {
        oj_steps steps = {args, OJ_WIDENED, oj_cuda_gemm, support};
        return phase(&steps);
    }
    static oj_status run(const oj_args *args) { return plan(args, nullptr); }
    static constexpr oj_kernel kernel(const char *op) { return {op, run, run, plan, OJ_WIDENED}; }
};

/* Maps a running number to an offset, over axes that are added from the innermost on. */
template <int MOST_AXES> struct oj_walk {
    int rank = 0;
    int64_t count = 1;
    oj_divider sizes[MOST_AXES];
    int64_t strides[MOST_AXES] = {};

    void add(int64_t size, int64_t stride) {
        count *= size;
        if (size <= 1) return;
        if (rank > 0 && stride == strides[rank - 1] * sizes[rank - 1].divisor) {
            sizes[rank - 1] = oj_divider(sizes[rank - 1].divisor * size);
        } else {
            sizes[rank] = oj_divider(size);
            strides[rank++] = stride;
        }
    }

    template <class I> OJ_DEVICE int64_t offset(I i) const {
        if (rank <= 1) return i * strides[0];
        int64_t sum = 0;
#pragma unroll 1
        for (int axis = 0; axis < rank; axis++) sum += sizes[axis].peel(i) * strides[axis];
        return sum;
    }
};

using oj_batch_walk = oj_walk<OJ_MAX_BATCH_RANK>;

inline oj_batch_walk oj_batch_walk_of(const oj_matrices &matrices, const oj_extent &extent) {
    oj_batch_walk walk;
    for (int axis = 0; axis < extent.batch_rank; axis++) walk.add(extent.batches[axis], matrices.batch[axis]);
    return walk;
}

/* A stack of matrices as a kernel takes it. */
struct oj_walked_matrices {
    void *data = nullptr;
    oj_dtype dtype = OJ_F32;
    oj_batch_walk batches;
    int64_t row = 0, column = 0;

    oj_walked_matrices() = default;
    oj_walked_matrices(const oj_matrices &m, const oj_extent &extent)
        : data(m.data), dtype(m.dtype), batches(oj_batch_walk_of(m, extent)), row(m.row), column(m.column) {}

    OJ_DEVICE int64_t row_start(int64_t batch, int64_t i) const { return batches.offset(batch) + i * row; }
};

#endif
