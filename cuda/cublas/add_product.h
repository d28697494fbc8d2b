/* The defined operators that cuBLAS takes whole. */
#ifndef OJ_CUDA_CUBLAS_ADD_PRODUCT_H
#define OJ_CUDA_CUBLAS_ADD_PRODUCT_H

#include "cuda/runtime.h"

extern const char *const oj_cublas_added_products[];

/* With a `plan` it answers the query, and else it runs. */
oj_status oj_cublas_run_added_product(const oj_call *call, oj_support *plan);

#endif
