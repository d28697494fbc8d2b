#include "ops/cross_entropy.h"

#include "ops/draw.h"

/* x without its axis of classes. */
static oj_desc positions_of(const oj_desc *x) {
    oj_desc positions = *x;
    positions.rank--;
    for (int axis = 1; axis < positions.rank; axis++) positions.shape[axis] = x->shape[axis + 1];
    return positions;
}

static bool shapes(oj_problem *p, oj_error *error) {
    if (!oj_expect_rank(p, OJ_LOSS_X, 1, OJ_MAX_RANK, error)) return false;
    oj_desc positions = positions_of(&p->in[OJ_LOSS_X]);
    int64_t classes = oj_loss_lines(p).length;
    double smoothing = oj_float(p, OJ_LOSS_SMOOTHING);
    if (!oj_expect_shape(p, OJ_LOSS_TARGET, positions.rank, positions.shape, "x without its classes",
                         error) ||
        !oj_expect_shape(p, OJ_LOSS_WEIGHT, 1, &classes, "the classes of x", error))
        return false;
    if (classes == 0 && oj_count(&positions) > 0)
        return oj_fail(error, "x has shape %s, expected at least one class",
                       oj_shape_text(&p->in[OJ_LOSS_X]).text);
    if (!(smoothing >= 0 && smoothing <= 1))
        return oj_fail(error, "label_smoothing is %g, expected 0 to 1", smoothing);
    bool reduced = oj_int(p, OJ_LOSS_REDUCTION) != OJ_LOSS_NONE;
    p->out[0] = oj_desc_make(p->dtype, reduced ? 0 : positions.rank, positions.shape);
    return true;
}

static oj_index_range index_range(const oj_problem *p, int input) {
    (void)input;
    return (oj_index_range){oj_loss_lines(p).length, oj_int(p, OJ_LOSS_IGNORE_INDEX), true};
}

static double flops(const oj_problem *p) {
    return 5 * (double)oj_count(&p->in[OJ_LOSS_X]);
}

static void draw_call(oj_problem *p, oj_draw *draw) {
    static const double smoothings[] = {0, 0, 0.1, 0.5, 1}, ignored[] = {-100, -100, -1, 0, 1, 255};
    int64_t shape[OJ_MAX_RANK];
    int rank = oj_draw_chance(draw, 0.4) ? 2 : (int)oj_draw_int(draw, 1, 5);
    oj_draw_sizes(draw, rank, shape);
    oj_draw_input(p, draw, OJ_LOSS_X, rank, shape);
    oj_desc positions = positions_of(&p->in[OJ_LOSS_X]);
    oj_draw_input(p, draw, OJ_LOSS_TARGET, positions.rank, positions.shape);
    oj_draw_input(p, draw, OJ_LOSS_WEIGHT, 1, &shape[rank > 1]);
    oj_set_int(p, OJ_LOSS_IGNORE_INDEX, (int64_t)oj_draw_among(draw, OJ_LENGTH(ignored), ignored));
    oj_set_float(p, OJ_LOSS_SMOOTHING, oj_draw_among(draw, OJ_LENGTH(smoothings), smoothings));
}

static const char *const reductions[] = {"none", "mean", "sum", NULL};

const oj_op oj_ops_cross_entropy[] = {
    {.name = "cross_entropy",
     .summary = "Cross-entropy loss between logits and class indices",
     .doc = "With l = log_softmax(x) over the C classes, s = label_smoothing and target t, a position's loss "
            "is -(1 - s) weight[t] l[t] - (s / C) sum(weight l); without smoothing the second term is left "
            "out, so other classes may be -inf. An ignored position has loss 0, whatever its logits, and "
            "gradient 0. The mean divides by the sum of weight[t] over the positions that count, and is NaN "
            "if there are none. Unspecified: the gradient at a position whose log_softmax is NaN; where the "
            "targets that count all have weight 0, the gradient of the mean, and with smoothing the mean "
            "itself; a target of -inf with s = 1; with smoothing and weights, the gradient from an infinite "
            "grad.y.",
     OJ_INPUTS(
         {"x", "logits: [C], [N, C] or [N, C, ...]", OJ_KEPT, -4, 4},
         {"target", "the shape of x without C; each from 0 to C - 1, or ignore_index", OJ_INDEX | OJ_KEPT},
         {"weight", "[C]; default: ones", OJ_OPTIONAL | OJ_NO_GRAD | OJ_KEPT, 0.25, 2}),
     OJ_OUTPUTS({"y", "0-d, or the shape of target without a reduction"}),
     OJ_ATTRS({"reduction", "how the positions' losses are combined", OJ_ATTR_ENUM, "mean", reductions},
              {"ignore_index", "a target that does not count", OJ_ATTR_INT, "-100"},
              {"label_smoothing", "the share of the target that is spread over all classes, 0 to 1",
               OJ_ATTR_FLOAT, "0"}),
     .shapes = shapes,
     .index_range = index_range,
     .flops = flops,
     .draw = draw_call},
    {0},
};
