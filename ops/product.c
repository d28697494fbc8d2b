#include "ops/product.h"

static bool prod_shapes(oj_problem *p, oj_error *error) {
    return oj_reduce_shape(p, oj_total_dtype(p->in[OJ_REDUCE_X].dtype), error);
}

static bool cumprod_shapes(oj_problem *p, oj_error *error) {
    p->out[0] = p->in[OJ_REDUCE_X];
    p->out[0].dtype = oj_total_dtype(p->out[0].dtype);
    return oj_expect_axes(p, OJ_REDUCE_DIM, OJ_REDUCE_X, error);
}

#define FACTORS OJ_INPUTS({"x", "any shape", OJ_SAME_DTYPE | OJ_KEPT, 0.8, 1.22})
#define EDGES                                                                                         \
    "A product of integers or bools is i64. The gradient must be right at and beside a factor of 0. " \
    "Unspecified: "                                                                                   \
    "a result for which some grouping overflows, and the gradients of a product that is not finite."

const oj_op oj_ops_product[] = {
    {.name = "prod",
     .summary = "Product along an axis",
     .doc = "y is the product of x along `dim`, in any order. A product of no elements is 1. " EDGES,
     FACTORS,
     OJ_OUTPUTS({"y", "the shape of x, less the reduced axis", OJ_KEPT}),
     OJ_ATTRS(OJ_AXIS_ATTR, OJ_KEEPDIM_ATTR),
     .tag = OJ_PROD,
     .shapes = prod_shapes,
     .draw = oj_draw_reduction},
    {.name = "cumprod",
     .summary = "Running product",
     .doc = "y[i] = x[0] ... x[i] along `dim`, grouped in any way. " EDGES,
     FACTORS,
     OJ_OUTPUTS({"y", "the shape of x", OJ_KEPT}),
     OJ_ATTRS({"dim", "the axis to multiply along", OJ_ATTR_INT, "-1"}),
     .tag = OJ_CUMPROD,
     .shapes = cumprod_shapes,
     .draw = oj_draw_reduction},
    {0},
};
