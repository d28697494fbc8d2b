#include "ops/axes.h"

#include "ops/draw.h"

unsigned oj_reduced_axes(const oj_problem *p) {
    const oj_desc *x = &p->in[OJ_REDUCE_X];
    const oj_attr *dim = &p->attrs[OJ_REDUCE_DIM];
    unsigned all = OJ_BIT(x->rank) - 1, axes = 0;
    for (int i = 0; dim->is_set && i < dim->count; i++) axes |= OJ_BIT(oj_axis(x, dim->ints[i]));
    return axes ? axes & all : all;
}

oj_desc oj_reduced_shape(const oj_problem *p) {
    oj_desc shape = p->in[OJ_REDUCE_X];
    unsigned axes = oj_reduced_axes(p);
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes & OJ_BIT(axis)) shape.shape[axis] = 1;
    return shape;
}

int64_t oj_reduced_count(const oj_problem *p) {
    const oj_desc *x = &p->in[OJ_REDUCE_X];
    unsigned axes = oj_reduced_axes(p);
    int64_t count = 1;
    for (int axis = 0; axis < x->rank; axis++)
        if (axes & OJ_BIT(axis)) count *= x->shape[axis];
    return count;
}

oj_lines oj_reduced_lines(const oj_problem *p) {
    const oj_desc *x = &p->in[OJ_REDUCE_X];
    return p->attrs[OJ_REDUCE_DIM].is_set ? oj_lines_along(x, oj_int(p, OJ_REDUCE_DIM))
                                          : (oj_lines){1, oj_count(x), 1};
}

bool oj_reduce_shape(oj_problem *p, oj_dtype dtype, oj_error *error) {
    const oj_desc *x = &p->in[OJ_REDUCE_X];
    if (!oj_expect_axes(p, OJ_REDUCE_DIM, OJ_REDUCE_X, error)) return false;
    unsigned axes = oj_reduced_axes(p);
    oj_desc y = {.present = true, .dtype = dtype};
    for (int axis = 0; axis < x->rank; axis++) {
        if (!(axes & OJ_BIT(axis)))
            y.shape[y.rank++] = x->shape[axis];
        else if (oj_flag(p, OJ_REDUCE_KEEPDIM))
            y.shape[y.rank++] = 1;
    }
    p->out[0] = y;
    return true;
}

bool oj_expect_terms(const oj_problem *p, oj_error *error) {
    return oj_reduced_count(p) > 0 ||
           oj_fail(error, "x has shape %s, expected at least one element along each reduced axis",
                   oj_shape_text(&p->in[OJ_REDUCE_X]).text);
}

void oj_draw_reduction(oj_problem *p, oj_draw *draw) {
    int64_t dim[OJ_MAX_RANK];
    int rank = oj_draw_tensor(p, draw, 0, oj_draw_chance(draw, 0.1) ? OJ_MAX_RANK : 4)->rank, count = 0;
    if (oj_draw_chance(draw, 0.15)) return;
    if (p->attrs[OJ_REDUCE_DIM].kind == OJ_ATTR_INTS && oj_draw_chance(draw, 0.5))
        for (int axis = 0; axis < rank; axis++)
            if (oj_draw_chance(draw, 0.5)) dim[count++] = oj_draw_chance(draw, 0.5) ? axis : axis - rank;
    if (count == 0) dim[count++] = oj_draw_axis(draw, rank);
    oj_set_ints(p, OJ_REDUCE_DIM, count, dim);
}
