#include "ops/pool.h"

#include "ops/draw.h"
#include "ops/rules.h"

#include <inttypes.h>

enum { SHORT_AXIS = 1 << 29 };

static int64_t extent_of(const oj_pooling_axis *axis) {
    return axis->dilation * (axis->kernel - 1) + 1;
}

static const oj_pooling_axis NO_AXIS = {1, 1, 1, 1, 0, 1, 0};

static int axes_of(const oj_problem *p) {
    return p->op->tag / OJ_POOL_AXIS;
}

static int64_t size_along(const oj_problem *p, const oj_desc *desc, int axis) {
    return desc->shape[desc->rank - axes_of(p) + axis];
}

/* `windows` is left for the caller. */
static oj_pooling_axis plain_axis(const oj_problem *p, int axis) {
    const oj_attr *attrs = p->attrs;
    int stride = attrs[OJ_POOL_STRIDE].is_set ? OJ_POOL_STRIDE : OJ_POOL_KERNEL_SIZE;
    int end = attrs[OJ_POOL_PADDING_END].is_set ? OJ_POOL_PADDING_END : OJ_POOL_PADDING;
    return (oj_pooling_axis){
        .size = size_along(p, &p->in[OJ_POOL_X], axis),
        .kernel = oj_attr_int_at(&attrs[OJ_POOL_KERNEL_SIZE], axis),
        .stride = oj_attr_int_at(&attrs[stride], axis),
        .padding = oj_attr_int_at(&attrs[OJ_POOL_PADDING], axis),
        .dilation = p->op->tag & OJ_POOL_MAX ? oj_attr_int_at(&attrs[OJ_MAX_POOL_DILATION], axis) : 1,
        .padding_end = oj_attr_int_at(&attrs[end], axis)};
}

static oj_pooling_axis axis_from_end(const oj_problem *p, int from_end) {
    const int axis = axes_of(p) - from_end;
    if (axis < 0) return NO_AXIS;
    int64_t size = size_along(p, &p->in[OJ_POOL_X], axis), windows = size_along(p, &p->out[OJ_POOL_Y], axis);
    if (p->op->tag & OJ_POOL_ADAPTIVE) {
        int64_t parts = oj_max(windows, 1), kernel = oj_ceil_div(size, parts) + (size % parts != 0);
        return (oj_pooling_axis){size, windows, oj_min(kernel, size), 1, 0, 1, 0};
    }
    oj_pooling_axis plain = plain_axis(p, axis);
    plain.windows = windows;
    return plain;
}

oj_pooling oj_pooling_of(const oj_problem *p) {
    const oj_desc *x = &p->in[OJ_POOL_X];
    return (oj_pooling){.planes = oj_span(x, 0, x->rank - axes_of(p)),
                        .axes = axes_of(p),
                        .layers = axis_from_end(p, 3),
                        .rows = axis_from_end(p, 2),
                        .columns = axis_from_end(p, 1),
                        .takes_max = p->op->tag & OJ_POOL_MAX,
                        .adaptive = p->op->tag & OJ_POOL_ADAPTIVE,
                        .counts_padding =
                            p->op->tag % OJ_POOL_AXIS == 0 && oj_flag(p, OJ_AVG_POOL_COUNT_INCLUDE_PAD)};
}

int64_t oj_largest_window(const oj_pooling *pool) {
    return oj_min(pool->layers.kernel, pool->layers.size) * oj_min(pool->rows.kernel, pool->rows.size) *
           oj_min(pool->columns.kernel, pool->columns.size);
}

static bool is_one_window(const oj_pooling_axis *axis) {
    return axis->windows == 1 && axis->kernel == axis->size && axis->padding == 0 && axis->dilation == 1;
}

oj_pooling oj_pooling_flattened(const oj_problem *p) {
    oj_pooling pool = oj_pooling_of(p);
    int64_t area = oj_pooling_area(&pool);
    if (is_one_window(&pool.layers) && is_one_window(&pool.rows) && is_one_window(&pool.columns) &&
        area <= SHORT_AXIS) {
        pool.layers = pool.rows = NO_AXIS;
        pool.columns = (oj_pooling_axis){area, 1, area, area, 0, 1, 0};
        pool.adaptive = false;
    }
    return pool;
}

static bool is_short(const oj_pooling_axis *axis) {
    return oj_max(oj_max(axis->size, axis->windows), oj_max(axis->stride, axis->dilation)) <= SHORT_AXIS &&
           extent_of(axis) <= SHORT_AXIS;
}

bool oj_pooling_has_short_axes(const oj_pooling *pool) {
    return is_short(&pool->layers) && is_short(&pool->rows) && is_short(&pool->columns) &&
           pool->layers.size * pool->rows.size <= SHORT_AXIS;
}

/* Only a window that starts in the padding can step over all of x. */
static bool every_window_meets_x(const oj_pooling_axis *a, int64_t windows) {
    for (int64_t i = 0; a->dilation > a->size && i < windows && i * a->stride < a->padding; i++)
        if ((a->dilation - (a->padding - i * a->stride) % a->dilation) % a->dilation >= a->size) return false;
    return true;
}

static bool count_windows(const oj_problem *p, int axis, int64_t *windows, oj_error *error) {
    oj_pooling_axis a = plain_axis(p, axis);
    const char *name = (const char *[]){"width", "height", "depth"}[axes_of(p) - 1 - axis];
    if (oj_max(a.padding, a.padding_end) > a.kernel / 2)
        return oj_fail(error, "%s is %" PRId64 ", expected at most %" PRId64 " (half of kernel_size)",
                       a.padding_end > a.padding ? "padding_end" : "padding",
                       oj_max(a.padding, a.padding_end), a.kernel / 2);
    int64_t padded = a.size + a.padding + a.padding_end;
    int64_t room = padded + (oj_flag(p, OJ_POOL_CEIL_MODE) ? a.stride - 1 : 0);
    if (a.kernel - 1 > (room - 1) / a.dilation)
        return oj_fail(error, "a window has %s %.0f, but x with its padding has only %" PRId64, name,
                       (double)a.dilation * (double)(a.kernel - 1) + 1, padded);
    *windows = (room - extent_of(&a)) / a.stride + 1;
    if ((*windows - 1) * a.stride >= a.size + a.padding) --*windows;
    return every_window_meets_x(&a, *windows) ||
           oj_fail(error, "with dilation %" PRId64 " a window holds only padding, since x has %s %" PRId64,
                   a.dilation, name, a.size);
}

static bool check_attrs(const oj_problem *p, oj_error *error) {
    const int axes = axes_of(p);
    if (p->op->tag & OJ_POOL_ADAPTIVE) return oj_expect_per_axis(p, OJ_POOL_OUTPUT_SIZE, axes, 0, error);
    return oj_expect_per_axis(p, OJ_POOL_KERNEL_SIZE, axes, 1, error) &&
           oj_expect_per_axis(p, OJ_POOL_STRIDE, axes, 1, error) &&
           oj_expect_per_axis(p, OJ_POOL_PADDING, axes, 0, error) &&
           oj_expect_per_axis(p, OJ_POOL_PADDING_END, axes, 0, error) &&
           (!(p->op->tag & OJ_POOL_MAX) || oj_expect_per_axis(p, OJ_MAX_POOL_DILATION, axes, 1, error));
}

static bool shapes(oj_problem *p, oj_error *error) {
    const int axes = axes_of(p);
    if (!oj_expect_rank(p, OJ_POOL_X, axes + 1, axes + 2, error) || !check_attrs(p, error)) return false;
    oj_desc y = p->in[OJ_POOL_X];
    for (int axis = 0; axis < axes; axis++) {
        int64_t *size = &y.shape[y.rank - axes + axis];
        if (*size == 0)
            return oj_fail(error, "x has shape %s, expected a size of at least 1 on each pooled axis",
                           oj_shape_text(&p->in[OJ_POOL_X]).text);
        if (p->op->tag & OJ_POOL_ADAPTIVE)
            *size = oj_attr_int_at(&p->attrs[OJ_POOL_OUTPUT_SIZE], axis);
        else if (!count_windows(p, axis, size, error))
            return false;
    }
    p->out[OJ_POOL_Y] = y;
    y.dtype = OJ_I64;
    if (p->op->tag & OJ_POOL_MAX) p->out[OJ_POOL_INDICES] = y;
    return true;
}

/* The most elements in a window, or windows over an element. */
static int64_t fan_in_along(const oj_pooling *pool, const oj_pooling_axis *axis) {
    int64_t held = oj_min(axis->kernel, axis->size);
    return oj_max(held,
                  pool->adaptive ? axis->windows / axis->size + 2 : oj_min(axis->kernel, axis->windows));
}

static int64_t fan_in(const oj_problem *p) {
    oj_pooling pool = oj_pooling_of(p);
    return fan_in_along(&pool, &pool.layers) * fan_in_along(&pool, &pool.rows) *
           fan_in_along(&pool, &pool.columns);
}

static double flops(const oj_problem *p) {
    oj_pooling pool = oj_pooling_of(p);
    return fmax((double)oj_count(&p->out[OJ_POOL_Y]) * (double)oj_largest_window(&pool),
                (double)oj_count(&p->in[OJ_POOL_X]));
}

static void draw_windows(oj_problem *p, oj_draw *draw, const int64_t *plane) {
    const int axes = axes_of(p);
    int64_t kernel[3] = {0}, padding[3], padding_end[3];
    bool first_fits_all = true;
    for (int axis = 0; axis < axes; axis++) {
        kernel[axis] = oj_draw_int(draw, 1, oj_min(plane[axis] + 1, oj_draw_chance(draw, 0.8) ? 4 : 300));
        if (oj_draw_chance(draw, 0.1)) kernel[axis] = plane[axis];
        padding[axis] = oj_draw_int(draw, 0, kernel[axis] / 2);
        padding_end[axis] = oj_draw_int(draw, 0, kernel[axis] / 2);
        first_fits_all &= kernel[0] <= plane[axis];
    }
    int count = first_fits_all && oj_draw_chance(draw, 0.4) ? 1 : axes;
    oj_set_ints(p, OJ_POOL_KERNEL_SIZE, count, kernel);
    if (oj_draw_chance(draw, 0.6)) oj_set_ints(p, OJ_POOL_PADDING, count, padding);
    if (oj_draw_chance(draw, 0.15)) oj_set_ints(p, OJ_POOL_PADDING_END, count, padding_end);
    if (oj_draw_chance(draw, 0.7)) oj_draw_per_axis(p, draw, OJ_POOL_STRIDE, axes, 1, 4);
    if ((p->op->tag & OJ_POOL_MAX) && oj_draw_chance(draw, 0.4))
        oj_draw_per_axis(p, draw, OJ_MAX_POOL_DILATION, axes, 1, 3);
}

static void draw_output_size(oj_problem *p, oj_draw *draw, const int64_t *plane) {
    int64_t size[3];
    for (int axis = 0; axis < axes_of(p); axis++)
        size[axis] = oj_draw_int(draw, 1, oj_draw_chance(draw, 0.5) ? 7 : 2 * plane[axis]);
    if (oj_draw_chance(draw, 0.15)) size[0] = size[1] = size[2] = oj_draw_chance(draw, 0.9);
    oj_set_ints(p, OJ_POOL_OUTPUT_SIZE, oj_draw_chance(draw, 0.3) ? 1 : axes_of(p), size);
}

static void draw_call(oj_problem *p, oj_draw *draw) {
    int leading = oj_draw_chance(draw, 0.8) ? 2 : 1;
    const oj_desc *x = oj_draw_tensor(p, draw, leading + axes_of(p), leading + axes_of(p));
    (p->op->tag & OJ_POOL_ADAPTIVE ? draw_output_size : draw_windows)(p, draw, x->shape + leading);
}

#define X_DOC(sizes) "[N, C, " sizes "] or [C, " sizes "]"
#define Y_DOC(sizes) "x's shape, with the number of windows for " sizes
#define HOOKS .shapes = shapes, .fan_in = fan_in, .flops = flops, .draw = draw_call

/* A backward without indices finds the maxima again from x and y. */
#define MAX_TENSORS(sizes)                                                                         \
    OJ_INPUTS({"x", X_DOC(sizes), OJ_KEPT | OJ_HOMOGENEOUS}),                                      \
        OJ_OUTPUTS({"y", Y_DOC(sizes), OJ_KEPT},                                                   \
                   {"indices", "y's shape: the row-major position of each maximum in [" sizes "]", \
                    OJ_KEPT | OJ_INDEX})
#define MEAN_TENSORS(sizes) \
    OJ_INPUTS({"x", X_DOC(sizes), OJ_HOMOGENEOUS | OJ_FACTOR}), OJ_OUTPUTS({"y", Y_DOC(sizes)})

#define WINDOW_ATTRS(...)                                                                              \
    OJ_ATTRS({"kernel_size", "the window's sizes", OJ_ATTR_INTS, .flags = OJ_REQUIRED},                \
             {"stride", "from one window to the next; default: kernel_size", OJ_ATTR_INTS},            \
             {"padding", "before each axis; at most half of kernel_size", OJ_ATTR_INTS, "0"},          \
             {"ceil_mode", "a last window may pass the padding's end, unless it would start beyond x", \
              OJ_ATTR_BOOL, "false"},                                                                  \
             {__VA_ARGS__},                                                                            \
             {"padding_end", "the same after each axis; default: padding", OJ_ATTR_INTS, .flags = OJ_ADDED})
#define OUTPUT_SIZE OJ_ATTRS({"output_size", "the pooled sizes of y", OJ_ATTR_INTS, .flags = OJ_REQUIRED})

#define ADAPTIVE_DOC \
    "Of n windows along an axis of size s, window i covers [floor(i s / n), ceil((i + 1) s / n)). "
#define MEAN_DOC "With `rounds_stages`, backward may round a window's gradient after dividing it."
#define MAX_DOC                                                                                        \
    "A NaN is the maximum of its windows. Among tied elements any index is right, and the gradient "   \
    "must go to the one that the backend named. A backend that gives no indices may share a window's " \
    "gradient among its tied elements in any way that adds up. The gradient at a NaN is unspecified."

#define MAX_POOL(axes, sizes)                                                                         \
    {                                                                                                 \
        .name = "max_pool" #axes "d", .summary = "Maximum of each sliding window",                    \
        .doc = "Along each axis, y[i] is the largest x[i stride - padding + a dilation] for a below " \
               "kernel_size. "                                                                        \
               "Padding is never the maximum, and a window must hold an element of x. " MAX_DOC,      \
        WINDOW_ATTRS("dilation", "from one element of a window to the next", OJ_ATTR_INTS, "1"),      \
        .tag = (axes)*OJ_POOL_AXIS + OJ_POOL_MAX, MAX_TENSORS(sizes), HOOKS                           \
    }

#define AVG_POOL(axes, sizes)                                                                             \
    {                                                                                                     \
        .name = "avg_pool" #axes "d", .summary = "Mean of each sliding window",                           \
        .doc = "Along each axis, y[i] is the sum of x[i stride - padding + a] for a below kernel_size, "  \
               "divided by "                                                                              \
               "the number of terms. What ceil_mode adds beyond the padding is never counted. " MEAN_DOC, \
        WINDOW_ATTRS("count_include_pad", "the padding counts as zeros", OJ_ATTR_BOOL, "true"),           \
        .tag = (axes)*OJ_POOL_AXIS, MEAN_TENSORS(sizes), HOOKS                                            \
    }

#define ADAPTIVE_AVG_POOL(axes, sizes)                                                                    \
    {                                                                                                     \
        .name = "adaptive_avg_pool" #axes "d", .summary = "Mean of each window, for a given output size", \
        .doc = ADAPTIVE_DOC "y is the mean of each window. " MEAN_DOC, OUTPUT_SIZE,                       \
        .tag = (axes)*OJ_POOL_AXIS + OJ_POOL_ADAPTIVE, MEAN_TENSORS(sizes), HOOKS                         \
    }

#define ADAPTIVE_MAX_POOL(axes, sizes)                                                                       \
    {                                                                                                        \
        .name = "adaptive_max_pool" #axes "d", .summary = "Maximum of each window, for a given output size", \
        .doc = ADAPTIVE_DOC MAX_DOC, OUTPUT_SIZE,                                                            \
        .tag = (axes)*OJ_POOL_AXIS + OJ_POOL_ADAPTIVE + OJ_POOL_MAX, MAX_TENSORS(sizes), HOOKS               \
    }

#define IN_EACH_RANK(row) row(1, "W"), row(2, "H, W"), row(3, "D, H, W")

const oj_op oj_ops_pool[] = {IN_EACH_RANK(MAX_POOL),
                             IN_EACH_RANK(AVG_POOL),
                             IN_EACH_RANK(ADAPTIVE_AVG_POOL),
                             IN_EACH_RANK(ADAPTIVE_MAX_POOL),
                             {0}};
