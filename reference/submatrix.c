#include "reference/submatrix.h"

#include "reference/vectors.h"

/* A large, square part suits an engine, and many parts suit the threads. */
enum { MOST_LINES = OJ_TILE_LENGTH, MOST_COLUMNS = 512, FEWEST_SUMS = 4096, ENOUGH_PARTS = 16 };

/* The size of each of the fewest equal parts that are at most `most`. */
static int64_t even_part(int64_t size, int64_t most) {
    return size <= most ? oj_max(size, 1) : oj_ceil_div(size, oj_ceil_div(size, most));
}

static oj_submatrix largest_part(oj_stack stack) {
    const int64_t sums = oj_max(stack.matrices * stack.height * stack.width / ENOUGH_PARTS, FEWEST_SUMS);
    const int64_t side = oj_max((int64_t)sqrt((double)sums), sums / oj_max(stack.width, 1));
    const int64_t lines = even_part(stack.height, oj_min(side, MOST_LINES));
    const int64_t width = even_part(stack.width, oj_min(sums / lines, MOST_COLUMNS));
    return (oj_submatrix){.lines = lines,
                          .width = oj_min(oj_ceil_div(width, OJ_LANES) * OJ_LANES, oj_max(stack.width, 1))};
}

int64_t oj_submatrix_count(oj_stack stack) {
    oj_submatrix most = largest_part(stack);
    return stack.matrices * oj_ceil_div(stack.height, most.lines) * oj_ceil_div(stack.width, most.width);
}

int64_t oj_submatrix_with(oj_stack stack, bool transposed, int64_t element) {
    const oj_submatrix most = largest_part(stack);
    const int64_t line = transposed ? element % stack.height : element / stack.width % stack.height;
    const int64_t column = transposed ? element / stack.height % stack.width : element % stack.width;
    const int64_t strip =
        element / stack.height / stack.width * oj_ceil_div(stack.width, most.width) + column / most.width;
    return strip * oj_ceil_div(stack.height, most.lines) + line / most.lines;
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

static void put_lines(const oj_submatrix *part, oj_ref *ref, int result, int64_t start, int64_t line_step) {
    oj_ball room[OJ_TILE_LENGTH];
    const oj_planes totals = oj_planes_over(room, OJ_TILE_LENGTH);
    for (int64_t line = 0; line < part->lines; line++)
        for (int64_t j = 0; j < part->width; j += OJ_TILE_LENGTH) {
            const int64_t count = oj_min(part->width - j, OJ_TILE_LENGTH);
            oj_row_sums_totals_in(&part->sums[line], j, j + count, totals);
            oj_put_run(ref, result, (oj_tile){start + line * line_step + j, 1, count, totals});
        }
}

static void put_columns(const oj_submatrix *part, oj_ref *ref, int result, int64_t start,
                        int64_t column_step) {
    enum { COLUMNS = 4 * OJ_LANES };
    oj_arena scratch = {0};
    const oj_planes all = oj_planes_new(&scratch, part->lines * COLUMNS),
                    column = oj_planes_new(&scratch, part->lines);
    for (int64_t j = 0; j < part->width; j++) {
        for (int64_t line = 0; j % COLUMNS == 0 && line < part->lines; line++)
            oj_row_sums_totals_in(&part->sums[line], j, oj_min(j + COLUMNS, part->width),
                                  oj_planes_from(&all, line * COLUMNS));
        for (int64_t line = 0; line < part->lines; line++)
            oj_planes_set(&column, line, oj_planes_at(&all, line * COLUMNS + j % COLUMNS));
        oj_put_run(ref, result, (oj_tile){start + j * column_step, 1, part->lines, column});
    }
    oj_arena_free(&scratch);
}

/* In the order of the result, which the judge reads far faster than any other. */
void oj_submatrix_put(const oj_submatrix *part, oj_ref *ref, int result, oj_stack stack, bool transposed) {
    const int64_t start = part->matrix * stack.height * stack.width;
    if (!oj_wants(ref, result)) return;
    if (transposed)
        put_columns(part, ref, result, start + part->first_column * stack.height + part->first_line,
                    stack.height);
    else
        put_lines(part, ref, result, start + part->first_line * stack.width + part->first_column,
                  stack.width);
}
