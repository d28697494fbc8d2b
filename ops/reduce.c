#include "ops/reduce.h"

#include "ops/draw.h"
#include "ops/rules.h"

unsigned oj_reduced_axes(const oj_problem *p) {
    const oj_desc *x = &p->in[OJ_REDUCE_X];
    const oj_attr *dim = &p->attrs[OJ_REDUCE_DIM];
    unsigned all = OJ_BIT(x->rank) - 1, axes = 0;
    for (int i = 0; dim->is_set && i < dim->count; i++) axes |= OJ_BIT(oj_axis(x, dim->ints[i]));
    return axes ? axes & all : all;
}

oj_desc oj_reduced_shape(const oj_problem *p) {
    oj_desc shape = p->in[OJ_REDUCE_X];
    unsigned axes = oj_reduced_axes(p);
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes & OJ_BIT(axis)) shape.shape[axis] = 1;
    return shape;
}

int64_t oj_reduced_count(const oj_problem *p) {
    const oj_desc *x = &p->in[OJ_REDUCE_X];
    unsigned axes = oj_reduced_axes(p);
    int64_t count = 1;
    for (int axis = 0; axis < x->rank; axis++)
        if (axes & OJ_BIT(axis)) count *= x->shape[axis];
    return count;
}

static bool shapes(oj_problem *p, oj_error *error) {
    const oj_desc *x = &p->in[OJ_REDUCE_X];
    if (!oj_expect_axes(p, OJ_REDUCE_DIM, OJ_REDUCE_X, error)) return false;
    if ((p->op->tag == OJ_AMAX || p->op->tag == OJ_ARGMAX) && oj_reduced_count(p) == 0)
        return oj_fail(error, "x has shape %s, expected at least one element along each reduced axis",
                       oj_shape_text(x).text);
    unsigned axes = oj_reduced_axes(p);
    oj_desc y = {.present = true, .dtype = p->op->tag == OJ_ARGMAX ? OJ_I64 : x->dtype};
    for (int axis = 0; axis < x->rank; axis++) {
        if (!(axes & OJ_BIT(axis)))
            y.shape[y.rank++] = x->shape[axis];
        else if (oj_flag(p, OJ_REDUCE_KEEPDIM))
            y.shape[y.rank++] = 1;
    }
    p->out[0] = y;
    return true;
}

static void draw_call(oj_problem *p, oj_draw *draw) {
    int64_t shape[OJ_MAX_RANK], dim[OJ_MAX_RANK];
    int rank = (int)oj_draw_int(draw, 0, oj_draw_chance(draw, 0.1) ? OJ_MAX_RANK : 4), count = 0;
    oj_draw_sizes(draw, rank, shape);
    oj_draw_input(p, draw, OJ_REDUCE_X, rank, shape);
    if (oj_draw_chance(draw, 0.15)) return;
    if (p->op->tag != OJ_ARGMAX && oj_draw_chance(draw, 0.5))
        for (int axis = 0; axis < rank; axis++)
            if (oj_draw_chance(draw, 0.5)) dim[count++] = oj_draw_chance(draw, 0.5) ? axis : axis - rank;
    if (count == 0) dim[count++] = oj_draw_axis(draw, rank);
    oj_set_ints(p, OJ_REDUCE_DIM, count, dim);
}

#define KEEPDIM \
    { "keepdim", "whether the reduced axes stay, with size 1", OJ_ATTR_BOOL, "false" }

#define REDUCTION(function, x_flags, y_flags)                                                              \
    .tag = (function), OJ_INPUTS({"x", "any shape", (x_flags)}),                                           \
    OJ_OUTPUTS({"y", "the shape of x, less the reduced axes", (y_flags)}),                                 \
    OJ_ATTRS({"dim", "the axes to reduce; unset or empty: all", OJ_ATTR_INTS}, KEEPDIM), .shapes = shapes, \
    .fan_in = oj_reduced_count, .draw = draw_call

const oj_op oj_ops_reduce[] = {
    {.name = "sum",
     .summary = "Sum over axes",
     .doc = "y is the sum of x over `dim`, in any order. A sum of no elements is 0.",
     REDUCTION(OJ_SUM, OJ_HOMOGENEOUS | OJ_FACTOR, 0)},
    {.name = "mean",
     .summary = "Average over axes",
     .doc = "y is the sum of x over `dim`, divided by the number of its terms. A mean of no elements is NaN. "
            "In a half type, the sum may exceed that type's range.",
     REDUCTION(OJ_MEAN, OJ_HOMOGENEOUS | OJ_FACTOR, 0)},
    {.name = "amax",
     .summary = "Largest value over axes",
     .doc =
         "y is the largest x over `dim`, or NaN if any is. Tied elements take shares of the gradient, each "
         "in [0, 1], that sum to 1. Where y is NaN, the gradient is unspecified.",
     REDUCTION(OJ_AMAX, OJ_KEPT | OJ_HOMOGENEOUS, OJ_KEPT)},
    {.name = "argmax",
     .summary = "Position of the largest value along an axis",
     .doc = "y is the position of the first largest x along `dim`. A NaN of either sign is the largest.",
     .tag = OJ_ARGMAX,
     OJ_INPUTS({"x", "any shape", OJ_NO_GRAD}),
     OJ_OUTPUTS({"y", "i64; the shape of x, less the reduced axis", OJ_INDEX}),
     OJ_ATTRS({"dim", "the axis; unset: all of x, in row-major order", OJ_ATTR_INT}, KEEPDIM),
     .shapes = shapes,
     .draw = draw_call},
    {0},
};
