#include "ops/reduce.h"

static bool sum_shapes(oj_problem *p, oj_error *error) {
    return oj_reduce_shape(p, oj_total_dtype(p->in[OJ_REDUCE_X].dtype), error);
}

static bool extreme_shapes(oj_problem *p, oj_error *error) {
    if (!oj_reduce_shape(p, p->in[OJ_REDUCE_X].dtype, error)) return false;
    int positions = oj_position_result(p);
    if (positions >= 0) p->out[positions] = oj_desc_make(OJ_I64, p->out[0].rank, p->out[0].shape);
    return oj_expect_terms(p, error);
}

#define OVER_AXES(function, x_flags, y_flags)                                              \
    .tag = (function), OJ_INPUTS({"x", "any shape", OJ_HOMOGENEOUS | (x_flags)}),          \
    OJ_OUTPUTS({"y", OJ_REDUCED_DOC, (y_flags)}), OJ_ATTRS(OJ_AXES_ATTR, OJ_KEEPDIM_ATTR), \
    .fan_in = oj_reduced_count, .draw = oj_draw_reduction

#define EXTREME(op, function, which)                                                               \
    {                                                                                              \
        .name = (op), .summary = "The " which " value over axes",                                  \
        .doc = "y is the " which                                                                   \
               " x over `dim`, or NaN if any is. Tied elements take shares of the gradient, each " \
               "in [0, 1], that sum to 1. Where y is NaN, the gradient is unspecified.",           \
        .shapes = extreme_shapes, OVER_AXES(function, OJ_SAME_DTYPE | OJ_KEPT, OJ_KEPT)            \
    }

#define POSITION(op, function, which)                                                                       \
    {                                                                                                       \
        .name = (op), .summary = "Position of the " which " value along an axis",                           \
        .doc = "y is the position of the first " which " x along `dim`. A NaN of either sign is the " which \
               ".",                                                                                         \
        .tag = (function), OJ_INPUTS({"x", "any shape", OJ_SAME_DTYPE | OJ_NO_GRAD}),                       \
        OJ_OUTPUTS({"y", "i64; the shape of x, less the reduced axis", OJ_INDEX}),                          \
        OJ_ATTRS(OJ_AXIS_ATTR, OJ_KEEPDIM_ATTR), .shapes = extreme_shapes, .draw = oj_draw_reduction        \
    }

#define EXTREME_AT(op, function, which)                                                                    \
    {                                                                                                      \
        .name = (op), .summary = "The " which " value along an axis, and its position",                    \
        .doc =                                                                                             \
            "y is the first " which " x along `dim`, and that element takes the whole gradient. A NaN of " \
            "either sign is the " which ".",                                                               \
        .tag = (function), OJ_INPUTS({"x", "any shape", OJ_SAME_DTYPE | OJ_HOMOGENEOUS}),                  \
        OJ_OUTPUTS({"y", "the shape of x, less the reduced axis"},                                         \
                   {"indices", "y's shape: positions in x along dim", OJ_KEPT | OJ_INDEX}),                \
        OJ_ATTRS({"dim", "the axis", OJ_ATTR_INT, .flags = OJ_REQUIRED}, OJ_KEEPDIM_ATTR),                 \
        .shapes = extreme_shapes, .draw = oj_draw_reduction                                                \
    }

const oj_op oj_ops_reduce[] = {
    {.name = "sum",
     .summary = "Sum over axes",
     .doc =
         "y is the sum of x over `dim`, in any order. A sum of no elements is 0. A sum of integers or bools "
         "is i64.",
     .shapes = sum_shapes,
     OVER_AXES(OJ_SUM, OJ_SAME_DTYPE | OJ_FACTOR, 0)},
    {.name = "mean",
     .summary = "Average over axes",
     .doc = "y is the sum of x over `dim`, divided by the number of its terms. A mean of no elements is NaN. "
            "In a half type, the sum may exceed that type's range.",
     .shapes = sum_shapes,
     OVER_AXES(OJ_MEAN, OJ_FACTOR, 0)},
    EXTREME("amax", OJ_AMAX, "largest"),
    EXTREME("amin", OJ_AMIN, "smallest"),
    POSITION("argmax", OJ_ARGMAX, "largest"),
    POSITION("argmin", OJ_ARGMIN, "smallest"),
    EXTREME_AT("max", OJ_MAX_AT, "largest"),
    EXTREME_AT("min", OJ_MIN_AT, "smallest"),
    {0},
};
