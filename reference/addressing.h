/* Where the items of an operator of ops/place.h go. The axes of x after those that the indices address make a
 * row, which moves as one. */
#ifndef OJ_REFERENCE_ADDRESSING_H
#define OJ_REFERENCE_ADDRESSING_H

#include "ops/place.h"
#include "reference/broadcast.h"
#include "reference/reference.h"
#include "reference/totals.h"

typedef struct oj_addressing {
    oj_desc x, selecting; /* the latter has the axes of the items, less those of a row */
    int dim, indices, axes;
    oj_balls index[OJ_MOST_INDICES];
    int64_t strides[OJ_MOST_INDICES][OJ_MAX_RANK];
} oj_addressing;

static inline oj_addressing oj_addressing_of(const oj_ref *ref) {
    const oj_placing g = oj_placing_of(ref->p);
    oj_addressing a = {ref->p->in[OJ_PLACE_X], g.items, g.dim, g.indices};
    a.axes = g.scatters ? a.x.rank : g.dim + g.indices;
    if (!g.scatters) a.selecting.rank = g.dim + g.index_rank;
    for (int k = 0; k < g.indices; k++) {
        a.index[k] = ref->in[g.first_index + k];
        oj_broadcast_strides(&a.index[k].desc, &a.selecting, a.strides[k]);
    }
    return a;
}

/* The row of x for the row of items at `position`. */
OJ_INLINE_RULE int64_t oj_row_addressed(const oj_addressing *a, const int64_t *position, bool *in_doubt) {
    int64_t row = 0;
    for (int axis = 0; axis < a->axes; axis++) {
        const int k = axis - a->dim;
        int64_t at = position[axis];
        if (k >= 0 && k < a->indices) {
            const oj_ball read = oj_read(&a->index[k], oj_element_at(&a->selecting, a->strides[k], position));
            *in_doubt |= read.r > 0;
            at = (int64_t)read.v + (read.v < 0 ? a->x.shape[axis] : 0);
        }
        row = row * a->x.shape[axis] + at;
    }
    return row;
}

/* A framework may scale a whole tensor by alpha, and store it. */
OJ_INLINE_RULE oj_ball oj_scaled_item(const oj_rounding *how, oj_dtype dtype, double alpha, oj_ball value) {
    value = oj_flushable(how, value);
    if (alpha == 1) return value;
    if (oj_is_floating(dtype)) return oj_stage(how, oj_mul(how, value, oj_stage(how, oj_const(how, alpha))));
    if (!oj_is_certain(value)) return oj_unspecified();
    return oj_integer_total(OJ_I64, value.v * alpha,
                            (uint64_t)oj_integer_of(value) * (uint64_t)(int64_t)alpha);
}

#endif
