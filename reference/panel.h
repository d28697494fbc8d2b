/* The sums of oj_row_sums_add, for many lines at once, as separate matrix products on OpenBLAS. */
#ifndef OJ_REFERENCE_PANEL_H
#define OJ_REFERENCE_PANEL_H

#include "reference/row_sums.h"

/* Of a scaled float, so that no product of two is subnormal. */
#define OJ_LEAST_FLOAT 0x1p-60

/* `x` times `by`, which is at most 1 in magnitude. Zero stays zero, and nothing else becomes it. */
static inline float oj_narrowed(double x, double by) {
    double least = x != 0 ? OJ_LEAST_FLOAT : 0;
    return (float)copysign(oj_most(fabs(x) * by, least), x);
}

/* Covers what a sum of so many floats may have lost. */
static inline double oj_outward(int64_t terms) {
    return 1 + (double)(terms + 8) * FLT_EPSILON;
}

/* Lines of ordinary factors, each for the same run of rows, of which none is special. */
typedef struct oj_panel {
    const oj_rounding *how;
    const oj_rows *rows;
    int64_t lines, depth, first_row;
    oj_row_kind kind;  /* of those rows */
    oj_planes factors; /* [lines, depth] */
    bool inexact_factors;
    oj_sum_block **sums; /* by line */
    struct oj_workspace *work;
} oj_panel;

/* Whether the call is large enough, and its arithmetic one that the engine has. */
bool oj_panels_serve(const oj_engine_use *use, const oj_problem *p, const oj_rounding *how);

/* An empty panel with room for these sizes. */
oj_panel oj_panel_new(oj_arena *arena, const oj_rounding *how, const oj_rows *rows, int64_t lines,
                      int64_t depth);

/* Adds the products to the sums. Where a sample by the scalar rule disagrees, it adds nothing and fails. */
bool oj_panel_add(const oj_panel *panel);

#endif
