/* Arithmetic on two tensors that broadcast against each other. */
#ifndef OJ_OPS_BINARY_H
#define OJ_OPS_BINARY_H

#include "ops/pointwise.h"

/* The operators' tags. */
typedef enum oj_binary {
    OJ_ADD = OJ_FIRST_BINARY,
    OJ_SUB,
    OJ_MUL,
    OJ_DIV,
    OJ_POW,
    OJ_MAXIMUM,
    OJ_MINIMUM
} oj_binary;

enum { OJ_BINARY_A, OJ_BINARY_B };
enum { OJ_ADD_ALPHA };

/* What multiplies b in a sum or a difference. 1 for the other operators. */
static inline double oj_factor_of_b(const oj_problem *p) {
    if (p->op->tag != OJ_ADD && p->op->tag != OJ_SUB) return 1;
    return (p->op->tag == OJ_SUB ? -1 : 1) * oj_float(p, OJ_ADD_ALPHA);
}

#endif
