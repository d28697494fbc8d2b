/* pad: each element of y is a copy of one of x, or the constant. */
#include "reference/pad_rules.h"

enum { X = OJ_PAD_X, NOWHERE = OJ_IN_PADDING };

static int64_t each_row(const oj_problem *p) {
    return oj_count(&p->out[0]) / oj_padding_of(p).axes[0].out;
}

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    oj_padding g = oj_padding_of(ref->p);
    const oj_sides constant = oj_pad_constant(ref->p->out[0].dtype, g.value);
    for (int64_t row = begin; row < end; row++) {
        int64_t from = oj_pad_sources(&g, 1, row);
        for (int64_t column = 0; column < g.axes[0].out; column++) {
            int64_t i = oj_pad_source(&g, 0, column), to = row * g.axes[0].out + column;
            if (from == NOWHERE || i == NOWHERE)
                oj_put_sides(ref, 0, to, &constant);
            else
                oj_put(ref, 0, to, oj_read(&ref->in[X], from * g.axes[0].in + i));
        }
    }
}

/* oj_pad_source inverted, as linked lists: the copies of index i are first[i], next[first[i]] and so on. */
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
            int64_t i = oj_pad_source(&g, axis, index);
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
