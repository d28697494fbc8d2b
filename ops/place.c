#include "ops/place.h"

#include "ops/draw.h"

#include <inttypes.h>

enum { X = OJ_PLACE_X };
enum { DIM, ACCUMULATE, ALPHA = ACCUMULATE, REDUCE = ACCUMULATE, INCLUDE_SELF };

static const char *const reductions[] = {"sum", "prod", "mean", "amax", "amin", NULL};

/* All but `items` and `index_rank`. */
static oj_placing roles_of(const oj_problem *p) {
    const int tag = p->op->tag;
    oj_placing g = {.dim = oj_axis(&p->in[X], oj_int(p, DIM)),
                    .first_index = tag == OJ_INDEX_PUT ? 2 : 1,
                    .source = tag == OJ_INDEX_PUT  ? 1
                              : tag > OJ_INDEX_PUT ? 2
                                                   : -1,
                    .scatters = tag >= OJ_SCATTER,
                    .combination = OJ_BY_SUM,
                    .includes_self = tag != OJ_SCATTER_REDUCE || oj_flag(p, INCLUDE_SELF),
                    .alpha = tag == OJ_INDEX_ADD ? oj_float(p, ALPHA) : 1};
    for (int i = g.first_index; i < p->op->input_count; i++) g.indices += p->in[i].present && i != g.source;
    if (tag == OJ_SCATTER || (tag == OJ_INDEX_PUT && !oj_flag(p, ACCUMULATE)))
        g.combination = OJ_BY_REPLACING;
    if (tag == OJ_SCATTER_REDUCE) g.combination = (oj_combination)oj_int(p, REDUCE);
    return g;
}

static bool broadcast_indices(const oj_problem *p, const oj_placing *g, oj_desc *common, oj_error *error) {
    const bool keeps_axis = p->op->tag == OJ_INDEX_SELECT || p->op->tag == OJ_INDEX_ADD;
    *common = oj_desc_make(OJ_I64, keeps_axis, (int64_t[]){1});
    if (keeps_axis && !oj_expect_rank(p, g->first_index, 0, 1, error)) return false;
    for (int i = g->first_index; i < g->first_index + g->indices; i++) {
        const char *name = p->op->inputs[i].name;
        if (!p->in[i].present) return oj_fail(error, "%s is missing, but a later index is given", name);
        if (!oj_broadcast(common, &p->in[i], common))
            return oj_fail(error, "%s has shape %s, which cannot be broadcast with %s", name,
                           oj_shape_text(&p->in[i]).text, oj_shape_text(common).text);
    }
    return true;
}

static bool find_items(const oj_problem *p, oj_placing *g, oj_error *error) {
    const oj_desc *x = &p->in[X];
    oj_desc common;
    g->items = p->in[g->first_index];
    g->items.dtype = x->dtype;
    if (g->scatters) return true;
    if (g->dim + g->indices > x->rank)
        return oj_fail(error, "there are %d indices from axis %d on, but x has rank %d", g->indices, g->dim,
                       x->rank);
    if (!broadcast_indices(p, g, &common, error)) return false;
    g->index_rank = common.rank;
    g->items.rank = x->rank - g->indices + common.rank;
    if (g->items.rank > OJ_MAX_RANK)
        return oj_fail(error, "the indices select a tensor of rank %d, expected at most %d", g->items.rank,
                       OJ_MAX_RANK);
    for (int axis = 0; axis < g->items.rank; axis++)
        g->items.shape[axis] = axis < g->dim                 ? x->shape[axis]
                               : axis < g->dim + common.rank ? common.shape[axis - g->dim]
                                                             : x->shape[axis - common.rank + g->indices];
    return oj_shape_fits(&g->items) || oj_fail(error, "the indices select more than 2^40 elements");
}

oj_placing oj_placing_of(const oj_problem *p) {
    oj_placing g = roles_of(p);
    oj_error ignored;
    find_items(p, &g, &ignored);
    return g;
}

void oj_source_strides(const oj_problem *p, const oj_placing *placing, int64_t *strides) {
    const oj_desc *source = placing->source < 0 ? &placing->items : &p->in[placing->source];
    oj_broadcast_strides(source, placing->scatters ? source : &placing->items, strides);
}

/* The items have the input's rank, and are no longer than it on any axis but `free_axis`. */
static bool items_fit(const oj_problem *p, const oj_placing *g, int input, int free_axis, oj_error *error) {
    if (!oj_expect_rank(p, input, g->items.rank, g->items.rank, error)) return false;
    for (int axis = 0; axis < g->items.rank; axis++)
        if (axis != free_axis && g->items.shape[axis] > p->in[input].shape[axis])
            return oj_fail(error,
                           "index has size %" PRId64 " on axis %d, expected at most %" PRId64 " like %s",
                           g->items.shape[axis], axis, p->in[input].shape[axis], p->op->inputs[input].name);
    return true;
}

static bool check_source(const oj_problem *p, const oj_placing *g, oj_error *error) {
    if (g->scatters) return items_fit(p, g, X, g->dim, error) && items_fit(p, g, g->source, -1, error);
    if (!oj_is_floating(p->in[X].dtype) && (g->alpha != floor(g->alpha) || fabs(g->alpha) > INT32_MAX))
        return oj_fail(error, "alpha is %g, expected a whole number of 32 bits (x is %s)", g->alpha,
                       oj_dtype_names[p->in[X].dtype]);
    if (p->op->tag == OJ_INDEX_ADD)
        return oj_expect_shape(p, g->source, g->items.rank, g->items.shape,
                               "that of x, with the length of index along dim", error);
    oj_desc both;
    return (oj_broadcast(&p->in[g->source], &g->items, &both) && oj_same_shape(&both, &g->items)) ||
           oj_fail(error, "values has shape %s, which cannot be broadcast to the %s that the indices select",
                   oj_shape_text(&p->in[g->source]).text, oj_shape_text(&g->items).text);
}

static bool shapes(oj_problem *p, oj_error *error) {
    if (!oj_expect_rank(p, X, 1, OJ_MAX_RANK, error) || !oj_expect_axes(p, DIM, X, error)) return false;
    oj_placing g = roles_of(p);
    if (!find_items(p, &g, error)) return false;
    if (g.combination == OJ_BY_MEAN && p->in[X].dtype == OJ_BOOL)
        return oj_fail(error, "x is bool, which has no mean");
    p->out[0] = g.source < 0 ? g.items : p->in[X];
    return g.source < 0 || check_source(p, &g, error);
}

static oj_index_range axis_range(const oj_problem *p, int input) {
    const oj_placing g = roles_of(p);
    const int64_t size = p->in[X].shape[g.dim + input - g.first_index];
    const bool wraps = p->op->tag == OJ_INDEX_BY_TENSORS || p->op->tag == OJ_INDEX_PUT;
    return (oj_index_range){.limit = size, .lowest = wraps ? -size : 0};
}

static int64_t fan_in(const oj_problem *p) {
    const oj_placing g = oj_placing_of(p);
    int64_t terms = oj_span(&g.items, g.dim, g.dim + (g.scatters ? 1 : g.index_rank)) + 1;
    return g.source < 0 ? terms : oj_max(terms, oj_count(&g.items) / oj_max(oj_count(&p->in[g.source]), 1));
}

/* ---- Draws ---- */

/* A shape that is broadcast to `whole`. */
static void draw_part(oj_problem *p, oj_draw *draw, int input, oj_desc whole) {
    int dropped = oj_draw_chance(draw, 0.3) ? (int)oj_draw_int(draw, 0, whole.rank) : 0;
    for (int axis = 0; axis < whole.rank; axis++)
        if (oj_draw_chance(draw, 0.15)) whole.shape[axis] = 1;
    oj_draw_input(p, draw, input, whole.rank - dropped, whole.shape + dropped);
}

static void draw_indexed(oj_problem *p, oj_draw *draw) {
    static const double alphas[] = {1, 1, -1, 2, 0.3, 0};
    const bool several = p->op->tag == OJ_INDEX_BY_TENSORS || p->op->tag == OJ_INDEX_PUT;
    int64_t sizes[OJ_MAX_RANK];
    int rank = (int)oj_draw_int(draw, 1, 4),
        index_rank = several ? (int)oj_draw_int(draw, 0, 3) : !oj_draw_chance(draw, 0.05);
    oj_draw_sizes(draw, rank + index_rank, sizes);
    oj_draw_input(p, draw, X, rank, sizes);
    oj_set_int(p, DIM, oj_draw_axis(draw, rank));
    if (p->op->tag == OJ_INDEX_ADD) oj_set_float(p, ALPHA, oj_draw_among(draw, OJ_LENGTH(alphas), alphas));
    oj_placing g = roles_of(p);
    const oj_desc common = oj_desc_make(OJ_I64, index_rank, sizes + rank);
    oj_draw_input(p, draw, g.first_index, common.rank, common.shape);
    for (int k = 1; several && k < rank - g.dim && p->in[g.first_index + k - 1].present; k++)
        draw_part(p, draw, g.first_index + k, common);
    g = oj_placing_of(p);
    if (p->op->tag == OJ_INDEX_PUT) draw_part(p, draw, g.source, g.items);
    if (p->op->tag == OJ_INDEX_ADD) oj_draw_input(p, draw, g.source, g.items.rank, g.items.shape);
}

static void draw_scatter(oj_problem *p, oj_draw *draw) {
    oj_desc items = *oj_draw_tensor(p, draw, 1, 4);
    oj_set_int(p, DIM, oj_draw_axis(draw, items.rank));
    const oj_placing g = roles_of(p);
    bool smaller_index = oj_draw_chance(draw, 0.3), larger_src = oj_draw_chance(draw, 0.3);
    for (int axis = 0; axis < items.rank; axis++) {
        int64_t size = items.shape[axis];
        if (axis == g.dim || smaller_index)
            items.shape[axis] =
                axis == g.dim ? oj_draw_int(draw, 1, 2 * size) : oj_draw_int(draw, (size + 1) / 2, size);
    }
    oj_draw_input(p, draw, g.first_index, items.rank, items.shape);
    for (int axis = 0; larger_src && axis < items.rank; axis++) items.shape[axis] += oj_draw_int(draw, 0, 1);
    oj_draw_input(p, draw, g.source, items.rank, items.shape);
}

/* ---- The table ---- */

#define DATA(name, doc, flags) \
    { name, doc, OJ_SAME_DTYPE | (flags) }
#define INDEX(doc) \
    { "index", doc, OJ_INDEX | OJ_KEPT }
#define NEXT_INDEX(name) \
    { name, "positions on the next axis", OJ_INDEX | OJ_KEPT | OJ_OPTIONAL }
#define INDICES \
    INDEX("positions on the axis dim"), NEXT_INDEX("index1"), NEXT_INDEX("index2"), NEXT_INDEX("index3")
#define SCATTERED(flags)                                                       \
    OJ_INPUTS(DATA("x", "at least one axis", flags),                           \
              INDEX("x's rank, and at most x's size on every axis but dim"),   \
              DATA("src", "at least the size of index on every axis", flags)), \
        OJ_OUTPUTS({"y", "the shape of x", flags}), .draw = draw_scatter
#define DIM_ATTR(fallback) \
    { "dim", "the axis that index addresses", OJ_ATTR_INT, fallback }
#define HOOKS .shapes = shapes, .index_range = axis_range, .fan_in = fan_in
#define READ_DOC "The gradient of an element is the sum over the places that read it."
#define CLASH_DOC \
    "Of several values for one place any may win, and each may take the place's gradient or none."

const oj_op oj_ops_place[] = {
    {.name = "index_select",
     .summary = "Select positions along an axis",
     .doc = "y[i, j, k] = x[i, index[j], k] for dim 1, and likewise for any other. A negative index is "
            "invalid. " READ_DOC,
     OJ_INPUTS(DATA("x", "at least one axis", OJ_MOVED | OJ_HOMOGENEOUS | OJ_FACTOR),
               INDEX("one axis, or none")),
     OJ_OUTPUTS({"y", "the shape of x, with the length of index along dim"}),
     OJ_ATTRS(DIM_ATTR("0")),
     .tag = OJ_INDEX_SELECT,
     .draw = draw_indexed,
     HOOKS},
    {.name = "index",
     .summary = "Index neighbouring axes by tensors",
     .doc = "y = x[:, index, index1] for dim 1 and two indices, as in NumPy. The indices are broadcast "
            "together, and a "
            "negative one counts from the end. To index axes that are apart, permute x first. " READ_DOC,
     OJ_INPUTS(DATA("x", "at least one axis for each index", OJ_MOVED | OJ_HOMOGENEOUS | OJ_FACTOR), INDICES),
     OJ_OUTPUTS({"y", "the shape of x, with that of the indices in place of their axes"}),
     OJ_ATTRS(DIM_ATTR("0")),
     .tag = OJ_INDEX_BY_TENSORS,
     .draw = draw_indexed,
     HOOKS},
    {.name = "index_put",
     .summary = "Write or add at the places that tensors index",
     .doc = "y starts as x, and y[:, index, index1] = values for dim 1 and two indices, which are read as in "
            "`index`. " CLASH_DOC " With `accumulate` the values are added instead, in any order.",
     OJ_INPUTS(DATA("x", "at least one axis for each index", OJ_FACTOR),
               DATA("values", "broadcast to what the indices select", OJ_FACTOR), INDICES),
     OJ_OUTPUTS({"y", "the shape of x"}),
     OJ_ATTRS(DIM_ATTR("0"), {"accumulate", "adds the values", OJ_ATTR_BOOL, "false"}),
     .tag = OJ_INDEX_PUT,
     .draw = draw_indexed,
     HOOKS},
    {.name = "index_add",
     .summary = "Add to positions along an axis",
     .doc = "y starts as x, and y[i, index[j], k] += alpha source[i, j, k] for dim 1, and likewise for any "
            "other, in any "
            "order. A negative index is invalid.",
     OJ_INPUTS(DATA("x", "at least one axis", OJ_FACTOR), INDEX("one axis, or none"),
               DATA("source", "the shape of x, with the length of index along dim", OJ_FACTOR)),
     OJ_OUTPUTS({"y", "the shape of x"}),
     OJ_ATTRS(DIM_ATTR("0"), {"alpha", "the factor of source", OJ_ATTR_FLOAT, "1"}),
     .tag = OJ_INDEX_ADD,
     .draw = draw_indexed,
     HOOKS},
    {.name = "scatter",
     .summary = "Write along an axis at given positions",
     .doc = "As `scatter_add`, but a value of src replaces what is in its place. " CLASH_DOC,
     OJ_ATTRS(DIM_ATTR("-1")),
     .tag = OJ_SCATTER,
     SCATTERED(0),
     HOOKS},
    {.name = "scatter_reduce",
     .summary = "Combine along an axis at given positions",
     .doc = "As `scatter_add`, but each place gets the reduction of the values of src that go there. A place "
            "that gets "
            "none keeps its x. The edges and the gradients are those of the operator that `reduce` names. A "
            "mean of "
            "integers is rounded down.",
     OJ_ATTRS(DIM_ATTR("-1"), {"reduce", "the reduction", OJ_ATTR_ENUM, "sum", reductions},
              {"include_self", "x is one of the values of its place", OJ_ATTR_BOOL, "true"}),
     .tag = OJ_SCATTER_REDUCE,
     SCATTERED(OJ_KEPT),
     HOOKS},
    {0},
};
