/* attention: the steps of cuda/attention_steps.cu over the product of cuda/gemm.cuh. */
#include "cuda/steps.cuh"

extern "C" const oj_kernel oj_cuda_attention[] = {oj_cuda_steps<oj_attention_steps>::kernel("attention"), {}};
