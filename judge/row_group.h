/* The test of one group of rows, on the host or the GPU. */
#ifndef OJ_JUDGE_ROW_GROUP_H
#define OJ_JUDGE_ROW_GROUP_H

#include "judge/spread.h"

/* What a right kernel's errors may come to, in deviations, however many there are: their root mean square
 * in a whole tensor, their mean there, and either in a row or slice, which may share one rounded statistic.
 */
static const double OJ_WHOLE_SPREAD = 1.2, OJ_WHOLE_LEAN = 0.15, OJ_PART = 2;

/* The room for chance, in standard errors. */
static const double OJ_CHANCE = 6;

/* A kernel may lean this many times as far as the rounded run. */
static const double OJ_RUN_LEANS = 1.5;

typedef struct oj_row_group {
    double rows, of[OJ_MOMENT_COUNT];
} oj_row_group;

/* What the rounded run and the result's repetitions say of how many errors are independent. */
typedef struct oj_independence {
    double coherence;  /* by how much the run's errors exceed independent ones, with room for its own luck */
    double scale;      /* the same without that room, which the mean has in its standard error */
    double in_row;     /* independent errors in a row */
    double among_rows; /* the share of pairs of rows that are copies */
    double bias;       /* the run's mean error */
    double scatter;    /* the variance of its errors */
    double shown, least; /* the variance of a row's mean error: in the run, and whatever the run shows */
} oj_independence;

OJ_INLINE_RULE void oj_add_row(oj_row_group *g, const oj_row_moments *row) {
    g->rows += row->of[OJ_COUNTED] > 0;
    for (int m = 0; m < OJ_MOMENT_COUNT; m++) g->of[m] += (double)row->of[m];
}

OJ_INLINE_RULE double oj_group_mean(const oj_row_group *g, oj_moment m) {
    return g->of[m] / g->of[OJ_COUNTED] / OJ_DEVIATION_STEPS;
}

OJ_INLINE_RULE double oj_group_root_mean(const oj_row_group *g, oj_moment m) {
    return sqrt(g->of[m] / g->of[OJ_COUNTED]) / OJ_DEVIATION_STEPS;
}

/* Where a row's run scatters much less than the tensor's, the rest may be one error of the whole row, as
 * where a query has only two keys that matter. That is a normal draw, and the run's may be 0 by luck. */
OJ_INLINE_RULE double oj_hidden_lean(const oj_row_group *row, const oj_independence *in) {
    double run = oj_group_root_mean(row, OJ_RUN_SQUARES), lean = oj_group_mean(row, OJ_RUN_LEAN);
    return sqrt(fmax(in->scatter - OJ_RUN_LEANS * (run * run - lean * lean), 0));
}

typedef struct oj_limits {
    double spread, lean;
} oj_limits;

OJ_INLINE_RULE oj_limits oj_limits_of(const oj_row_group *g, const oj_independence *in, bool is_part) {
    double rows = fmax(1 / (1 / g->rows + in->among_rows), 1);
    /* Copies of one value have one error. Those within a row average out over rows that differ. */
    double copies = g->of[OJ_COPIES] / g->of[OJ_COUNTED] * fmin(1 / g->rows + sqrt(in->among_rows), 1);
    double luck = (OJ_CHANCE - 1) * sqrt(fmax(1 / (rows * in->in_row), copies));
    /* What the run shows has the scale in it already. */
    double standard_error = fmax(sqrt(in->shown / rows), in->scale * sqrt(fmax(in->least / rows, copies)));
    if (is_part && g->rows == 1) standard_error = fmax(standard_error, oj_hidden_lean(g, in));
    oj_limits most = {OJ_WHOLE_SPREAD * (1 + hypot(in->coherence - 1, luck)),
                      in->scale * OJ_WHOLE_LEAN + OJ_CHANCE * standard_error};
    if (is_part) {
        double shared = fmax(in->coherence * OJ_PART, hypot(in->coherence, most.lean + fabs(in->bias)));
        most.spread = fmax(fmax(most.spread, shared), OJ_PART * oj_group_root_mean(g, OJ_RUN_SQUARES));
        most.lean = fmax(most.lean, in->coherence * OJ_PART);
    }
    most.lean += OJ_RUN_LEANS * fabs(oj_group_mean(g, OJ_RUN_LEAN));
    return most;
}

OJ_INLINE_RULE void oj_test_group(oj_excess *most, const oj_row_group *g, const oj_independence *in, int axis,
                                  int64_t index, oj_dtype dtype) {
    if (g->rows == 0) return;
    double spread = oj_group_root_mean(g, OJ_SQUARES), lean = fabs(oj_group_mean(g, OJ_LEAN));
    oj_limits limit = oj_limits_of(g, in, axis != OJ_WHOLE_TENSOR);
    double share = fmax(spread / limit.spread, lean / limit.lean);
    if (share <= most->share) return;
    *most = (oj_excess){.share = share,
                        .rule = share == spread / limit.spread ? OJ_RULE_SPREAD : OJ_RULE_BIAS,
                        .axis = axis,
                        .index = index,
                        .count = (int64_t)g->of[OJ_COUNTED],
                        .spread = spread / fmax(oj_group_root_mean(g, OJ_RUN_SQUARES), 1),
                        .gain = g->of[OJ_LEAN] / OJ_DEVIATION_STEPS /
                                fmax(g->of[OJ_SIZE] * oj_size_unit(dtype), 1),
                        .uniform = lean > 0.6 * spread,
                        .clamped = spread > OJ_MOST_DEVIATIONS / 4.0};
}

/* How the rows' own means differ, of the run's squares and of its errors. Each row counts by its length. */
typedef struct oj_row_scatter {
    double variance, leans;
} oj_row_scatter;

OJ_INLINE_RULE void oj_add_scatter(oj_row_scatter *scatter, const oj_row_group *whole,
                                   const oj_row_moments *row) {
    double count = whole->of[OJ_COUNTED], n = (double)row->of[OJ_COUNTED];
    if (n == 0) return;
    double off = (double)row->of[OJ_RUN_SQUARES] / n - whole->of[OJ_RUN_SQUARES] / count;
    double lean = (double)row->of[OJ_RUN_LEAN] / n;
    scatter->variance += n * off * off / count;
    scatter->leans += n * lean * lean / count / (OJ_DEVIATION_STEPS * OJ_DEVIATION_STEPS);
}

/* The rows as `size` slices along an axis, which has `inner` rows for each step. */
typedef struct oj_slicing {
    const oj_row_moments *rows;
    int64_t row_count, size, inner;
    int axis;
    oj_dtype dtype;
    oj_independence independence;
} oj_slicing;

/* Every `step`th row of a slice, from its `first` on. */
OJ_INLINE_RULE oj_row_group oj_rows_of_slice(const oj_slicing *s, int64_t index, int64_t first,
                                             int64_t step) {
    oj_row_group slice = {0};
    for (int64_t k = first, count = s->row_count / s->size; k < count; k += step)
        oj_add_row(&slice, &s->rows[(k / s->inner * s->size + index) * s->inner + k % s->inner]);
    return slice;
}

/* ---- In the CUDA engine (base/gpu.h) ---- */

OJ_ENGINE_EXPORT oj_row_group oj_engine_add_rows(const oj_row_moments *rows, int64_t count);
OJ_ENGINE_EXPORT oj_row_scatter oj_engine_scatter(const oj_row_moments *rows, int64_t count,
                                                  const oj_row_group *whole);
OJ_ENGINE_EXPORT oj_excess oj_engine_test_slices(const oj_slicing *slicing);

#endif
