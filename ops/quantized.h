/* The operators on values that are stored with scales. */
#ifndef OJ_OPS_QUANTIZED_H
#define OJ_OPS_QUANTIZED_H

#include "ops/scaling.h"

enum { OJ_QUANTIZE, OJ_DEQUANTIZE, OJ_SCALED_MATMUL, OJ_INT_MATMUL }; /* tags */

/* The inputs and attributes of quantize and dequantize. */
enum { OJ_QUANTIZE_X, OJ_QUANTIZE_SCALE, OJ_QUANTIZE_ZERO_POINT };
enum { OJ_QUANTIZE_TO, OJ_QUANTIZE_BLOCK };

/* Those of the products. int_matmul has only the two factors. */
enum { OJ_SCALED_A, OJ_SCALED_B, OJ_SCALED_SCALE_A, OJ_SCALED_SCALE_B, OJ_SCALED_BIAS };
enum { OJ_SCALED_TO, OJ_SCALED_BLOCK_A, OJ_SCALED_BLOCK_B };

static inline oj_scaling oj_quantize_scaling(const oj_problem *p) {
    return oj_scaling_of(p, OJ_QUANTIZE_X, OJ_QUANTIZE_SCALE, OJ_QUANTIZE_BLOCK);
}

/* Of a factor of scaled_matmul. */
static inline oj_scaling oj_factor_scaling(const oj_problem *p, int factor) {
    return oj_scaling_of(p, factor, OJ_SCALED_SCALE_A + factor, OJ_SCALED_BLOCK_A + factor);
}

/* The length of each sum. */
static inline int64_t oj_product_depth(const oj_problem *p) {
    return oj_unpacked(&p->in[OJ_SCALED_A]).shape[1];
}

#endif
