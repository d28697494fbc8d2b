/* Batched matrix products described by strides, and their reduction to the plainest form. The
 * backends share this; it holds no arithmetic on values, and the reference does not use it. */
#ifndef OJ_KERNELS_GEMM_H
#define OJ_KERNELS_GEMM_H

#include "kernels/kernel.h"

enum { OJ_MAX_BATCH_RANK = OJ_MAX_RANK - 2 };

/* The shape of a stack of matrices. Here and below, batch axes count from the innermost. */
typedef struct oj_extent {
    int64_t rows, columns;
    int batch_rank;
    int64_t batches[OJ_MAX_BATCH_RANK];
} oj_extent;

/* Where a stack of matrices lies. Strides count elements, and are 0 along a broadcast axis. */
typedef struct oj_matrices {
    void *data;
    oj_dtype dtype;
    int64_t row, column, batch[OJ_MAX_BATCH_RANK];
} oj_matrices;

/* c = alpha a b + bias, summed over the batch axes along which c's stride is 0. c is not empty. */
typedef struct oj_gemm {
    oj_extent size; /* of the products */
    int64_t depth;
    oj_matrices a, b, c, bias;
    bool has_bias; /* the bias varies along the rows or along the columns only */
    double alpha;
} oj_gemm;

/* A tensor of rank below 2 gets leading axes of size 1. */
oj_extent oj_extent_of(const oj_desc *desc);
int64_t oj_extent_batches(const oj_extent *extent);

oj_matrices oj_matrices_packed(const void *data, oj_dtype dtype, const oj_extent *extent);

/* A tensor of the call, whose elements a kernel with that staging finds at `data`. */
oj_matrices oj_matrices_of(const DLTensor *tensor, const void *data, oj_staging staging);

oj_matrices oj_transposed(oj_matrices matrices);

/* The same matrices, where the axis that was taken for the columns is that of the rows. */
oj_matrices oj_with_one_column(oj_matrices m);

/* Where the matrix of batch number i starts, in elements. */
int64_t oj_matrices_offset(const oj_matrices *matrices, const oj_extent *extent, int64_t i);

/* The same product with as few batch axes as can be, and with c's rows contiguous if its columns were. */
oj_gemm oj_gemm_simplified(const oj_gemm *gemm);

/* Whether c is a sum over batches. */
bool oj_gemm_sums_batches(const oj_gemm *gemm);

/* The product that yields the gradient of a (`side` 0) or b (1) of `forward`, from that of its c. */
oj_gemm oj_gemm_gradient(const oj_gemm *forward, int side, oj_matrices upstream, oj_matrices gradient);

/* matmul or linear as a product: the one that yields y, and the one for the gradient of input 0 or 1. */
oj_gemm oj_matmul_gemm(const oj_args *args, oj_staging staging);
oj_gemm oj_matmul_gradient_gemm(const oj_args *args, oj_staging staging, int input);

/* How BLAS can take a matrix: as stored by rows or, if `transposed`, by columns, `leading` apart. */
typedef struct oj_blas_layout {
    bool possible, transposed;
    int64_t leading;
} oj_blas_layout;

oj_blas_layout oj_blas_layout_of(const oj_matrices *matrices, int64_t rows, int64_t columns);

/* Whether the call asks for the gradient of that input, and it has elements. */
static inline bool oj_fills_gradient(const oj_args *args, int input) {
    return (args->wanted & OJ_BIT(input)) && oj_count(&args->p->in[input]) > 0;
}

#endif
