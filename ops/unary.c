#include "ops/unary.h"

#include "ops/draw.h"

#define SELU_ALPHA 1.6732632423543772848
#define SELU_SCALE 1.0507009873554804934

oj_function oj_function_of(const oj_problem *p) {
    oj_function function = {(oj_unary)p->op->tag};
    if (function.f == OJ_GELU) return (oj_function){oj_flag(p, OJ_GELU_APPROXIMATE) ? OJ_GELU_TANH : OJ_GELU};
    if (function.f == OJ_ELU) function = (oj_function){OJ_ELU, {SELU_ALPHA, SELU_SCALE, 1}};
    if (function.f == OJ_CLAMP) function = (oj_function){OJ_CLAMP, {-INFINITY, INFINITY}};
    for (int i = 0; i < p->op->attr_count; i++)
        if (p->attrs[i].is_set) function.numbers[i] = oj_float(p, i);
    return function;
}

static bool check_number(const oj_problem *p, int attr, oj_error *error) {
    const char *name = p->attrs[attr].name;
    double value = oj_float(p, attr);
    if (p->op->tag == OJ_CLAMP || (p->op->tag == OJ_SOFTPLUS && attr == OJ_SOFTPLUS_THRESHOLD))
        return isnan(value) ? oj_fail(error, "%s is NaN, expected a number", name)
                            : oj_expect_whole(p, attr, error);
    return isfinite(value) || oj_fail(error, "%s is %g, expected a finite number", name, value);
}

static bool shapes(oj_problem *p, oj_error *error) {
    for (int i = 0; i < p->op->attr_count; i++)
        if (!check_number(p, i, error)) return false;
    p->out[0] = p->in[OJ_UNARY_X];
    return oj_expect_numbers(p, error);
}

static bool clamp_shapes(oj_problem *p, oj_error *error) {
    if (!p->attrs[OJ_CLAMP_MIN].is_set && !p->attrs[OJ_CLAMP_MAX].is_set)
        return oj_fail(error, "neither min nor max is given, expected at least one");
    return shapes(p, error);
}

static bool hardtanh_shapes(oj_problem *p, oj_error *error) {
    double low = oj_float(p, OJ_CLAMP_MIN), high = oj_float(p, OJ_CLAMP_MAX);
    if (low > high) return oj_fail(error, "min_val is %g, expected at most max_val, %g", low, high);
    return shapes(p, error);
}

static void draw_call(oj_problem *p, oj_draw *draw) {
    static const double factors[] = {0.01, 0.2, 0, 1, -0.5, 3}, bounds[] = {-1, 1, 0, 6, -0.3, 0.7, 2, -3};
    oj_draw_tensor(p, draw, 0, 5);
    for (int i = 0; i < p->op->attr_count; i++) {
        if (p->op->attrs[i].kind != OJ_ATTR_FLOAT || oj_draw_chance(draw, 0.25)) continue;
        oj_set_float(p, i,
                     p->op->tag == OJ_CLAMP ? oj_draw_among(draw, OJ_LENGTH(bounds), bounds)
                                            : oj_draw_among(draw, OJ_LENGTH(factors), factors));
    }
}

static const char *const approximations[] = {"none", "tanh", NULL};

/* The default fill is [low, high], which takes in the function's bends and tails. */
#define RULED(rule, function, x_flags, y_flags, low, high)                      \
    .tag = (function), OJ_INPUTS({"x", "any shape", (x_flags), (low), (high)}), \
    OJ_OUTPUTS({"y", "the shape of x", (y_flags)}), .shapes = (rule), .draw = draw_call
#define UNARY(function, x_flags, y_flags, reach) RULED(shapes, function, x_flags, y_flags, -(reach), reach)
#define POSITIVE(function, x_flags, y_flags) RULED(shapes, function, x_flags, y_flags, 0.05, 8)

#define AT_NAN "The gradient at a NaN is unspecified."
#define EDGES "At an infinity, y and the gradient take their limits. " AT_NAN
#define DOMAIN "Outside the domain y is NaN, and the gradient is unspecified."
#define FLAT "The gradient is 0."
#define INTEGERS "x may be of an integer dtype. "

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
    {.name = "softplus",
     .summary = "A smooth rectifier",
     .doc = "y = x where beta x > threshold, and log(1 + exp(beta x)) / beta elsewhere. Both results are "
            "unspecified where that exponential overflows. " EDGES,
     OJ_ATTRS({"beta", "any finite number", OJ_ATTR_FLOAT, "1"},
              {"threshold", "any number", OJ_ATTR_FLOAT, "20"}),
     UNARY(OJ_SOFTPLUS, OJ_KEPT, 0, 6)},
    {.name = "log_sigmoid",
     .summary = "Logarithm of the logistic function",
     .doc = "y = -log(1 + exp(-x)), which is finite for every finite x. " EDGES,
     UNARY(OJ_LOG_SIGMOID, OJ_KEPT, 0, 6)},
    {.name = "mish",
     .summary = "A rectifier gated by the tangent of softplus",
     .doc = "y = x tanh(log(1 + exp(x))). " EDGES,
     UNARY(OJ_MISH, OJ_KEPT, 0, 6)},
    {.name = "elu",
     .summary = "Exponential linear unit",
     .doc = "y = scale x where x > 0, and scale alpha (exp(input_scale x) - 1) elsewhere. At 0 any slope "
            "between the two is right. " EDGES,
     OJ_ATTRS({"alpha", "any finite number", OJ_ATTR_FLOAT, "1"},
              {"scale", "any finite number", OJ_ATTR_FLOAT, "1"},
              {"input_scale", "any finite number; 1 / alpha gives celu", OJ_ATTR_FLOAT, "1"}),
     UNARY(OJ_ELU, OJ_KEPT, OJ_KEPT, 4)},
    {.name = "selu",
     .summary = "Scaled exponential linear unit",
     .doc = "elu with an alpha of 1.6732632423543773 and a scale of 1.0507009873554805.",
     UNARY(OJ_ELU, OJ_KEPT, OJ_KEPT, 4)},
    {.name = "hardsigmoid",
     .summary = "A ramp from 0 to 1",
     .doc = "y = x / 6 + 1 / 2, kept between 0 and 1. At -3 and 3 any slope between the two is right. " EDGES,
     UNARY(OJ_HARDSIGMOID, OJ_KEPT, 0, 5)},
    {.name = "hardswish",
     .summary = "A rectifier gated by a ramp",
     .doc = "y = x hardsigmoid(x), unspecified where 6 x overflows. At -3 and 3 any slope between the two "
            "is right. " EDGES,
     UNARY(OJ_HARDSWISH, OJ_KEPT, 0, 5)},
    {.name = "hardtanh",
     .summary = "Keep between two bounds, by default -1 and 1",
     .doc = "clamp, with both bounds. relu6 has 0 and 6.",
     OJ_ATTRS({"min_val", "the lower bound", OJ_ATTR_FLOAT, "-1"},
              {"max_val", "the upper bound, at least min_val", OJ_ATTR_FLOAT, "1"}),
     RULED(hardtanh_shapes, OJ_CLAMP, OJ_KEPT, 0, -2, 2)},
    {.name = "softsign",
     .summary = "A bounded activation with slow tails",
     .doc = "y = x / (1 + |x|). Both results are unspecified at an infinity, and so is the gradient where "
            "the upstream one is not finite. " AT_NAN,
     UNARY(OJ_SOFTSIGN, OJ_KEPT, 0, 4)},
    {.name = "floor",
     .summary = "Round down to a whole number",
     .doc = "y is the largest whole number that is at most x, exactly: a negative subnormal gives -1. " FLAT,
     UNARY(OJ_FLOOR, 0, 0, 8)},
    {.name = "ceil",
     .summary = "Round up to a whole number",
     .doc = "y is the smallest whole number that is at least x, exactly. " FLAT,
     UNARY(OJ_CEIL, 0, 0, 8)},
    {.name = "trunc",
     .summary = "Round toward zero to a whole number",
     .doc = "y is x without its fraction, exactly. " FLAT,
     UNARY(OJ_TRUNC, 0, 0, 8)},
    {.name = "round",
     .summary = "Round to the nearest whole number",
     .doc = "y is the whole number nearest to x, exactly. A tie goes to the even one. " FLAT,
     UNARY(OJ_ROUND, 0, 0, 8)},
    {.name = "sign",
     .summary = "The sign, as -1, 0 or 1",
     .doc = "y is -1 where x < 0, 1 where x > 0, and 0 at 0. NaN gives 0 or NaN. " INTEGERS FLAT,
     UNARY(OJ_SIGN, OJ_SAME_DTYPE, 0, 2)},
    {.name = "neg",
     .summary = "Negate",
     .doc = "y = -x, exactly. " INTEGERS "An integer wraps around.",
     UNARY(OJ_NEG, OJ_SAME_DTYPE | OJ_HOMOGENEOUS, 0, 8)},
    {.name = "abs",
     .summary = "Absolute value",
     .doc = "y = |x|, exactly. " INTEGERS "The lowest integer stays as it is. At 0 any slope from -1 to 1 is "
            "right. " AT_NAN,
     UNARY(OJ_ABS, OJ_SAME_DTYPE | OJ_KEPT | OJ_HOMOGENEOUS, 0, 8)},
    {.name = "clamp",
     .summary = "Keep between bounds",
     .doc = "y = min(max(x, min), max), so max wins where it is below min. NaN stays NaN. " INTEGERS
            "At a bound any slope from 0 to 1 is right. " AT_NAN,
     OJ_ATTRS({"min", "the lower bound; whole for integers", OJ_ATTR_FLOAT},
              {"max", "the upper bound; whole for integers", OJ_ATTR_FLOAT}),
     RULED(clamp_shapes, OJ_CLAMP, OJ_SAME_DTYPE | OJ_KEPT, 0, -4, 4)},
    {.name = "exp", .summary = "Exponential", .doc = "y = e^x. " AT_NAN, UNARY(OJ_EXP, 0, OJ_KEPT, 6)},
    {.name = "exp2", .summary = "Power of two", .doc = "y = 2^x. " AT_NAN, UNARY(OJ_EXP2, 0, OJ_KEPT, 8)},
    {.name = "expm1",
     .summary = "Exponential, less 1",
     .doc = "y = e^x - 1, which keeps its digits near 0. " AT_NAN,
     UNARY(OJ_EXPM1, 0, OJ_KEPT, 3)},
    {.name = "log",
     .summary = "Natural logarithm",
     .doc = "y = log x, for x >= 0. " DOMAIN,
     POSITIVE(OJ_LOG, OJ_KEPT, 0)},
    {.name = "log2",
     .summary = "Logarithm to base 2",
     .doc = "y = log x / log 2, for x >= 0. " DOMAIN,
     POSITIVE(OJ_LOG2, OJ_KEPT, 0)},
    {.name = "log1p",
     .summary = "Natural logarithm of 1 more",
     .doc = "y = log(1 + x), for x >= -1, which keeps its digits near 0. " DOMAIN,
     RULED(shapes, OJ_LOG1P, OJ_KEPT, 0, -0.9, 3)},
    {.name = "sqrt",
     .summary = "Square root",
     .doc = "y = x^(1/2), for x >= 0. " DOMAIN,
     POSITIVE(OJ_SQRT, 0, OJ_KEPT)},
    {.name = "rsqrt",
     .summary = "Reciprocal of the square root",
     .doc = "y = x^(-1/2), for x >= 0. " DOMAIN,
     POSITIVE(OJ_RSQRT, 0, OJ_KEPT)},
    {.name = "reciprocal",
     .summary = "Reciprocal",
     .doc = "y = 1 / x. 0 gives the infinity of its sign. " AT_NAN,
     POSITIVE(OJ_RECIPROCAL, 0, OJ_KEPT)},
    {.name = "sin",
     .summary = "Sine",
     .doc = "y = sin x, for a finite x of any size. " DOMAIN,
     UNARY(OJ_SIN, OJ_KEPT, 0, 8)},
    {.name = "cos",
     .summary = "Cosine",
     .doc = "y = cos x, for a finite x of any size. " DOMAIN,
     UNARY(OJ_COS, OJ_KEPT, 0, 8)},
    {.name = "erf",
     .summary = "Error function",
     .doc = "y is 2 / sqrt(pi) times the integral of exp(-t^2) from 0 to x. " EDGES,
     UNARY(OJ_ERF, OJ_KEPT, 0, 3)},
    {0},
};
