#include "ops/softmax.h"

#include "ops/draw.h"

static bool shapes(oj_problem *p, oj_error *error) {
    p->out[0] = p->in[OJ_SOFTMAX_X];
    return oj_expect_axes(p, OJ_SOFTMAX_DIM, OJ_SOFTMAX_X, error);
}

static double flops(const oj_problem *p) {
    return 5 * (double)oj_count(&p->in[OJ_SOFTMAX_X]);
}

static void draw_call(oj_problem *p, oj_draw *draw) {
    int64_t shape[OJ_MAX_RANK];
    int rank = oj_draw_chance(draw, 0.03) ? 0 : (int)oj_draw_int(draw, 1, 4);
    oj_draw_sizes(draw, rank, shape);
    oj_draw_input(p, draw, OJ_SOFTMAX_X, rank, shape);
    oj_set_int(p, OJ_SOFTMAX_DIM, oj_draw_axis(draw, rank));
}

#define SOFTMAX(function)                                                                              \
    .tag = (function), OJ_INPUTS({"x", "logits, of any shape", 0, -4, 4}),                             \
    OJ_OUTPUTS({"y", "the shape of x", OJ_KEPT}),                                                      \
    OJ_ATTRS({"dim", "the axis of the classes", OJ_ATTR_INT, "-1"}), .shapes = shapes, .flops = flops, \
    .draw = draw_call

#define EDGES                                                                                         \
    "Large logits must not overflow. A line that holds a NaN or +inf, or only -inf, is all NaN, and " \
    "its gradient is unspecified."

const oj_op oj_ops_softmax[] = {
    {.name = "softmax",
     .summary = "Probabilities from logits",
     .doc = "y = exp(x - m) / sum(exp(x - m)) along dim, where m is the line's maximum. " EDGES,
     SOFTMAX(OJ_SOFTMAX)},
    {.name = "log_softmax",
     .summary = "Log-probabilities from logits",
     .doc = "y = x - m - log(sum(exp(x - m))) along dim, where m is the line's maximum. " EDGES,
     SOFTMAX(OJ_LOG_SOFTMAX)},
    {0},
};
