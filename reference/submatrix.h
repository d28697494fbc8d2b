/* The slices of a stack of matrix products. They follow from the sizes alone, so no ball depends on the
 * number of threads. */
#ifndef OJ_REFERENCE_SUBMATRIX_H
#define OJ_REFERENCE_SUBMATRIX_H

#include "reference/summands.h"

/* Some lines and columns of one matrix, with their sums. */
typedef struct oj_submatrix {
    int64_t matrix, first_line, lines, first_column, width;
    oj_row_sums *sums; /* by line */
} oj_submatrix;

int64_t oj_submatrix_count(oj_stack stack);

/* The part that has an element of a result, as oj_submatrix_put takes that. */
int64_t oj_submatrix_with(oj_stack stack, bool transposed, int64_t element);

/* Calls `eval` on the parts [begin, end), whose sums start at 0. */
void oj_each_submatrix(oj_ref *ref, oj_stack stack, int64_t begin, int64_t end,
                       void (*eval)(oj_ref *ref, const oj_submatrix *part));

/* Marks a stage of each line. */
void oj_submatrix_stage(const oj_submatrix *part);

/* Adds the part's columns of a row to each line, as a stage of its own. */
void oj_submatrix_add_bias(const oj_submatrix *part, const oj_rows *bias, int64_t row);

/* Puts the totals into a result that is the stack, or else the stack of the transposes. */
void oj_submatrix_put(const oj_submatrix *part, oj_ref *ref, int result, oj_stack stack, bool transposed);

#endif
