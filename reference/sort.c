/* A slice is a line. */
#include "ops/sort.h"
#include "reference/reference.h"

#include <stdlib.h>

enum { Y = OJ_SORT_Y, INDICES = OJ_SORT_INDICES, GRAD_X = OJ_GRAD(OJ_SORT_X) };

typedef struct element {
    double value;
    int64_t position;
} element;

/* Negative, zero or positive. NaN is the largest value. */
static int compare_values(double a, double b) {
    return isnan(a) || isnan(b) ? !isnan(b) - !isnan(a) : (a > b) - (a < b);
}

static int compare(const element *a, const element *b, int direction) {
    int order = direction * compare_values(a->value, b->value);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

static int ascending(const void *a, const void *b) {
    return compare(a, b, 1);
}

static int descending(const void *a, const void *b) {
    return compare(a, b, -1);
}

typedef struct line {
    oj_sort sort;
    int64_t x_start, y_start;
    element *order; /* the stable order, unless it follows the backend */
    int64_t *place; /* by position: its rank in `order` */
} line;

static int64_t in_x(const line *l, int64_t position) {
    return l->x_start + position * l->sort.x.inner;
}

static int64_t in_y(const line *l, int64_t rank) {
    return l->y_start + rank * l->sort.y.inner;
}

static bool tie(const line *l, int64_t rank, int64_t other) {
    return compare_values(l->order[rank].value, l->order[other].value) == 0;
}

static bool has_indices(const oj_ref *ref) {
    return ref->got && ref->got[INDICES].data;
}

/* Rearranges tied elements into the backend's order, as far as that is valid. Where its index is out of
 * range, is no tie, or was named before, another stays in that place. */
static void follow_backend(const oj_ref *ref, line *l) {
    for (int64_t rank = 0; rank < l->sort.x.length; rank++) l->place[l->order[rank].position] = rank;
    for (int64_t rank = 0; rank < l->sort.y.length; rank++) {
        int64_t named = oj_int_at(&ref->got[INDICES], in_y(l, rank));
        if (named < 0 || named >= l->sort.x.length) continue;
        int64_t other = l->place[named];
        if (other <= rank || !tie(l, rank, other)) continue;
        element displaced = l->order[rank];
        l->order[rank] = l->order[other];
        l->order[other] = displaced;
        l->place[named] = rank;
        l->place[displaced.position] = other;
    }
}

static void each_line(oj_ref *ref, int64_t begin, int64_t end, void (*put)(oj_ref *, const line *)) {
    line l = {.sort = oj_sort_of(ref->p)};
    int64_t length = l.sort.x.length;
    l.order = OJ_NEW(ref->scratch, element, length);
    l.place = OJ_NEW(ref->scratch, int64_t, length);
    for (int64_t number = begin; number < end; number++) {
        l.x_start = oj_line_start(&l.sort.x, number);
        l.y_start = oj_line_start(&l.sort.y, number);
        for (int64_t i = 0; i < length; i++)
            l.order[i] = (element){oj_value_at(&ref->in[OJ_SORT_X], in_x(&l, i)), i};
        qsort(l.order, (size_t)length, sizeof(element), l.sort.descending ? descending : ascending);
        if (has_indices(ref) && !l.sort.stable) follow_backend(ref, &l);
        put(ref, &l);
    }
}

static void put_results(oj_ref *ref, const line *l) {
    for (int64_t rank = 0; rank < l->sort.y.length; rank++) {
        oj_put(ref, Y, in_y(l, rank), oj_exact(l->order[rank].value));
        oj_put(ref, INDICES, in_y(l, rank), oj_exact((double)l->order[rank].position));
    }
}

static double upstream_at(const oj_ref *ref, const line *l, int64_t rank) {
    return rank < l->sort.y.length ? oj_value_at(ref->upstream, in_y(l, rank)) : 0;
}

/* The elements of ranks [first, end) tie, in an unknown order. Each may get any mixture of those ranks'
 * gradients, and the last must make the sum right. */
static void put_tied_gradients(oj_ref *ref, const line *l, int64_t first, int64_t end) {
    const oj_rounding *how = ref->how;
    double least = INFINITY, most = -INFINITY;
    oj_sum rest = {0};
    for (int64_t rank = first; rank < end; rank++) {
        least = fmin(least, upstream_at(ref, l, rank));
        most = fmax(most, upstream_at(ref, l, rank));
        oj_sum_add(how, &rest, oj_operand(how, upstream_at(ref, l, rank)));
    }
    bool specified = oj_is_finite(oj_sum_total(how, &rest)), has_gradient = ref->got && ref->got[GRAD_X].data;
    double mixing_error = 4 * how->u * rest.terms.magnitude;
    for (int64_t rank = first; rank < end; rank++) {
        int64_t i = in_x(l, l->order[rank].position);
        double got = has_gradient ? oj_at(&ref->got[GRAD_X], i) : NAN;
        if (!specified)
            oj_put(ref, GRAD_X, i, oj_unspecified());
        else if (rank == end - 1 && got >= least && got <= most)
            oj_put(ref, GRAD_X, i, oj_widen(oj_sum_total(how, &rest), mixing_error));
        else
            oj_put_between(ref, GRAD_X, i, oj_operand(how, least), oj_operand(how, most));
        oj_sum_add(how, &rest, oj_stored(how, oj_widen(oj_operand(how, -got), mixing_error)));
    }
}

/* An element gets the gradient of its rank. */
static void put_gradients(oj_ref *ref, const line *l) {
    bool order_known = has_indices(ref) || l->sort.stable;
    for (int64_t rank = 0, end; rank < l->sort.x.length; rank = end) {
        bool at_nan = isnan(l->order[rank].value);
        end = rank + 1;
        while (!order_known && !at_nan && end < l->sort.x.length && tie(l, rank, end)) end++;
        if (end > rank + 1)
            put_tied_gradients(ref, l, rank, end);
        else
            oj_put(ref, GRAD_X, in_x(l, l->order[rank].position),
                   at_nan ? oj_unspecified() : oj_operand(ref->how, upstream_at(ref, l, rank)));
    }
}

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    each_line(ref, begin, end, put_results);
}

static void backward(oj_ref *ref, int64_t begin, int64_t end) {
    each_line(ref, begin, end, put_gradients);
}

static int64_t count_lines(const oj_problem *p) {
    oj_lines x = oj_sort_of(p).x;
    return x.outer * x.inner;
}

#define PASSES                                                                                       \
    {                                                                                                \
        {OJ_BIT(Y), count_lines, forward}, {OJ_BIT(INDICES), count_lines, forward, .follows = true}, \
            {OJ_BIT(GRAD_X), count_lines, backward, .follows = true},                                \
    }

const oj_reference oj_references_sort[] = {{"sort", PASSES}, {"topk", PASSES}, {0}};
