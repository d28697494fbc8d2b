#include "ops/pool.h"

#include "ops/draw.h"
#include "ops/rules.h"

#include <inttypes.h>

enum { SHORT_AXIS = 1 << 29 };

static int64_t extent_of(const oj_pooling_axis *axis) {
    return axis->dilation * (axis->kernel - 1) + 1;
}

/* `windows` is left for the caller. */
static oj_pooling_axis plain_axis(const oj_problem *p, int axis) {
    const oj_desc *x = &p->in[OJ_POOL_X];
    const oj_attr *attrs = p->attrs;
    int stride = attrs[OJ_POOL_STRIDE].is_set ? OJ_POOL_STRIDE : OJ_POOL_KERNEL_SIZE;
    return (oj_pooling_axis){
        .size = x->shape[x->rank - 2 + axis],
        .kernel = oj_attr_int_at(&attrs[OJ_POOL_KERNEL_SIZE], axis),
        .stride = oj_attr_int_at(&attrs[stride], axis),
        .padding = oj_attr_int_at(&attrs[OJ_POOL_PADDING], axis),
        .dilation = p->op->tag & OJ_POOL_MAX ? oj_attr_int_at(&attrs[OJ_MAX_POOL_DILATION], axis) : 1};
}

static oj_pooling_axis axis_of(const oj_problem *p, int axis) {
    const oj_desc *x = &p->in[OJ_POOL_X];
    int64_t size = x->shape[x->rank - 2 + axis], windows = p->out[OJ_POOL_Y].shape[x->rank - 2 + axis];
    if (p->op->tag & OJ_POOL_ADAPTIVE) {
        int64_t parts = oj_max(windows, 1), kernel = oj_ceil_div(size, parts) + (size % parts != 0);
        return (oj_pooling_axis){size, windows, oj_min(kernel, size), 1, 0, 1};
    }
    oj_pooling_axis plain = plain_axis(p, axis);
    plain.windows = windows;
    return plain;
}

oj_pooling oj_pooling_of(const oj_problem *p) {
    const oj_desc *x = &p->in[OJ_POOL_X];
    return (oj_pooling){.planes = oj_span(x, 0, x->rank - 2),
                        .rows = axis_of(p, 0),
                        .columns = axis_of(p, 1),
                        .takes_max = p->op->tag & OJ_POOL_MAX,
                        .adaptive = p->op->tag & OJ_POOL_ADAPTIVE,
                        .counts_padding = p->op->tag == 0 && oj_flag(p, OJ_AVG_POOL_COUNT_INCLUDE_PAD)};
}

static bool is_one_window(const oj_pooling_axis *axis) {
    return axis->windows == 1 && axis->kernel == axis->size && axis->padding == 0 && axis->dilation == 1;
}

oj_pooling oj_pooling_flattened(const oj_problem *p) {
    oj_pooling pool = oj_pooling_of(p);
    int64_t area = pool.rows.size * pool.columns.size;
    if (is_one_window(&pool.rows) && is_one_window(&pool.columns) && area <= SHORT_AXIS) {
        pool.rows = (oj_pooling_axis){1, 1, 1, 1, 0, 1};
        pool.columns = (oj_pooling_axis){area, 1, area, area, 0, 1};
        pool.adaptive = false;
    }
    return pool;
}

static bool is_short(const oj_pooling_axis *axis) {
    return oj_max(oj_max(axis->size, axis->windows), oj_max(axis->stride, axis->dilation)) <= SHORT_AXIS &&
           extent_of(axis) <= SHORT_AXIS;
}

bool oj_pooling_has_short_axes(const oj_pooling *pool) {
    return is_short(&pool->rows) && is_short(&pool->columns);
}

/* Only a window that starts in the padding can step over all of x. */
static bool every_window_meets_x(const oj_pooling_axis *a, int64_t windows) {
    for (int64_t i = 0; a->dilation > a->size && i < windows && i * a->stride < a->padding; i++)
        if ((a->dilation - (a->padding - i * a->stride) % a->dilation) % a->dilation >= a->size) return false;
    return true;
}

static bool count_windows(const oj_problem *p, int axis, int64_t *windows, oj_error *error) {
    oj_pooling_axis a = plain_axis(p, axis);
    const char *name = axis == 0 ? "height" : "width";
    if (a.padding > a.kernel / 2)
        return oj_fail(error, "padding is %" PRId64 ", expected at most %" PRId64 " (half of kernel_size)",
                       a.padding, a.kernel / 2);
    int64_t padded = a.size + 2 * a.padding;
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
    if (p->op->tag & OJ_POOL_ADAPTIVE) return oj_expect_per_axis(p, OJ_POOL_OUTPUT_SIZE, 2, 0, error);
    return oj_expect_per_axis(p, OJ_POOL_KERNEL_SIZE, 2, 1, error) &&
           oj_expect_per_axis(p, OJ_POOL_STRIDE, 2, 1, error) &&
           oj_expect_per_axis(p, OJ_POOL_PADDING, 2, 0, error) &&
           (!(p->op->tag & OJ_POOL_MAX) || oj_expect_per_axis(p, OJ_MAX_POOL_DILATION, 2, 1, error));
}

static bool shapes(oj_problem *p, oj_error *error) {
    if (!oj_expect_rank(p, OJ_POOL_X, 3, 4, error) || !check_attrs(p, error)) return false;
    oj_desc y = p->in[OJ_POOL_X];
    for (int axis = 0; axis < 2; axis++) {
        int64_t *size = &y.shape[y.rank - 2 + axis];
        if (*size == 0)
            return oj_fail(error, "x has shape %s, expected a height and a width of at least 1",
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
    return fan_in_along(&pool, &pool.rows) * fan_in_along(&pool, &pool.columns);
}

static double flops(const oj_problem *p) {
    oj_pooling pool = oj_pooling_of(p);
    double window = (double)oj_min(pool.rows.kernel, pool.rows.size) *
                    (double)oj_min(pool.columns.kernel, pool.columns.size);
    return fmax((double)oj_count(&p->out[OJ_POOL_Y]) * window, (double)oj_count(&p->in[OJ_POOL_X]));
}

static void draw_windows(oj_problem *p, oj_draw *draw, const int64_t *plane) {
    int64_t kernel[2], padding[2];
    for (int axis = 0; axis < 2; axis++) {
        kernel[axis] = oj_draw_int(draw, 1, oj_min(plane[axis] + 1, oj_draw_chance(draw, 0.8) ? 4 : 300));
        if (oj_draw_chance(draw, 0.1)) kernel[axis] = plane[axis];
        padding[axis] = oj_draw_int(draw, 0, kernel[axis] / 2);
    }
    int count = kernel[0] <= plane[1] && oj_draw_chance(draw, 0.4) ? 1 : 2;
    oj_set_ints(p, OJ_POOL_KERNEL_SIZE, count, kernel);
    if (oj_draw_chance(draw, 0.6)) oj_set_ints(p, OJ_POOL_PADDING, count, padding);
    if (oj_draw_chance(draw, 0.7)) oj_draw_per_axis(p, draw, OJ_POOL_STRIDE, 2, 1, 4);
    if ((p->op->tag & OJ_POOL_MAX) && oj_draw_chance(draw, 0.4))
        oj_draw_per_axis(p, draw, OJ_MAX_POOL_DILATION, 2, 1, 3);
}

static void draw_output_size(oj_problem *p, oj_draw *draw, const int64_t *plane) {
    int64_t size[2];
    for (int axis = 0; axis < 2; axis++)
        size[axis] = oj_draw_int(draw, 1, oj_draw_chance(draw, 0.5) ? 7 : 2 * plane[axis]);
    if (oj_draw_chance(draw, 0.15)) size[0] = size[1] = oj_draw_chance(draw, 0.9);
    oj_set_ints(p, OJ_POOL_OUTPUT_SIZE, oj_draw_chance(draw, 0.3) ? 1 : 2, size);
}

static void draw_call(oj_problem *p, oj_draw *draw) {
    int64_t shape[4];
    int rank = oj_draw_chance(draw, 0.8) ? 4 : 3;
    oj_draw_sizes(draw, rank, shape);
    oj_draw_input(p, draw, OJ_POOL_X, rank, shape);
    (p->op->tag & OJ_POOL_ADAPTIVE ? draw_output_size : draw_windows)(p, draw, shape + rank - 2);
}

#define X_DOC "[N, C, H, W] or [C, H, W]"
#define Y_DOC "x's shape, with the number of windows for H and W"
#define HOOKS .shapes = shapes, .fan_in = fan_in, .flops = flops, .draw = draw_call

/* A backward without indices finds the maxima again from x and y. */
#define MAX_TENSORS                                    \
    OJ_INPUTS({"x", X_DOC, OJ_KEPT | OJ_HOMOGENEOUS}), \
        OJ_OUTPUTS({"y", Y_DOC, OJ_KEPT},              \
                   {"indices", "y's shape: row * W + column of each maximum", OJ_KEPT | OJ_INDEX})
#define MEAN_TENSORS OJ_INPUTS({"x", X_DOC, OJ_HOMOGENEOUS | OJ_FACTOR}), OJ_OUTPUTS({"y", Y_DOC})

#define WINDOW_ATTRS                                                                             \
    {"kernel_size", "the window's height and width", OJ_ATTR_INTS, .flags = OJ_REQUIRED},        \
        {"stride", "from one window to the next; default: kernel_size", OJ_ATTR_INTS},           \
        {"padding", "on both sides; at most half of kernel_size", OJ_ATTR_INTS, "0"}, {          \
        "ceil_mode", "a last window may pass the padding's end, unless it would start beyond x", \
            OJ_ATTR_BOOL, "false"                                                                \
    }
#define OUTPUT_SIZE \
    { "output_size", "the height and width of y", OJ_ATTR_INTS, .flags = OJ_REQUIRED }

#define ADAPTIVE_DOC \
    "Of n windows along an axis of size s, window i covers [floor(i s / n), ceil((i + 1) s / n)). "
#define MEAN_DOC "With `rounds_stages`, backward may round a window's gradient after dividing it."
#define MAX_DOC                                                                                        \
    "A NaN is the maximum of its windows. Among tied elements any index is right, and the gradient "   \
    "must go to the one that the backend named. A backend that gives no indices may share a window's " \
    "gradient among its tied elements in any way that adds up. The gradient at a NaN is unspecified."

const oj_op oj_ops_pool[] = {
    {.name = "max_pool2d",
     .summary = "Maximum of each sliding window",
     .doc = "y[i, j] is the largest x[i stride - padding + a dilation, j stride - padding + b dilation] "
            "for a and b below kernel_size. Padding is never the maximum, and a window must hold an "
            "element of x. " MAX_DOC,
     OJ_ATTRS(WINDOW_ATTRS, {"dilation", "from one element of a window to the next", OJ_ATTR_INTS, "1"}),
     .tag = OJ_POOL_MAX,
     MAX_TENSORS,
     HOOKS},
    {.name = "avg_pool2d",
     .summary = "Mean of each sliding window",
     .doc = "y[i, j] is the sum of x[i stride - padding + a, j stride - padding + b] for a and b below "
            "kernel_size, divided by the number of terms. What ceil_mode adds beyond the padding is "
            "never counted. " MEAN_DOC,
     OJ_ATTRS(WINDOW_ATTRS, {"count_include_pad", "the padding counts as zeros", OJ_ATTR_BOOL, "true"}),
     MEAN_TENSORS,
     HOOKS},
    {.name = "adaptive_avg_pool2d",
     .summary = "Mean of each window, for a given output size",
     .doc = ADAPTIVE_DOC "y is the mean of each window. " MEAN_DOC,
     OJ_ATTRS(OUTPUT_SIZE),
     .tag = OJ_POOL_ADAPTIVE,
     MEAN_TENSORS,
     HOOKS},
    {.name = "adaptive_max_pool2d",
     .summary = "Maximum of each window, for a given output size",
     .doc = ADAPTIVE_DOC MAX_DOC,
     OJ_ATTRS(OUTPUT_SIZE),
     .tag = OJ_POOL_ADAPTIVE | OJ_POOL_MAX,
     MAX_TENSORS,
     HOOKS},
    {0},
};
