#include "ops/sort.h"

#include "ops/draw.h"

#include <inttypes.h>

oj_sort oj_sort_of(const oj_problem *p) {
    return (oj_sort){.x = oj_lines_along(&p->in[OJ_SORT_X], oj_int(p, OJ_SORT_DIM)),
                     .y = oj_lines_along(&p->out[OJ_SORT_Y], oj_int(p, OJ_SORT_DIM)),
                     .descending = oj_flag(p, OJ_SORT_DESCENDING),
                     .stable = p->op->tag == OJ_SORT && oj_flag(p, OJ_SORT_STABLE)};
}

static bool shapes(oj_problem *p, oj_error *error) {
    if (!oj_expect_axes(p, OJ_SORT_DIM, OJ_SORT_X, error)) return false;
    oj_desc y = p->in[OJ_SORT_X];
    if (p->op->tag == OJ_TOPK) {
        int64_t dim = oj_int(p, OJ_SORT_DIM), k = oj_int(p, OJ_TOPK_K);
        int64_t least = y.rank == 0, length = oj_lines_along(&y, dim).length;
        if (k < least || k > length)
            return oj_fail(error, "k is %" PRId64 ", expected %" PRId64 " to %" PRId64 " (x has shape %s)", k,
                           least, length, oj_shape_text(&y).text);
        if (y.rank > 0) y.shape[oj_axis(&y, dim)] = k;
    }
    p->out[OJ_SORT_Y] = y;
    y.dtype = OJ_I64;
    p->out[OJ_SORT_INDICES] = y;
    return true;
}

/* Comparisons. */
static double flops(const oj_problem *p) {
    return (double)oj_count(&p->in[OJ_SORT_X]) * log2((double)oj_sort_of(p).y.length + 2);
}

static void draw_call(oj_problem *p, oj_draw *draw) {
    int64_t shape[OJ_MAX_RANK];
    int rank = oj_draw_chance(draw, 0.03) ? 0 : (int)oj_draw_int(draw, 1, 4);
    oj_draw_sizes(draw, rank, shape);
    oj_draw_input(p, draw, OJ_SORT_X, rank, shape);
    oj_set_int(p, OJ_SORT_DIM, oj_draw_axis(draw, rank));
    if (p->op->tag != OJ_TOPK) return;
    int64_t length = oj_lines_along(&p->in[OJ_SORT_X], oj_int(p, OJ_SORT_DIM)).length;
    int64_t most = oj_draw_chance(draw, 0.5) ? oj_min(length, 8) : length;
    oj_set_int(p, OJ_TOPK_K, oj_draw_chance(draw, 0.03) ? 0 : oj_draw_int(draw, oj_min(most, 1), most));
}

#define TENSORS(y_doc)                                                                                    \
    OJ_INPUTS({"x", "any shape", OJ_SAME_DTYPE | OJ_HOMOGENEOUS}),                                        \
        OJ_OUTPUTS({"y", y_doc}, {"indices", "y's shape: positions in x along dim", OJ_KEPT | OJ_INDEX}), \
        .shapes = shapes, .flops = flops, .draw = draw_call

#define EDGES                                                                                          \
    "A NaN is the largest value whatever its sign, and the two zeros are equal. Among tied elements "  \
    "any index is right, but none twice, and the gradient must go to the one that the backend named. " \
    "The gradient at a NaN is unspecified."

const oj_op oj_ops_sort[] = {
    {.name = "sort",
     .summary = "Sort along an axis",
     .doc = "y holds each line of x in order. " EDGES,
     OJ_ATTRS({"dim", "the axis", OJ_ATTR_INT, "-1"},
              {"descending", "the largest comes first", OJ_ATTR_BOOL, "false"},
              {"stable", "tied elements must keep their order", OJ_ATTR_BOOL, "false"}),
     .tag = OJ_SORT,
     TENSORS("the shape of x")},
    {.name = "topk",
     .summary = "The k largest or smallest elements along an axis",
     .doc = "y holds the first k elements of each sorted line of x. " EDGES,
     OJ_ATTRS({"dim", "the axis", OJ_ATTR_INT, "-1"},
              {"largest", "the largest come first, or else the smallest", OJ_ATTR_BOOL, "true"},
              {"k", "at most the size of the axis", OJ_ATTR_INT, .flags = OJ_REQUIRED}),
     .tag = OJ_TOPK,
     TENSORS("x's shape, with k along dim")},
    {0},
};
