/* Matrix products and sums of rows in a template. OpenBLAS does the multiplying. */
#ifndef OJ_CPU_GEMM_H
#define OJ_CPU_GEMM_H

#include "base/blas.h"
#include "cpu/family.h"
#include "kernels/gemm.h"

/* As many multiply-adds take as long as one element of OJ_PARALLEL_FOR's work. */
#define OJ_PRODUCTS_PER_WORK 8.0

/* A matrix with contiguous rows or columns. The stride along an axis of size 1 does not matter. */
typedef struct oj_matrix {
    real *at;
    int64_t row, column;
} oj_matrix;

static inline oj_matrix oj_by_rows(const real *at, int64_t stride) {
    return (oj_matrix){(real *)at, stride, 1};
}

static inline oj_matrix oj_by_columns(const real *at, int64_t stride) {
    return (oj_matrix){(real *)at, 1, stride};
}

static inline oj_status oj_blas_takes(const oj_args *args, int64_t largest) {
    if (largest <= INT32_MAX) return OJ_OK;
    return oj_refuse(args->call, OJ_DECLINED, "OpenBLAS takes no size or stride of 2^31 or more");
}

static inline oj_blas_layout oj_matrix_layout(oj_matrix m, int64_t rows, int64_t columns) {
    return oj_blas_layout_of(&(oj_matrices){.row = m.row, .column = m.column}, rows, columns);
}

/* y += alpha a x, for a [m, k]. */
static inline void oj_add_matrix_vector(int64_t m, int64_t k, real alpha, oj_matrix a, const real *x,
                                        int64_t x_step, real *y, int64_t y_step) {
    oj_blas_layout layout = oj_matrix_layout(a, m, k);
    oj_blas.OJ_BY_TYPE(sgemv, dgemv)(layout.transposed ? CblasColMajor : CblasRowMajor, CblasNoTrans, (int)m,
                                     (int)k, alpha, a.at, (int)layout.leading, x, (int)oj_max(x_step, 1), 1,
                                     y, (int)oj_max(y_step, 1));
}

/* For products that take less time than a call of OpenBLAS.
 * NOLINTBEGIN(clang-analyzer-core.NullDereference): a workspace is null only while it is planned. */
static inline void oj_multiply_few(int64_t m, int64_t n, int64_t k, real alpha, oj_matrix a, oj_matrix b,
                                   bool adds, oj_matrix c) {
    for (int64_t i = 0; i < m; i++)
        for (int64_t j = 0; j < n; j++) {
            real sum = 0, *to = c.at + i * c.row + j;
            for (int64_t t = 0; t < k; t++)
                sum += a.at[i * a.row + t * a.column] * b.at[t * b.row + j * b.column];
            *to = adds ? *to + alpha * sum : alpha * sum;
        }
}
/* NOLINTEND(clang-analyzer-core.NullDereference) */

/* c = alpha a b, or c += alpha a b, on the calling thread. c is [m, n], with contiguous rows. */
static inline void oj_multiply(int64_t m, int64_t n, int64_t k, real alpha, oj_matrix a, oj_matrix b,
                               bool adds, oj_matrix c) {
    if (k == 0 || m * n <= 32 / k) {
        oj_multiply_few(m, n, k, alpha, a, b, adds, c);
        return;
    }
    /* gemm would pack a whole matrix for one vector. */
    bool thin = m == 1 || n == 1;
    for (int64_t i = 0; thin && !adds && i < m; i++) memset(c.at + i * c.row, 0, (size_t)n * sizeof(real));
    if (n == 1) {
        oj_add_matrix_vector(m, k, alpha, a, b.at, b.row, c.at, c.row);
    } else if (m == 1) {
        oj_add_matrix_vector(n, k, alpha, (oj_matrix){b.at, b.column, b.row}, a.at, a.column, c.at, 1);
    } else {
        oj_blas_layout left = oj_matrix_layout(a, m, k), right = oj_matrix_layout(b, k, n);
        oj_blas.OJ_BY_TYPE(sgemm, dgemm)(CblasRowMajor, left.transposed ? CblasTrans : CblasNoTrans,
                                         right.transposed ? CblasTrans : CblasNoTrans, (int)m, (int)n, (int)k,
                                         alpha, a.at, (int)left.leading, b.at, (int)right.leading, adds, c.at,
                                         (int)c.row);
    }
}

static inline void oj_add_row(real *to, const real *from, int64_t length) {
    V_EACH_VECTOR(i, n, length, v_store_part(to + i, v_load_part(to + i, n) + v_load_part(from + i, n), n));
}

/* to[j] = the sum of `count` rows that lie `apart`, on the calling thread. */
static inline void oj_sum_rows(real *to, const real *from, int64_t count, int64_t apart, int64_t length) {
    memset(to, 0, (size_t)length * sizeof(real));
    for (int64_t row = 0; row < count; row++) oj_add_row(to, from + row * apart, length);
}

/* The same on all threads, for rows that follow each other. */
static inline void oj_sum_rows_in_parallel(real *to, const real *from, int64_t count, int64_t length) {
    int64_t strip = length < 4096 ? 64 : 256;
    OJ_PARALLEL_FOR(count * length)
    for (int64_t j = 0; j < length; j += strip)
        oj_sum_rows(to + j, from + j, count, length, oj_min(strip, length - j));
}

static inline real oj_sum_row(const real *row, int64_t length) {
    vreal sum = {0};
    V_EACH_VECTOR(i, n, length, sum += v_load_part(row + i, n));
    return v_sum(sum);
}

#endif
