#include "ops/logic.h"

static bool takes_floats(oj_logic f) {
    return f <= OJ_ISINF || f == OJ_WHERE;
}

static bool takes_bool(oj_logic f) {
    return f <= OJ_NOT || f == OJ_WHERE;
}

static bool shapes(oj_problem *p, oj_error *error) {
    oj_logic f = p->op->tag;
    oj_dtype dtype = p->in[0].dtype;
    if ((oj_is_floating(dtype) && !takes_floats(f)) || (dtype == OJ_BOOL && !takes_bool(f)))
        return oj_fail(error, "%s is %s, expected an integer dtype%s", p->op->inputs[0].name,
                       oj_dtype_names[dtype], takes_bool(f) ? " or bool" : "");
    if (!oj_broadcast_inputs(p, error)) return false;
    if (f <= OJ_ISINF) p->out[0].dtype = OJ_BOOL;
    return true;
}

#define LOGIC(function, y_doc) \
    .tag = (function), OJ_OUTPUTS({"y", y_doc}), .shapes = shapes, .draw = oj_draw_operands
#define BROADCAST "the shapes of a and b, broadcast"

#define COMPARISON(word, function, meaning, at_nan)                                                     \
    {                                                                                                   \
        .name = (word), .summary = "Whether a is " meaning " b, element by element",                    \
        .doc = "The zeros are equal, and a subnormal may count as one. Beside a NaN, y is " at_nan ".", \
        OJ_INPUTS({"a", "any shape and dtype", OJ_SAME_DTYPE},                                          \
                  {"b", "broadcasts against a", OJ_SAME_DTYPE}),                                        \
        LOGIC(function, "bool; " BROADCAST)                                                             \
    }

#define LOGICAL(function)                                                                             \
    OJ_INPUTS({"a", "bool, any shape", OJ_BOOLEAN}, {"b", "bool; broadcasts against a", OJ_BOOLEAN}), \
        LOGIC(function, BROADCAST)

/* The default fill of b is [low, high]. */
#define INTEGERS(function, low, high)                                       \
    OJ_INPUTS({"a", "integers, any shape", OJ_SAME_DTYPE},                  \
              {"b", "broadcasts against a", OJ_SAME_DTYPE, (low), (high)}), \
        LOGIC(function, BROADCAST)

#define ALSO_BOOL " The dtype may also be bool."
#define COUNTS " Unspecified where b is negative, or at least the dtype's width."
#define DIVISORS " Unspecified where b is 0, or -1 with the lowest a."

const oj_op oj_ops_logic[] = {
    COMPARISON("eq", OJ_EQ, "equal to", "false"),
    COMPARISON("ne", OJ_NE, "other than", "true"),
    COMPARISON("lt", OJ_LT, "less than", "false"),
    COMPARISON("le", OJ_LE, "at most", "false"),
    COMPARISON("gt", OJ_GT, "greater than", "false"),
    COMPARISON("ge", OJ_GE, "at least", "false"),
    {.name = "isnan",
     .summary = "Whether each element is NaN",
     .doc = "y is true at a NaN of either sign.",
     OJ_INPUTS({"x", "any shape"}),
     LOGIC(OJ_ISNAN, "bool; the shape of x")},
    {.name = "isinf",
     .summary = "Whether each element is infinite",
     .doc = "y is true at both infinities, and false at a NaN.",
     OJ_INPUTS({"x", "any shape"}),
     LOGIC(OJ_ISINF, "bool; the shape of x")},
    {.name = "logical_and", .summary = "Whether both are true", .doc = "y = a and b.", LOGICAL(OJ_AND)},
    {.name = "logical_or", .summary = "Whether either is true", .doc = "y = a or b.", LOGICAL(OJ_OR)},
    {.name = "logical_xor", .summary = "Whether just one is true", .doc = "y = (a != b).", LOGICAL(OJ_XOR)},
    {.name = "logical_not",
     .summary = "Whether each element is false",
     .doc = "y = not x.",
     OJ_INPUTS({"x", "bool, any shape", OJ_BOOLEAN}),
     LOGIC(OJ_NOT, "the shape of x")},
    {.name = "bitwise_and",
     .summary = "The bits that both have",
     .doc = "y = a & b, in two's complement." ALSO_BOOL,
     INTEGERS(OJ_AND, 0, 0)},
    {.name = "bitwise_or",
     .summary = "The bits that either has",
     .doc = "y = a | b, in two's complement." ALSO_BOOL,
     INTEGERS(OJ_OR, 0, 0)},
    {.name = "bitwise_xor",
     .summary = "The bits that just one has",
     .doc = "y = a ^ b, in two's complement." ALSO_BOOL,
     INTEGERS(OJ_XOR, 0, 0)},
    {.name = "bitwise_not",
     .summary = "Invert every bit",
     .doc = "y = ~x, in two's complement." ALSO_BOOL,
     OJ_INPUTS({"x", "integers, any shape", OJ_SAME_DTYPE}),
     LOGIC(OJ_NOT, "the shape of x")},
    {.name = "bitwise_left_shift",
     .summary = "Shift bits up",
     .doc = "y = a 2^b, which wraps around." COUNTS,
     INTEGERS(OJ_LEFT_SHIFT, 0, 7)},
    {.name = "bitwise_right_shift",
     .summary = "Shift bits down",
     .doc = "y = floor(a / 2^b), so a negative a stays negative." COUNTS,
     INTEGERS(OJ_RIGHT_SHIFT, 0, 7)},
    {.name = "floor_divide",
     .summary = "Divide integers, rounding down",
     .doc = "y = floor(a / b), as Python's // does." DIVISORS,
     INTEGERS(OJ_FLOOR_DIVIDE, 1, 9)},
    {.name = "trunc_divide",
     .summary = "Divide integers, rounding toward zero",
     .doc = "y = trunc(a / b), as C's / does." DIVISORS,
     INTEGERS(OJ_TRUNC_DIVIDE, 1, 9)},
    {.name = "remainder",
     .summary = "What floor_divide leaves",
     .doc = "y = a - b floor(a / b), which has the sign of b, as Python's % does." DIVISORS,
     INTEGERS(OJ_REMAINDER, 1, 9)},
    {.name = "where",
     .summary = "Choose between two tensors, element by element",
     .doc =
         "y = a where the condition is true, and b elsewhere, exactly. A NaN or an infinity on the side that "
         "is not chosen reaches neither y nor a gradient. A gradient is summed over the axes along which "
         "its operand was repeated.",
     OJ_INPUTS({"condition", "bool, any shape", OJ_BOOLEAN | OJ_KEPT},
               {"a", "any dtype; broadcasts against the others", OJ_SAME_DTYPE | OJ_MOVED},
               {"b", "broadcasts against the others", OJ_SAME_DTYPE}),
     LOGIC(OJ_WHERE, "the shapes of all three, broadcast")},
    {0},
};
