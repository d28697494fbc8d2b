#include "ops/index.h"

#include "ops/draw.h"

#include <inttypes.h>

/* A 0-d tensor counts as one of shape [1]. */
static int rank_of(const oj_desc *desc) {
    return desc->rank > 0 ? desc->rank : 1;
}

static int64_t size_of(const oj_desc *desc, int axis) {
    return desc->rank > 0 ? desc->shape[axis] : 1;
}

static int64_t stride_of(const oj_desc *desc, int axis) {
    return oj_span(desc, axis + 1, desc->rank);
}

static int dim_of(const oj_problem *p) {
    return oj_axis(&p->in[OJ_INDEXED_X], oj_int(p, OJ_INDEXED_DIM));
}

oj_index_walk oj_index_walk_of(const oj_problem *p) {
    const oj_desc *x = &p->in[OJ_INDEXED_X], *index = &p->in[OJ_INDEXED_INDEX];
    const oj_desc *src = p->in[OJ_INDEXED_SRC].present ? &p->in[OJ_INDEXED_SRC] : index;
    oj_index_walk walk = {.along = -1};
    for (int axis = 0; axis < rank_of(index); axis++) {
        oj_index_axis next = {size_of(index, axis), stride_of(index, axis), stride_of(x, axis),
                              stride_of(src, axis)};
        if (axis == dim_of(p)) {
            walk.along = walk.rank;
        } else if (next.size == 1) {
            continue;
        } else if (walk.rank - 1 != walk.along) {
            const oj_index_axis *last = &walk.axes[walk.rank - 1];
            if (last->x == next.x * next.size && last->src == next.src * next.size)
                next.size *= walk.axes[--walk.rank].size;
        }
        walk.axes[walk.rank++] = next;
    }
    return walk;
}

/* `index` has the input's rank, and is no longer than it on any axis but `free_axis`. */
static bool index_fits(const oj_problem *p, int input, int free_axis, oj_error *error) {
    const oj_desc *index = &p->in[OJ_INDEXED_INDEX], *other = &p->in[input];
    const char *name = p->op->inputs[input].name;
    if (rank_of(index) != rank_of(other))
        return oj_fail(error, "index has rank %d, expected %d like %s", index->rank, other->rank, name);
    for (int axis = 0; axis < rank_of(index); axis++)
        if (axis != free_axis && size_of(index, axis) > size_of(other, axis))
            return oj_fail(error,
                           "index has size %" PRId64 " on axis %d, expected at most %" PRId64 " like %s",
                           size_of(index, axis), axis, size_of(other, axis), name);
    return true;
}

static bool gather_shapes(oj_problem *p, oj_error *error) {
    p->out[0] = p->in[OJ_INDEXED_INDEX];
    p->out[0].dtype = p->in[OJ_INDEXED_X].dtype;
    return oj_expect_axes(p, OJ_INDEXED_DIM, OJ_INDEXED_X, error) &&
           index_fits(p, OJ_INDEXED_X, dim_of(p), error);
}

static bool scatter_shapes(oj_problem *p, oj_error *error) {
    if (!gather_shapes(p, error)) return false;
    p->out[0] = p->in[OJ_INDEXED_X];
    return index_fits(p, OJ_INDEXED_SRC, -1, error);
}

static oj_index_range axis_range(const oj_problem *p, int input) {
    (void)input;
    return (oj_index_range){.limit = size_of(&p->in[OJ_INDEXED_X], dim_of(p))};
}

static int64_t axis_fan_in(const oj_problem *p) {
    return size_of(&p->in[OJ_INDEXED_INDEX], dim_of(p)) + 1;
}

static void draw_indexed(oj_problem *p, oj_draw *draw) {
    int64_t x[OJ_MAX_RANK + 1], index[OJ_MAX_RANK], src[OJ_MAX_RANK];
    int rank = oj_draw_chance(draw, 0.03) ? 0 : (int)oj_draw_int(draw, 1, 5);
    oj_draw_sizes(draw, rank + 1, x);
    oj_draw_input(p, draw, OJ_INDEXED_X, rank, x);
    oj_set_int(p, OJ_INDEXED_DIM, oj_draw_axis(draw, rank));
    bool smaller_index = oj_draw_chance(draw, 0.3), larger_src = oj_draw_chance(draw, 0.3);
    for (int axis = 0; axis < rank; axis++) {
        index[axis] = smaller_index ? oj_draw_int(draw, (x[axis] + 1) / 2, x[axis]) : x[axis];
        if (axis == dim_of(p) && oj_draw_chance(draw, 0.7)) index[axis] = x[rank];
        src[axis] = index[axis] + (larger_src ? oj_draw_int(draw, 0, 1) : 0);
    }
    oj_draw_input(p, draw, OJ_INDEXED_INDEX, rank, index);
    if (p->op->inputs[OJ_INDEXED_SRC].name) oj_draw_input(p, draw, OJ_INDEXED_SRC, rank, src);
}

int64_t oj_padding_row(const oj_problem *p) {
    if (!p->attrs[OJ_EMBEDDING_PADDING_IDX].is_set) return -1;
    int64_t row = oj_int(p, OJ_EMBEDDING_PADDING_IDX);
    return row < 0 ? row + p->in[OJ_EMBEDDING_WEIGHT].shape[0] : row;
}

static bool embedding_shapes(oj_problem *p, oj_error *error) {
    if (!oj_expect_rank(p, OJ_EMBEDDING_INDEX, 0, OJ_MAX_RANK - 1, error) ||
        !oj_expect_rank(p, OJ_EMBEDDING_WEIGHT, 2, 2, error))
        return false;
    const int64_t *table = p->in[OJ_EMBEDDING_WEIGHT].shape, row = oj_padding_row(p);
    if (p->attrs[OJ_EMBEDDING_PADDING_IDX].is_set && (row < 0 || row >= table[0]))
        return oj_fail(error,
                       "padding_idx is %" PRId64 ", expected %" PRId64 " to %" PRId64 " (a row of weight)",
                       oj_int(p, OJ_EMBEDDING_PADDING_IDX), -table[0], table[0] - 1);
    oj_desc *y = &p->out[0];
    *y = p->in[OJ_EMBEDDING_INDEX];
    y->dtype = p->dtype;
    y->shape[y->rank++] = table[1];
    return true;
}

static oj_index_range row_range(const oj_problem *p, int input) {
    (void)input;
    return (oj_index_range){.limit = p->in[OJ_EMBEDDING_WEIGHT].shape[0]};
}

static int64_t row_fan_in(const oj_problem *p) {
    return oj_count(&p->in[OJ_EMBEDDING_INDEX]);
}

static void draw_embedding(oj_problem *p, oj_draw *draw) {
    int64_t sizes[OJ_MAX_RANK];
    int rank = (int)oj_draw_int(draw, 0, 3);
    oj_draw_sizes(draw, rank + 2, sizes);
    oj_draw_input(p, draw, OJ_EMBEDDING_INDEX, rank, sizes + 2);
    oj_draw_input(p, draw, OJ_EMBEDDING_WEIGHT, 2, sizes);
    if (sizes[0] > 1 && oj_draw_chance(draw, 0.4))
        oj_set_int(p, OJ_EMBEDDING_PADDING_IDX, oj_draw_int(draw, -sizes[0], sizes[0] - 1));
}

#define INDEX \
    { "index", "x's rank, and at most x's size on every axis but dim", OJ_INDEX | OJ_KEPT }
#define ALONG_AN_AXIS                                                      \
    OJ_ATTRS({"dim", "the axis that index addresses", OJ_ATTR_INT, "-1"}), \
        .index_range = axis_range, .fan_in = axis_fan_in, .draw = draw_indexed

const oj_op oj_ops_index[] = {
    {.name = "gather",
     .summary = "Read along an axis at given positions",
     .doc = "y[i, j, k] = x[i, index[i, j, k], k] for dim 1, and likewise for any other. The gradient of "
            "an element is the sum over the places that read it. A negative index is invalid.",
     OJ_INPUTS({"x", "any shape", OJ_SAME_DTYPE | OJ_MOVED | OJ_HOMOGENEOUS | OJ_FACTOR}, INDEX),
     OJ_OUTPUTS({"y", "the shape of index"}),
     .shapes = gather_shapes,
     ALONG_AN_AXIS},
    {.name = "scatter_add",
     .summary = "Add along an axis at given positions",
     .doc = "y starts as x, and y[i, index[i, j, k], k] += src[i, j, k] for dim 1, and likewise for any "
            "other, in any order. What src has beyond the shape of index is not read, and its gradient is "
            "0. A negative index is invalid.",
     OJ_INPUTS({"x", "any shape", OJ_SAME_DTYPE | OJ_FACTOR}, INDEX,
               {"src", "at least the size of index on every axis", OJ_SAME_DTYPE | OJ_FACTOR}),
     OJ_OUTPUTS({"y", "the shape of x"}),
     .shapes = scatter_shapes,
     ALONG_AN_AXIS},
    {.name = "embedding",
     .summary = "Look up rows of a table",
     .doc = "y[..., :] = weight[index[...], :]. The gradient of a row is the sum over the places that "
            "read it. The row padding_idx is read like any other, but its gradient is 0.",
     OJ_INPUTS({"index", "any shape", OJ_INDEX | OJ_KEPT}, {"weight", "[rows, width]", OJ_FACTOR}),
     OJ_OUTPUTS({"y", "the shape of index, then width"}),
     OJ_ATTRS({"padding_idx", "a row, which may count from the end; default: none", OJ_ATTR_INT}),
     .shapes = embedding_shapes,
     .index_range = row_range,
     .fan_in = row_fan_in,
     .draw = draw_embedding},
    {0},
};
