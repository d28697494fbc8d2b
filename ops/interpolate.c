#include "ops/interpolate.h"

#include "ops/draw.h"
#include "ops/rules.h"

enum { X = OJ_RESIZE_X, SIZE = OJ_RESIZE_SIZE, SCALE_FACTOR = OJ_RESIZE_SCALE_FACTOR };

static const char *const mode_names[] = {"nearest",   "nearest-exact", "linear", "bilinear",
                                         "trilinear", "bicubic",       "area",   NULL};

typedef struct mode {
    oj_filter filter;
    int rank; /* 0: any; such a mode has no corners to align */
} mode;

static mode mode_of(const oj_problem *p) {
    static const mode modes[] = {{OJ_FILTER_NEAREST, 0}, {OJ_FILTER_NEAREST_EXACT, 0}, {OJ_FILTER_LINEAR, 3},
                                 {OJ_FILTER_LINEAR, 4},  {OJ_FILTER_LINEAR, 5},        {OJ_FILTER_CUBIC, 4},
                                 {OJ_FILTER_AREA, 0}};
    return modes[oj_int(p, OJ_RESIZE_MODE)];
}

static oj_resized_axis resized_axis(const oj_problem *p, int spatial) {
    oj_resized_axis a = {.in = p->in[X].shape[2 + spatial],
                         .out = p->out[0].shape[2 + spatial],
                         .filter = mode_of(p).filter,
                         .align_corners = oj_flag(p, OJ_RESIZE_ALIGN_CORNERS),
                         .antialias = oj_flag(p, OJ_RESIZE_ANTIALIAS)};
    if (a.align_corners) {
        a.in_steps = a.out > 1 ? (double)(a.in - 1) : 0;
        a.out_steps = a.out > 1 ? (double)(a.out - 1) : 1;
    } else if (p->attrs[SCALE_FACTOR].is_set && a.filter != OJ_FILTER_AREA) {
        a.in_steps = 1;
        a.out_steps = oj_attr_float_at(&p->attrs[SCALE_FACTOR], spatial);
    } else {
        a.in_steps = (double)a.in;
        a.out_steps = (double)a.out;
    }
    return a;
}

oj_resize oj_resize_of(const oj_problem *p) {
    oj_resize r = {.planes = oj_span(&p->in[X], 0, 2)};
    int lacking = 5 - p->in[X].rank;
    for (int axis = 0; axis < 3; axis++)
        r.axes[axis] = axis < lacking ? (oj_resized_axis){1, 1, 1, 1, OJ_FILTER_NEAREST}
                                      : resized_axis(p, axis - lacking);
    return r;
}

static bool check_mode(const oj_problem *p, oj_error *error) {
    int rank = mode_of(p).rank;
    const char *name = mode_names[oj_int(p, OJ_RESIZE_MODE)];
    if (rank != 0 && rank != p->in[X].rank)
        return oj_fail(error, "x has rank %d, expected %d (mode is %s)", p->in[X].rank, rank, name);
    if (rank == 0 && oj_flag(p, OJ_RESIZE_ALIGN_CORNERS))
        return oj_fail(
            error, "mode is %s, expected linear, bilinear, trilinear or bicubic with align_corners", name);
    if (rank != 4 && oj_flag(p, OJ_RESIZE_ANTIALIAS))
        return oj_fail(error, "mode is %s, expected bilinear or bicubic with antialias", name);
    return true;
}

static bool scale_axes(oj_problem *p, oj_error *error) {
    const oj_attr *factors = &p->attrs[SCALE_FACTOR];
    int axes = p->in[X].rank - 2;
    if (factors->count != 1 && factors->count != axes)
        return oj_fail(error, "scale_factor has %d values, expected one, or one for each of %d axes",
                       factors->count, axes);
    for (int axis = 0; axis < axes; axis++) {
        double in = (double)p->in[X].shape[2 + axis], factor = oj_attr_float_at(factors, axis);
        double out = floor(in * factor);
        if (!(out >= 1 && out <= (double)OJ_MAX_ELEMENTS))
            return oj_fail(error, "scale_factor %g takes an axis of size %.0f to %g, expected 1 to 2^40",
                           factor, in, out);
        p->out[0].shape[2 + axis] = (int64_t)out;
    }
    return true;
}

static bool shapes(oj_problem *p, oj_error *error) {
    const oj_desc *x = &p->in[X];
    if (!oj_expect_rank(p, X, 3, 5, error) || !check_mode(p, error)) return false;
    if (oj_span(x, 2, x->rank) == 0)
        return oj_fail(error, "x has shape %s, expected at least 1 on each spatial axis",
                       oj_shape_text(x).text);
    if (p->attrs[SIZE].is_set == p->attrs[SCALE_FACTOR].is_set)
        return oj_fail(error, "%s given, expected one of them",
                       p->attrs[SIZE].is_set ? "both size and scale_factor are"
                                             : "neither size nor scale_factor is");
    p->out[0] = *x;
    if (p->attrs[SCALE_FACTOR].is_set) return scale_axes(p, error);
    if (!oj_expect_per_axis(p, SIZE, x->rank - 2, 1, error)) return false;
    for (int axis = 2; axis < x->rank; axis++)
        p->out[0].shape[axis] = oj_attr_int_at(&p->attrs[SIZE], axis - 2);
    return true;
}

static double flops(const oj_problem *p) {
    oj_resize r = oj_resize_of(p);
    double terms = (double)r.planes;
    for (int axis = 0; axis < 3; axis++) {
        const oj_resized_axis *a = &r.axes[axis];
        bool reads_all = a->antialias || a->filter == OJ_FILTER_AREA;
        terms *= (double)(reads_all ? oj_max(a->in, a->out) : a->out);
        terms *= a->filter == OJ_FILTER_CUBIC ? 4 : a->filter == OJ_FILTER_LINEAR ? 2 : 1;
    }
    return 2 * terms + (double)oj_count(&p->in[X]);
}

static void draw_call(oj_problem *p, oj_draw *draw) {
    static const double factors[] = {0.25, 0.3, 1.0 / 3, 0.5, 0.7, 1, 1.1, 1.5, 2, 2.3, 3};
    int rank = mode_of(p).rank ? mode_of(p).rank : (int)oj_draw_int(draw, 3, 5), axes = rank - 2;
    if (mode_of(p).rank == 0) oj_set_int(p, OJ_RESIZE_ALIGN_CORNERS, false);
    if (mode_of(p).rank != 4) oj_set_int(p, OJ_RESIZE_ANTIALIAS, false);
    int64_t budget = draw->budget, x[5], size[3];
    oj_draw_sizes(draw, rank, x);
    oj_draw_input(p, draw, X, rank, x);
    if (oj_draw_chance(draw, 0.5)) {
        draw->budget = budget / oj_max(x[0] * x[1], 1);
        oj_draw_sizes(draw, axes, size);
        oj_set_ints(p, SIZE, axes, size);
        return;
    }
    double scale[3];
    for (int axis = 0; axis < axes; axis++) scale[axis] = oj_draw_among(draw, OJ_LENGTH(factors), factors);
    oj_set_floats(p, SCALE_FACTOR, oj_draw_chance(draw, 0.4) ? 1 : axes, scale);
}

const oj_op oj_ops_interpolate[] = {
    {.name = "interpolate",
     .summary = "Resizes the spatial axes.",
     .doc =
         "With s = in / out, or 1 / scale_factor where that is given, pixel i of y lies at "
         "(i + 0.5) s - 0.5 in x. With align_corners, s = (in - 1) / (out - 1) and it lies at i s.\n\n"
         "nearest takes pixel floor(i s) and nearest-exact floor((i + 0.5) s); where s is not a binary "
         "fraction and rounding decides, both pixels are right. The linear modes weigh two neighbours on "
         "each axis and bicubic four, with Keys' kernel at A = -0.75, repeating the border. antialias "
         "stretches the kernel by s where s > 1, uses A = -0.5, and normalizes the weights that lie inside "
         "x. "
         "area is the mean of the pixels from floor(i in / out) up to ceil((i + 1) in / out).\n\n"
         "Unspecified: a result in which a NaN or an infinity meets a weight of zero; one in which an "
         "infinity meets a weight of 1 or the repeated border.",
     OJ_INPUTS({"x", "[N, C, W], [N, C, H, W] or [N, C, D, H, W]", OJ_HOMOGENEOUS}),
     OJ_OUTPUTS({"y", "x with its spatial axes resized"}),
     OJ_ATTRS({"size", "the spatial sizes of y; give this or scale_factor", OJ_ATTR_INTS},
              {"scale_factor", "a spatial size of y is that of x times this, rounded down", OJ_ATTR_FLOATS},
              {"mode", "linear is for rank 3, bilinear and bicubic for rank 4, trilinear for rank 5",
               OJ_ATTR_ENUM, "nearest", mode_names},
              {"align_corners", "for the linear modes and bicubic: the outermost pixels' centres coincide",
               OJ_ATTR_BOOL, "false"},
              {"antialias", "for bilinear and bicubic: filter before shrinking", OJ_ATTR_BOOL, "false"}),
     .shapes = shapes,
     .flops = flops,
     .draw = draw_call},
    {0},
};
