/* The engine's one use of cuBLAS. The emulator has a stand-in. */
#ifndef OJ_ENGINE_CUBLAS_H
#define OJ_ENGINE_CUBLAS_H

#include <stdbool.h>
#include <stdint.h>

/* Matrices that lie `step` elements apart, with rows that lie `pitch` apart. */
typedef struct oj_gemm_operand {
    const void *data;
    int64_t pitch, step;
} oj_gemm_operand;

/* For each of `count` matrices, product[i][j] is the sum over k of left[k][i] right[k][j]. */
typedef struct oj_gemm {
    bool narrow; /* the factors are bf16 and the product is f32; else all are f64 */
    int64_t count, height, width, depth;
    oj_gemm_operand left, right, product;
} oj_gemm;

/* Queues the product. False where the library is absent or declines it, which is no failure of the engine. */
bool oj_cublas_multiply(const oj_gemm *gemm);

#endif
