#include "ops/statistic.h"

#include "ops/draw.h"

static bool shapes(oj_problem *p, oj_error *error) {
    return oj_reduce_shape(p, p->dtype, error);
}

static bool var_shapes(oj_problem *p, oj_error *error) {
    double correction = oj_float(p, OJ_VAR_CORRECTION);
    if (!(correction >= 0)) return oj_fail(error, "correction is %g, expected at least 0", correction);
    return shapes(p, error);
}

static bool norm_shapes(oj_problem *p, oj_error *error) {
    double ord = oj_float(p, OJ_NORM_ORD);
    if (isnan(ord)) return oj_fail(error, "ord is nan, expected a number or an infinity");
    return shapes(p, error) && ((ord >= 0 && isfinite(ord)) || oj_expect_terms(p, error));
}

static void draw_var(oj_problem *p, oj_draw *draw) {
    static const double corrections[] = {0, 0, 1, 1, 1, 2, 1.5};
    oj_draw_reduction(p, draw);
    oj_set_float(p, OJ_VAR_CORRECTION, oj_draw_among(draw, OJ_LENGTH(corrections), corrections));
}

static void draw_norm(oj_problem *p, oj_draw *draw) {
    static const double orders[] = {2, 2, 2, 1, 1, INFINITY, -INFINITY, 0, 3, 1.5, 0.5, -1};
    oj_draw_reduction(p, draw);
    oj_set_float(p, OJ_NORM_ORD, oj_draw_among(draw, OJ_LENGTH(orders), orders));
}

const oj_op oj_ops_statistic[] = {
    {.name = "var",
     .summary = "Variance over axes",
     .doc =
         "y = sum((x - mean(x))^2) / max(n - correction, 0) over the n elements along `dim`. A kernel that "
         "takes mean(x^2) - mean(x)^2 is wrong where the mean is large. Where the divisor is 0, the gradient "
         "is "
         "unspecified.",
     OJ_INPUTS({"x", "any shape", OJ_KEPT}),
     OJ_OUTPUTS({"y", OJ_REDUCED_DOC}),
     OJ_ATTRS(OJ_AXES_ATTR, OJ_KEEPDIM_ATTR,
              {"correction", "1 for a sample's variance, 0 for a population's", OJ_ATTR_FLOAT, "1"}),
     .tag = OJ_VAR,
     .shapes = var_shapes,
     .draw = draw_var},
    {.name = "logsumexp",
     .summary = "Logarithm of the sum of exponentials over axes",
     .doc = "y = m + log(sum(exp(x - m))) over `dim`, where m is the largest x. It is -inf for no elements, "
            "and m "
            "where that is not finite; the gradient is then unspecified.",
     OJ_INPUTS({"x", "any shape", OJ_KEPT, -4, 4}),
     OJ_OUTPUTS({"y", OJ_REDUCED_DOC, OJ_KEPT}),
     OJ_ATTRS(OJ_AXES_ATTR, OJ_KEEPDIM_ATTR),
     .tag = OJ_LOGSUMEXP,
     .shapes = shapes,
     .draw = oj_draw_reduction},
    {.name = "vector_norm",
     .summary = "Norm over axes",
     .doc =
         "y = sum(|x|^ord)^(1 / ord) over `dim`. For an `ord` of 0 it counts the elements that are not 0. "
         "For inf "
         "and -inf it is the largest and the smallest |x|, and tied elements share the gradient as in "
         "`amax`. The "
         "gradient is 0 where x or y is. An `ord` that is negative or infinite needs at least one element.",
     OJ_INPUTS({"x", "any shape", OJ_KEPT}),
     OJ_OUTPUTS({"y", OJ_REDUCED_DOC, OJ_KEPT}),
     OJ_ATTRS(OJ_AXES_ATTR, OJ_KEEPDIM_ATTR, {"ord", "the order", OJ_ATTR_FLOAT, "2"}),
     .tag = OJ_VECTOR_NORM,
     .shapes = norm_shapes,
     .draw = draw_norm},
    {0},
};
