/* A slice is a plane. */
#include "reference/pool_rules.h"

enum { Y = OJ_POOL_Y, INDICES = OJ_POOL_INDICES, GRAD_X = OJ_GRAD(OJ_POOL_X) };

typedef oj_span_of_window span;

typedef struct windows {
    oj_pooling pool;
    const span *layers, *rows, *columns;
    int64_t count, area; /* elements in a plane of y, and of x */
    int64_t largest;     /* elements in a window */
} windows;

static const span *spans_of(oj_ref *ref, const oj_pooling *pool, const oj_pooling_axis *axis) {
    span *spans = OJ_NEW(ref->scratch, span, axis->windows);
    for (int64_t i = 0; i < axis->windows; i++) spans[i] = oj_window_along(pool, axis, i);
    return spans;
}

static const void *find_windows(oj_ref *ref) {
    oj_pooling pool = oj_pooling_of(ref->p);
    windows *w = OJ_NEW(ref->scratch, windows, 1);
    *w = (windows){.pool = pool,
                   .layers = spans_of(ref, &pool, &pool.layers),
                   .rows = spans_of(ref, &pool, &pool.rows),
                   .columns = spans_of(ref, &pool, &pool.columns),
                   .count = oj_pooling_windows(&pool),
                   .area = oj_pooling_area(&pool),
                   .largest = oj_largest_window(&pool)};
    return w;
}

static int64_t count_planes(const oj_problem *p) {
    return oj_pooling_of(p).planes;
}

/* One window of one plane. Its elements are positions in the plane. */
typedef struct window {
    int64_t *elements, count;
    double terms;
    double *values; /* scratch */
} window;

static window new_window(const oj_ref *ref) {
    const windows *w = ref->shared;
    return (window){.elements = OJ_NEW(ref->scratch, int64_t, w->largest),
                    .values = OJ_NEW(ref->scratch, double, w->largest)};
}

static void move_to(window *at, const windows *w, int64_t number) {
    span layers = w->layers[number / w->pool.columns.windows / w->pool.rows.windows];
    span rows = w->rows[number / w->pool.columns.windows % w->pool.rows.windows];
    span columns = w->columns[number % w->pool.columns.windows];
    int64_t count = 0, height = w->pool.rows.size, width = w->pool.columns.size;
    for (int64_t layer = layers.begin; layer < layers.end; layer += layers.step)
        for (int64_t row = rows.begin; row < rows.end; row += rows.step)
            for (int64_t column = columns.begin; column < columns.end; column += columns.step)
                at->elements[count++] = (layer * height + row) * width + column;
    at->count = count;
    at->terms = (double)layers.terms * (double)rows.terms * (double)columns.terms;
}

/* ---- Means ---- */

static void mean_forward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_rounding *how = ref->how;
    const windows *w = ref->shared;
    window at = new_window(ref);
    for (int64_t plane = begin; plane < end; plane++)
        for (int64_t o = 0; o < w->count; o++) {
            move_to(&at, w, o);
            oj_sum sum = {0};
            for (int64_t k = 0; k < at.count; k++)
                oj_sum_add(how, &sum, oj_get(how, &ref->in[OJ_POOL_X], plane * w->area + at.elements[k]));
            oj_put(ref, Y, plane * w->count + o, oj_mean_of_window(how, &sum, at.count, at.terms));
        }
}

static void mean_backward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_rounding *how = ref->how;
    const windows *w = ref->shared;
    window at = new_window(ref);
    oj_sum *sums = OJ_NEW(ref->scratch, oj_sum, w->area);
    for (int64_t plane = begin; plane < end; plane++) {
        for (int64_t o = 0; o < w->count; o++) {
            move_to(&at, w, o);
            oj_ball share =
                oj_share_of_window(how, oj_get(how, ref->upstream, plane * w->count + o), at.terms);
            for (int64_t k = 0; k < at.count; k++) oj_sum_add(how, &sums[at.elements[k]], share);
        }
        for (int64_t i = 0; i < w->area; i++) {
            oj_put(ref, GRAD_X, plane * w->area + i, oj_sum_total(how, &sums[i]));
            sums[i] = (oj_sum){0};
        }
    }
}

/* ---- Maxima ---- */

/* Of stored numbers. It has no branch that depends on their order, and gives up at a NaN. */
static bool keep_largest(window *at, const oj_balls *x, int64_t start, double *largest) {
    double most = -INFINITY;
    bool has_nan = false;
    for (int64_t k = 0; k < at->count; k++) {
        const double value = at->values[k] = oj_load(x->data, x->desc.dtype, start + at->elements[k]);
        most = oj_most(value, most);
        has_nan |= isnan(value);
    }
    if (has_nan) return false;
    int64_t kept = 0;
    for (int64_t k = 0; k < at->count; kept += at->values[k++] == most) at->elements[kept] = at->elements[k];
    at->count = kept;
    *largest = most;
    return true;
}

/* Moves to a window, keeps only the elements that may be its maximum, and returns that. */
static oj_ball move_to_maxima(window *at, const oj_ref *ref, int64_t plane, int64_t number) {
    const windows *w = ref->shared;
    const oj_balls *x = &ref->in[OJ_POOL_X];
    move_to(at, w, number);
    double largest;
    if (x->data && oj_is_floating(x->desc.dtype) && keep_largest(at, x, plane * w->area, &largest))
        return oj_exact(largest);
    oj_peak peak = {false};
    for (int64_t k = 0; k < at->count; k++) oj_peak_add(&peak, oj_read(x, plane * w->area + at->elements[k]));
    at->count = 0;
    for (int64_t k = 0; k < peak.count; k++)
        if (oj_contends(&peak, oj_read(x, plane * w->area + at->elements[k])))
            at->elements[at->count++] = at->elements[k];
    return oj_peak_value(&peak);
}

static void max_forward(oj_ref *ref, int64_t begin, int64_t end) {
    const windows *w = ref->shared;
    window at = new_window(ref);
    for (int64_t plane = begin; plane < end; plane++)
        for (int64_t o = 0; o < w->count; o++)
            oj_put(ref, Y, plane * w->count + o, move_to_maxima(&at, ref, plane, o));
}

static bool has_indices(const oj_ref *ref) {
    return ref->got && ref->got[INDICES].data;
}

/* The backend's choice among a window's maxima. If that is none of them, the first. */
static int64_t chosen(const oj_ref *ref, const window *maxima, int64_t i) {
    int64_t named = has_indices(ref) ? oj_int_at(&ref->got[INDICES], i) : -1;
    for (int64_t k = 0; k < maxima->count; k++)
        if (maxima->elements[k] == named) return named;
    return maxima->elements[0];
}

static void max_indices(oj_ref *ref, int64_t begin, int64_t end) {
    const windows *w = ref->shared;
    window at = new_window(ref);
    for (int64_t plane = begin; plane < end; plane++)
        for (int64_t o = 0, i = plane * w->count; o < w->count; o++, i++) {
            move_to_maxima(&at, ref, plane, o);
            const bool open = at.count > 1 && !has_indices(ref);
            const oj_ball first = oj_exact((double)chosen(ref, &at, i));
            oj_put_any(ref, INDICES, i, (oj_ball[]){first, oj_exact((double)at.elements[at.count - 1])},
                       open ? 2 : 1);
        }
}

static bool at_nan(const oj_ref *ref, int64_t i) {
    return isnan(oj_value_at(&ref->in[OJ_POOL_X], i));
}

static void backward_by_indices(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_rounding *how = ref->how;
    const windows *w = ref->shared;
    window at = new_window(ref);
    oj_sum *sums = OJ_NEW(ref->scratch, oj_sum, w->area);
    for (int64_t plane = begin; plane < end; plane++) {
        for (int64_t o = 0, i = plane * w->count; o < w->count; o++, i++) {
            move_to_maxima(&at, ref, plane, o);
            oj_sum_add(how, &sums[chosen(ref, &at, i)], oj_get(how, ref->upstream, i));
        }
        for (int64_t e = 0, i = plane * w->area; e < w->area; e++, i++) {
            oj_put(ref, GRAD_X, i, at_nan(ref, i) ? oj_unspecified() : oj_sum_total(how, &sums[e]));
            sums[e] = (oj_sum){0};
        }
    }
}

/* Without indices, an element gets between none and all of the gradient of each window in which it
 * ties. Elements that ties connect form a group, and the group's gradients must add up to those of its
 * windows. That is asked of its leader, the element with the last position. */
typedef struct claim {
    oj_sum least, most;
    oj_sum rest;    /* the windows' gradients, less what the backend gave the rest of the group */
    int64_t leader; /* a later element of the group, or its own position */
    bool tied;
} claim;

static int64_t leader_of(claim *claims, int64_t e) {
    while (claims[e].leader != e) e = claims[e].leader = claims[claims[e].leader].leader;
    return e;
}

static void add_claims(const oj_rounding *how, claim *claims, const window *maxima, oj_ball g) {
    bool tied = maxima->count > 1;
    if (tied) g = oj_is_finite(g) ? g : oj_unspecified();
    oj_ball none = oj_around(0, g.r);
    for (int64_t k = 0; k < maxima->count; k++) {
        claim *c = &claims[maxima->elements[k]];
        oj_sum_add(how, &c->least, tied && g.v > 0 ? none : g);
        oj_sum_add(how, &c->most, tied && g.v < 0 ? none : g);
        c->tied |= tied;
        int64_t a = leader_of(claims, maxima->elements[0]), b = leader_of(claims, maxima->elements[k]);
        claims[oj_min(a, b)].leader = oj_max(a, b);
    }
}

/* What a kernel can lose in taking an element's shares and adding them. */
static double claim_error(const oj_rounding *how, const claim *c) {
    return (double)(c->least.terms.count + 4) * how->u * (c->least.terms.magnitude + c->most.terms.magnitude);
}

static void put_claim(oj_ref *ref, claim *claims, int64_t e, int64_t i) {
    const oj_rounding *how = ref->how;
    claim *c = &claims[e], *leader = &claims[leader_of(claims, e)];
    oj_ball least = oj_sum_total(how, &c->least), most = oj_sum_total(how, &c->most);
    if (c->tied && ref->got && ref->got[GRAD_X].data) {
        double got = oj_at(&ref->got[GRAD_X], i);
        if (c != leader) {
            oj_sum_add(how, &leader->rest,
                       oj_around(-got, claim_error(how, c) + oj_ulp(how->storage, got) / 2));
        } else {
            oj_ball rest = oj_widen(oj_sum_total(how, &c->rest), claim_error(how, c)),
                    range = oj_hull(least, most);
            if (oj_is_finite(rest) && fabs(got - rest.v) - rest.r > fmax(fabs(got - range.v) - range.r, 0))
                least = most = rest;
        }
    }
    if (at_nan(ref, i))
        oj_put(ref, GRAD_X, i, oj_unspecified());
    else if (c->tied)
        oj_put_between(ref, GRAD_X, i, least, most);
    else
        oj_put(ref, GRAD_X, i, least);
}

static void backward_by_claims(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_rounding *how = ref->how;
    const windows *w = ref->shared;
    window at = new_window(ref);
    claim *claims = OJ_NEW(ref->scratch, claim, w->area);
    int64_t *first_maximum = OJ_NEW(ref->scratch, int64_t, w->count);
    for (int64_t plane = begin; plane < end; plane++) {
        for (int64_t e = 0; e < w->area; e++) claims[e] = (claim){.leader = e};
        for (int64_t o = 0; o < w->count; o++) {
            move_to_maxima(&at, ref, plane, o);
            add_claims(how, claims, &at, oj_get(how, ref->upstream, plane * w->count + o));
            first_maximum[o] = at.elements[0];
        }
        for (int64_t o = 0; o < w->count; o++)
            oj_sum_add(how, &claims[leader_of(claims, first_maximum[o])].rest,
                       oj_get(how, ref->upstream, plane * w->count + o));
        for (int64_t e = 0; e < w->area; e++) put_claim(ref, claims, e, plane * w->area + e);
    }
}

static void max_backward(oj_ref *ref, int64_t begin, int64_t end) {
    (has_indices(ref) ? backward_by_indices : backward_by_claims)(ref, begin, end);
}

#define PASS(result, eval, follows) \
    { OJ_BIT(result), count_planes, eval, find_windows, follows }
#define MEAN_PASSES \
    { PASS(Y, mean_forward, false), PASS(GRAD_X, mean_backward, false) }
#define MAX_PASSES \
    { PASS(Y, max_forward, false), PASS(INDICES, max_indices, true), PASS(GRAD_X, max_backward, true) }

const oj_reference oj_references_pool[] = {
    OJ_POOL_ROWS("max_pool", MAX_PASSES),
    OJ_POOL_ROWS("avg_pool", MEAN_PASSES),
    OJ_POOL_ROWS("adaptive_avg_pool", MEAN_PASSES),
    OJ_POOL_ROWS("adaptive_max_pool", MAX_PASSES),
    {0},
};
