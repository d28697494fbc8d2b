/* A row of sums, to which multiples of rows are added: the one step of every matrix product and
 * convolution. Each sum comes out as oj_sum_add(how, oj_product(how, ...)) would make it, many times faster.
 */
#ifndef OJ_REFERENCE_ROW_SUMS_H
#define OJ_REFERENCE_ROW_SUMS_H

#include "reference/rows.h"

/* The fields of oj_sum, for some neighbouring sums. */
typedef struct oj_sum_block {
    double value[OJ_LANES], serial[OJ_LANES], magnitude[OJ_LANES], squares[OJ_LANES], peak[OJ_LANES];
    double r[OJ_LANES], s2[OJ_LANES], e[OJ_LANES]; /* from the factors' errors */
    double not_finite[OJ_LANES];
} oj_sum_block;

OJ_ALWAYS_INLINE oj_plain_sum oj_plain_sum_in(const oj_sum_block *b, int lane) {
    return (oj_plain_sum){b->value[lane], b->serial[lane], b->magnitude[lane], b->squares[lane],
                          b->peak[lane]};
}

OJ_ALWAYS_INLINE void oj_set_plain_sum(oj_sum_block *b, int lane, oj_plain_sum sum) {
    b->value[lane] = sum.value;
    b->serial[lane] = sum.serial;
    b->magnitude[lane] = sum.magnitude;
    b->squares[lane] = sum.squares;
    b->peak[lane] = sum.peak;
}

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
    oj_sum_block *blocks;
    oj_stages *staged; /* by sum, once there are stages */
    double slack;      /* widens every total; if infinite, even an infinity or a NaN is unspecified */
    const double *slack_shares; /* by sum, where the slack is noise: its deviation over the slack */
    oj_scaled_row waiting[8];   /* rows are added several at a time, while the sums are in registers */
    int waiting_count;
    oj_regularity terms; /* once nothing is waiting */
} oj_row_sums;

/* Rows of sums that start at 0. While they are, `width` may be set to anything up to its first value. */
oj_row_sums *oj_lines_of_sums(const oj_rounding *how, oj_arena *arena, int64_t lines, int64_t width);
void oj_row_sums_clear(oj_row_sums *sums);

/* Adds factor * rows[row][j] to each sum j. */
void oj_row_sums_add(oj_row_sums *sums, oj_ball factor, const oj_rows *rows, int64_t row);

/* A row whose factor is oj_absent. */
void oj_row_sums_skip(oj_row_sums *sums, const oj_rows *rows, int64_t row);

/* Ends the addition of rows, whose sums are then all in the blocks. */
void oj_row_sums_settle(oj_row_sums *sums);

/* For an engine, which has added such rows to the blocks itself. `factors` includes theirs. */
void oj_row_sums_note(oj_row_sums *sums, const oj_rhythm *factors, bool inexact_factors, const oj_rows *rows,
                      oj_row_kind kind);

/* With `rounds_stages`, what was added since the last such mark may be rounded to the storage type. */
void oj_row_sums_stage(oj_row_sums *sums);

/* Marks a stage and adds the row itself. */
void oj_row_sums_add_bias(oj_row_sums *sums, const oj_rows *rows, int64_t row);

/* Of the sums [begin, end). Each is a multiple of OJ_LANES, or the width. */
void oj_row_sums_totals(oj_row_sums *sums, int64_t begin, int64_t end, oj_ball *totals);

/* The same into planes that have room for whole blocks. */
void oj_row_sums_totals_in(oj_row_sums *sums, int64_t begin, int64_t end, oj_planes totals);

/* The gradient of a bias: for each j in [begin, end), the sum of upstream[:, j, :]. */
void oj_put_bias_gradient(oj_ref *ref, int result, oj_lines upstream, int64_t begin, int64_t end);

#endif
