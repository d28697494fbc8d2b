/* cuBLAS as the product of cuda/steps.h. It gets the caller's tensors as they are. */
#ifndef OJ_CUDA_CUBLAS_GEMM_H
#define OJ_CUDA_CUBLAS_GEMM_H

#include "cuda/steps.h"

extern const char *const oj_cublas_variants[];

/* Runs an operator's steps, or with a `plan` only plans them and declares the variant's arithmetic. */
oj_status oj_cublas_steps(const oj_args *args, oj_status (*phase)(oj_steps *), oj_support *plan);

/* Within those steps: c = alpha a b + beta c. */
oj_status oj_cublas_add_product(oj_steps *steps, const oj_gemm *gemm, double beta);

/* Copies `from`, which may be broadcast. */
oj_status oj_cublas_fill(const oj_call *call, const oj_extent *size, const oj_matrices *to,
                         const oj_matrices *from);

#endif
