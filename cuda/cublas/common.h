/* What the wrappers of cuBLAS share. A family F defines `const oj_kernel oj_cublas_F[]`. */
#ifndef OJ_CUDA_CUBLAS_COMMON_H
#define OJ_CUDA_CUBLAS_COMMON_H

#include "cuda/view.h"

#include <cublas_v2.h>

/* Set to the call's stream. The math mode is the wrapper's to set. */
extern cublasHandle_t oj_cublas;

oj_status oj_cublas_status(const oj_args *args, cublasStatus_t status, const char *function);

/* Calls a cuBLAS function, and returns from the caller if it fails. */
#define OJ_CUBLAS(args, function, ...) OJ_TRY(oj_cublas_status(args, function(__VA_ARGS__), #function))

/* For a dtype that one of its products takes or gives. */
cudaDataType_t oj_cublas_dtype(oj_dtype dtype);

#endif
