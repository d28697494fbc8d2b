/* OpenBLAS, held to the calling thread. Callers cut a product into tiles and multiply those on threads of
 * their own, so there is one pool of threads, and the bits do not depend on its size. */
#ifndef OJ_BASE_BLAS_H
#define OJ_BASE_BLAS_H

#include "base/error.h"

#include <cblas.h>

/* Sizes are 32-bit. */
typedef struct oj_blas_table {
    __typeof__(cblas_sgemm) *sgemm;
    __typeof__(cblas_dgemm) *dgemm;
    __typeof__(cblas_sgemv) *sgemv;
    __typeof__(cblas_dgemv) *dgemv;
    __typeof__(openblas_get_config) *config;
    __typeof__(openblas_get_corename) *core_name;
} oj_blas_table;

extern oj_blas_table oj_blas;

/* Fills in the table, the first time. Any thread may call it. */
bool oj_blas_open(oj_error *error);

#endif
