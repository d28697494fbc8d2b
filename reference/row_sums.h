/* A row of sums, to which multiples of rows are added: the one step of every matrix product and
 * convolution. Each sum comes out as oj_sum_add(how, oj_product(how, ...)) would make it, many times faster.
 */
#ifndef OJ_REFERENCE_ROW_SUMS_H
#define OJ_REFERENCE_ROW_SUMS_H

#include "ops/rules.h"
#include "reference/reference.h"

/* The lines of a tensor along one axis, numbered as in oj_line_start. */
typedef struct oj_rows {
    int64_t width;
    const oj_balls *source;
    oj_lines lines;
    const double *values;
    const bool *ordinary; /* by row: no element is inexact, infinite, NaN, subnormal or near overflow */
} oj_rows;

oj_rows oj_rows_of(const oj_rounding *how, oj_arena *arena, const oj_balls *array, oj_lines lines);

/* `spread` is the radius of a product, for each unit of the row's element. */
typedef struct oj_scaled_row {
    const double *values;
    double factor, spread;
} oj_scaled_row;

typedef struct oj_row_sums {
    const oj_rounding *how;
    int64_t width, count;
    double underflow; /* what the products may have lost to it */
    struct oj_sum_block *blocks;
    oj_scaled_row waiting[8]; /* rows are added several at a time, while the sums are in registers */
    int waiting_count;
} oj_row_sums;

/* The sums start at 0. */
oj_row_sums oj_row_sums_new(const oj_rounding *how, oj_arena *arena, int64_t width);
void oj_row_sums_clear(oj_row_sums *sums);

/* Adds factor * rows[row][j] to each sum j. */
void oj_row_sums_add(oj_row_sums *sums, oj_ball factor, const oj_rows *rows, int64_t row);

/* A row whose factor is 0 by construction: padding, or a masked weight. A kernel may multiply or
 * skip it, which differs only where the row is not finite. Those sums become unspecified. */
void oj_row_sums_skip(oj_row_sums *sums, const oj_rows *rows, int64_t row);

/* With `rounds_stages`, what was added since the last such mark may be rounded to the storage type. */
void oj_row_sums_stage(oj_row_sums *sums);

/* Marks a stage and adds the row itself. */
void oj_row_sums_add_bias(oj_row_sums *sums, const oj_rows *rows, int64_t row);

oj_ball oj_row_sums_total(oj_row_sums *sums, int64_t j);

/* Puts total j, widened by `slack`, at first + j * step, and clears the sums. */
void oj_row_sums_put(oj_row_sums *sums, oj_ref *ref, int result, int64_t first, int64_t step, double slack);

/* The gradient of a bias: for each j in [begin, end), the sum of upstream[:, j, :]. */
void oj_put_bias_gradient(oj_ref *ref, int result, oj_lines upstream, int64_t begin, int64_t end);

#endif
