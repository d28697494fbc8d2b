/* y = a b + bias, grad a = g b' and grad b = a' g. */
#ifndef OJ_REFERENCE_MATMUL_H
#define OJ_REFERENCE_MATMUL_H

#include "ops/matmul.h"
#include "reference/product_sum.h"
#include "reference/reference.h"

typedef struct oj_matmul_side {
    const oj_balls *tensor;
    oj_desc batches;
    bool transposed;
} oj_matmul_side;

/* One of the three, as left times right. A result whose stack was broadcast sums its copies. */
typedef struct oj_matmul_product {
    oj_desc all_batches, batches;
    oj_stack stack;
    int64_t depth;
    oj_matmul_side left, right;
    oj_lines rows; /* of the right side */
    bool has_bias;
} oj_matmul_product;

oj_matmul_product oj_matmul_product_of(const oj_ref *ref, int result);

/* The matrix of a side that a copy of the result's matrix takes. */
int64_t oj_matmul_source(const oj_matmul_product *it, const oj_matmul_side *side, int64_t matrix,
                         int64_t copy);

#endif
