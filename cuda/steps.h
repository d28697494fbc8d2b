/* Operators that are a few matrix products and sums in a row. The backends `cuda` and `cublas` run
 * the same steps, each with its own product. The same code also plans: then nothing is queued, and
 * the steps only count their workspace or decline. */
#ifndef OJ_CUDA_STEPS_H
#define OJ_CUDA_STEPS_H

#include "cuda/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/gemm.h"

typedef struct oj_steps oj_steps;

/* Gets a product that is simplified and does not sum over batches. */
typedef oj_status (*oj_multiply_fn)(oj_steps *steps, const oj_gemm *gemm);

struct oj_steps {
    const oj_args *args;
    oj_staging staging;
    oj_multiply_fn multiply;
    oj_support *plan; /* null while running */
    size_t used;      /* of the workspace; a step sets it back to free what it took */
};

void *oj_steps_take(oj_steps *steps, size_t bytes);

/* Packed matrices in the workspace. */
oj_matrices oj_steps_take_matrices(oj_steps *steps, oj_dtype dtype, const oj_extent *extent);

oj_status oj_steps_multiply(oj_steps *steps, const oj_gemm *gemm);

/* Sums `from` over the axes along which `to`, which is not empty, has stride 0. It rounds once. */
oj_status oj_steps_sum(oj_steps *steps, const oj_extent *extent, const oj_matrices *to,
                       const oj_matrices *from);

/* The phase of `steps->args->call`. */
oj_status oj_matmul_steps(oj_steps *steps);
oj_status oj_attention_steps(oj_steps *steps);

/* The gradient of a convolution's bias, if it is asked for. */
oj_status oj_conv_bias_gradient(oj_steps *steps);

/* The product of the backend `cuda`, in f32 and f64. */
oj_status oj_cuda_gemm(oj_steps *steps, const oj_gemm *gemm);

#ifdef __cplusplus
}
#endif
#endif
