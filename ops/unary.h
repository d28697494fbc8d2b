/* Functions of one tensor, element by element. */
#ifndef OJ_OPS_UNARY_H
#define OJ_OPS_UNARY_H

#include "ops/pointwise.h"

/* An operator's tag, but for OJ_GELU_TANH, which an attribute selects. */
typedef enum oj_unary {
    OJ_RELU = OJ_FIRST_UNARY,
    OJ_LEAKY_RELU,
    OJ_SIGMOID,
    OJ_TANH,
    OJ_GELU,
    OJ_GELU_TANH,
    OJ_SILU,
    OJ_FLOOR,
    OJ_CEIL,
    OJ_TRUNC,
    OJ_ROUND,
    OJ_SIGN,
    OJ_NEG,
    OJ_ABS,
    OJ_CLAMP,
    OJ_EXP,
    OJ_EXP2,
    OJ_EXPM1,
    OJ_LOG,
    OJ_LOG2,
    OJ_LOG1P,
    OJ_SQRT,
    OJ_RSQRT,
    OJ_RECIPROCAL,
    OJ_SIN,
    OJ_COS,
    OJ_ERF,
    OJ_SOFTPLUS,
    OJ_LOG_SIGMOID,
    OJ_MISH,
    OJ_ELU,
    OJ_HARDSIGMOID,
    OJ_HARDSWISH,
    OJ_SOFTSIGN,
} oj_unary;

/* A row for each operator, in a table of references or of kernels. */
#define OJ_EACH_UNARY(ROW)                                                                                  \
    ROW("relu"), ROW("leaky_relu"), ROW("sigmoid"), ROW("tanh"), ROW("gelu"), ROW("silu"), ROW("softplus"), \
        ROW("log_sigmoid"), ROW("mish"), ROW("elu"), ROW("selu"), ROW("hardsigmoid"), ROW("hardswish"),     \
        ROW("hardtanh"), ROW("softsign"), ROW("floor"), ROW("ceil"), ROW("trunc"), ROW("round"),            \
        ROW("sign"), ROW("neg"), ROW("abs"), ROW("clamp"), ROW("exp"), ROW("exp2"), ROW("expm1"),           \
        ROW("log"), ROW("log2"), ROW("log1p"), ROW("sqrt"), ROW("rsqrt"), ROW("reciprocal"), ROW("sin"),    \
        ROW("cos"), ROW("erf")

enum { OJ_UNARY_X };
enum { OJ_GELU_APPROXIMATE };

/* The positions of a function's numbers, which are those of its attributes. */
enum { OJ_LEAKY_RELU_SLOPE };
enum { OJ_CLAMP_MIN, OJ_CLAMP_MAX };
enum { OJ_SOFTPLUS_BETA, OJ_SOFTPLUS_THRESHOLD };
enum { OJ_ELU_ALPHA, OJ_ELU_SCALE, OJ_ELU_INPUT_SCALE, OJ_UNARY_NUMBERS };

/* selu is an elu, hardtanh is a clamp, and a bound that is not given is infinite. */
typedef struct oj_function {
    oj_unary f;
    double numbers[OJ_UNARY_NUMBERS];
} oj_function;

oj_function oj_function_of(const oj_problem *p);

/* Whether the function is a staircase, whose gradient is 0. */
OJ_INLINE_RULE bool oj_is_staircase(oj_unary f) {
    return f >= OJ_FLOOR && f <= OJ_SIGN;
}

/* Whether backward is given y in place of x. */
static inline bool oj_unary_keeps_y(const oj_problem *p) {
    return !(p->op->inputs[OJ_UNARY_X].flags & OJ_KEPT);
}

#endif
