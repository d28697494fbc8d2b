/* Many rows of sums that take multiples of the same rows: a matrix product. Where it is large, an engine adds
 * the terms up, and else oj_row_sums_add does. docs/scale.md says how the two may differ. */
#ifndef OJ_REFERENCE_SUMMANDS_H
#define OJ_REFERENCE_SUMMANDS_H

#include "reference/row_sums.h"

/* Writes the factors [begin, end) of a line to the start of `factors`. They may be oj_absent. */
typedef void (*oj_factors_fn)(const void *context, int64_t line, int64_t begin, int64_t end,
                              oj_ball *factors);

/* The same as their positions in a tensor. A negative one stands for oj_absent. */
typedef void (*oj_places_fn)(const void *context, int64_t line, int64_t begin, int64_t end, int64_t *places);

/* For each line, the sum over k < depth of its factor k times row first_row + k. */
typedef struct oj_summands {
    int64_t lines, depth;
    oj_factors_fn factors;
    const void *context;
    oj_rows rows;
    int64_t first_row;
    /* In place of `factors`, and faster, where these are a tensor's elements. */
    oj_places_fn places;
    const oj_balls *tensor;
} oj_summands;

/* Writes at most OJ_PANEL_DEPTH factors of a line. */
void oj_factors_of(const oj_rounding *how, const oj_summands *terms, int64_t line, int64_t first,
                   int64_t count, oj_ball *factors);

/* `sums` has a row for each line, as wide as the terms' rows. */
void oj_add_summands(const oj_ref *ref, oj_row_sums *sums, const oj_summands *terms);

/* The same for one line, and never by an engine. */
void oj_add_line_of_summands(oj_row_sums *sums, const oj_summands *terms, int64_t line);

#endif
