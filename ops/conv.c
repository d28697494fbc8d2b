#include "ops/conv.h"

#include "ops/draw.h"
#include "ops/rules.h"

#include <inttypes.h>

enum { X = OJ_CONV_X, WEIGHT = OJ_CONV_WEIGHT, BIAS = OJ_CONV_BIAS };

static const char *const modes[] = {"zeros", "reflect", "replicate", "circular", NULL};
static const char *const axis_names[] = {"depth", "height", "width"};

static bool is_transposed(const oj_problem *p) {
    return p->op->tag & OJ_CONV_TRANSPOSED;
}

static int axes_of(const oj_problem *p) {
    return p->op->tag & ~OJ_CONV_TRANSPOSED;
}

static const char *axis_name(const oj_problem *p, int axis) {
    return axis_names[OJ_CONV_AXES - axes_of(p) + axis];
}

static oj_conv_mode mode_of(const oj_problem *p) {
    return is_transposed(p) ? OJ_CONV_ZEROS : (oj_conv_mode)oj_int(p, OJ_CONV_EDGE);
}

static int64_t spatial_size(const oj_problem *p, const oj_desc *desc, int axis) {
    return desc->shape[desc->rank - axes_of(p) + axis];
}

/* Without the sizes of the image and the response. */
static oj_conv_axis window_of(const oj_problem *p, int axis) {
    int end = p->attrs[OJ_CONV_PADDING_END].is_set ? OJ_CONV_PADDING_END : OJ_CONV_PADDING;
    return (oj_conv_axis){.taps = spatial_size(p, &p->in[WEIGHT], axis),
                          .stride = oj_attr_int_at(&p->attrs[OJ_CONV_STRIDE], axis),
                          .padding = oj_attr_int_at(&p->attrs[OJ_CONV_PADDING], axis),
                          .dilation = oj_attr_int_at(&p->attrs[OJ_CONV_DILATION], axis),
                          .padding_end = oj_attr_int_at(&p->attrs[end], axis)};
}

static oj_conv_axis axis_from_end(const oj_problem *p, int from_end) {
    int axis = axes_of(p) - from_end;
    if (axis < 0) return (oj_conv_axis){1, 1, 1, .stride = 1, .dilation = 1};
    oj_conv_axis a = window_of(p, axis);
    a.image = spatial_size(p, is_transposed(p) ? &p->out[0] : &p->in[X], axis);
    a.response = spatial_size(p, is_transposed(p) ? &p->in[X] : &p->out[0], axis);
    return a;
}

static int64_t widest_padding(const oj_conv_axis *a) {
    return oj_max(a->padding, a->padding_end);
}

oj_conv oj_conv_of(const oj_problem *p) {
    const oj_desc *weight = &p->in[WEIGHT];
    int64_t groups = oj_int(p, OJ_CONV_GROUPS);
    oj_conv_axis d = axis_from_end(p, 3), h = axis_from_end(p, 2), w = axis_from_end(p, 1);
    bool padded = widest_padding(&d) + widest_padding(&h) + widest_padding(&w) > 0;
    return (oj_conv){.batch = p->in[X].rank == weight->rank ? p->in[X].shape[0] : 1,
                     .groups = groups,
                     .channels = weight->shape[1],
                     .filters = weight->shape[0] / groups,
                     .d = d,
                     .h = h,
                     .w = w,
                     .pixels = d.image * h.image * w.image,
                     .positions = d.response * h.response * w.response,
                     .taps = d.taps * h.taps * w.taps,
                     .mode = padded ? mode_of(p) : OJ_CONV_ZEROS,
                     .transposed = is_transposed(p),
                     .axes = axes_of(p)};
}

static oj_conv_axis padded_axis(oj_conv_axis a) {
    a.image = oj_conv_padded_size(&a);
    a.padding = a.padding_end = 0;
    return a;
}

oj_conv oj_conv_padded(const oj_conv *conv) {
    oj_conv padded = *conv;
    padded.d = padded_axis(conv->d);
    padded.h = padded_axis(conv->h);
    padded.w = padded_axis(conv->w);
    padded.pixels = padded.d.image * padded.h.image * padded.w.image;
    padded.mode = OJ_CONV_ZEROS;
    return padded;
}

static bool check_padding(oj_conv_mode mode, const oj_conv_axis *a, const char *name, oj_error *error) {
    if (mode == OJ_CONV_ZEROS) return true;
    if (a->image == 0)
        return oj_fail(error, "x has %s 0, expected at least 1 for %s padding", name, modes[mode]);
    int64_t most = mode == OJ_CONV_REFLECT ? a->image - 1 : a->image;
    return mode == OJ_CONV_REPLICATE || widest_padding(a) <= most ||
           oj_fail(error, "%s is %" PRId64 ", expected at most %" PRId64 " (%s, and x has %s %" PRId64 ")",
                   a->padding_end > a->padding ? "padding_end" : "padding", widest_padding(a), most,
                   modes[mode], name, a->image);
}

static bool response_size(const oj_problem *p, int axis, int64_t *size, oj_error *error) {
    oj_conv_axis a = window_of(p, axis);
    a.image = spatial_size(p, &p->in[X], axis);
    if (!check_padding(mode_of(p), &a, axis_name(p, axis), error)) return false;
    int64_t padded = oj_conv_padded_size(&a);
    if (oj_conv_span(&a) > padded)
        return oj_fail(error,
                       "the dilated kernel has %s %" PRId64 ", expected at most %" PRId64 " (the padded x)",
                       axis_name(p, axis), oj_conv_span(&a), padded);
    *size = (padded - oj_conv_span(&a)) / a.stride + 1;
    return true;
}

static bool image_size(const oj_problem *p, int axis, int64_t *size, oj_error *error) {
    oj_conv_axis a = window_of(p, axis);
    int64_t extra = oj_attr_int_at(&p->attrs[OJ_CONV_EDGE], axis),
            response = spatial_size(p, &p->in[X], axis);
    if (extra >= oj_max(a.stride, a.dilation))
        return oj_fail(error,
                       "output_padding is %" PRId64 ", expected less than the stride (%" PRId64
                       ") or the dilation (%" PRId64 ")",
                       extra, a.stride, a.dilation);
    if (response == 0) return oj_fail(error, "x has %s 0, expected at least 1", axis_name(p, axis));
    if (response - 1 > OJ_MAX_ELEMENTS / a.stride)
        return oj_fail(error, "y would have a %s of more than 2^40", axis_name(p, axis));
    *size = (response - 1) * a.stride + oj_conv_span(&a) + extra - a.padding - a.padding_end;
    return *size > 0 ||
           oj_fail(error, "y would have %s %" PRId64 ", expected at least 1 (padding is %" PRId64 ")",
                   axis_name(p, axis), *size, widest_padding(&a));
}

static bool check_window(const oj_problem *p, int axis, oj_error *error) {
    oj_conv_axis a = window_of(p, axis);
    if (a.taps == 0) return oj_fail(error, "weight has %s 0, expected at least 1", axis_name(p, axis));
    return a.taps - 1 <= OJ_MAX_ELEMENTS / a.dilation ||
           oj_fail(error, "the dilated kernel has a %s of more than 2^40", axis_name(p, axis));
}

/* Sets the number of y's channels. */
static bool check_channels(const oj_problem *p, int64_t *outputs, oj_error *error) {
    const int64_t *weight = p->in[WEIGHT].shape;
    int64_t groups = oj_int(p, OJ_CONV_GROUPS), inputs = p->in[X].shape[p->in[X].rank - axes_of(p) - 1];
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
    for (int axis = 0; axis < axes_of(p); axis++)
        padded.shape[padded.rank - axes_of(p) + axis] +=
            window_of(p, axis).padding + window_of(p, axis).padding_end;
    return mode_of(p) == OJ_CONV_ZEROS || oj_shape_fits(&padded) ||
           oj_fail(error, "the padded x would have shape %s, expected at most 2^40 elements",
                   oj_shape_text(&padded).text);
}

static bool shapes(oj_problem *p, oj_error *error) {
    int axes = axes_of(p);
    if (!oj_expect_rank(p, X, axes + 1, axes + 2, error) ||
        !oj_expect_rank(p, WEIGHT, axes + 2, axes + 2, error) ||
        !oj_expect_per_axis(p, OJ_CONV_STRIDE, axes, 1, error) ||
        !oj_expect_per_axis(p, OJ_CONV_PADDING, axes, 0, error) ||
        !oj_expect_per_axis(p, OJ_CONV_PADDING_END, axes, 0, error) ||
        !oj_expect_per_axis(p, OJ_CONV_DILATION, axes, 1, error) ||
        !oj_expect_per_axis(p, OJ_CONV_GROUPS, 1, 1, error) ||
        (is_transposed(p) && !oj_expect_per_axis(p, OJ_CONV_EDGE, axes, 0, error)))
        return false;
    p->out[0] = p->in[X];
    int64_t *item = p->out[0].shape + p->out[0].rank - axes - 1;
    if (!check_channels(p, &item[0], error)) return false;
    for (int axis = 0; axis < axes; axis++)
        if (!check_window(p, axis, error) ||
            !(is_transposed(p) ? image_size : response_size)(p, axis, &item[1 + axis], error))
            return false;
    return check_padded_size(p, error);
}

/* At how many places of the padded axis one element can be seen. */
static double most_copies(oj_conv_mode mode, const oj_conv_axis *a) {
    double padding = (double)widest_padding(a);
    return mode == OJ_CONV_ZEROS ? 1 : 1 + 2 * (mode == OJ_CONV_REPLICATE ? padding : fmin(padding, 1));
}

static int64_t fan_in(const oj_problem *p) {
    oj_conv c = oj_conv_of(p);
    double copies = most_copies(c.mode, &c.d) * most_copies(c.mode, &c.h) * most_copies(c.mode, &c.w);
    double into_image = fmin(copies, (double)c.positions) * (double)(c.filters * c.taps);
    int64_t into_channel = c.batch * oj_max(c.positions, c.transposed ? c.pixels : 0);
    return oj_max(oj_max(c.channels * c.taps, (int64_t)fmin(into_image, 0x1p62)) + 1, into_channel);
}

static double flops(const oj_problem *p) {
    oj_conv c = oj_conv_of(p);
    double products = (double)(c.batch * c.positions) * (double)oj_count(&p->in[WEIGHT]);
    return fmax(2 * products, (double)oj_count(&p->out[0]));
}

static void draw_attributes(oj_problem *p, oj_draw *draw) {
    int axes = axes_of(p), most_padding = axes == 3 ? 2 : 4;
    if (oj_draw_chance(draw, 0.5)) oj_draw_per_axis(p, draw, OJ_CONV_STRIDE, axes, 1, 4);
    if (oj_draw_chance(draw, 0.7)) oj_draw_per_axis(p, draw, OJ_CONV_PADDING, axes, 0, most_padding);
    if (oj_draw_chance(draw, 0.3)) oj_draw_per_axis(p, draw, OJ_CONV_DILATION, axes, 1, 3);
    if (is_transposed(p) && oj_draw_chance(draw, 0.6)) oj_draw_per_axis(p, draw, OJ_CONV_EDGE, axes, 0, 2);
    if (oj_draw_chance(draw, 0.2)) oj_draw_per_axis(p, draw, OJ_CONV_PADDING_END, axes, 0, most_padding);
}

static void draw_problem(oj_problem *p, oj_draw *draw) {
    enum { BATCH, INPUTS, OUTPUTS, SPATIAL };
    static const double usual_taps[] = {1, 1, 2, 3, 3, 3, 4, 5, 7};
    int axes = axes_of(p), grouped = oj_draw_chance(draw, 0.4), transposed = is_transposed(p);
    int64_t sizes[SPATIAL + OJ_CONV_AXES + 1] = {0};
    oj_draw_sizes(draw, SPATIAL + axes + grouped, sizes);
    int64_t groups = oj_max(sizes[SPATIAL + axes], 1), inputs = groups * sizes[INPUTS],
            outputs = groups * sizes[OUTPUTS];
    int64_t x[2 + OJ_CONV_AXES] = {sizes[BATCH], inputs};
    int64_t weight[2 + OJ_CONV_AXES] = {transposed ? inputs : outputs, sizes[transposed ? OUTPUTS : INPUTS]};
    int tap_choices = axes == 3 ? 6 : OJ_LENGTH(usual_taps);
    for (int axis = 0; axis < axes; axis++) {
        x[2 + axis] = sizes[SPATIAL + axis];
        weight[2 + axis] = axis > 0 && oj_draw_chance(draw, 0.5)
                               ? weight[2]
                               : (int64_t)oj_draw_among(draw, tap_choices, usual_taps);
    }
    oj_set_int(p, OJ_CONV_GROUPS, groups);
    draw_attributes(p, draw);

    int unbatched = oj_draw_chance(draw, 0.1);
    oj_draw_input(p, draw, X, 2 + axes - unbatched, x + unbatched);
    oj_draw_input(p, draw, WEIGHT, 2 + axes, weight);
    oj_draw_input(p, draw, BIAS, 1, &outputs);
}

enum { FACTOR = OJ_KEPT | OJ_HOMOGENEOUS | OJ_FACTOR, ADDEND = OJ_OPTIONAL | OJ_ADDEND | OJ_FACTOR };

#define EDGES                                                                                                \
    "A sum that can overflow in some order is unspecified. So is one in which an infinity or a NaN meets "   \
    "a zero of the padding, or one of the weight meets a zero between strides, since a kernel may multiply " \
    "by that zero or skip it. With `transform`, an element's bound grows with its neighbours' magnitudes, "  \
    "and one "                                                                                               \
    "infinity or NaN makes the whole result unspecified. With `rounds_stages`, the sum may be rounded "      \
    "before the bias is added"

/* All of a row but its name and texts. SIZES, TAPS and RESULT name the spatial axes of x, weight and y. */
#define CONVOLUTION(axes, SIZES, TAPS, RESULT, end_flags)                                                   \
    OJ_INPUTS({"x", "[N, C, " SIZES "] or [C, " SIZES "]", FACTOR},                                         \
              {"weight", "[O, C / groups, " TAPS "]", FACTOR}, {"bias", "[O]", ADDEND}),                    \
        OJ_OUTPUTS({"y", "[N, O, " RESULT                                                                   \
                         "], with oW = (W + padding + padding_end - dilation (kW - 1) - 1) / stride + 1"}), \
        OJ_ATTRS({"stride", "The step between windows, for all axes or for each", OJ_ATTR_INTS, "1"},       \
                 {"padding", "What is added on both sides of an axis", OJ_ATTR_INTS, "0"},                  \
                 {"dilation", "The step between a window's taps", OJ_ATTR_INTS, "1"},                       \
                 {"groups", "The number of independent blocks of channels", OJ_ATTR_INT, "1"},              \
                 {"padding_mode", "What the padding holds", OJ_ATTR_ENUM, "zeros", modes},                  \
                 {"padding_end", "What is added at the end of an axis; default: padding", OJ_ATTR_INTS,     \
                  .flags = (end_flags)}),                                                                   \
        .tag = (axes), .shapes = shapes, .fan_in = fan_in, .flops = flops, .draw = draw_problem

#define TRANSPOSE(axes, SIZES, TAPS, RESULT, end_flags)                                                      \
    OJ_INPUTS({"x", "[N, C, " SIZES "] or [C, " SIZES "]", FACTOR},                                          \
              {"weight", "[C, O / groups, " TAPS "]", FACTOR}, {"bias", "[O]", ADDEND}),                     \
        OJ_OUTPUTS({"y", "[N, O, " RESULT "], with oW = (W - 1) stride - padding - padding_end + dilation "  \
                         "(kW - 1) + output_padding + 1"}),                                                  \
        OJ_ATTRS({"stride", "The step between windows of y, for all axes or for each", OJ_ATTR_INTS, "1"},   \
                 {"padding", "What is cut from both sides of an axis of y", OJ_ATTR_INTS, "0"},              \
                 {"dilation", "The step between a window's taps", OJ_ATTR_INTS, "1"},                        \
                 {"groups", "The number of independent blocks of channels", OJ_ATTR_INT, "1"},               \
                 {"output_padding",                                                                          \
                  "What is added at the end of an axis of y; below the stride or the dilation",              \
                  OJ_ATTR_INTS, "0"},                                                                        \
                 {"padding_end", "What is cut from the end of an axis of y; default: padding", OJ_ATTR_INTS, \
                  .flags = (end_flags)}),                                                                    \
        .tag = (axes) | OJ_CONV_TRANSPOSED, .shapes = shapes, .fan_in = fan_in, .flops = flops,              \
        .draw = draw_problem

const oj_op oj_ops_conv[] = {
    {"conv1d", "1-D cross-correlation", "As conv2d, along one axis.", CONVOLUTION(1, "W", "kW", "oW", 0)},
    {"conv2d", "2-D cross-correlation",
     "y[n, o, i, j] is bias[o] plus the sum over c, s and t of weight[o, c, s, t] times the padded x "
     "at channel c of o's group, row i * stride + s * dilation and column j * stride + t * dilation. "
     "The dilated kernel must fit in the padded x. Reflection needs a padding below the size of x, "
     "and circular padding at most that size. " EDGES
     ", and the gradient of the padded x before it is gathered into that of x.",
     CONVOLUTION(2, "H, W", "kH, kW", "oH, oW", OJ_ADDED)},
    {"conv3d", "3-D cross-correlation", "As conv2d, along three axes.",
     CONVOLUTION(3, "D, H, W", "kD, kH, kW", "oD, oH, oW", 0)},
    {"conv_transpose1d", "The adjoint of conv1d", "As conv_transpose2d, along one axis.",
     TRANSPOSE(1, "W", "kW", "oW", 0)},
    {"conv_transpose2d", "The adjoint of conv2d",
     "y starts as the bias. Each x[n, c, i, j] * weight[c, o, s, t] is added at channel o of c's "
     "group, row i * stride + s * dilation - padding and column j * stride + t * dilation - padding, "
     "where y has that place. " EDGES ".",
     TRANSPOSE(2, "H, W", "kH, kW", "oH, oW", OJ_ADDED)},
    {"conv_transpose3d", "The adjoint of conv3d", "As conv_transpose2d, along three axes.",
     TRANSPOSE(3, "D, H, W", "kD, kH, kW", "oD, oH, oW", 0)},
    {0},
};
