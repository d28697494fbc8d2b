#include "ops/cumsum.h"

#include "ops/axes.h"
#include "ops/draw.h"

static bool shapes(oj_problem *p, oj_error *error) {
    p->out[0] = p->in[OJ_CUMSUM_X];
    p->out[0].dtype = oj_total_dtype(p->out[0].dtype);
    return oj_expect_axes(p, OJ_CUMSUM_DIM, OJ_CUMSUM_X, error);
}

static int64_t fan_in(const oj_problem *p) {
    return oj_cumsum_lines(p).length;
}

static void draw_call(oj_problem *p, oj_draw *draw) {
    int64_t shape[OJ_MAX_RANK];
    int rank = oj_draw_chance(draw, 0.03) ? 0 : (int)oj_draw_int(draw, 1, 4);
    oj_draw_sizes(draw, rank, shape);
    oj_draw_input(p, draw, OJ_CUMSUM_X, rank, shape);
    oj_set_int(p, OJ_CUMSUM_DIM, oj_draw_axis(draw, rank));
}

const oj_op oj_ops_cumsum[] = {
    {.name = "cumsum",
     .summary = "Running sum",
     .doc = "y[i] = x[0] + ... + x[i] along dim, summed in any order. A NaN or an infinity reaches the "
            "elements after it, and none before it. The sums of integers or bools are i64.",
     OJ_INPUTS({"x", "any shape", OJ_SAME_DTYPE | OJ_HOMOGENEOUS | OJ_FACTOR}),
     OJ_OUTPUTS({"y", "the shape of x"}),
     OJ_ATTRS({"dim", "the axis to sum along", OJ_ATTR_INT, "-1"}),
     .shapes = shapes,
     .fan_in = fan_in,
     .draw = draw_call},
    {0},
};
