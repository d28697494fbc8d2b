/* Most movements make one tensor a view of another: y of x, or for cat and slice_scatter, an input of y. */
#ifndef OJ_REFERENCE_VIEW_H
#define OJ_REFERENCE_VIEW_H

#include "ops/move.h"
#include "reference/balls.h"
#include "reference/broadcast.h"
#include "reference/sum.h"

enum { OJ_NOT_SHOWN = -1 };

/* Position i on an axis of the view is position start + step i, modulo the size, on an axis of the whole. */
typedef struct oj_view_axis {
    int of;
    int64_t start, step;
    bool wraps; /* then the step is 1 */
} oj_view_axis;

typedef struct oj_view {
    oj_desc shape, whole;
    oj_view_axis axes[OJ_MAX_RANK];
    int64_t strides[OJ_MAX_RANK], whole_strides[OJ_MAX_RANK];
} oj_view;

oj_view oj_view_of(const oj_problem *p, int input);

/* The element of the whole at an index of the view. */
OJ_INLINE_RULE int64_t oj_in_whole(const oj_view *v, const int64_t *index) {
    int64_t element = 0;
    for (int axis = 0; axis < v->shape.rank; axis++) {
        const oj_view_axis *a = &v->axes[axis];
        int64_t position = a->start + a->step * index[axis];
        element += (a->wraps ? position % v->whole.shape[a->of] : position) * v->whole_strides[a->of];
    }
    return element;
}

/* The first element of the view that shows an index of the whole, or OJ_NOT_SHOWN. */
OJ_INLINE_RULE int64_t oj_in_view(const oj_view *v, const int64_t *index) {
    int64_t element = 0;
    for (int axis = 0; axis < v->shape.rank; axis++) {
        const oj_view_axis *a = &v->axes[axis];
        int64_t distance = index[a->of] - a->start, i = a->step == 1 ? distance : distance / a->step;
        if (i * a->step != distance) return OJ_NOT_SHOWN;
        if (a->wraps && i < 0) i += v->whole.shape[a->of];
        if (i < 0 || i >= v->shape.shape[axis]) return OJ_NOT_SHOWN;
        element += i * v->strides[axis];
    }
    return element;
}

/* The gradient of repeat at an index of x. Its copies lie on a lattice, whose steps are the sizes of x. */
OJ_INLINE_RULE oj_ball oj_sum_of_copies(const oj_rounding *how, const oj_view *v, const oj_balls *upstream,
                                        const int64_t *index) {
    oj_desc lattice = v->shape;
    int64_t copy[OJ_MAX_RANK] = {0}, steps[OJ_MAX_RANK];
    for (int axis = 0; axis < lattice.rank; axis++) {
        lattice.shape[axis] /= v->whole.shape[axis];
        steps[axis] = v->whole.shape[axis] * v->strides[axis];
    }
    const int64_t copies = oj_count(&lattice), first = oj_in_view(v, index);
    oj_sum sum = {0};
    for (int64_t k = 0; k < copies; k++, oj_step(&lattice, ~0U, copy))
        oj_sum_add(how, &sum, oj_get(how, upstream, first + oj_element_at(&lattice, steps, copy)));
    return oj_sum_total(how, &sum);
}

/* Whether tril or triu keeps an element that lies so far above the main diagonal. */
OJ_INLINE_RULE bool oj_is_in_triangle(int tag, int64_t diagonal, int64_t above) {
    return tag == OJ_TRIL ? above <= diagonal : above >= diagonal;
}

#endif
