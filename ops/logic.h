/* Elementwise operators that round nothing: comparisons, logic, the arithmetic that only integers have, and
 * the choice between two tensors. */
#ifndef OJ_OPS_LOGIC_H
#define OJ_OPS_LOGIC_H

#include "ops/pointwise.h"

/* The operators' tags. Those up to OJ_ISINF give bool. A logical operator is the bitwise one, on bool. */
typedef enum oj_logic {
    OJ_EQ = OJ_FIRST_LOGIC,
    OJ_NE,
    OJ_LT,
    OJ_LE,
    OJ_GT,
    OJ_GE,
    OJ_ISNAN,
    OJ_ISINF,
    OJ_AND,
    OJ_OR,
    OJ_XOR,
    OJ_NOT,
    OJ_LEFT_SHIFT,
    OJ_RIGHT_SHIFT,
    OJ_FLOOR_DIVIDE,
    OJ_TRUNC_DIVIDE,
    OJ_REMAINDER,
    OJ_WHERE
} oj_logic;

/* A row for each operator but `where`, in a table of references or of kernels. */
#define OJ_EACH_LOGIC(ROW)                                                                                 \
    ROW("eq"), ROW("ne"), ROW("lt"), ROW("le"), ROW("gt"), ROW("ge"), ROW("isnan"), ROW("isinf"),          \
        ROW("logical_and"), ROW("logical_or"), ROW("logical_xor"), ROW("logical_not"), ROW("bitwise_and"), \
        ROW("bitwise_or"), ROW("bitwise_xor"), ROW("bitwise_not"), ROW("bitwise_left_shift"),              \
        ROW("bitwise_right_shift"), ROW("floor_divide"), ROW("trunc_divide"), ROW("remainder")

enum { OJ_WHERE_CONDITION, OJ_WHERE_A, OJ_WHERE_B };

#endif
