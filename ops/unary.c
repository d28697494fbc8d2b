#include "ops/unary.h"

#include "ops/draw.h"

static bool shapes(oj_problem *p, oj_error *error) {
    double slope = oj_negative_slope(p);
    if (!isfinite(slope)) return oj_fail(error, "negative_slope is %g, expected a finite number", slope);
    p->out[0] = p->in[OJ_UNARY_X];
    return true;
}

static void draw_call(oj_problem *p, oj_draw *draw) {
    static const double slopes[] = {0.01, 0.2, 0, 1, -0.5, 3};
    int64_t shape[OJ_MAX_RANK];
    int rank = (int)oj_draw_int(draw, 0, 5);
    oj_draw_sizes(draw, rank, shape);
    oj_draw_input(p, draw, OJ_UNARY_X, rank, shape);
    if (p->op->tag == OJ_LEAKY_RELU)
        oj_set_float(p, OJ_LEAKY_RELU_SLOPE, oj_draw_among(draw, OJ_LENGTH(slopes), slopes));
}

static const char *const approximations[] = {"none", "tanh", NULL};

/* The default fill is [-reach, reach], which takes in the function's bends and tails. */
#define UNARY(function, x_flags, y_flags, reach)                                    \
    .tag = (function), OJ_INPUTS({"x", "any shape", (x_flags), -(reach), (reach)}), \
    OJ_OUTPUTS({"y", "the shape of x", (y_flags)}), .shapes = shapes, .draw = draw_call

#define EDGES "At an infinity, y and the gradient take their limits. The gradient at a NaN is unspecified."

const oj_op oj_ops_unary[] = {
    {.name = "relu",
     .summary = "Rectified linear unit",
     .doc = "y = max(x, 0). NaN stays NaN. At 0 any slope from 0 to 1 is right. " EDGES,
     UNARY(OJ_RELU, OJ_KEPT | OJ_HOMOGENEOUS, OJ_KEPT, 1)},
    {.name = "leaky_relu",
     .summary = "Rectified linear unit with a slope below zero",
     .doc = "y = x where x > 0, and negative_slope * x elsewhere. At 0 any slope between the two is "
            "right. With a negative_slope of 0, -inf gives 0 or NaN. " EDGES,
     OJ_ATTRS({"negative_slope", "any finite number", OJ_ATTR_FLOAT, "0.01"}),
     UNARY(OJ_LEAKY_RELU, OJ_KEPT | OJ_HOMOGENEOUS, 0, 1)},
    {.name = "sigmoid",
     .summary = "Logistic function",
     .doc = "y = 1 / (1 + exp(-x)). " EDGES,
     UNARY(OJ_SIGMOID, 0, OJ_KEPT, 6)},
    {.name = "tanh",
     .summary = "Hyperbolic tangent",
     .doc = "y = tanh(x). " EDGES,
     UNARY(OJ_TANH, 0, OJ_KEPT, 3)},
    {.name = "gelu",
     .summary = "Gaussian error linear unit",
     .doc = "y = x P(x), where P(x) = (1 + erf(x / sqrt(2))) / 2, or in the tanh form "
            "(1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2. The tanh form's gradient is unspecified "
            "where x^3 overflows. " EDGES,
     OJ_ATTRS({"approximate", "the form of P", OJ_ATTR_ENUM, "none", approximations}),
     UNARY(OJ_GELU, OJ_KEPT, 0, 4)},
    {.name = "silu",
     .summary = "Sigmoid linear unit (swish)",
     .doc = "y = x sigmoid(x). " EDGES,
     UNARY(OJ_SILU, OJ_KEPT, 0, 6)},
    {.name = "floor",
     .summary = "Round down to a whole number",
     .doc = "y is the largest whole number that is at most x, exactly: a negative subnormal gives -1. "
            "The gradient is 0.",
     UNARY(OJ_FLOOR, 0, 0, 8)},
    {0},
};
