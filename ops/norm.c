#include "ops/norm.h"

#include "ops/draw.h"

#include <inttypes.h>

static bool finish_shapes(oj_problem *p, int rank, const int64_t *parameters, const char *why,
                          oj_error *error) {
    p->out[0] = p->in[OJ_NORM_X];
    return oj_expect_shape(p, OJ_NORM_WEIGHT, rank, parameters, why, error) &&
           oj_expect_shape(p, OJ_NORM_BIAS, rank, parameters, why, error) &&
           oj_expect_eps(p, oj_norm_eps_attr(p), error);
}

static bool layer_shapes(oj_problem *p, oj_error *error) {
    const oj_desc *x = &p->in[OJ_NORM_X];
    const oj_attr *last = &p->attrs[OJ_NORM_EXTENT];
    bool fits = last->count >= 1 && last->count <= x->rank;
    for (int i = 0; fits && i < last->count; i++) fits = last->ints[i] == x->shape[x->rank - last->count + i];
    if (!fits)
        return oj_fail(error, "normalized_shape is %s, expected one or more of the last sizes of x, %s",
                       oj_list_text(last->ints, last->count).text, oj_shape_text(x).text);
    return finish_shapes(p, last->count, last->ints, "normalized_shape", error);
}

static bool group_shapes(oj_problem *p, oj_error *error) {
    if (!oj_expect_rank(p, OJ_NORM_X, 2, OJ_MAX_RANK, error)) return false;
    int64_t groups = oj_int(p, OJ_NORM_EXTENT), channels = p->in[OJ_NORM_X].shape[1];
    if (groups < 1 || channels % groups != 0)
        return oj_fail(error,
                       "num_groups is %" PRId64 ", expected a divisor of the %" PRId64 " channels of x",
                       groups, channels);
    return finish_shapes(p, 1, &channels, "the channels of x", error);
}

static bool instance_shapes(oj_problem *p, oj_error *error) {
    return oj_expect_rank(p, OJ_NORM_X, 3, OJ_MAX_RANK, error) &&
           finish_shapes(p, 1, &p->in[OJ_NORM_X].shape[1], "the channels of x", error);
}

static double flops(const oj_problem *p) {
    return 7 * (double)oj_count(&p->in[OJ_NORM_X]);
}

static void draw_parameters(oj_problem *p, oj_draw *draw, int rank, const int64_t *shape) {
    static const double epsilons[] = {1e-12, 1e-6, 1e-3, 0.5};
    for (int input = OJ_NORM_WEIGHT; input < p->op->input_count; input++)
        oj_draw_input(p, draw, input, rank, shape);
    if (oj_draw_chance(draw, 0.5))
        oj_set_float(p, oj_norm_eps_attr(p), oj_draw_among(draw, OJ_LENGTH(epsilons), epsilons));
}

static void draw_layer(oj_problem *p, oj_draw *draw) {
    int64_t shape[OJ_MAX_RANK];
    int rank = (int)oj_draw_int(draw, 1, 4);
    int last = oj_draw_chance(draw, 0.5) ? 1 : (int)oj_draw_int(draw, 1, rank);
    oj_draw_sizes(draw, rank, shape);
    oj_draw_input(p, draw, OJ_NORM_X, rank, shape);
    oj_set_ints(p, OJ_NORM_EXTENT, last, shape + rank - last);
    draw_parameters(p, draw, last, shape + rank - last);
}

static void draw_group(oj_problem *p, oj_draw *draw) {
    int64_t shape[OJ_MAX_RANK];
    int rank = (int)oj_draw_int(draw, 2, 5);
    oj_draw_sizes(draw, rank + 1, shape);
    int64_t groups = oj_max(shape[rank], 1);
    shape[1] *= groups;
    oj_draw_input(p, draw, OJ_NORM_X, rank, shape);
    oj_set_int(p, OJ_NORM_EXTENT, groups);
    draw_parameters(p, draw, 1, &shape[1]);
}

static void draw_instance(oj_problem *p, oj_draw *draw) {
    draw_parameters(p, draw, 1, &oj_draw_tensor(p, draw, 3, 5)->shape[1]);
}

#define WEIGHT(shape) \
    { "weight", shape "; default: ones", OJ_OPTIONAL | OJ_PARAMETER | OJ_KEPT, -2, 2 }
#define BIAS(shape) \
    { "bias", shape "; default: zeros", OJ_OPTIONAL | OJ_PARAMETER }
#define LAST_AXES \
    { "normalized_shape", "the last sizes of x", OJ_ATTR_INTS, NULL, NULL, OJ_REQUIRED }
#define EPS \
    { "eps", "added to the variance", OJ_ATTR_FLOAT, "1e-5" }

#define EDGES                                                                                            \
    "The variance is the biased one, and must survive a mean that is large beside the spread. A NaN or " \
    "an infinity makes all that shares its statistics NaN, and leaves grad.x there "                     \
    "unspecified. " OJ_NORM_INFINITIES

const oj_op oj_ops_norm[] = {
    {.name = "layer_norm",
     .summary = "Normalization over the last axes",
     .doc = "y = (x - mean) / sqrt(variance + eps) * weight + bias, with statistics over the axes of "
            "normalized_shape. " EDGES,
     .tag = OJ_LAYER_NORM,
     OJ_INPUTS({"x", "[..., normalized_shape]", OJ_KEPT}, WEIGHT("normalized_shape"),
               BIAS("normalized_shape")),
     OJ_OUTPUTS({"y", "the shape of x"}),
     OJ_ATTRS(LAST_AXES, EPS),
     .shapes = layer_shapes,
     .flops = flops,
     .draw = draw_layer},
    {.name = "rms_norm",
     .summary = "Division by the root mean square of the last axes",
     .doc = "y = x / sqrt(mean(x^2) + eps) * weight, with the mean over the axes of normalized_shape. A NaN "
            "makes its row NaN. An infinity becomes NaN, and the rest of its row 0. In both, grad.x is "
            "unspecified. " OJ_NORM_INFINITIES,
     .tag = OJ_RMS_NORM,
     OJ_INPUTS({"x", "[..., normalized_shape]", OJ_KEPT}, WEIGHT("normalized_shape")),
     OJ_OUTPUTS({"y", "the shape of x"}),
     OJ_ATTRS(LAST_AXES, {"eps", "added to the mean square; default: 2^-23, or 2^-52 in f64", OJ_ATTR_FLOAT}),
     .shapes = layer_shapes,
     .flops = flops,
     .draw = draw_layer},
    {.name = "group_norm",
     .summary = "Normalization over groups of channels",
     .doc = "y = (x - mean) / sqrt(variance + eps) * weight + bias, with statistics over each group of "
            "neighbouring channels in each batch item. " EDGES,
     .tag = OJ_GROUP_NORM,
     OJ_INPUTS({"x", "[N, C, ...]", OJ_KEPT}, WEIGHT("[C]"), BIAS("[C]")),
     OJ_OUTPUTS({"y", "the shape of x"}),
     OJ_ATTRS({"num_groups", "a divisor of C", OJ_ATTR_INT, NULL, NULL, OJ_REQUIRED}, EPS),
     .shapes = group_shapes,
     .flops = flops,
     .draw = draw_group},
    {.name = "instance_norm",
     .summary = "Normalization of each channel of each batch item",
     .doc = "`group_norm` with a group for each channel. With running statistics in place of the item's own, "
            "use `batch_norm`.",
     .tag = OJ_INSTANCE_NORM,
     OJ_INPUTS({"x", "[N, C, ...], with at least three axes", OJ_KEPT}, WEIGHT("[C]"), BIAS("[C]")),
     OJ_OUTPUTS({"y", "the shape of x"}),
     OJ_ATTRS(EPS),
     .shapes = instance_shapes,
     .flops = flops,
     .draw = draw_instance},
    {0},
};
