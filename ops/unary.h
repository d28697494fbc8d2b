/* Functions of one tensor, element by element. */
#ifndef OJ_OPS_UNARY_H
#define OJ_OPS_UNARY_H

#include "ops/op.h"

/* An operator's tag, but for OJ_GELU_TANH, which an attribute selects. */
typedef enum oj_unary {
    OJ_RELU,
    OJ_LEAKY_RELU,
    OJ_SIGMOID,
    OJ_TANH,
    OJ_GELU,
    OJ_GELU_TANH,
    OJ_SILU,
    OJ_FLOOR
} oj_unary;

enum { OJ_UNARY_X };
enum { OJ_LEAKY_RELU_SLOPE };
enum { OJ_GELU_APPROXIMATE };

static inline oj_unary oj_unary_of(const oj_problem *p) {
    return p->op->tag == OJ_GELU && oj_flag(p, OJ_GELU_APPROXIMATE) ? OJ_GELU_TANH : (oj_unary)p->op->tag;
}

/* 0 for every operator but leaky_relu. */
static inline double oj_negative_slope(const oj_problem *p) {
    return p->op->tag == OJ_LEAKY_RELU ? oj_float(p, OJ_LEAKY_RELU_SLOPE) : 0;
}

/* Whether backward is given y in place of x. */
static inline bool oj_unary_keeps_y(const oj_problem *p) {
    return !(p->op->inputs[OJ_UNARY_X].flags & OJ_KEPT);
}

#endif
