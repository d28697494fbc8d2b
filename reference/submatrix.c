#include "reference/submatrix.h"

/* A large part suits an engine, and many parts suit the threads. */
enum { FEWEST_LINES = 32, MOST_LINES = 256, MOST_COLUMNS = 1024, ENOUGH_PARTS = 32 };

/* The size of each of the fewest equal parts that are at most `most`. */
static int64_t even_part(int64_t size, int64_t most) {
    return size <= most ? oj_max(size, 1) : oj_ceil_div(size, oj_ceil_div(size, most));
}

static oj_submatrix largest_part(oj_stack stack) {
    int64_t width = even_part(stack.width, MOST_COLUMNS);
    int64_t lines = stack.matrices * stack.height * oj_ceil_div(stack.width, width) / ENOUGH_PARTS;
    return (oj_submatrix){.lines = even_part(stack.height, oj_min(oj_max(lines, FEWEST_LINES), MOST_LINES)),
                          .width = width};
}

int64_t oj_submatrix_count(oj_stack stack) {
    oj_submatrix most = largest_part(stack);
    return stack.matrices * oj_ceil_div(stack.height, most.lines) * oj_ceil_div(stack.width, most.width);
}

void oj_each_submatrix(oj_ref *ref, oj_stack stack, int64_t begin, int64_t end,
                       void (*eval)(oj_ref *ref, const oj_submatrix *part)) {
    const oj_submatrix most = largest_part(stack);
    const int64_t down = oj_ceil_div(stack.height, most.lines), across = oj_ceil_div(stack.width, most.width);
    oj_row_sums *sums = oj_lines_of_sums(ref->how, ref->scratch, most.lines, most.width);
    for (int64_t slice = begin; slice < end && !oj_is_interrupted(ref->sink); slice++) {
        int64_t line = slice % down * most.lines, column = slice / down % across * most.width;
        oj_submatrix part = {slice / down / across,
                             line,
                             oj_min(stack.height - line, most.lines),
                             column,
                             oj_min(stack.width - column, most.width),
                             sums};
        for (int64_t l = 0; l < part.lines; l++) sums[l].width = part.width;
        eval(ref, &part);
        for (int64_t l = 0; l < part.lines && slice + 1 < end; l++) oj_row_sums_clear(&sums[l]);
    }
}

void oj_submatrix_stage(const oj_submatrix *part) {
    for (int64_t line = 0; line < part->lines; line++) oj_row_sums_stage(&part->sums[line]);
}

void oj_submatrix_add_bias(const oj_submatrix *part, const oj_rows *bias, int64_t row) {
    oj_rows columns = oj_columns_of(bias, part->first_column, part->width);
    for (int64_t line = 0; line < part->lines; line++) oj_row_sums_add_bias(&part->sums[line], &columns, row);
}

/* In the order of the result, which the judge reads far faster than any other. */
void oj_submatrix_put(const oj_submatrix *part, oj_ref *ref, int result, oj_stack stack, bool transposed) {
    int64_t start = part->matrix * stack.height * stack.width;
    oj_ball totals[MOST_LINES * OJ_LANES];
    _Static_assert(MOST_COLUMNS <= OJ_LENGTH(totals), "it holds a line too");
    for (int64_t line = 0; !transposed && line < part->lines; line++) {
        int64_t first = start + (part->first_line + line) * stack.width + part->first_column;
        oj_row_sums_totals(&part->sums[line], 0, part->width, totals);
        for (int64_t j = 0; j < part->width; j++) oj_put(ref, result, first + j, totals[j]);
    }
    for (int64_t j = 0; transposed && j < part->width; j++) {
        for (int64_t line = 0; j % OJ_LANES == 0 && line < part->lines; line++)
            oj_row_sums_totals(&part->sums[line], j, oj_min(j + OJ_LANES, part->width),
                               totals + line * OJ_LANES);
        int64_t first = start + (part->first_column + j) * stack.height + part->first_line;
        for (int64_t line = 0; line < part->lines; line++)
            oj_put(ref, result, first + line, totals[line * OJ_LANES + j % OJ_LANES]);
    }
}
