/* The right-hand factor of a matrix product, as rows of doubles. */
#ifndef OJ_REFERENCE_ROWS_H
#define OJ_REFERENCE_ROWS_H

#include "ops/rules.h"
#include "reference/product_sum.h"
#include "reference/reference.h"

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__) && \
    !defined(__SANITIZE_ADDRESS__)
#define OJ_FOR_EACH_INSTRUCTION_SET __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define OJ_FOR_EACH_INSTRUCTION_SET
#endif

/* A loop may take whole blocks of this many columns. The last one reads on into the next row, for lanes that
 * nobody looks at. */
enum { OJ_LANES = 8 };

/* A row is special if an element is infinite, NaN, unspecified or near overflow. */
typedef enum oj_row_kind { OJ_EXACT_ROW, OJ_INEXACT_ROW, OJ_SPECIAL_ROW } oj_row_kind;

/* The lines of a tensor along one axis, numbered as in oj_line_start; or some of their columns. */
typedef struct oj_rows {
    int64_t width, first_column;
    const oj_balls *source;
    oj_lines lines;
    oj_planes planes;     /* of the elements as factors; only `v` unless some row is OJ_INEXACT_ROW */
    const uint8_t *kinds; /* by row: an oj_row_kind */
    oj_regularity down;   /* of a column */
} oj_rows;

oj_rows oj_rows_of(const oj_rounding *how, oj_arena *arena, const oj_balls *array, oj_lines lines);

static inline oj_rows oj_columns_of(const oj_rows *whole, int64_t first_column, int64_t width) {
    oj_rows part = *whole;
    part.first_column = first_column;
    part.width = width;
    return part;
}

/* Where a row starts in the planes. */
static inline int64_t oj_row_start(const oj_rows *rows, int64_t row) {
    return row * rows->lines.length + rows->first_column;
}

/* An element as the tensor has it. */
static inline oj_ball oj_row_element(const oj_rounding *how, const oj_rows *rows, int64_t row, int64_t j) {
    return oj_get(how, rows->source,
                  oj_line_start(&rows->lines, row) + (rows->first_column + j) * rows->lines.inner);
}

/* Whether a tensor's elements may be exact as factors. */
static inline bool oj_may_be_plain(const oj_rounding *how, const oj_balls *tensor) {
    return tensor->data && tensor->desc.dtype != OJ_I64 && how->factor_u == 0 && !how->integers;
}

/* Whether these of them are, and ordinary too. */
bool oj_are_plain(const oj_rounding *how, const double *numbers, int64_t count);

/* The worst kind among `count` rows. */
oj_row_kind oj_kind_of_rows(const oj_rows *rows, int64_t first, int64_t count);

#endif
