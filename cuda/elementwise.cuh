/* What the pointwise families share: their path for integers. */
#ifndef OJ_CUDA_ELEMENTWISE_CUH
#define OJ_CUDA_ELEMENTWISE_CUH

#include "cuda/common.cuh"

oj_status oj_cuda_integers(const oj_args *args);

constexpr oj_kernel oj_with_integers(oj_kernel kernel) {
    kernel.integers = oj_cuda_integers;
    return kernel;
}

#endif
