/* interpolate is a sparse matrix on each axis: y = sum of (the product of three weights) * x. The
 * gradient is the same sum with the matrices transposed. */
#include "ops/interpolate.h"
#include "reference/reference.h"
#include "reference/taps.h"

enum { X = OJ_RESIZE_X };

typedef struct entry {
    oj_tap tap;
    /* A kernel may read the pixel once or in several taps, of which one turns an infinity into NaN:
     * at the repeated border, and where it stands in for a neighbour that has no weight. */
    bool repeated;
} entry;

/* Row i has the entries from starts[i] up to starts[i + 1]. */
typedef struct matrix {
    int64_t rows, columns, longest;
    int64_t *starts;
    entry *entries;
} matrix;

/* The pixels of x that one pixel of y may read, before they are clamped to the image. */
typedef struct window {
    oj_ball position;
    int64_t first, last;
} window;

static bool is_nearest(const oj_resized_axis *a) {
    return a->filter == OJ_FILTER_NEAREST || a->filter == OJ_FILTER_NEAREST_EXACT;
}

static bool interpolates(const oj_resized_axis *a) {
    return a->filter == OJ_FILTER_LINEAR || a->filter == OJ_FILTER_CUBIC;
}

static double step_of(const oj_resized_axis *a) {
    return a->in_steps / a->out_steps;
}

static double stretch_of(const oj_resized_axis *a) {
    return a->antialias ? fmax(step_of(a), 1) : 1;
}

static bool is_representable(const oj_rounding *how, double v) {
    return oj_round_to(oj_compute_dtype(how->storage), v) == v;
}

/* `steps` pixels of y, in pixels of x. The step, the product and a following sum each round. */
static oj_ball in_pixels(const oj_rounding *how, const oj_resized_axis *a, double steps) {
    double step = step_of(a), length = steps * a->in_steps / a->out_steps;
    bool exact = fma(step, a->out_steps, -a->in_steps) == 0 && fma(steps, step, -length) == 0 &&
                 is_representable(how, step) && is_representable(how, steps) && is_representable(how, length);
    return oj_around(length, exact ? 0 : 4 * how->u * length);
}

static window window_of(const oj_rounding *how, const oj_resized_axis *a, int64_t i) {
    if (a->filter == OJ_FILTER_AREA) {
        __extension__ __int128 start = (__int128)i * a->in;
        return (window){.first = (int64_t)(start / a->out), .last = (int64_t)((start + a->in - 1) / a->out)};
    }
    double half = a->filter == OJ_FILTER_NEAREST || a->align_corners ? 0 : 0.5;
    oj_ball p = in_pixels(how, a, (double)i + half);
    if (is_nearest(a)) return (window){p, (int64_t)(p.v - p.r), (int64_t)(p.v + p.r)};
    /* No rule is at stake here, so a kernel may also divide by the inverse of the step. */
    p = oj_around(p.v - half, 4 * how->u * (p.v + half));
    if (a->filter == OJ_FILTER_LINEAR && !a->antialias) p.v = fmin(fmax(p.v, 0), (double)(a->in - 1));
    double reach = (a->filter == OJ_FILTER_CUBIC ? 2 : 1) * stretch_of(a) * (1 + 4 * how->u) + p.r;
    window w = {p, (int64_t)ceil(p.v - reach), (int64_t)floor(p.v + reach)};
    return a->antialias ? (window){p, oj_max(w.first, 0), oj_min(w.last, a->in - 1)} : w;
}

static oj_tap tap_of(const oj_rounding *how, const oj_resized_axis *a, const window *w, int64_t pixel) {
    int64_t index = oj_min(oj_max(pixel, 0), a->in - 1);
    double share = 1 / (double)(w->last - w->first + 1);
    if (a->filter == OJ_FILTER_AREA) return (oj_tap){index, share, 0, 6 * how->u * share};
    if (is_nearest(a)) return (oj_tap){index, share}; /* below 1: one candidate of several */
    double distance = (w->position.v - (double)pixel) / stretch_of(a), radius = w->position.r / stretch_of(a);
    if (a->antialias) radius += 6 * how->u * fabs(distance);
    if (a->filter == OJ_FILTER_LINEAR) return oj_linear_tap(how, index, distance, radius);
    return oj_cubic_tap(how, index, distance, radius, a->antialias ? -0.5 : -0.75);
}

/* Divides the weights by their sum. Whatever moved them, they then still add up to 1. */
static void normalize(const oj_rounding *how, entry *row, int64_t count) {
    oj_sum sum = {0};
    double moved = 0;
    for (int64_t k = 0; k < count; k++) {
        oj_sum_add(how, &sum, oj_exact(row[k].tap.weight));
        moved += row[k].tap.drift + row[k].tap.noise;
    }
    oj_ball total = oj_sum_total(how, &sum);
    double rounding = total.r / total.v + 6 * how->u;
    for (int64_t k = 0; k < count; k++) {
        oj_tap *tap = &row[k].tap;
        tap->weight /= total.v;
        tap->drift = (tap->drift + tap->noise + fabs(tap->weight) * moved) / fmax(total.v - moved, 0);
        tap->noise = rounding * fabs(tap->weight);
    }
}

/* A framework stores each axis's weights: of two linear ones, one as 1 minus the stored other. With
 * antialias it also stores the image between its passes. */
static void mark_stages(const oj_rounding *how, const oj_resized_axis *a, entry *row, int64_t count) {
    double relative = oj_stage(how, oj_around(1, how->tiny)).r - how->tiny;
    for (int64_t k = 0; k < count; k++) {
        oj_tap *tap = &row[k].tap;
        tap->noise += oj_stage(how, oj_tap_weight(tap)).r - oj_tap_weight(tap).r;
        if (a->antialias)
            tap->noise += relative * fabs(tap->weight);
        else if (a->filter == OJ_FILTER_LINEAR)
            tap->drift += relative / 2;
    }
}

static matrix new_matrix(oj_arena *arena, int64_t rows, int64_t columns) {
    return (matrix){.rows = rows, .columns = columns, .starts = OJ_NEW(arena, int64_t, rows + 1)};
}

/* Turns the rows' lengths, which are in starts[1..], into their starts. */
static void make_room(oj_arena *arena, matrix *m) {
    for (int64_t i = 0; i < m->rows; i++) {
        m->longest = oj_max(m->longest, m->starts[i + 1]);
        m->starts[i + 1] += m->starts[i];
    }
    m->entries = OJ_NEW(arena, entry, m->starts[m->rows]);
}

static matrix matrix_of(const oj_rounding *how, oj_arena *arena, const oj_resized_axis *a) {
    matrix m = new_matrix(arena, a->out, a->in);
    for (int64_t i = 0; i < a->out; i++) {
        window w = window_of(how, a, i);
        m.starts[i + 1] = w.last - w.first + 1;
    }
    make_room(arena, &m);
    for (int64_t i = 0; i < a->out; i++) {
        window w = window_of(how, a, i);
        entry *row = &m.entries[m.starts[i]];
        for (int64_t pixel = w.first; pixel <= w.last; pixel++) {
            oj_tap tap = tap_of(how, a, &w, pixel);
            bool alone = interpolates(a) && tap.weight + tap.drift >= 1;
            row[pixel - w.first] = (entry){tap, alone || tap.index != pixel};
        }
        if (a->antialias) normalize(how, row, w.last - w.first + 1);
        if (interpolates(a)) mark_stages(how, a, row, w.last - w.first + 1);
    }
    return m;
}

static matrix transposed(oj_arena *arena, const matrix *m) {
    matrix t = new_matrix(arena, m->columns, m->rows);
    for (int64_t k = 0; k < m->starts[m->rows]; k++) t.starts[m->entries[k].tap.index + 1]++;
    make_room(arena, &t);
    int64_t *filled = OJ_NEW(arena, int64_t, t.rows);
    for (int64_t i = 0; i < m->rows; i++)
        for (int64_t k = m->starts[i]; k < m->starts[i + 1]; k++) {
            oj_tap tap = m->entries[k].tap;
            /* A column's weights do not keep their sum, so their drift is plain noise. */
            t.entries[t.starts[tap.index] + filled[tap.index]++] =
                (entry){{i, tap.weight, 0, tap.drift + tap.noise}, m->entries[k].repeated};
        }
    return t;
}

static const void *find_matrices(oj_ref *ref) {
    oj_resize r = oj_resize_of(ref->p);
    matrix *all = OJ_NEW(ref->scratch, matrix, 3);
    for (int axis = 0; axis < 3; axis++) {
        matrix m = matrix_of(ref->how, ref->scratch, &r.axes[axis]);
        all[axis] = oj_wants(ref, 0) ? m : transposed(ref->scratch, &m);
    }
    return all;
}

/* The entry for two axes together, of which the inner has `columns`. */
static inline entry combined(const entry *outer, const entry *inner, int64_t columns) {
    oj_tap a = outer->tap, b = inner->tap;
    double most_a = fabs(a.weight) + a.drift, most_b = fabs(b.weight) + b.drift;
    return (entry){{a.index * columns + b.index, a.weight * b.weight,
                    a.drift * most_b + fabs(a.weight) * b.drift,
                    a.noise * (most_b + b.noise) + most_a * b.noise},
                   outer->repeated || inner->repeated};
}

/* What one row of the result reads: the rows of the source, numbered through all planes. */
typedef struct source_rows {
    entry *entries;
    int64_t count;
} source_rows;

static void find_source_rows(const matrix *m, int64_t row, source_rows *rows) {
    int64_t h = row % m[1].rows, d = row / m[1].rows % m[0].rows;
    entry plane = {.tap = {.index = row / m[1].rows / m[0].rows, .weight = 1}};
    rows->count = 0;
    for (int64_t i = m[0].starts[d]; i < m[0].starts[d + 1]; i++) {
        entry layer = combined(&plane, &m[0].entries[i], m[0].columns);
        for (int64_t j = m[1].starts[h]; j < m[1].starts[h + 1]; j++)
            rows->entries[rows->count++] = combined(&layer, &m[1].entries[j], m[1].columns);
    }
}

static oj_ball weighted_sum(const oj_rounding *how, const oj_balls *source, const source_rows *rows,
                            const matrix *across, int64_t column) {
    const entry *first = &across->entries[across->starts[column]];
    int64_t count = across->starts[column + 1] - across->starts[column];
    if (rows->count == 0 || count == 0) return oj_exact(0);
    double pivot = oj_value_at(source, rows->entries[rows->count / 2].tap.index * across->columns +
                                           first[count / 2].tap.index);
    if (!isfinite(pivot)) pivot = 0;
    oj_sum sum = {0};
    double unweighted = 0; /* one axis may be summed before the others' weights, or a mean's divisor, apply */
    for (int64_t j = 0; j < rows->count; j++)
        for (int64_t k = 0; k < count; k++) {
            entry e = combined(&rows->entries[j], &first[k], across->columns);
            oj_ball pixel = oj_read(source, e.tap.index);
            double v = pixel.v;
            oj_ball term = oj_around(e.tap.weight * v, e.tap.drift * fabs(v - pivot) + e.tap.noise * fabs(v));
            if (pixel.r > 0)
                term = oj_widen(term, (fabs(e.tap.weight) + e.tap.drift + e.tap.noise) * pixel.r);
            if (!isfinite(v))
                term =
                    e.repeated && isinf(v) ? oj_unspecified() : oj_weigh(how, oj_tap_weight(&e.tap), pixel);
            oj_sum_add(how, &sum, oj_widen(term, 2 * how->tiny));
            unweighted += isfinite(v) ? fabs(v) : 0;
        }
    return 2 * unweighted <= how->huge ? oj_sum_total(how, &sum) : oj_unspecified();
}

/* A pixel of nearest is one of its candidates, not a mixture of them. Returns their number. */
static int find_candidates(const oj_balls *x, const source_rows *rows, const matrix *across, int64_t column,
                           oj_ball *candidates) {
    int count = 0;
    for (int64_t j = rows->count - 1; j >= 0; j--)
        for (int64_t k = across->starts[column + 1] - 1; k >= across->starts[column]; k--)
            candidates[count++] =
                oj_read(x, rows->entries[j].tap.index * across->columns + across->entries[k].tap.index);
    return count;
}

/* The gradient of nearest: a candidate of several gets the whole upstream gradient, or none of it. */
static void put_picked(oj_ref *ref, int64_t to, const source_rows *rows, const matrix *across,
                       int64_t column) {
    const oj_rounding *how = ref->how;
    oj_sum sum = {0};
    oj_tied tied = {0};
    for (int64_t j = 0; j < rows->count; j++)
        for (int64_t k = across->starts[column]; k < across->starts[column + 1]; k++) {
            oj_tap tap = combined(&rows->entries[j], &across->entries[k], across->columns).tap;
            oj_ball upstream = oj_get(how, ref->upstream, tap.index);
            oj_sum_add(how, &sum, upstream);
            if (tap.weight < 1) oj_tied_add(&tied, upstream.v);
        }
    oj_put_tied(ref, OJ_GRAD(X), to, oj_sum_total(how, &sum), tied);
}

static void resize_rows(oj_ref *ref, int64_t begin, int64_t end) {
    const matrix *m = ref->shared;
    oj_resize r = oj_resize_of(ref->p);
    bool forward = oj_wants(ref, 0), picks = is_nearest(&r.axes[2]);
    const oj_balls *source = forward ? &ref->in[X] : ref->upstream;
    source_rows rows = {OJ_NEW(ref->scratch, entry, m[0].longest * m[1].longest)};
    oj_ball *candidates =
        picks && forward ? OJ_NEW(ref->scratch, oj_ball, m[0].longest * m[1].longest * m[2].longest) : NULL;
    for (int64_t row = begin; row < end; row++) {
        find_source_rows(m, row, &rows);
        for (int64_t column = 0; column < m[2].rows; column++) {
            int64_t to = row * m[2].rows + column;
            if (picks && !forward)
                put_picked(ref, to, &rows, &m[2], column);
            else if (picks)
                oj_put_any(ref, 0, to, candidates, find_candidates(source, &rows, &m[2], column, candidates));
            else
                oj_put(ref, forward ? 0 : OJ_GRAD(X), to,
                       weighted_sum(ref->how, source, &rows, &m[2], column));
        }
    }
}

static int64_t each_row_of_y(const oj_problem *p) {
    return oj_span(&p->out[0], 0, p->out[0].rank - 1);
}

static int64_t each_row_of_x(const oj_problem *p) {
    return oj_span(&p->in[X], 0, p->in[X].rank - 1);
}

const oj_reference oj_references_interpolate[] = {
    {"interpolate",
     {{OJ_BIT(0), each_row_of_y, resize_rows, find_matrices},
      {OJ_BIT(OJ_GRAD(X)), each_row_of_x, resize_rows, find_matrices}}},
    {0},
};
