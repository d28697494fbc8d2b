/* Values are multiplied in double. What only feeds a radius is multiplied in float: each line and column is
 * scaled to a largest element of 1, and the result is rounded outward. */
#include "reference/panel.h"

#include "base/blas.h"
#include "base/random.h"

enum { SAMPLES = 2 };

/* A matrix in float, whose lines or columns are to be multiplied by their scales. */
typedef struct scaled_matrix {
    float *elements;
    double *scales;
} scaled_matrix;

/* The product of two such, with their scales. */
typedef struct scaled_product {
    const float *elements;
    const double *left, *right;
} scaled_product;

typedef struct oj_workspace {
    double *values, *row;
    float *products[2];
    scaled_matrix left, right;
    scaled_matrix left_values, right_values;
} workspace;

bool oj_panels_serve(const oj_engine_use *use, const oj_problem *p, const oj_rounding *how) {
    oj_error ignored; /* the scalar reference does without */
    return oj_may_be_estimated(how) && oj_flops(p) >= use->least_flops && oj_blas_open(&ignored);
}

/* A loop over whole blocks may read on, for lanes that nobody looks at. */
static void *room(oj_arena *arena, int64_t count, size_t size) {
    char *memory = oj_alloc_uninitialized(arena, (size_t)(count + OJ_LANES) * size);
    memset(memory + (size_t)count * size, 0, OJ_LANES * size);
    return memory;
}

static scaled_matrix new_matrix(oj_arena *arena, int64_t scales, int64_t depth) {
    return (scaled_matrix){room(arena, scales * depth, sizeof(float)), room(arena, scales, sizeof(double))};
}

oj_panel oj_panel_new(oj_arena *arena, const oj_rounding *how, const oj_rows *rows, int64_t lines,
                      int64_t depth) {
    int64_t width = rows->width;
    workspace *work = OJ_NEW(arena, workspace, 1);
    *work =
        (workspace){room(arena, lines * width, sizeof(double)),
                    room(arena, oj_max(2 * width, depth), sizeof(double)),
                    {room(arena, lines * width, sizeof(float)), room(arena, lines * width, sizeof(float))},
                    new_matrix(arena, lines, depth),
                    new_matrix(arena, width, depth),
                    new_matrix(arena, lines, depth),
                    new_matrix(arena, width, depth)};
    return (oj_panel){how, rows, .factors = oj_planes_new(arena, lines * depth),
                      .sums = room(arena, lines, sizeof(oj_sum_block *)), .work = work};
}

/* ---- The parts that only feed a radius ---- */

/* The elements of a form, in `row` unless the planes have them. */
OJ_ALWAYS_INLINE const double *form_of(double *restrict row, const oj_planes *planes, int64_t first,
                                       int64_t count, int form) {
    const double *restrict v = planes->v + first;
    if (form < OJ_OWN) return v;
    const int part = form % OJ_PARTS;
    const double *restrict error = (part == OJ_RADIUS     ? planes->r
                                    : part == OJ_VARIANCE ? planes->s2
                                                          : planes->e) +
                                   first;
    if (form < OJ_BOTH) return error;
    for (int64_t j = 0; j < count; j++) row[j] = error[j] + oj_in_form(oj_exact(v[j]), OJ_GROWTH + part);
    return row;
}

/* For OJ_GROWTH, these two take the plain values. */
OJ_FOR_EACH_INSTRUCTION_SET static void narrow_factors(const oj_panel *panel, int form,
                                                       scaled_matrix matrix) {
    const int64_t depth = panel->depth;
    for (int64_t line = 0; line < panel->lines; line++) {
        float *restrict to = matrix.elements + line * depth;
        const double *restrict row = form_of(panel->work->row, &panel->factors, line * depth, depth, form);
        double largest = DBL_MIN;
#pragma omp simd reduction(max : largest)
        for (int64_t k = 0; k < depth; k++) largest = fabs(row[k]) > largest ? fabs(row[k]) : largest;
        matrix.scales[line] = largest;
        double by = 1 / largest;
#pragma omp simd
        for (int64_t k = 0; k < depth; k++) to[k] = oj_narrowed(row[k], by);
    }
}

OJ_FOR_EACH_INSTRUCTION_SET static void narrow_rows(const oj_panel *panel, int form, scaled_matrix matrix) {
    const oj_rows *rows = panel->rows;
    const int64_t width = rows->width;
    double *restrict largest = matrix.scales, *restrict by = panel->work->row + width;
    for (int64_t j = 0; j < width; j++) largest[j] = DBL_MIN;
    for (int64_t k = 0, first = oj_row_start(rows, panel->first_row); k < panel->depth;
         k++, first += rows->lines.length) {
        const double *restrict row = form_of(panel->work->row, &rows->planes, first, width, form);
#pragma omp simd
        for (int64_t j = 0; j < width; j++) largest[j] = oj_most(fabs(row[j]), largest[j]);
    }
    for (int64_t j = 0; j < width; j++) by[j] = 1 / largest[j];
    for (int64_t k = 0, first = oj_row_start(rows, panel->first_row); k < panel->depth;
         k++, first += rows->lines.length) {
        float *restrict to = matrix.elements + k * width;
        const double *restrict row = form_of(panel->work->row, &rows->planes, first, width, form);
#pragma omp simd
        for (int64_t j = 0; j < width; j++) to[j] = oj_narrowed(row[j], by[j]);
    }
}

/* The growth of narrowed values, in `to` unless they are it. */
OJ_FOR_EACH_INSTRUCTION_SET static scaled_matrix growth_of(scaled_matrix values, int64_t scales,
                                                           int64_t depth, int part, scaled_matrix to) {
    if (part == OJ_RUN) return values;
    const float *restrict from = values.elements, least = (float)sqrt(OJ_LEAST_FLOAT);
    float *restrict elements = to.elements;
    if (part == OJ_RADIUS) {
#pragma omp simd
        for (int64_t i = 0; i < scales * depth; i++) elements[i] = fabsf(from[i]);
        return (scaled_matrix){elements, values.scales};
    }
#pragma omp simd
    for (int64_t i = 0; i < scales * depth; i++) {
        float size = fabsf(from[i]), floor = size != 0 ? least : 0;
        size = size > floor ? size : floor;
        elements[i] = size * size;
    }
    for (int64_t i = 0; i < scales; i++) to.scales[i] = values.scales[i] * values.scales[i];
    return to;
}

/* Into `products`. */
static scaled_product multiply(const oj_panel *panel, scaled_matrix left, scaled_matrix right,
                               float *products) {
    const int lines = (int)panel->lines, depth = (int)panel->depth, width = (int)panel->rows->width;
    oj_blas.sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, lines, width, depth, 1, left.elements, depth,
                  right.elements, width, 0, products, width);
    memset(products + panel->lines * width, 0, OJ_LANES * sizeof(float));
    return (scaled_product){products, left.scales, right.scales};
}

/* Adds a product to a part of the sums' errors. */
OJ_FOR_EACH_INSTRUCTION_SET static void add_errors(const oj_panel *panel, scaled_matrix left,
                                                   scaled_matrix right, int part) {
    const int64_t width = panel->rows->width;
    const scaled_product p = multiply(panel, left, right, panel->work->products[0]);
    for (int64_t line = 0; line < panel->lines; line++) {
        const float *restrict products = p.elements + line * width;
        const double *restrict scales = p.right,
                               scale = (part == OJ_RUN ? 1 : oj_outward(panel->depth)) * p.left[line];
        for (int64_t first = 0; first < width; first += OJ_LANES) {
            oj_sum_block *b = &panel->sums[line][first / OJ_LANES];
            double *restrict to = part == OJ_RADIUS ? b->r : part == OJ_VARIANCE ? b->s2 : b->e;
#pragma omp simd
            for (int j = 0; j < OJ_LANES; j++) to[j] += products[first + j] * scales[first + j] * scale;
        }
    }
}

/* The values must have been narrowed. */
static void add_all_errors(const oj_panel *panel) {
    const workspace *w = panel->work;
    for (int part = 0; part < OJ_PARTS; part++) {
        if (panel->inexact_factors) {
            narrow_factors(panel, OJ_OWN + part, w->left);
            add_errors(panel, w->left,
                       growth_of(w->right_values, panel->rows->width, panel->depth, part, w->right), part);
        }
        if (panel->kind == OJ_INEXACT_ROW) {
            narrow_factors(panel, OJ_BOTH + part, w->left);
            narrow_rows(panel, OJ_OWN + part, w->right);
            add_errors(panel, w->left, w->right, part);
        }
    }
}

/* The terms' magnitudes, or their squares. */
static scaled_product multiply_growths(const oj_panel *panel, int part) {
    const workspace *w = panel->work;
    return multiply(panel, growth_of(w->left_values, panel->lines, panel->depth, part, w->left),
                    growth_of(w->right_values, panel->rows->width, panel->depth, part, w->right),
                    w->products[part]);
}

/* ---- The values ---- */

static bool agrees(const oj_panel *panel, uint64_t word) {
    const oj_rows *rows = panel->rows;
    int64_t i = (int64_t)oj_random_below(word, (uint64_t)(panel->lines * rows->width));
    const double *factors = panel->factors.v + i / rows->width * panel->depth;
    oj_plain_sum sum = {0};
    for (int64_t k = 0; k < panel->depth; k++) {
        double element = rows->planes.v[oj_row_start(rows, panel->first_row + k) + i % rows->width];
        sum = oj_with_term(sum, factors[k] * element, false, oj_accumulator_rounding(panel->how));
    }
    return oj_run_agrees(panel->work->values[i], sum);
}

OJ_ALWAYS_INLINE void add_run(oj_sum_block *b, int lane, double value, double drift, double magnitude,
                              double squares) {
    oj_plain_sum sum = oj_plain_sum_in(b, lane);
    const double peak = sum.peak;
    sum.peak = fabs(sum.value);
    sum = oj_with_run(sum, value, drift);
    sum.magnitude += magnitude;
    sum.squares += squares;
    sum.peak = oj_most(peak, oj_likely_peak(sum.peak, squares, sum.magnitude));
    oj_set_plain_sum(b, lane, sum);
}

OJ_FOR_EACH_INSTRUCTION_SET static void add_values(const oj_panel *panel, scaled_product magnitudes,
                                                   scaled_product squares) {
    const int64_t width = panel->rows->width;
    const double per_term = oj_drift_per_term(panel->how);
    for (int64_t line = 0; line < panel->lines; line++) {
        const double *restrict values = panel->work->values + line * width;
        const double *factors = panel->factors.v + line * panel->depth;
        const double of_magnitudes = oj_outward(panel->depth) * magnitudes.left[line],
                     of_squares = oj_outward(panel->depth) * squares.left[line];
        int64_t terms = 0;
        for (int64_t k = 0; per_term > 0 && k < panel->depth; k++) terms += factors[k] != 0;
        double drift = per_term * (double)terms;
        for (int64_t first = 0; first < width; first += OJ_LANES) {
            oj_sum_block *restrict b = &panel->sums[line][first / OJ_LANES];
#pragma omp simd
            for (int j = 0; j < OJ_LANES; j++) {
                const int64_t column = first + j, i = line * width + column;
                add_run(b, j, values[column], drift,
                        magnitudes.elements[i] * magnitudes.right[column] * of_magnitudes,
                        squares.elements[i] * squares.right[column] * of_squares);
            }
        }
    }
}

bool oj_panel_add(const oj_panel *panel) {
    const oj_rows *rows = panel->rows;
    const int lines = (int)panel->lines, depth = (int)panel->depth, width = (int)rows->width;
    if (rows->lines.length > INT32_MAX) return false;
    oj_blas.dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, lines, width, depth, 1, panel->factors.v, depth,
                  rows->planes.v + oj_row_start(rows, panel->first_row), (int)rows->lines.length, 0,
                  panel->work->values, width);
    memset(panel->work->values + panel->lines * width, 0, OJ_LANES * sizeof(double));
    uint64_t key = oj_double_bits(panel->factors.v[0]) + (uint64_t)oj_row_start(rows, panel->first_row);
    for (uint64_t sample = 0; sample < SAMPLES; sample++)
        if (!agrees(panel, oj_random(key, sample))) return false;
    narrow_factors(panel, OJ_GROWTH, panel->work->left_values);
    narrow_rows(panel, OJ_GROWTH, panel->work->right_values);
    const scaled_product magnitudes = multiply_growths(panel, OJ_RADIUS);
    add_values(panel, magnitudes, multiply_growths(panel, OJ_VARIANCE));
    add_all_errors(panel);
    return true;
}
