/* Which calls of the backend `cuda` run on tensor cores. The variants:
 *
 *     (no name)   the half types do
 *     tf32        so does f32, whose factors are cut to TF32
 *     fma         none does
 *
 * Only Hopper has these kernels. On another GPU the operators have no variants. */
#ifndef OJ_CUDA_TENSOR_CHOICE_H
#define OJ_CUDA_TENSOR_CHOICE_H

#include "cuda/runtime.h"

/* Null where there are none. */
const char *const *oj_tensor_variants(const char *op);

/* Null if the call is to run without tensor cores. */
const oj_kernel *oj_tensor_kernel_for(const oj_call *call);

#endif
