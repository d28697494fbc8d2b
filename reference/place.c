/* Each row of x has a list of the rows of items that go there. */
#include "reference/addressing.h"
#include "reference/peak.h"
#include "reference/totals.h"

enum { X = OJ_PLACE_X, NONE = -1 };

typedef struct places {
    oj_placing g;
    int64_t width;  /* of a row */
    oj_lines lines; /* of rows of x, along the addressed axes */
    int64_t source_strides[OJ_MAX_RANK];
    int64_t *targets;      /* by row of items: its row of x, or NONE if an index is in doubt */
    int64_t *first, *next; /* the lists, the last item first */
    bool *in_doubt;        /* by the first row of a line: an item may go anywhere on it */
    int64_t longest;       /* no list has more items */
} places;

static bool *doubt_of(const places *all, int64_t row) {
    return &all->in_doubt[row - row / all->lines.inner % all->lines.length * all->lines.inner];
}

static const void *find_places(oj_ref *ref) {
    const oj_desc *x = &ref->p->in[X];
    places *all = OJ_NEW(ref->scratch, places, 1);
    const oj_placing *g = &all->g;
    all->g = oj_placing_of(ref->p);
    const int64_t after = oj_max(oj_span(x, g->dim + g->indices, x->rank), 1);
    all->width = g->scatters ? 1 : after;
    all->lines =
        (oj_lines){oj_span(x, 0, g->dim), oj_span(x, g->dim, g->dim + g->indices), after / all->width};
    all->longest = ref->p->op->fan_in(ref->p);
    oj_source_strides(ref->p, g, all->source_strides);
    const int64_t rows = oj_count(x) / all->width, item_rows = oj_count(&g->items) / all->width;
    all->targets = OJ_NEW(ref->scratch, int64_t, item_rows);
    all->next = OJ_NEW(ref->scratch, int64_t, item_rows);
    all->first = OJ_NEW(ref->scratch, int64_t, rows);
    all->in_doubt = OJ_NEW(ref->scratch, bool, rows);
    for (int64_t row = 0; row < rows; row++) all->first[row] = NONE;
    const oj_addressing addressing = oj_addressing_of(ref);
    int64_t position[OJ_MAX_RANK] = {0};
    const unsigned outer_axes = g->scatters ? ~0U : OJ_BIT(g->dim + g->index_rank) - 1;
    for (int64_t item = 0; item < item_rows; item++, oj_step(&g->items, outer_axes, position)) {
        bool in_doubt = false;
        const int64_t row = oj_row_addressed(&addressing, position, &in_doubt);
        *doubt_of(all, row) |= in_doubt;
        all->targets[item] = in_doubt ? NONE : row;
        if (in_doubt) continue;
        all->next[item] = all->first[row];
        all->first[row] = item;
    }
    return all;
}

/* The element of x for an item, or NONE. */
static int64_t place_of(const places *all, int64_t item) {
    int64_t row = all->targets[item / all->width];
    return row == NONE ? NONE : row * all->width + item % all->width;
}

static int64_t source_of(const oj_ref *ref, const places *all, int64_t item) {
    if (oj_same_shape(&all->g.items, &ref->p->in[all->g.source])) return item;
    int64_t position[OJ_MAX_RANK];
    oj_unravel(&all->g.items, item, position);
    return oj_element_at(&all->g.items, all->source_strides, position);
}

#define EACH_ITEM(item, all, place)                                               \
    for (int64_t listed = (all)->first[(place) / (all)->width], item;             \
         (item) = listed * (all)->width + (place) % (all)->width, listed != NONE; \
         listed = (all)->next[listed])

/* ---- Reading ---- */

static void read_forward(oj_ref *ref, int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; item++) {
        int64_t place = place_of(ref->shared, item);
        oj_put(ref, 0, item, place == NONE ? oj_unspecified() : oj_read(&ref->in[X], place));
    }
}

static void read_backward(oj_ref *ref, int64_t begin, int64_t end) {
    const places *all = ref->shared;
    for (int64_t place = begin; place < end; place++) {
        oj_sum sum = {0};
        EACH_ITEM(item, all, place) oj_sum_add(ref->how, &sum, oj_get(ref->how, ref->upstream, item));
        oj_put(ref, OJ_GRAD(X), place,
               *doubt_of(all, place / all->width) ? oj_unspecified() : oj_sum_total(ref->how, &sum));
    }
}

/* ---- Writing ---- */

/* What meets in one place: its items' values, and last x's own if that takes part. */
typedef struct meeting {
    int64_t place, count, items;
    oj_ball *values, *gradients;
    int64_t *sources; /* of the items */
} meeting;

static void each_meeting(oj_ref *ref, int64_t begin, int64_t end, void (*put)(oj_ref *, const meeting *)) {
    const places *all = ref->shared;
    meeting m = {.values = OJ_NEW(ref->scratch, oj_ball, all->longest),
                 .gradients = OJ_NEW(ref->scratch, oj_ball, all->longest),
                 .sources = OJ_NEW(ref->scratch, int64_t, all->longest)};
    for (m.place = begin; m.place < end; m.place++) {
        m.count = 0;
        EACH_ITEM(item, all, m.place) {
            m.sources[m.count] = source_of(ref, all, item);
            m.values[m.count] = oj_read(&ref->in[all->g.source], m.sources[m.count]);
            m.count++;
        }
        m.items = m.count;
        if (m.items == 0 || (all->g.includes_self && all->g.combination != OJ_BY_REPLACING))
            m.values[m.count++] = oj_read(&ref->in[X], m.place);
        put(ref, &m);
    }
}

static oj_ball scaled(const oj_ref *ref, oj_ball value) {
    return oj_scaled_item(ref->how, ref->p->in[X].dtype, ((const places *)ref->shared)->g.alpha, value);
}

static oj_peak peak_of(const oj_ref *ref, const meeting *m) {
    oj_peak peak = {((const places *)ref->shared)->g.combination == OJ_BY_AMIN};
    for (int64_t k = 0; k < m->count; k++) oj_peak_add(&peak, m->values[k]);
    return peak;
}

static oj_ball integer_mean(oj_ball total, int64_t count) {
    const int64_t whole = oj_integer_of(total);
    return oj_is_certain(total) ? oj_exact_integer(whole / count - (whole % count < 0)) : oj_unspecified();
}

static oj_ball combined(const oj_ref *ref, const meeting *m, oj_combination combination) {
    const oj_rounding *how = ref->how;
    const oj_dtype dtype = ref->p->in[X].dtype;
    if (combination == OJ_BY_AMAX || combination == OJ_BY_AMIN) {
        const oj_peak peak = peak_of(ref, m);
        return oj_flushable(how, oj_peak_value(&peak));
    }
    if (combination == OJ_BY_PROD) {
        oj_factors factors = oj_no_factors(false);
        for (int64_t k = 0; k < m->count; k++) oj_multiply_by(how, &factors, oj_flushable(how, m->values[k]));
        return oj_product_in(how, &factors, dtype);
    }
    oj_tally tally = {dtype};
    for (int64_t k = 0; k < m->count; k++)
        oj_tally_add(how, &tally, k < m->items ? scaled(ref, m->values[k]) : oj_flushable(how, m->values[k]));
    const oj_ball total = oj_tally_total(how, &tally), count = oj_exact((double)m->count);
    if (combination == OJ_BY_SUM) return total;
    if (!oj_is_floating(dtype)) return integer_mean(total, m->count);
    return oj_widen_to(oj_mean_of(how, &tally.sum, m->count),
                       oj_div(how, oj_stage(how, total), oj_stage(how, count)));
}

static void put_result(oj_ref *ref, const meeting *m) {
    const places *all = ref->shared;
    if (*doubt_of(all, m->place / all->width))
        oj_put(ref, 0, m->place, oj_unspecified());
    else if (all->g.combination == OJ_BY_REPLACING || m->items == 0)
        oj_put_any(ref, 0, m->place, m->values, (int)oj_min(m->count, INT32_MAX));
    else
        oj_put(ref, 0, m->place, combined(ref, m, all->g.combination));
}

static void write_forward(oj_ref *ref, int64_t begin, int64_t end) {
    each_meeting(ref, begin, end, put_result);
}

static void write_grad_x(oj_ref *ref, int64_t begin, int64_t end) {
    const places *all = ref->shared;
    for (int64_t place = begin; place < end; place++) {
        const int64_t row = place / all->width;
        const bool replaces = all->g.combination == OJ_BY_REPLACING,
                   lost = replaces && all->first[row] != NONE;
        const oj_ball sides[] = {lost ? oj_exact(0) : oj_read(ref->upstream, place), oj_exact(0)};
        oj_put_any(ref, OJ_GRAD(X), place, sides, replaces && *doubt_of(all, row) ? 2 : 1);
    }
}

/* The nominal gradient of an item, and the other that it may have where it is not alone in replacing. */
static int item_gradients(const oj_ref *ref, int64_t item, oj_ball *sides) {
    const places *all = ref->shared;
    const int64_t place = place_of(all, item), row = place / all->width;
    sides[0] = place == NONE ? oj_unspecified() : scaled(ref, oj_read(ref->upstream, place));
    if (place == NONE || all->g.combination != OJ_BY_REPLACING) return 1;
    const int64_t winner = all->first[row];
    if (all->next[winner] == NONE && !*doubt_of(all, row)) return 1;
    sides[1] = sides[0];
    sides[winner == item / all->width] = oj_exact(0);
    return 2;
}

/* The item that an element of scatter's source is, or NONE. */
static int64_t item_of(const oj_ref *ref, const oj_placing *g, int64_t element) {
    int64_t position[OJ_MAX_RANK] = {0}, item = 0;
    oj_unravel(&ref->p->in[g->source], element, position);
    for (int axis = 0; axis < g->items.rank; axis++) {
        if (position[axis] >= g->items.shape[axis]) return NONE;
        item = item * g->items.shape[axis] + position[axis];
    }
    return item;
}

static oj_ball broadcast_gradient(const oj_ref *ref, const oj_placing *g, int64_t element) {
    oj_repeats at = oj_repeats_of(&ref->p->in[g->source], element, &g->items);
    int64_t strides[OJ_MAX_RANK];
    oj_broadcast_strides(&g->items, &g->items, strides);
    oj_sum sum = {0}, fullest = {0}; /* with the nominal winners; with every item winning */
    double reach = 0, doubt = 0; /* of all terms, whichever item wins; of those that may be there or not */
    for (int64_t k = 0; k < at.count; k++, oj_step(&g->items, at.repeated, at.index)) {
        oj_ball sides[2];
        const bool clashes = item_gradients(ref, oj_element_at(&g->items, strides, at.index), sides) == 2;
        if (clashes) {
            if (!isfinite(sides[0].v + sides[1].v)) return oj_unspecified();
            doubt += fabs(sides[0].v - sides[1].v) + sides[1].r;
        }
        reach += oj_reach(sides[0]);
        oj_sum_add(ref->how, &sum, sides[0]);
        oj_sum_add(ref->how, &fullest, sides[clashes && sides[0].v == 0]);
    }
    if (doubt > 0 && oj_is_unspecified(oj_sum_total(ref->how, &fullest))) return oj_unspecified();
    oj_ball total = oj_sum_total(ref->how, &sum);
    if (doubt == 0 || !isfinite(total.v)) return total;
    /* Another winner's sum has roundings of its own. */
    return oj_widen(total, doubt + (double)at.count * ref->how->u * (reach + doubt));
}

/* Of scatter_reduce, only the elements that meet nothing. */
static void write_grad_source(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_placing *g = &((const places *)ref->shared)->g;
    const bool broadcast = !g->scatters && oj_count(&g->items) != oj_count(&ref->p->in[g->source]);
    for (int64_t element = begin; element < end; element++) {
        const int64_t item = g->scatters ? item_of(ref, g, element) : element;
        oj_ball sides[2];
        if (broadcast || item == NONE)
            oj_put(ref, OJ_GRAD(g->source), element,
                   broadcast ? broadcast_gradient(ref, g, element) : oj_exact(0));
        else if (ref->p->op->tag != OJ_SCATTER_REDUCE || place_of(ref->shared, item) == NONE)
            oj_put_any(ref, OJ_GRAD(g->source), element, sides, item_gradients(ref, item, sides));
    }
}

static void put_reduced_gradients(oj_ref *ref, const meeting *m) {
    const oj_rounding *how = ref->how;
    const places *all = ref->shared;
    const oj_combination combination = all->g.combination;
    const bool in_doubt = *doubt_of(all, m->place),
               shared = combination >= OJ_BY_AMAX && !in_doubt && m->items > 0;
    const oj_ball upstream = oj_get(how, ref->upstream, m->place);
    const oj_peak peak = peak_of(ref, m);
    int64_t contenders = 0;
    for (int64_t k = 0; k < m->count; k++) {
        contenders += oj_contends(&peak, m->values[k]);
        m->values[k] = combination == OJ_BY_PROD ? oj_flushable(how, m->values[k]) : m->values[k];
        m->gradients[k] = combination == OJ_BY_MEAN
                              ? oj_div(how, upstream, oj_stage(how, oj_exact((double)m->count)))
                              : upstream;
    }
    if (combination == OJ_BY_PROD) oj_product_gradients(how, m->values, m->count, upstream, m->gradients);
    oj_shares shares = oj_share_out(how, &peak, contenders, upstream);
    for (int64_t k = 0; k < m->count; k++) {
        const int result = OJ_GRAD(k < m->items ? all->g.source : X);
        const int64_t i = k < m->items ? m->sources[k] : m->place;
        if (shared)
            oj_put_share(ref, result, i, &shares, oj_contends(&peak, m->values[k]), 1);
        else
            oj_put(ref, result, i,
                   in_doubt || (combination >= OJ_BY_AMAX && shares.at_nan) ? oj_unspecified()
                                                                            : m->gradients[k]);
    }
    if (m->count == m->items) oj_put(ref, OJ_GRAD(X), m->place, oj_exact(0));
}

static void reduce_backward(oj_ref *ref, int64_t begin, int64_t end) {
    each_meeting(ref, begin, end, put_reduced_gradients);
}

static int64_t x_elements(const oj_problem *p) {
    return oj_count(&p->in[X]);
}

static int64_t y_elements(const oj_problem *p) {
    return oj_count(&p->out[0]);
}

static int64_t source_elements(const oj_problem *p) {
    return oj_count(&p->in[oj_placing_of(p).source]);
}

#define GRAD_X OJ_BIT(OJ_GRAD(X))
#define READS                                                 \
    {                                                         \
        {OJ_BIT(0), y_elements, read_forward, find_places}, { \
            GRAD_X, x_elements, read_backward, find_places    \
        }                                                     \
    }
#define WRITES(results, ...)                                                                       \
    {                                                                                              \
        {OJ_BIT(0), y_elements, write_forward, find_places}, {results, x_elements, __VA_ARGS__}, { \
            OJ_BACKWARD_RESULTS & ~GRAD_X, source_elements, write_grad_source, find_places         \
        }                                                                                          \
    }

const oj_reference oj_references_place[] = {
    {"index_select", READS},
    {"index", READS},
    {"index_put", WRITES(GRAD_X, write_grad_x, find_places)},
    {"index_add", WRITES(GRAD_X, write_grad_x, find_places)},
    {"scatter", WRITES(GRAD_X, write_grad_x, find_places)},
    {"scatter_reduce", WRITES(OJ_BACKWARD_RESULTS, reduce_backward, find_places, .follows = true)},
    {0},
};
