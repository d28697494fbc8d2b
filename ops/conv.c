#include "ops/conv.h"

#include "ops/draw.h"
#include "ops/rules.h"

#include <inttypes.h>

enum { X = OJ_CONV_X, WEIGHT = OJ_CONV_WEIGHT, BIAS = OJ_CONV_BIAS };

static const char *const modes[] = {"zeros", "reflect", "replicate", "circular", NULL};
static const char *const axis_names[] = {"height", "width"};

static bool is_transposed(const oj_problem *p) {
    return p->op->tag == OJ_CONV_TRANSPOSE2D;
}

static oj_conv_mode mode_of(const oj_problem *p) {
    return is_transposed(p) ? OJ_CONV_ZEROS : (oj_conv_mode)oj_int(p, OJ_CONV_EDGE);
}

static int64_t spatial_size(const oj_desc *desc, int axis) {
    return desc->shape[desc->rank - 2 + axis];
}

/* Without the sizes of the image and the response. */
static oj_conv_axis window_of(const oj_problem *p, int axis) {
    return (oj_conv_axis){.taps = spatial_size(&p->in[WEIGHT], axis),
                          .stride = oj_attr_int_at(&p->attrs[OJ_CONV_STRIDE], axis),
                          .padding = oj_attr_int_at(&p->attrs[OJ_CONV_PADDING], axis),
                          .dilation = oj_attr_int_at(&p->attrs[OJ_CONV_DILATION], axis)};
}

static oj_conv_axis axis_of(const oj_problem *p, int axis) {
    oj_conv_axis a = window_of(p, axis);
    a.image = spatial_size(is_transposed(p) ? &p->out[0] : &p->in[X], axis);
    a.response = spatial_size(is_transposed(p) ? &p->in[X] : &p->out[0], axis);
    return a;
}

oj_conv oj_conv_of(const oj_problem *p) {
    const oj_desc *weight = &p->in[WEIGHT];
    int64_t groups = oj_int(p, OJ_CONV_GROUPS);
    oj_conv_axis h = axis_of(p, 0), w = axis_of(p, 1);
    bool padded = h.padding > 0 || w.padding > 0;
    return (oj_conv){.batch = p->in[X].rank == 4 ? p->in[X].shape[0] : 1,
                     .groups = groups,
                     .channels = weight->shape[1],
                     .filters = weight->shape[0] / groups,
                     .h = h,
                     .w = w,
                     .pixels = h.image * w.image,
                     .positions = h.response * w.response,
                     .taps = h.taps * w.taps,
                     .mode = padded ? mode_of(p) : OJ_CONV_ZEROS,
                     .transposed = is_transposed(p)};
}

oj_conv oj_conv_padded(const oj_conv *conv) {
    oj_conv padded = *conv;
    padded.h.image += 2 * conv->h.padding;
    padded.w.image += 2 * conv->w.padding;
    padded.h.padding = padded.w.padding = 0;
    padded.pixels = padded.h.image * padded.w.image;
    padded.mode = OJ_CONV_ZEROS;
    return padded;
}

static bool check_padding(oj_conv_mode mode, const oj_conv_axis *a, const char *name, oj_error *error) {
    if (mode == OJ_CONV_ZEROS) return true;
    if (a->image == 0)
        return oj_fail(error, "x has %s 0, expected at least 1 for %s padding", name, modes[mode]);
    int64_t most = mode == OJ_CONV_REFLECT ? a->image - 1 : a->image;
    return mode == OJ_CONV_REPLICATE || a->padding <= most ||
           oj_fail(error,
                   "padding is %" PRId64 ", expected at most %" PRId64 " (%s, and x has %s %" PRId64 ")",
                   a->padding, most, modes[mode], name, a->image);
}

static bool response_size(const oj_problem *p, int axis, int64_t *size, oj_error *error) {
    oj_conv_axis a = window_of(p, axis);
    a.image = spatial_size(&p->in[X], axis);
    if (!check_padding(mode_of(p), &a, axis_names[axis], error)) return false;
    int64_t padded = a.image + 2 * a.padding;
    if (oj_conv_span(&a) > padded)
        return oj_fail(error,
                       "the dilated kernel has %s %" PRId64 ", expected at most %" PRId64 " (the padded x)",
                       axis_names[axis], oj_conv_span(&a), padded);
    *size = (padded - oj_conv_span(&a)) / a.stride + 1;
    return true;
}

static bool image_size(const oj_problem *p, int axis, int64_t *size, oj_error *error) {
    oj_conv_axis a = window_of(p, axis);
    int64_t extra = oj_attr_int_at(&p->attrs[OJ_CONV_EDGE], axis), response = spatial_size(&p->in[X], axis);
    if (extra >= oj_max(a.stride, a.dilation))
        return oj_fail(error,
                       "output_padding is %" PRId64 ", expected less than the stride (%" PRId64
                       ") or the dilation (%" PRId64 ")",
                       extra, a.stride, a.dilation);
    if (response == 0) return oj_fail(error, "x has %s 0, expected at least 1", axis_names[axis]);
    if (response - 1 > OJ_MAX_ELEMENTS / a.stride)
        return oj_fail(error, "y would have a %s of more than 2^40", axis_names[axis]);
    *size = (response - 1) * a.stride + oj_conv_span(&a) + extra - 2 * a.padding;
    return *size > 0 ||
           oj_fail(error, "y would have %s %" PRId64 ", expected at least 1 (padding is %" PRId64 ")",
                   axis_names[axis], *size, a.padding);
}

static bool check_window(const oj_problem *p, int axis, oj_error *error) {
    oj_conv_axis a = window_of(p, axis);
    if (a.taps == 0) return oj_fail(error, "weight has %s 0, expected at least 1", axis_names[axis]);
    return a.taps - 1 <= OJ_MAX_ELEMENTS / a.dilation ||
           oj_fail(error, "the dilated kernel has a %s of more than 2^40", axis_names[axis]);
}

/* Sets the number of y's channels. */
static bool check_channels(const oj_problem *p, int64_t *outputs, oj_error *error) {
    const int64_t *weight = p->in[WEIGHT].shape;
    int64_t groups = oj_int(p, OJ_CONV_GROUPS), inputs = p->in[X].shape[p->in[X].rank - 3];
    if (inputs % groups != 0)
        return oj_fail(error, "x has %" PRId64 " channels, expected a multiple of groups (%" PRId64 ")",
                       inputs, groups);
    int64_t found = weight[is_transposed(p) ? 0 : 1], expected = is_transposed(p) ? inputs : inputs / groups;
    if (found != expected)
        return oj_fail(error,
                       "weight has %" PRId64 " input channels, expected %" PRId64 " (x has %" PRId64
                       ", groups is %" PRId64 ")",
                       found, expected, inputs, groups);
    if (weight[0] % groups != 0)
        return oj_fail(error,
                       "weight has %" PRId64 " output channels, expected a multiple of groups (%" PRId64 ")",
                       weight[0], groups);
    if (weight[1] > OJ_MAX_ELEMENTS / groups) return oj_fail(error, "y would have more than 2^40 channels");
    *outputs = is_transposed(p) ? weight[1] * groups : weight[0];
    return oj_expect_shape(p, BIAS, 1, outputs, "the channels of y", error);
}

/* Padding other than zeros is a tensor in its own right. */
static bool check_padded_size(const oj_problem *p, oj_error *error) {
    oj_desc padded = p->in[X];
    for (int axis = 0; axis < 2; axis++)
        padded.shape[padded.rank - 2 + axis] += 2 * window_of(p, axis).padding;
    return mode_of(p) == OJ_CONV_ZEROS || oj_shape_fits(&padded) ||
           oj_fail(error, "the padded x would have shape %s, expected at most 2^40 elements",
                   oj_shape_text(&padded).text);
}

static bool shapes(oj_problem *p, oj_error *error) {
    if (!oj_expect_rank(p, X, 3, 4, error) || !oj_expect_rank(p, WEIGHT, 4, 4, error) ||
        !oj_expect_per_axis(p, OJ_CONV_STRIDE, 2, 1, error) ||
        !oj_expect_per_axis(p, OJ_CONV_PADDING, 2, 0, error) ||
        !oj_expect_per_axis(p, OJ_CONV_DILATION, 2, 1, error) ||
        !oj_expect_per_axis(p, OJ_CONV_GROUPS, 1, 1, error) ||
        (is_transposed(p) && !oj_expect_per_axis(p, OJ_CONV_EDGE, 2, 0, error)))
        return false;
    p->out[0] = p->in[X];
    int64_t *item = p->out[0].shape + p->out[0].rank - 3;
    if (!check_channels(p, &item[0], error)) return false;
    for (int axis = 0; axis < 2; axis++)
        if (!check_window(p, axis, error) ||
            !(is_transposed(p) ? image_size : response_size)(p, axis, &item[1 + axis], error))
            return false;
    return check_padded_size(p, error);
}

/* At how many places of the padded axis one element can be seen. */
static double most_copies(oj_conv_mode mode, const oj_conv_axis *a) {
    double padding = (double)a->padding;
    return mode == OJ_CONV_ZEROS ? 1 : 1 + 2 * (mode == OJ_CONV_REPLICATE ? padding : fmin(padding, 1));
}

static int64_t fan_in(const oj_problem *p) {
    oj_conv c = oj_conv_of(p);
    double copies = most_copies(c.mode, &c.h) * most_copies(c.mode, &c.w);
    double into_image = fmin(copies, (double)c.positions) * (double)(c.filters * c.taps);
    int64_t into_channel = c.batch * oj_max(c.positions, c.transposed ? c.pixels : 0);
    return oj_max(oj_max(c.channels * c.taps, (int64_t)fmin(into_image, 0x1p62)) + 1, into_channel);
}

static double flops(const oj_problem *p) {
    oj_conv c = oj_conv_of(p);
    double products = (double)(c.batch * c.positions) * (double)oj_count(&p->in[WEIGHT]);
    return fmax(2 * products, (double)oj_count(&p->out[0]));
}

static void draw_problem(oj_problem *p, oj_draw *draw) {
    enum { BATCH, INPUTS, OUTPUTS, HEIGHT, WIDTH, GROUPS, SIZES };
    static const double usual_taps[] = {1, 1, 2, 3, 3, 3, 4, 5, 7};
    int64_t sizes[SIZES] = {[GROUPS] = 1}, taps[2];
    oj_draw_sizes(draw, oj_draw_chance(draw, 0.4) ? SIZES : GROUPS, sizes);
    int64_t groups = oj_max(sizes[GROUPS], 1), inputs = groups * sizes[INPUTS],
            outputs = groups * sizes[OUTPUTS];
    for (int axis = 0; axis < 2; axis++)
        taps[axis] = (int64_t)oj_draw_among(draw, OJ_LENGTH(usual_taps), usual_taps);
    if (oj_draw_chance(draw, 0.5)) taps[1] = taps[0];

    oj_set_int(p, OJ_CONV_GROUPS, groups);
    if (oj_draw_chance(draw, 0.5)) oj_draw_per_axis(p, draw, OJ_CONV_STRIDE, 2, 1, 4);
    if (oj_draw_chance(draw, 0.7)) oj_draw_per_axis(p, draw, OJ_CONV_PADDING, 2, 0, 4);
    if (oj_draw_chance(draw, 0.3)) oj_draw_per_axis(p, draw, OJ_CONV_DILATION, 2, 1, 3);
    if (is_transposed(p) && oj_draw_chance(draw, 0.6)) oj_draw_per_axis(p, draw, OJ_CONV_EDGE, 2, 0, 2);

    int unbatched = oj_draw_chance(draw, 0.1);
    int64_t x[] = {sizes[BATCH], inputs, sizes[HEIGHT], sizes[WIDTH]};
    int64_t weight[] = {is_transposed(p) ? inputs : outputs, sizes[is_transposed(p) ? OUTPUTS : INPUTS],
                        taps[0], taps[1]};
    oj_draw_input(p, draw, X, 4 - unbatched, x + unbatched);
    oj_draw_input(p, draw, WEIGHT, 4, weight);
    oj_draw_input(p, draw, BIAS, 1, &outputs);
}

enum { FACTOR = OJ_KEPT | OJ_HOMOGENEOUS | OJ_FACTOR, ADDEND = OJ_OPTIONAL | OJ_ADDEND | OJ_FACTOR };

#define EDGES                                                                                              \
    "A sum that can overflow in some order is unspecified. So is one in which an infinity or a NaN meets " \
    "a zero of the padding or between strides, since a kernel may multiply by that zero or skip it. With " \
    "`transform`, every element's bound grows with the largest magnitudes of both factors, and one "       \
    "infinity or NaN makes the whole result unspecified. With `rounds_stages`, the sum may be rounded "    \
    "before the bias is added"

const oj_op oj_ops_conv[] = {
    {
        .name = "conv2d",
        .summary = "2-D cross-correlation",
        .doc =
            "y[n, o, i, j] is bias[o] plus the sum over c, s and t of weight[o, c, s, t] times the padded x "
            "at channel c of o's group, row i * stride + s * dilation and column j * stride + t * dilation. "
            "The dilated kernel must fit in the padded x. Reflection needs a padding below the size of x, "
            "and circular padding at most that size. " EDGES
            ", and the gradient of the padded x before it is gathered into that of x.",
        OJ_INPUTS({"x", "[N, C, H, W] or [C, H, W]", FACTOR}, {"weight", "[O, C / groups, kH, kW]", FACTOR},
                  {"bias", "[O]", ADDEND}),
        OJ_OUTPUTS({"y", "[N, O, oH, oW], with oH = (H + 2 padding - dilation (kH - 1) - 1) / stride + 1"}),
        OJ_ATTRS({"stride", "The step between windows, for both axes or for each", OJ_ATTR_INTS, "1"},
                 {"padding", "What is added on both sides of an axis", OJ_ATTR_INTS, "0"},
                 {"dilation", "The step between a window's taps", OJ_ATTR_INTS, "1"},
                 {"groups", "The number of independent blocks of channels", OJ_ATTR_INT, "1"},
                 {"padding_mode", "What the padding holds", OJ_ATTR_ENUM, "zeros", modes}),
        .tag = OJ_CONV2D,
        .shapes = shapes,
        .fan_in = fan_in,
        .flops = flops,
        .draw = draw_problem,
    },
    {
        .name = "conv_transpose2d",
        .summary = "The adjoint of conv2d",
        .doc =
            "y starts as the bias. Each x[n, c, i, j] * weight[c, o, s, t] is added at channel o of c's "
            "group, row i * stride + s * dilation - padding and column j * stride + t * dilation - padding, "
            "where y has that place. " EDGES ".",
        OJ_INPUTS({"x", "[N, C, H, W] or [C, H, W]", FACTOR}, {"weight", "[C, O / groups, kH, kW]", FACTOR},
                  {"bias", "[O]", ADDEND}),
        OJ_OUTPUTS({"y", "[N, O, oH, oW], with oH = (H - 1) stride - 2 padding + dilation (kH - 1) + "
                         "output_padding + 1"}),
        OJ_ATTRS({"stride", "The step between windows of y, for both axes or for each", OJ_ATTR_INTS, "1"},
                 {"padding", "What is cut from both sides of an axis of y", OJ_ATTR_INTS, "0"},
                 {"dilation", "The step between a window's taps", OJ_ATTR_INTS, "1"},
                 {"groups", "The number of independent blocks of channels", OJ_ATTR_INT, "1"},
                 {"output_padding",
                  "What is added at the end of an axis of y; below the stride or the dilation", OJ_ATTR_INTS,
                  "0"}),
        .tag = OJ_CONV_TRANSPOSE2D,
        .shapes = shapes,
        .fan_in = fan_in,
        .flops = flops,
        .draw = draw_problem,
    },
    {0},
};
