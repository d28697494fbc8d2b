#include "ops/grid_sample.h"

#include "ops/draw.h"
#include "ops/rules.h"

#include <inttypes.h>

oj_sampler oj_sampler_of(const oj_problem *p) {
    const oj_desc *x = &p->in[OJ_SAMPLER_X];
    oj_sampler s = {.axes = x->rank - 2,
                    .batch = x->shape[0],
                    .channels = x->shape[1],
                    .pixels = oj_span(x, 2, x->rank),
                    .samples = oj_span(&p->in[OJ_SAMPLER_GRID], 1, x->rank - 1),
                    .mode = (oj_sampler_mode)oj_int(p, OJ_SAMPLER_MODE),
                    .padding = (oj_sampler_padding)oj_int(p, OJ_SAMPLER_PADDING_MODE),
                    .align_corners = oj_flag(p, OJ_SAMPLER_ALIGN_CORNERS)};
    for (int axis = 0; axis < s.axes; axis++) {
        s.size[axis] = x->shape[x->rank - 1 - axis];
        s.stride[axis] = oj_span(x, x->rank - axis, x->rank);
    }
    return s;
}

static bool shapes(oj_problem *p, oj_error *error) {
    const oj_desc *x = &p->in[OJ_SAMPLER_X], *grid = &p->in[OJ_SAMPLER_GRID];
    if (!oj_expect_rank(p, OJ_SAMPLER_X, 4, 5, error)) return false;
    if (grid->rank != x->rank)
        return oj_fail(error, "grid has rank %d, expected %d (the rank of x)", grid->rank, x->rank);
    int axes = x->rank - 2;
    if (grid->shape[axes + 1] != axes)
        return oj_fail(error,
                       "the last axis of grid has size %" PRId64 ", expected %d (x has %d spatial axes)",
                       grid->shape[axes + 1], axes, axes);
    if (grid->shape[0] != x->shape[0])
        return oj_fail(error, "grid has batch size %" PRId64 ", expected %" PRId64 " (that of x)",
                       grid->shape[0], x->shape[0]);
    if (oj_span(x, 2, x->rank) == 0)
        return oj_fail(error, "x has shape %s, expected at least 1 on each spatial axis",
                       oj_shape_text(x).text);
    if (axes == 3 && oj_int(p, OJ_SAMPLER_MODE) == OJ_SAMPLE_CUBIC)
        return oj_fail(error, "x has rank 5, expected 4 (mode is bicubic)");
    p->out[0] = *x;
    for (int axis = 0; axis < axes; axis++) p->out[0].shape[2 + axis] = grid->shape[1 + axis];
    return true;
}

static double flops(const oj_problem *p) {
    oj_sampler s = oj_sampler_of(p);
    double taps = s.mode == OJ_SAMPLE_NEAREST ? 1 : s.mode == OJ_SAMPLE_CUBIC ? 16 : 1 << s.axes;
    return 2 * taps * (double)oj_count(&p->out[0]) + (double)oj_count(&p->in[OJ_SAMPLER_GRID]);
}

static void draw_call(oj_problem *p, oj_draw *draw) {
    int axes = oj_int(p, OJ_SAMPLER_MODE) != OJ_SAMPLE_CUBIC && oj_draw_chance(draw, 0.35) ? 3 : 2;
    int64_t budget = draw->budget, x[5], grid[5];
    oj_draw_sizes(draw, 2 + axes, x);
    draw->budget = budget / oj_max(x[0] * x[1], 1);
    oj_draw_sizes(draw, axes, grid + 1);
    grid[0] = x[0];
    grid[axes + 1] = axes;
    oj_draw_input(p, draw, OJ_SAMPLER_X, 2 + axes, x);
    oj_draw_input(p, draw, OJ_SAMPLER_GRID, 2 + axes, grid);
}

static const char *const modes[] = {"bilinear", "nearest", "bicubic", NULL};
static const char *const paddings[] = {"zeros", "border", "reflection", NULL};

const oj_op oj_ops_grid_sample[] = {
    {.name = "grid_sample",
     .summary = "Samples an image or a volume at the positions that a grid gives.",
     .doc = "A coordinate g stands for the pixel position (g + 1) (size - 1) / 2 with align_corners, and "
            "((g + 1) size - 1) / 2 without. bilinear weighs the two neighbours on each axis, nearest rounds "
            "half to even, and bicubic (4-D only) weighs four with Keys' kernel at A = -0.75.\n\n"
            "A finite coordinate has a defined result however large it is. Where rounding leaves it on "
            "either side of a tie or of a cell's edge, both sides are right. Unspecified: the samples of a "
            "NaN or infinite coordinate, its gradient, and the gradient of x in its batch item; a result in "
            "which a NaN or an infinity meets a weight of zero; the gradient of a coordinate that meets an "
            "infinite pixel, or an upstream gradient that is not finite.",
     OJ_INPUTS({"x", "[N, C, H, W] or [N, C, D, H, W]", OJ_KEPT | OJ_HOMOGENEOUS},
               {"grid",
                "[N, h, w, 2] or [N, d, h, w, 3]: coordinates along W, H and D, where x spans -1 to 1",
                OJ_KEPT, -1.2, 1.2}),
     OJ_OUTPUTS({"y", "[N, C, h, w] or [N, C, d, h, w]"}),
     OJ_ATTRS({"mode", "how neighbouring pixels are combined", OJ_ATTR_ENUM, "bilinear", modes},
              {"padding_mode", "what lies outside x", OJ_ATTR_ENUM, "zeros", paddings},
              {"align_corners", "-1 and 1 are the centres of the outermost pixels, not their outer edges",
               OJ_ATTR_BOOL, "false"}),
     .shapes = shapes,
     .flops = flops,
     .draw = draw_call},
    {0},
};
