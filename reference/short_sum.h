/* What the accumulator of fp8 tensor cores loses. docs/formats.md derives the bound. */
#ifndef OJ_REFERENCE_SHORT_SUM_H
#define OJ_REFERENCE_SHORT_SUM_H

#include "reference/row_sums.h"

/* A row of a matrix product: factors[k] times row first + k, for k below `depth`. */
typedef struct oj_product_row {
    const double *factors;
    const oj_rows *rows;
    int64_t first, depth;
} oj_product_row;

/* Puts the totals from element `at` of y on, with those losses if they are declared, and clears the sums. */
void oj_put_product_row(oj_row_sums *sums, oj_ref *ref, int64_t at, const oj_product_row *product);

#endif
