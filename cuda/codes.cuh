/* Conversions to and from narrow and packed dtypes. */
#ifndef OJ_CUDA_CODES_CUH
#define OJ_CUDA_CODES_CUH

#include "cuda/common.cuh"

extern "C" {
#include "kernels/codes.h"
}

oj_status oj_cuda_convert(const oj_args *args, const oj_conversion &conversion);

#endif
