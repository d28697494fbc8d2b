#include "ops/binary.h"

#include "ops/draw.h"

static bool shapes(oj_problem *p, oj_error *error) {
    double alpha = oj_factor_of_b(p);
    if (!isfinite(alpha)) return oj_fail(error, "alpha is %g, expected a finite number", fabs(alpha));
    return oj_expect_numbers(p, error) && (!p->op->attr_count || oj_expect_whole(p, OJ_ADD_ALPHA, error)) &&
           oj_broadcast_inputs(p, error);
}

/* A gradient sums over the axes along which its operand was broadcast. */
static int64_t fan_in(const oj_problem *p) {
    int64_t smaller = oj_min(oj_count(&p->in[OJ_BINARY_A]), oj_count(&p->in[OJ_BINARY_B]));
    return oj_max(oj_count(&p->out[0]) / oj_max(smaller, 1), 2);
}

static void draw_call(oj_problem *p, oj_draw *draw) {
    static const double alphas[] = {2, -1, 0, 0.1, -1e-3, 3};
    oj_draw_operands(p, draw);
    if (p->op->attr_count && oj_draw_chance(draw, 0.3))
        oj_set_float(p, OJ_ADD_ALPHA, oj_draw_among(draw, OJ_LENGTH(alphas), alphas));
}

#define BINARY(function, y_flags)                                                                          \
    .tag = (function), OJ_OUTPUTS({"y", "the shapes of a and b, broadcast", (y_flags)}), .shapes = shapes, \
    .fan_in = fan_in, .draw = draw_call

#define OPERANDS(flags) OJ_INPUTS({"a", "any shape", (flags)}, {"b", "broadcasts against a", (flags)})

#define BROADCASTS                                                                                      \
    " Shapes are matched from the last axis, and an axis that is missing or has size 1 is repeated. A " \
    "gradient is summed over the axes along which its operand was repeated."

#define INTEGERS " a and b may be of an integer dtype, which wraps around."
#define ALPHA \
    OJ_ATTRS({"alpha", "a finite number; whole for integers", OJ_ATTR_FLOAT, "1", .flags = OJ_ADDED})
#define TIES                                                                                                 \
    " a and b may be of an integer dtype. At a tie each gets any share of the gradient, and at a NaN it is " \
    "unspecified."

const oj_op oj_ops_binary[] = {
    {.name = "add",
     .summary = "Add two tensors",
     .doc = "y = a + alpha b, correctly rounded where alpha is 1." INTEGERS BROADCASTS,
     OPERANDS(OJ_SAME_DTYPE | OJ_FACTOR),
     ALPHA,
     BINARY(OJ_ADD, 0)},
    {.name = "sub",
     .summary = "Subtract two tensors",
     .doc = "y = a - alpha b, correctly rounded where alpha is 1." INTEGERS BROADCASTS,
     OPERANDS(OJ_SAME_DTYPE | OJ_FACTOR),
     ALPHA,
     BINARY(OJ_SUB, 0)},
    {.name = "mul",
     .summary = "Multiply two tensors, element by element",
     .doc = "y = a b, correctly rounded." INTEGERS BROADCASTS,
     OPERANDS(OJ_SAME_DTYPE | OJ_KEPT | OJ_HOMOGENEOUS | OJ_FACTOR),
     BINARY(OJ_MUL, 0)},
    {.name = "div",
     .summary = "Divide two tensors, element by element",
     .doc = "y = a / b. Division by 0 gives an infinity, or NaN for 0 / 0." BROADCASTS
            " The gradients at a NaN are unspecified.",
     OJ_INPUTS({"a", "the dividend, any shape", OJ_KEPT | OJ_HOMOGENEOUS},
               {"b", "the divisor; broadcasts against a", OJ_KEPT, 0.25, 2}),
     BINARY(OJ_DIV, 0)},
    {.name = "pow",
     .summary = "Raise to a power, element by element",
     .doc = "y = a^b, with the special cases of C's pow: a^0 and 1^b are 1 even beside a NaN, and a negative "
            "a needs a whole b or gives NaN." BROADCASTS
            " The gradient of a is 0 where b is 0, and that of b is 0 where a is 0 and b >= 0. Unspecified: "
            "the gradient of b at a negative a, and both at a NaN or an infinity.",
     OJ_INPUTS({"a", "the base, any shape", OJ_KEPT, 0.25, 3},
               {"b", "the exponent; broadcasts against a", OJ_KEPT, -2, 2}),
     BINARY(OJ_POW, OJ_KEPT)},
    {.name = "maximum",
     .summary = "The larger of two, element by element",
     .doc = "y is the larger of a and b, or NaN if either is." TIES BROADCASTS,
     OPERANDS(OJ_SAME_DTYPE | OJ_KEPT),
     BINARY(OJ_MAXIMUM, 0)},
    {.name = "minimum",
     .summary = "The smaller of two, element by element",
     .doc = "y is the smaller of a and b, or NaN if either is." TIES BROADCASTS,
     OPERANDS(OJ_SAME_DTYPE | OJ_KEPT),
     BINARY(OJ_MINIMUM, 0)},
    {0},
};
