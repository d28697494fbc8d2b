/* matmul and linear. */
#ifndef OJ_OPS_MATMUL_H
#define OJ_OPS_MATMUL_H

#include "ops/batches.h"

enum { OJ_MATMUL, OJ_LINEAR };                     /* tags */
enum { OJ_MATMUL_A, OJ_MATMUL_B, OJ_MATMUL_BIAS }; /* inputs; linear's are x, weight and bias */

/* Either operator as products [m, k] x [k, n]. All leading axes of linear's x count towards m. */
typedef struct oj_matmul {
    int64_t m, k, n;
    oj_desc a_batches, b_batches, batches;
    bool b_transposed; /* b is stored as [n, k] */
} oj_matmul;

oj_matmul oj_matmul_of(const oj_problem *p);

#endif
