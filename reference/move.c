/* A movement passes each ball on as it is. A slice is an element. */
#include "reference/reference.h"
#include "reference/view.h"

enum { X = OJ_MOVE_X };

/* Visits elements [begin, end) of a tensor, with their positions in `index`. */
#define EACH_INDEX(desc, i, index, begin, end) \
    oj_unravel(desc, begin, index);            \
    for (int64_t i = (begin); (i) < (end); (i)++, oj_step(desc, ~0U, index))

static void view_forward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_view v = oj_view_of(ref->p, X);
    int64_t index[OJ_MAX_RANK];
    EACH_INDEX(&v.shape, i, index, begin, end)
    oj_put(ref, 0, i, oj_read(&ref->in[X], oj_in_whole(&v, index)));
}

static void view_backward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_view v = oj_view_of(ref->p, X);
    int64_t index[OJ_MAX_RANK];
    EACH_INDEX(&v.whole, i, index, begin, end) {
        int64_t shown = oj_in_view(&v, index);
        oj_put(ref, OJ_GRAD(X), i, shown == OJ_NOT_SHOWN ? oj_exact(0) : oj_read(ref->upstream, shown));
    }
}

static void repeat_backward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_view v = oj_view_of(ref->p, X);
    int64_t index[OJ_MAX_RANK];
    EACH_INDEX(&v.whole, i, index, begin, end)
    oj_put(ref, OJ_GRAD(X), i, oj_sum_of_copies(ref->how, &v, ref->upstream, index));
}

/* ---- cat and slice_scatter ---- */

typedef struct parts {
    int count;
    oj_view views[OJ_MAX_INPUTS];
} parts;

static const void *find_parts(oj_ref *ref) {
    parts *all = OJ_NEW(ref->scratch, parts, 1);
    for (; all->count < ref->p->op->input_count; all->count++)
        if (ref->p->in[all->count].present) all->views[all->count] = oj_view_of(ref->p, all->count);
    return all;
}

/* A later input lies over an earlier one. */
static void parts_forward(oj_ref *ref, int64_t begin, int64_t end) {
    const parts *all = ref->shared;
    int64_t index[OJ_MAX_RANK];
    EACH_INDEX(&ref->p->out[0], i, index, begin, end) {
        int input = all->count;
        int64_t element = OJ_NOT_SHOWN;
        while (element == OJ_NOT_SHOWN && --input >= 0)
            if (ref->p->in[input].present) element = oj_in_view(&all->views[input], index);
        oj_put(ref, 0, i, oj_read(&ref->in[input], element));
    }
}

/* The slices are the inputs' elements, one input after another. */
static void parts_backward(oj_ref *ref, int64_t begin, int64_t end) {
    const parts *all = ref->shared;
    int64_t index[OJ_MAX_RANK];
    for (int input = 0; input < all->count; input++) {
        const oj_view *v = &all->views[input];
        const int64_t count = oj_count(&v->shape), first = oj_max(begin, 0), last = oj_min(end, count);
        const bool lies_under = ref->p->op->tag == OJ_SLICE_SCATTER && input == X;
        begin -= count;
        end -= count;
        if (first >= last || !oj_wants(ref, OJ_GRAD(input))) continue;
        EACH_INDEX(&v->shape, i, index, first, last) {
            bool covered = lies_under && oj_in_view(&all->views[OJ_MOVE_SRC], index) != OJ_NOT_SHOWN;
            oj_put(ref, OJ_GRAD(input), i,
                   covered ? oj_exact(0) : oj_read(ref->upstream, oj_in_whole(v, index)));
        }
    }
}

/* ---- tril and triu ---- */

static void put_triangle(oj_ref *ref, int result, const oj_balls *from, int64_t begin, int64_t end) {
    const oj_desc *x = &ref->p->in[X];
    int64_t index[OJ_MAX_RANK], diagonal = oj_int(ref->p, OJ_MOVE_ATTR);
    EACH_INDEX(x, i, index, begin, end) {
        bool kept = oj_is_in_triangle(ref->p->op->tag, diagonal, index[x->rank - 1] - index[x->rank - 2]);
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
