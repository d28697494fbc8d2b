/* OpenBLAS, held to the calling thread. Kernels cut a product into tiles and call it from an
 * OJ_PARALLEL_FOR, so there is one pool of threads, and the bits do not depend on its size. */
#ifndef OJ_CPU_BLAS_H
#define OJ_CPU_BLAS_H

#include "base/error.h"

#include <cblas.h>

/* In a template: oj_blas.OJ_BY_TYPE(sgemm, dgemm)(CblasRowMajor, ...). Sizes are 32-bit. */
typedef struct oj_blas_table {
    __typeof__(cblas_sgemm) *sgemm;
    __typeof__(cblas_dgemm) *dgemm;
    __typeof__(cblas_sgemv) *sgemv;
    __typeof__(cblas_dgemv) *dgemv;
    __typeof__(openblas_get_config) *config;
    __typeof__(openblas_get_corename) *core_name;
} oj_blas_table;

/* Filled in before any kernel runs. */
extern oj_blas_table oj_blas;

bool oj_blas_open(bool has_avx512, oj_error *error);

#endif
