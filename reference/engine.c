/* Values are multiplied in double. What only feeds a radius is multiplied in float: each line and column is
 * scaled to a largest element of 1, and the result is rounded outward. */
#include "reference/engine.h"

#include "base/blas.h"
#include "base/random.h"

#include <stddef.h>

enum { SAMPLES = 2 };

/* Of a scaled float, so that no product of two is subnormal. */
static const double LEAST_FLOAT = 0x1p-60;

/* The mean of a truncation's error, over u |value|, is 1 / (4 log 2). */
static const double MEAN_TRUNCATION = 0.3607;

/* A random walk strays this many times its norm beyond its ends less than once in 10^13 times. */
static const double MOST_EXCURSION = 4;

/* A matrix in float, whose lines or columns are to be multiplied by their scales. */
typedef struct scaled_matrix {
    float *elements;
    double *scales;
} scaled_matrix;

typedef struct oj_workspace {
    double *values, *row;
    float *products;
    scaled_matrix left, right;
} workspace;

bool oj_engine_takes(const oj_engine_use *use, const oj_problem *p, const oj_rounding *how) {
    oj_error ignored; /* the scalar reference does without */
    return how->storage != OJ_F64 && how->sum_huge == how->huge && oj_flops(p) >= use->least_flops &&
           oj_blas_open(&ignored);
}

#define ROOM(arena, type, count) ((type *)oj_alloc_uninitialized(arena, (size_t)(count) * sizeof(type)))

oj_panel oj_panel_new(oj_arena *arena, const oj_rounding *how, const oj_rows *rows, int64_t lines,
                      int64_t depth) {
    int64_t width = rows->width;
    workspace *work = OJ_NEW(arena, workspace, 1);
    *work = (workspace){ROOM(arena, double, lines *width),
                        ROOM(arena, double, oj_max(width, depth)),
                        ROOM(arena, float, lines *width),
                        {ROOM(arena, float, lines *depth), ROOM(arena, double, lines)},
                        {ROOM(arena, float, depth *width), ROOM(arena, double, 2 * width)}};
    return (oj_panel){how, rows, .factors = oj_planes_new(arena, lines * depth),
                      .sums = ROOM(arena, oj_sum_block *, lines), .work = work};
}

/* ---- The parts that only feed a radius ---- */

/* An error in a factor grows by |v| in the radius, by v^2 in the variance, and by v in the run. */
typedef enum part { RADIUS, VARIANCE, RUN, PART_COUNT } part;

/* A factor's form is that growth, its own error, or their sum. */
enum { GROWTH = 1, ERROR = 2 };

__attribute__((always_inline)) static inline void form_of(double *restrict row, const oj_planes *planes,
                                                          int64_t first, int64_t count, part kind, int form) {
    const double *restrict v = planes->v + first;
    if (!(form & GROWTH)) {
        memset(row, 0, (size_t)count * sizeof *row);
    } else if (kind == RADIUS) {
#pragma omp simd
        for (int64_t j = 0; j < count; j++) row[j] = fabs(v[j]);
    } else if (kind == VARIANCE) {
#pragma omp simd
        for (int64_t j = 0; j < count; j++) row[j] = v[j] * v[j];
    } else {
        memcpy(row, v, (size_t)count * sizeof *row);
    }
    if (!(form & ERROR)) return;
    const double *restrict error = (kind == RADIUS     ? planes->r
                                    : kind == VARIANCE ? planes->s2
                                                       : planes->e) +
                                   first;
#pragma omp simd
    for (int64_t j = 0; j < count; j++) row[j] += error[j];
}

/* `x` times `by`, which is at most 1 in magnitude. Zero stays zero, and nothing else becomes it. */
static inline float narrowed(double x, double by) {
    double least = x != 0 ? LEAST_FLOAT : 0;
    return (float)copysign(oj_most(fabs(x) * by, least), x);
}

OJ_FOR_EACH_INSTRUCTION_SET static void narrow_factors(const oj_panel *panel, part kind, int form) {
    double *restrict row = panel->work->row;
    const int64_t depth = panel->depth;
    for (int64_t line = 0; line < panel->lines; line++) {
        float *restrict to = panel->work->left.elements + line * depth;
        form_of(row, &panel->factors, line * depth, depth, kind, form);
        double largest = DBL_MIN;
#pragma omp simd reduction(max : largest)
        for (int64_t k = 0; k < depth; k++) largest = fabs(row[k]) > largest ? fabs(row[k]) : largest;
        panel->work->left.scales[line] = largest;
        double by = 1 / largest;
#pragma omp simd
        for (int64_t k = 0; k < depth; k++) to[k] = narrowed(row[k], by);
    }
}

OJ_FOR_EACH_INSTRUCTION_SET static void narrow_rows(const oj_panel *panel, part kind, int form) {
    const oj_rows *rows = panel->rows;
    const int64_t width = rows->width;
    double *restrict row = panel->work->row, *restrict largest = panel->work->right.scales,
                     *restrict by = largest + width;
    for (int64_t j = 0; j < width; j++) largest[j] = DBL_MIN;
    for (int64_t k = 0; k < panel->depth; k++) {
        form_of(row, &rows->planes, oj_row_start(rows, panel->first_row + k), width, kind, form);
#pragma omp simd
        for (int64_t j = 0; j < width; j++) largest[j] = oj_most(fabs(row[j]), largest[j]);
    }
    for (int64_t j = 0; j < width; j++) by[j] = 1 / largest[j];
    for (int64_t k = 0; k < panel->depth; k++) {
        float *restrict to = panel->work->right.elements + k * width;
        form_of(row, &rows->planes, oj_row_start(rows, panel->first_row + k), width, kind, form);
#pragma omp simd
        for (int64_t j = 0; j < width; j++) to[j] = narrowed(row[j], by[j]);
    }
}

OJ_FOR_EACH_INSTRUCTION_SET static void add_products(const oj_panel *panel, size_t field, double outward) {
    const workspace *w = panel->work;
    const int64_t width = panel->rows->width;
    for (int64_t line = 0; line < panel->lines; line++) {
        const float *restrict products = w->products + line * width;
        const double *restrict scales = w->right.scales, scale = outward * w->left.scales[line];
        for (int64_t first = 0; first < width; first += OJ_LANES) {
            double *restrict to = (double *)((char *)&panel->sums[line][first / OJ_LANES] + field);
            int64_t count = oj_min(width - first, OJ_LANES);
#pragma omp simd
            for (int64_t j = 0; j < count; j++) to[j] += products[first + j] * scales[first + j] * scale;
        }
    }
}

/* Adds a form of the factors, times the rows as they were last narrowed, to a field of oj_sum_block. */
static void add_roughly(const oj_panel *panel, part kind, int form, size_t field) {
    const workspace *w = panel->work;
    const int lines = (int)panel->lines, depth = (int)panel->depth, width = (int)panel->rows->width;
    narrow_factors(panel, kind, form);
    oj_blas.sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, lines, width, depth, 1, w->left.elements, depth,
                  w->right.elements, width, 0, w->products, width);
    add_products(panel, field, kind == RUN ? 1 : 1 + (depth + 4) * (double)FLT_EPSILON);
}

static void add_radii(const oj_panel *panel) {
    static const size_t growths[] = {offsetof(oj_sum_block, magnitude), offsetof(oj_sum_block, squares)};
    static const size_t errors[] = {offsetof(oj_sum_block, r), offsetof(oj_sum_block, s2),
                                    offsetof(oj_sum_block, e)};
    for (part kind = RADIUS; kind < PART_COUNT; kind++) {
        if (kind != RUN || panel->inexact_factors) narrow_rows(panel, kind, GROWTH);
        if (kind != RUN) add_roughly(panel, kind, GROWTH, growths[kind]);
        if (panel->inexact_factors) add_roughly(panel, kind, ERROR, errors[kind]);
        if (panel->kind == OJ_EXACT_ROW) continue;
        narrow_rows(panel, kind, ERROR);
        add_roughly(panel, kind, GROWTH | ERROR, errors[kind]);
    }
}

/* ---- The values ---- */

/* A library cannot vouch for itself. Nor does it show partial sums, which must stay near their ends. */
static bool agrees(const oj_panel *panel, uint64_t word) {
    const oj_rows *rows = panel->rows;
    int64_t i = (int64_t)oj_random_below(word, (uint64_t)(panel->lines * rows->width));
    const double *factors = panel->factors.v + i / rows->width * panel->depth;
    oj_sum sum = {0};
    for (int64_t k = 0; k < panel->depth; k++) {
        double element = rows->planes.v[oj_row_start(rows, panel->first_row + k) + i % rows->width];
        oj_sum_add(panel->how, &sum, oj_exact(factors[k] * element));
    }
    return fabs(panel->work->values[i] - sum.value) <=
               2 * OJ_PANEL_DEPTH * DBL_EPSILON * sum.terms.magnitude &&
           sum.peak <= fabs(sum.value) + MOST_EXCURSION * sqrt(sum.squares);
}

/* A serial sum that rounds to nearest is no further off than the noise that every radius has. One that
 * truncates drifts toward zero, by its partial sums. */
OJ_FOR_EACH_INSTRUCTION_SET static void add_values(const oj_panel *panel) {
    const int64_t width = panel->rows->width;
    const bool truncates = (panel->how->declared & OJ_TRUNCATES) && !panel->how->integers;
    for (int64_t line = 0; line < panel->lines; line++) {
        const double *restrict values = panel->work->values + line * width;
        const double *factors = panel->factors.v + line * panel->depth;
        int64_t terms = 0;
        for (int64_t k = 0; truncates && k < panel->depth; k++) terms += factors[k] != 0;
        double drift = MEAN_TRUNCATION * panel->how->sum_u * (double)terms;
        for (int64_t first = 0; first < width; first += OJ_LANES) {
            oj_sum_block *restrict b = &panel->sums[line][first / OJ_LANES];
            int64_t count = oj_min(width - first, OJ_LANES);
#pragma omp simd
            for (int64_t j = 0; j < count; j++) {
                double more = values[first + j];
                b->serial[j] += more - drift * (b->value[j] + more / 2);
                b->value[j] += more;
                b->peak[j] = oj_most(fabs(b->value[j]), b->peak[j]);
            }
        }
    }
}

bool oj_engine_add(const oj_panel *panel) {
    const oj_rows *rows = panel->rows;
    const int lines = (int)panel->lines, depth = (int)panel->depth, width = (int)rows->width;
    if (rows->lines.length > INT32_MAX) return false;
    oj_blas.dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, lines, width, depth, 1, panel->factors.v, depth,
                  rows->planes.v + oj_row_start(rows, panel->first_row), (int)rows->lines.length, 0,
                  panel->work->values, width);
    uint64_t key = oj_double_bits(panel->factors.v[0]) + (uint64_t)oj_row_start(rows, panel->first_row);
    for (uint64_t sample = 0; sample < SAMPLES; sample++)
        if (!agrees(panel, oj_random(key, sample))) return false;
    add_values(panel);
    add_radii(panel);
    return true;
}
