/* A row of sums, to which multiples of rows are added: the one step of every matrix product and
 * convolution. Each sum comes out as oj_sum_add(how, oj_product(how, ...)) would make it, many times faster.
 */
#ifndef OJ_REFERENCE_ROW_SUMS_H
#define OJ_REFERENCE_ROW_SUMS_H

#include "ops/rules.h"
#include "reference/reference.h"

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__)
#define OJ_FOR_EACH_INSTRUCTION_SET __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define OJ_FOR_EACH_INSTRUCTION_SET
#endif

enum { OJ_LANES = 8 };

/* The lines of a tensor along one axis, numbered as in oj_line_start. */
typedef struct oj_rows {
    int64_t width;
    const oj_balls *source;
    oj_lines lines;
    oj_planes planes;     /* of the elements as factors; only `v` unless some row is OJ_INEXACT_ROW */
    const uint8_t *kinds; /* by row: an oj_row_kind */
    oj_regularity down;   /* of a column */
} oj_rows;

/* A row is special if an element is infinite, NaN, unspecified or near overflow. */
typedef enum oj_row_kind { OJ_EXACT_ROW, OJ_INEXACT_ROW, OJ_SPECIAL_ROW } oj_row_kind;

oj_rows oj_rows_of(const oj_rounding *how, oj_arena *arena, const oj_balls *array, oj_lines lines);

typedef struct oj_scaled_row {
    oj_ball factor;
    oj_planes row;
} oj_scaled_row;

typedef struct oj_row_sums {
    const oj_rounding *how;
    int64_t width, stages;
    oj_rhythm factors;
    oj_regularity down; /* of the rows that were added last */
    bool inexact_factors, inexact_rows;
    struct oj_sum_block *blocks;
    oj_scaled_row waiting[8]; /* rows are added several at a time, while the sums are in registers */
    int waiting_count;
    oj_regularity terms; /* once nothing is waiting */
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
