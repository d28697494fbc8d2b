/* matmul and linear: the steps of cuda/steps.cu over the product of cuda/gemm.cuh. */
#include "cuda/steps.cuh"

using entry = oj_cuda_steps<oj_matmul_steps>;

extern "C" const oj_kernel oj_cuda_matmul[] = {entry::kernel("matmul"), entry::kernel("linear"), {}};
