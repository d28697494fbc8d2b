#include "ops/affine_grid.h"

#include "ops/draw.h"
#include "ops/rules.h"

oj_affine oj_affine_of(const oj_problem *p) {
    const oj_desc *y = &p->out[0];
    oj_affine a = {.axes = y->rank - 2,
                   .batch = y->shape[0],
                   .points = oj_span(y, 1, y->rank - 1),
                   .size = {1, 1, 1},
                   .align_corners = oj_flag(p, OJ_AFFINE_ALIGN_CORNERS)};
    for (int axis = 0; axis < a.axes; axis++) a.size[axis] = y->shape[a.axes - axis];
    return a;
}

static bool shapes(oj_problem *p, oj_error *error) {
    const oj_attr *size = &p->attrs[OJ_AFFINE_SIZE];
    if (size->count != 4 && size->count != 5)
        return oj_fail(error, "size has %d values, expected [N, C, H, W] or [N, C, D, H, W]", size->count);
    int axes = size->count - 2;
    if (!oj_expect_per_axis(p, OJ_AFFINE_SIZE, size->count, 0, error) ||
        !oj_expect_shape(p, OJ_AFFINE_THETA, 3, (int64_t[]){size->ints[0], axes, axes + 1},
                         "a matrix for each batch item of size", error))
        return false;
    p->out[0] = oj_desc_make(p->dtype, size->count, size->ints);
    for (int axis = 0; axis < axes; axis++) p->out[0].shape[1 + axis] = size->ints[2 + axis];
    p->out[0].shape[axes + 1] = axes;
    return true;
}

static double flops(const oj_problem *p) {
    return 2.0 * oj_affine_of(p).axes * (double)oj_count(&p->out[0]);
}

static void draw_call(oj_problem *p, oj_draw *draw) {
    int axes = oj_draw_chance(draw, 0.35) ? 3 : 2;
    int64_t size[5];
    oj_draw_sizes(draw, axes + 1, size + 1);
    size[0] = size[1];
    size[1] = oj_draw_int(draw, 1, 3);
    oj_set_ints(p, OJ_AFFINE_SIZE, axes + 2, size);
    oj_draw_input(p, draw, OJ_AFFINE_THETA, 3, (int64_t[]){size[0], axes, axes + 1});
}

const oj_op oj_ops_affine_grid[] = {
    {.name = "affine_grid",
     .summary = "Makes a grid for grid_sample from affine matrices.",
     .doc =
         "y = theta (w, h, 1), or theta (w, h, d, 1), at every pixel. Pixel i of n has the coordinate "
         "(2i + 1 - n) / (n - 1) with align_corners and (2i + 1 - n) / n without. The one pixel of an axis "
         "of size 1 has the coordinate 0.",
     OJ_INPUTS({"theta", "[N, 2, 3] or [N, 3, 4]", OJ_HOMOGENEOUS}),
     OJ_OUTPUTS({"y", "[N, H, W, 2] or [N, D, H, W, 3]"}),
     OJ_ATTRS({"size", "[N, C, H, W] or [N, C, D, H, W] of the image to be sampled; C has no effect",
               OJ_ATTR_INTS, .flags = OJ_REQUIRED},
              {"align_corners", "-1 and 1 are the centres of the outermost pixels, not their outer edges",
               OJ_ATTR_BOOL, "false"}),
     .shapes = shapes,
     .flops = flops,
     .draw = draw_call},
    {0},
};
