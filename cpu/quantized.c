/* Both products dequantize their factors into the workspace first, and multiply them tile by tile. */
#include "ops/quantized.h"
#include "cpu/codes.h"
#include "cpu/gemm.h"

enum { A = OJ_SCALED_A, B = OJ_SCALED_B, TILE = 96 };

static oj_status OJ_TYPED(convert)(const oj_args *args) {
    return oj_cpu_convert(oj_scaled_conversion(args));
}

/* Each factor as `real`, or for integers as i32, which is no wider. */
typedef struct factors {
    void *at[2];
} factors;

static size_t factor_bytes(const oj_problem *p, int factor) {
    return (size_t)(p->in[factor].shape[0] * oj_product_depth(p)) * sizeof(real);
}

static oj_status plan(const oj_args *args, oj_support *support) {
    support->workspace_bytes = factor_bytes(args->p, A) + factor_bytes(args->p, B);
    return oj_blas_takes(args, oj_product_depth(args->p));
}

/* It wraps, so no order of the terms is undefined. */
static int32_t dot(const int32_t *a, const int32_t *b, int64_t depth) {
    uint32_t sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t k = 0; k < depth; k++) sum += (uint32_t)(a[k] * b[k]);
    return (int32_t)sum;
}

static void OJ_TYPED(product_tile)(const oj_args *args, const factors *f, int64_t top, int64_t left) {
    const oj_desc *y = args->p->out;
    const int64_t depth = oj_product_depth(args->p), columns = y->shape[1];
    const int64_t height = oj_min(TILE, y->shape[0] - top), width = oj_min(TILE, columns - left);
    const oj_codes bias = oj_scaled_bias(args), to = oj_codes_of(args->out[0], y->dtype);
    real sums[TILE][TILE];
    if (!to.is_integer)
        oj_multiply(height, width, depth, 1, oj_by_rows((real *)f->at[A] + top * depth, depth),
                    oj_by_columns((real *)f->at[B] + left * depth, depth), false, oj_by_rows(sums[0], TILE));
    for (int64_t i = top; i < top + height; i++)
        for (int64_t j = left; j < left + width; j++) {
            double sum = to.is_integer ? (double)dot((int32_t *)f->at[A] + i * depth,
                                                     (int32_t *)f->at[B] + j * depth, depth)
                                       : sums[i - top][j - left] + (bias.data ? oj_decode(&bias, j) : 0);
            oj_put_encoded(&to, i * columns + j, sum, false);
        }
}

static oj_status OJ_TYPED(product)(const oj_args *args) {
    const oj_problem *p = args->p;
    const factors f = {{args->workspace, (char *)args->workspace + factor_bytes(p, A)}};
    for (int i = A; i <= B; i++)
        oj_cpu_convert(
            (oj_conversion){oj_scaled_factor(args, i),
                            oj_codes_of(f.at[i], p->op->tag == OJ_INT_MATMUL ? OJ_I32 : OJ_REAL_DTYPE),
                            p->in[i].shape[0] * oj_product_depth(p)});
    const int64_t across = oj_ceil_div(p->out[0].shape[1], TILE),
                  tiles = oj_ceil_div(p->out[0].shape[0], TILE) * across;
    OJ_PARALLEL_FOR(oj_flops(p) / OJ_PRODUCTS_PER_WORK)
    for (int64_t tile = 0; tile < tiles; tile++)
        OJ_TYPED(product_tile)(args, &f, tile / across * TILE, tile % across * TILE);
    return OJ_OK;
}

OJ_CPU_KERNELS(quantized) = {
    {"quantize", OJ_TYPED(convert), .staging = OJ_AS_STORED},
    {"dequantize", OJ_TYPED(convert), .staging = OJ_AS_STORED},
    {"scaled_matmul", OJ_TYPED(product), NULL, plan, OJ_AS_STORED},
    {"int_matmul", OJ_TYPED(product), NULL, plan, OJ_AS_STORED},
    {0},
};
