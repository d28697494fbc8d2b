/* A slice is a line. Where the elements have radii, the value of each rank lies between that rank's among
 * their lower ends and among their upper ends. */
#include "ops/sort.h"
#include "reference/integer.h"
#include "reference/reference.h"

#include <stdlib.h>

enum { Y = OJ_SORT_Y, INDICES = OJ_SORT_INDICES, GRAD_X = OJ_GRAD(OJ_SORT_X) };

typedef struct element {
    double value;
    int64_t position;
    int64_t whole; /* tells apart the integers that round to one value */
} element;

/* Negative, zero or positive. NaN is the largest value. */
static int compare_values(double a, double b) {
    return isnan(a) || isnan(b) ? !isnan(b) - !isnan(a) : (a > b) - (a < b);
}

static int compare(const element *a, const element *b, int direction) {
    int order = direction * compare_values(a->value, b->value);
    if (order == 0) order = direction * ((a->whole > b->whole) - (a->whole < b->whole));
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
    element *order;        /* the stable order, unless it follows the backend */
    int64_t *place;        /* by position: its rank in `order` */
    element *lows, *highs; /* the sorted ends; `order` itself in a line without radii */
} line;

static int64_t in_x(const line *l, int64_t position) {
    return l->x_start + position * l->sort.x.inner;
}

static int64_t in_y(const line *l, int64_t rank) {
    return l->y_start + rank * l->sort.y.inner;
}

static oj_ball ball_at(const oj_ref *ref, const line *l, int64_t rank) {
    return oj_read(&ref->in[OJ_SORT_X], in_x(l, l->order[rank].position));
}

static bool meets(const line *l, int64_t rank, double low, double high) {
    return compare_values(low, l->highs[rank].value) <= 0 && compare_values(high, l->lows[rank].value) >= 0;
}

/* Whether the elements of this rank and the next may change places. */
static bool ties_with_next(const line *l, int64_t rank) {
    if (rank < 0 || rank + 1 >= l->sort.x.length || (l->sort.stable && l->lows == l->order)) return false;
    return meets(l, rank, l->lows[rank + 1].value, l->highs[rank + 1].value);
}

static bool may_move_up(const oj_ref *ref, const line *l, int64_t from, int64_t to) {
    oj_ball x = ball_at(ref, l, from);
    bool certain = oj_is_certain(x) && oj_is_certain(ball_at(ref, l, to));
    bool keeps_order = certain && (l->sort.stable || l->order[from].whole != l->order[to].whole);
    return from > to && !keeps_order && meets(l, to, x.v - x.r, x.v + x.r);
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
        if (!may_move_up(ref, l, other, rank)) continue;
        element displaced = l->order[rank];
        l->order[rank] = l->order[other];
        l->order[other] = displaced;
        l->place[named] = rank;
        l->place[displaced.position] = other;
    }
}

/* Sorts each element's value plus `side` times its radius. Returns whether any has one. */
static bool sort_ends(const oj_ref *ref, const line *l, double side, element *sorted) {
    bool inexact = false;
    for (int64_t i = 0; i < l->sort.x.length; i++) {
        oj_ball x = oj_read(&ref->in[OJ_SORT_X], in_x(l, i));
        sorted[i] =
            (element){side == 0 ? x.v : x.v + side * x.r, i, oj_is_long_integer(x) ? oj_integer_of(x) : 0};
        inexact |= !oj_is_certain(x);
    }
    qsort(sorted, (size_t)l->sort.x.length, sizeof(element), l->sort.descending ? descending : ascending);
    return inexact;
}

static void each_line(oj_ref *ref, int64_t begin, int64_t end, void (*put)(oj_ref *, const line *)) {
    line l = {.sort = oj_sort_of(ref->p)};
    int64_t length = l.sort.x.length;
    l.order = OJ_NEW(ref->scratch, element, length);
    l.place = OJ_NEW(ref->scratch, int64_t, length);
    element *ends = ref->in[OJ_SORT_X].data ? NULL : OJ_NEW(ref->scratch, element, 2 * length);
    for (int64_t number = begin; number < end; number++) {
        l.x_start = oj_line_start(&l.sort.x, number);
        l.y_start = oj_line_start(&l.sort.y, number);
        l.lows = l.highs = l.order;
        if (sort_ends(ref, &l, 0, l.order) && ends) {
            sort_ends(ref, &l, -1, l.lows = ends);
            sort_ends(ref, &l, 1, l.highs = ends + length);
        }
        if (has_indices(ref)) follow_backend(ref, &l);
        put(ref, &l);
    }
}

static oj_ball value_of_rank(const oj_ref *ref, const line *l, int64_t rank) {
    oj_ball x = ball_at(ref, l, rank);
    double beyond = fmax(l->highs[rank].value - (x.v + x.r), x.v - x.r - l->lows[rank].value);
    return beyond > 0 ? oj_widen(x, beyond) : x;
}

/* Equal integers, as in grouping tokens by their expert, are taken in order where the backend shows none:
 * such a sort is undone later, and doubt would spread to every result. */
static void put_results(oj_ref *ref, const line *l) {
    bool order_known = has_indices(ref) || (l->lows == l->order && !oj_is_floating(ref->p->out[Y].dtype));
    for (int64_t rank = 0; rank < l->sort.y.length; rank++) {
        bool open = !order_known && (ties_with_next(l, rank - 1) || ties_with_next(l, rank));
        oj_put(ref, Y, in_y(l, rank), value_of_rank(ref, l, rank));
        oj_put(ref, INDICES, in_y(l, rank),
               open ? oj_unspecified() : oj_exact((double)l->order[rank].position));
    }
}

static oj_ball upstream_at(const oj_ref *ref, const line *l, int64_t rank) {
    return rank < l->sort.y.length ? oj_get(ref->how, ref->upstream, in_y(l, rank)) : oj_exact(0);
}

/* The elements of ranks [first, end) tie, in an unknown order. Each may get any mixture of those ranks'
 * gradients, and the last must make the sum right. */
static void put_tied_gradients(oj_ref *ref, const line *l, int64_t first, int64_t end) {
    const oj_rounding *how = ref->how;
    double least = INFINITY, most = -INFINITY;
    oj_sum rest = {0};
    for (int64_t rank = first; rank < end; rank++) {
        oj_ball g = upstream_at(ref, l, rank);
        least = fmin(least, g.v - g.r);
        most = fmax(most, g.v + g.r);
        oj_sum_add(how, &rest, g);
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
    for (int64_t rank = 0, end; rank < l->sort.x.length; rank = end) {
        bool at_nan = isnan(l->order[rank].value);
        end = rank + 1;
        while (!has_indices(ref) && !at_nan && ties_with_next(l, end - 1)) end++;
        if (end > rank + 1)
            put_tied_gradients(ref, l, rank, end);
        else
            oj_put(ref, GRAD_X, in_x(l, l->order[rank].position),
                   at_nan ? oj_unspecified() : upstream_at(ref, l, rank));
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
