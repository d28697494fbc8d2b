#include "ops/truth.h"

#include "ops/draw.h"

static bool shapes(oj_problem *p, oj_error *error) {
    return oj_reduce_shape(p, OJ_BOOL, error);
}

static void draw_call(oj_problem *p, oj_draw *draw) {
    oj_draw_reduction(p, draw);
    if (oj_draw_chance(draw, 0.5)) p->in[OJ_REDUCE_X].dtype = OJ_BOOL;
}

#define TRUTH(function)                                                                                    \
    .tag = (function), OJ_INPUTS({"x", "any shape", OJ_SAME_DTYPE | OJ_NO_GRAD}),                          \
    OJ_OUTPUTS({"y", "bool; " OJ_REDUCED_DOC}), OJ_ATTRS(OJ_AXES_ATTR, OJ_KEEPDIM_ATTR), .shapes = shapes, \
    .draw = draw_call

const oj_op oj_ops_truth[] = {
    {.name = "any",
     .summary = "Whether any element over axes is true",
     .doc = "An element is true unless it is 0, so a NaN is. Of no elements, y is false.",
     TRUTH(OJ_ANY)},
    {.name = "all",
     .summary = "Whether every element over axes is true",
     .doc = "An element is true unless it is 0, so a NaN is. Of no elements, y is true.",
     TRUTH(OJ_ALL)},
    {0},
};
