/* A movement passes each ball on as it is. Most make one tensor a view of another: y of x, or for cat and
 * slice_scatter, an input of y. A slice is an element. */
#include "ops/move.h"
#include "reference/broadcast.h"
#include "reference/reference.h"

enum { X = OJ_MOVE_X, NOWHERE = -1 };

/* Position i on an axis of the view is position start + step i, modulo the size, on an axis of the whole. */
typedef struct view_axis {
    int of;
    int64_t start, step;
    bool wraps; /* then the step is 1 */
} view_axis;

typedef struct view {
    oj_desc shape, whole;
    view_axis axes[OJ_MAX_RANK];
    int64_t strides[OJ_MAX_RANK], whole_strides[OJ_MAX_RANK];
} view;

static bool fills_y(const oj_problem *p) {
    return p->op->tag == OJ_CAT || p->op->tag == OJ_SLICE_SCATTER;
}

static view_axis axis_of(const oj_problem *p, int input, const oj_desc *whole, int axis) {
    const view_axis same = {axis, 0, 1, false};
    int64_t size = whole->shape[axis];
    switch (p->op->tag) {
    case OJ_RESHAPE: return same;
    case OJ_PERMUTE: return (view_axis){oj_axis(whole, p->attrs[OJ_MOVE_ATTR].ints[axis]), 0, 1, false};
    case OJ_FLIP: return oj_flipped_axes(p) & OJ_BIT(axis) ? (view_axis){axis, size - 1, -1, false} : same;
    case OJ_ROLL: return (view_axis){axis, size - oj_roll_of(p).shifts[axis], 1, true};
    case OJ_REPEAT: return (view_axis){axis, 0, 1, p->out[0].shape[axis] > size};
    default: break;
    }
    oj_slice slice = oj_slice_of(p, input);
    return axis == slice.axis ? (view_axis){axis, slice.start, slice.step, false} : same;
}

static view view_of(const oj_problem *p, int input) {
    view v = {fills_y(p) ? p->in[input] : p->out[0], fills_y(p) ? p->out[0] : p->in[X]};
    if (p->op->tag == OJ_RESHAPE)
        v.shape = v.whole = oj_desc_make(v.shape.dtype, 1, (int64_t[]){oj_count(&v.shape)});
    if (p->op->tag == OJ_ROLL) v.shape = v.whole = oj_roll_of(p).shape;
    if (p->op->tag == OJ_REPEAT) v.whole = oj_repeated_shape(p);
    for (int axis = 0; axis < v.shape.rank; axis++) v.axes[axis] = axis_of(p, input, &v.whole, axis);
    oj_broadcast_strides(&v.shape, &v.shape, v.strides);
    oj_broadcast_strides(&v.whole, &v.whole, v.whole_strides);
    return v;
}

/* The element of the whole at an index of the view. */
static int64_t in_whole(const view *v, const int64_t *index) {
    int64_t element = 0;
    for (int axis = 0; axis < v->shape.rank; axis++) {
        const view_axis *a = &v->axes[axis];
        int64_t position = a->start + a->step * index[axis];
        element += (a->wraps ? position % v->whole.shape[a->of] : position) * v->whole_strides[a->of];
    }
    return element;
}

/* The first element of the view that shows an index of the whole, or NOWHERE. */
static int64_t in_view(const view *v, const int64_t *index) {
    int64_t element = 0;
    for (int axis = 0; axis < v->shape.rank; axis++) {
        const view_axis *a = &v->axes[axis];
        int64_t distance = index[a->of] - a->start, i = a->step == 1 ? distance : distance / a->step;
        if (i * a->step != distance) return NOWHERE;
        if (a->wraps && i < 0) i += v->whole.shape[a->of];
        if (i < 0 || i >= v->shape.shape[axis]) return NOWHERE;
        element += i * v->strides[axis];
    }
    return element;
}

/* Visits elements [begin, end) of a tensor, with their positions in `index`. */
#define EACH_INDEX(desc, i, index, begin, end) \
    oj_unravel(desc, begin, index);            \
    for (int64_t i = (begin); (i) < (end); (i)++, oj_step(desc, ~0U, index))

static void view_forward(oj_ref *ref, int64_t begin, int64_t end) {
    const view v = view_of(ref->p, X);
    int64_t index[OJ_MAX_RANK];
    EACH_INDEX(&v.shape, i, index, begin, end) oj_put(ref, 0, i, oj_read(&ref->in[X], in_whole(&v, index)));
}

static void view_backward(oj_ref *ref, int64_t begin, int64_t end) {
    const view v = view_of(ref->p, X);
    int64_t index[OJ_MAX_RANK];
    EACH_INDEX(&v.whole, i, index, begin, end) {
        int64_t shown = in_view(&v, index);
        oj_put(ref, OJ_GRAD(X), i, shown == NOWHERE ? oj_exact(0) : oj_read(ref->upstream, shown));
    }
}

/* The copies of an element lie on a lattice, whose steps are the sizes of x. */
static void repeat_backward(oj_ref *ref, int64_t begin, int64_t end) {
    const view v = view_of(ref->p, X);
    oj_desc lattice = v.shape;
    int64_t index[OJ_MAX_RANK], copy[OJ_MAX_RANK] = {0}, steps[OJ_MAX_RANK];
    for (int axis = 0; axis < lattice.rank; axis++) {
        lattice.shape[axis] /= v.whole.shape[axis];
        steps[axis] = v.whole.shape[axis] * v.strides[axis];
    }
    const int64_t copies = oj_count(&lattice);
    EACH_INDEX(&v.whole, i, index, begin, end) {
        const int64_t first = in_view(&v, index);
        oj_sum sum = {0};
        for (int64_t k = 0; k < copies; k++, oj_step(&lattice, ~0U, copy))
            oj_sum_add(ref->how, &sum,
                       oj_get(ref->how, ref->upstream, first + oj_element_at(&lattice, steps, copy)));
        oj_put(ref, OJ_GRAD(X), i, oj_sum_total(ref->how, &sum));
    }
}

/* ---- cat and slice_scatter ---- */

typedef struct parts {
    int count;
    view views[OJ_MAX_INPUTS];
} parts;

static const void *find_parts(oj_ref *ref) {
    parts *all = OJ_NEW(ref->scratch, parts, 1);
    for (; all->count < ref->p->op->input_count; all->count++)
        if (ref->p->in[all->count].present) all->views[all->count] = view_of(ref->p, all->count);
    return all;
}

/* A later input lies over an earlier one. */
static void parts_forward(oj_ref *ref, int64_t begin, int64_t end) {
    const parts *all = ref->shared;
    int64_t index[OJ_MAX_RANK];
    EACH_INDEX(&ref->p->out[0], i, index, begin, end) {
        int input = all->count;
        int64_t element = NOWHERE;
        while (element == NOWHERE && --input >= 0)
            if (ref->p->in[input].present) element = in_view(&all->views[input], index);
        oj_put(ref, 0, i, oj_read(&ref->in[input], element));
    }
}

/* The slices are the inputs' elements, one input after another. */
static void parts_backward(oj_ref *ref, int64_t begin, int64_t end) {
    const parts *all = ref->shared;
    int64_t index[OJ_MAX_RANK];
    for (int input = 0; input < all->count; input++) {
        const view *v = &all->views[input];
        const int64_t count = oj_count(&v->shape), first = oj_max(begin, 0), last = oj_min(end, count);
        const bool lies_under = ref->p->op->tag == OJ_SLICE_SCATTER && input == X;
        begin -= count;
        end -= count;
        if (first >= last || !oj_wants(ref, OJ_GRAD(input))) continue;
        EACH_INDEX(&v->shape, i, index, first, last) {
            bool covered = lies_under && in_view(&all->views[OJ_MOVE_SRC], index) != NOWHERE;
            oj_put(ref, OJ_GRAD(input), i,
                   covered ? oj_exact(0) : oj_read(ref->upstream, in_whole(v, index)));
        }
    }
}

/* ---- tril and triu ---- */

static void put_triangle(oj_ref *ref, int result, const oj_balls *from, int64_t begin, int64_t end) {
    const oj_desc *x = &ref->p->in[X];
    int64_t index[OJ_MAX_RANK], diagonal = oj_int(ref->p, OJ_MOVE_ATTR);
    EACH_INDEX(x, i, index, begin, end) {
        int64_t above = index[x->rank - 1] - index[x->rank - 2];
        bool kept = ref->p->op->tag == OJ_TRIL ? above <= diagonal : above >= diagonal;
        oj_put(ref, result, i, kept ? oj_read(from, i) : oj_exact(0));
    }
}

static void triangle_forward(oj_ref *ref, int64_t begin, int64_t end) {
    put_triangle(ref, 0, &ref->in[X], begin, end);
}

static void triangle_backward(oj_ref *ref, int64_t begin, int64_t end) {
    put_triangle(ref, OJ_GRAD(X), ref->upstream, begin, end);
}

static int64_t y_elements(const oj_problem *p) {
    return oj_count(&p->out[0]);
}

static int64_t input_elements(const oj_problem *p) {
    int64_t count = 0;
    for (int input = 0; input < p->op->input_count; input++) count += oj_count(&p->in[input]);
    return count;
}

#define PASSES(forward, backward, prepare)                         \
    {                                                              \
        {OJ_FORWARD_RESULTS, y_elements, forward, prepare}, {      \
            OJ_BACKWARD_RESULTS, input_elements, backward, prepare \
        }                                                          \
    }
#define VIEW PASSES(view_forward, view_backward, NULL)

const oj_reference oj_references_move[] = {
    {"reshape", VIEW},
    {"stop_gradient", {{OJ_FORWARD_RESULTS, y_elements, view_forward}}},
    {"permute", VIEW},
    {"slice", VIEW},
    {"flip", VIEW},
    {"roll", VIEW},
    {"expand", PASSES(view_forward, repeat_backward, NULL)},
    {"repeat", PASSES(view_forward, repeat_backward, NULL)},
    {"slice_scatter", PASSES(parts_forward, parts_backward, find_parts)},
    {"cat", PASSES(parts_forward, parts_backward, find_parts)},
    {"tril", PASSES(triangle_forward, triangle_backward, NULL)},
    {"triu", PASSES(triangle_forward, triangle_backward, NULL)},
    {0},
};
