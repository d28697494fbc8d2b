/* pad: each element of y is a copy of one of x, or the constant. */
#include "ops/pad.h"
#include "reference/reference.h"

enum { X = OJ_PAD_X, NOWHERE = -1 };

/* Which index of x an index of y copies. */
static int64_t source_of(const oj_padding *g, int axis, int64_t index) {
    const oj_padded_axis *a = &g->axes[axis];
    int64_t i = index - a->before, last = a->in - 1;
    int64_t first_kept = oj_max(-a->before, 0), kept = a->in - first_kept - oj_max(-a->after, 0);
    switch (g->mode) {
    case OJ_PAD_REFLECT: return i < 0 ? -i : i > last ? 2 * last - i : i;
    case OJ_PAD_REPLICATE: return oj_min(oj_max(i, 0), last);
    case OJ_PAD_CIRCULAR: return first_kept + (i - first_kept + kept) % kept;
    default: return i < 0 || i > last ? NOWHERE : i;
    }
}

/* The value may reach a half type through f32. */
static void put_constant(oj_ref *ref, int64_t i, double value) {
    oj_dtype dtype = ref->p->out[0].dtype;
    double direct = oj_round_to(dtype, value),
           staged = oj_round_to(dtype, oj_round_to(oj_compute_dtype(dtype), value));
    if (isfinite(value) && !isfinite(staged))
        oj_put(ref, 0, i, oj_unspecified());
    else
        oj_put_any(ref, 0, i, (oj_ball[]){oj_exact(direct), oj_exact(staged)},
                   isnan(value) || direct == staged ? 1 : 2);
}

static int64_t each_row(const oj_problem *p) {
    return oj_count(&p->out[0]) / oj_padding_of(p).axes[0].out;
}

static int64_t source_row(const oj_padding *g, int64_t row) {
    int64_t source = 0, stride = 1;
    for (int axis = 1; axis < g->rank; axis++) {
        int64_t i = source_of(g, axis, row % g->axes[axis].out);
        if (i == NOWHERE) return NOWHERE;
        source += i * stride;
        stride *= g->axes[axis].in;
        row /= g->axes[axis].out;
    }
    return source;
}

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    oj_padding g = oj_padding_of(ref->p);
    for (int64_t row = begin; row < end; row++) {
        int64_t from = source_row(&g, row);
        for (int64_t column = 0; column < g.axes[0].out; column++) {
            int64_t i = source_of(&g, 0, column), to = row * g.axes[0].out + column;
            if (from == NOWHERE || i == NOWHERE)
                put_constant(ref, to, g.value);
            else
                oj_put(ref, 0, to, oj_read(&ref->in[X], from * g.axes[0].in + i));
        }
    }
}

/* source_of inverted, as linked lists: the copies of index i are first[i], next[first[i]] and so on. */
typedef struct copies {
    int64_t *first, *next;
} copies;

static const void *find_copies(oj_ref *ref) {
    oj_padding g = oj_padding_of(ref->p);
    copies *all = OJ_NEW(ref->scratch, copies, g.rank);
    for (int axis = 0; axis < g.rank; axis++) {
        copies *c = &all[axis];
        c->first = OJ_NEW(ref->scratch, int64_t, g.axes[axis].in);
        c->next = OJ_NEW(ref->scratch, int64_t, g.axes[axis].out);
        for (int64_t i = 0; i < g.axes[axis].in; i++) c->first[i] = NOWHERE;
        for (int64_t index = g.axes[axis].out - 1; index >= 0; index--) {
            int64_t i = source_of(&g, axis, index);
            if (i == NOWHERE) continue;
            c->next[index] = c->first[i];
            c->first[i] = index;
        }
    }
    return all;
}

/* Adds the upstream gradient of every copy of the element at `place`, given the copy's position
 * `outer` on the axes beyond `axis`. */
static void add_copies(const oj_ref *ref, const oj_padding *g, const int64_t *place, int axis, int64_t outer,
                       oj_sum *sum) {
    const copies *c = (const copies *)ref->shared + axis;
    for (int64_t index = c->first[place[axis]]; index != NOWHERE; index = c->next[index]) {
        int64_t position = outer * g->axes[axis].out + index;
        if (axis == 0)
            oj_sum_add(ref->how, sum, oj_read(ref->upstream, position));
        else
            add_copies(ref, g, place, axis - 1, position, sum);
    }
}

static int64_t each_element(const oj_problem *p) {
    return oj_count(&p->in[X]);
}

static void backward(oj_ref *ref, int64_t begin, int64_t end) {
    oj_padding g = oj_padding_of(ref->p);
    int64_t place[OJ_MAX_RANK] = {0};
    for (int64_t i = begin; i < end; i++) {
        if (i == begin || ++place[0] == g.axes[0].in)
            for (int64_t axis = 0, rest = i; axis < g.rank; rest /= g.axes[axis++].in)
                place[axis] = rest % g.axes[axis].in;
        oj_sum sum = {0};
        add_copies(ref, &g, place, g.rank - 1, 0, &sum);
        oj_put(ref, OJ_GRAD(X), i, oj_sum_total(ref->how, &sum));
    }
}

const oj_reference oj_references_pad[] = {
    {"pad", {{OJ_BIT(0), each_row, forward}, {OJ_BIT(OJ_GRAD(X)), each_element, backward, find_copies}}},
    {0},
};
