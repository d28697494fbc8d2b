#include "reference/rows.h"

#include "base/parallel.h"
#include "reference/vectors.h"

/* Rows that are neighbours in the tensor are read together, a few columns at a time. */
enum { ROWS_AT_ONCE = 32, COLUMNS_AT_ONCE = 64 };

static double *new_plane(oj_arena *arena, int64_t count) {
    double *plane = oj_alloc_uninitialized(arena, (size_t)(count + OJ_LANES) * sizeof(double));
    memset(plane + count, 0, OJ_LANES * sizeof(double));
    return plane;
}

OJ_FOR_EACH_INSTRUCTION_SET bool oj_are_plain(const oj_rounding *given, const double *numbers,
                                              int64_t count) {
    const oj_rounding how = {.tiny = given->tiny, .huge = given->huge};
    int64_t others = 0;
#pragma omp simd reduction(+ : others)
    for (int64_t k = 0; k < count; k++)
        others += (!oj_is_ordinary(&how, oj_exact(numbers[k]))) |
                  ((fabs(numbers[k]) < how.tiny) & (numbers[k] != 0));
    return others == 0;
}

typedef struct reading {
    const oj_rounding *how;
    const oj_rows *rows;
    uint8_t *kinds;
} reading;

static void read_part(const reading *r, int64_t row, int64_t begin, int64_t end) {
    const oj_rounding how = *r->how;
    const oj_balls source = *r->rows->source;
    const oj_planes planes = r->rows->planes;
    const int64_t step = r->rows->lines.inner, first = oj_row_start(r->rows, row);
    const int64_t start = oj_line_start(&r->rows->lines, row) + begin * step;
    if (!planes.r && oj_may_be_plain(&how, &source)) {
        oj_load_all(planes.v + first + begin, source.data, source.desc.dtype, start, step, end - begin);
        if (oj_are_plain(&how, planes.v + first + begin, end - begin)) return;
    }
    bool special = false, inexact = false;
    for (int64_t j = begin, i = start; j < end; j++, i += step) {
        oj_ball element = oj_factor(&how, oj_get(&how, &source, i));
        planes.v[first + j] = element.v;
        if (planes.r) oj_planes_set(&planes, first + j, element);
        special |= !oj_is_ordinary(&how, element);
        inexact |= element.r != 0;
    }
    r->kinds[row] = (uint8_t)oj_max(r->kinds[row], special   ? OJ_SPECIAL_ROW
                                                   : inexact ? OJ_INEXACT_ROW
                                                             : OJ_EXACT_ROW);
}

static void read_rows(void *context, int thread, int64_t begin, int64_t end) {
    (void)thread;
    const reading *r = context;
    int64_t width = r->rows->width, columns = r->rows->lines.inner == 1 ? width : COLUMNS_AT_ONCE;
    for (int64_t first = begin; first < end; first += ROWS_AT_ONCE)
        for (int64_t j = 0; j < width; j += columns)
            for (int64_t row = first; row < oj_min(first + ROWS_AT_ONCE, end); row++)
                read_part(r, row, j, oj_min(j + columns, width));
}

/* The most that the first, the middle or the last column shows. */
static oj_regularity regularity_down(const oj_rows *rows, int64_t count) {
    oj_regularity most = {0};
    for (int64_t j = 0; j < rows->width; j += oj_columns_apart(rows->width)) {
        oj_rhythm column = {0};
        for (int64_t row = 0, i = j; row < count; row++, i += rows->width)
            if (rows->kinds[row] != OJ_SPECIAL_ROW)
                oj_rhythm_add(&column,
                              rows->planes.r ? oj_planes_at(&rows->planes, i) : oj_exact(rows->planes.v[i]));
        most = oj_most_regular(most, oj_regularity_of(&column));
    }
    return most;
}

oj_rows oj_rows_of(const oj_rounding *how, oj_arena *arena, const oj_balls *array, oj_lines lines) {
    int64_t count = lines.outer * lines.inner, size = count * lines.length;
    uint8_t *kinds = OJ_NEW(arena, uint8_t, count);
    oj_rows rows = {lines.length, 0, array, lines, {new_plane(arena, size)}, kinds};
    reading r = {how, &rows, kinds};
    /* Stored numbers are exact unless some are subnormal, which shows only as they are read. */
    bool inexact = !array->data || how->factor_u > 0;
    if (!inexact) oj_parallel_for(count, 2 * (double)size, read_rows, &r);
    if (inexact || memchr(kinds, OJ_INEXACT_ROW, (size_t)count)) {
        rows.planes = (oj_planes){rows.planes.v, new_plane(arena, size), new_plane(arena, size),
                                  new_plane(arena, size)};
        oj_parallel_for(count, 4 * (double)size, read_rows, &r);
    }
    rows.down = regularity_down(&rows, count);
    return rows;
}

oj_row_kind oj_kind_of_rows(const oj_rows *rows, int64_t first, int64_t count) {
    uint8_t worst = OJ_EXACT_ROW;
    for (int64_t row = first; row < first + count; row++)
        if (rows->kinds[row] > worst) worst = rows->kinds[row];
    return (oj_row_kind)worst;
}
