/* The fields of oj_sum are kept as arrays, so that the compiler vectorizes the loop over ordinary
 * terms. Every other term goes through oj_sum_add. No lane's result depends on the instruction set. */
#include "reference/row_sums.h"

#include "reference/sum_total.h"
#include "reference/vectors.h"

enum { LANES = OJ_LANES, CACHE_LINE = 64, BIASES_AT_ONCE = 64, TOTALS_AT_ONCE = 128 };

typedef oj_sum_block block;

static int64_t block_count(int64_t width) {
    return oj_ceil_div(width, LANES);
}

static void *allocate_aligned(oj_arena *arena, size_t bytes) {
    char *memory = oj_alloc(arena, bytes + CACHE_LINE);
    return memory + (CACHE_LINE - (uintptr_t)memory % CACHE_LINE);
}

oj_row_sums *oj_lines_of_sums(const oj_rounding *how, oj_arena *arena, int64_t lines, int64_t width) {
    oj_row_sums *sums = oj_alloc_uninitialized(arena, (size_t)lines * sizeof *sums);
    block *blocks = allocate_aligned(arena, (size_t)(lines * block_count(width)) * sizeof(block));
    oj_stages *staged = how->declared & OJ_ROUNDS_STAGES
                            ? oj_alloc_uninitialized(arena, (size_t)(lines * width) * sizeof *staged)
                            : NULL;
    for (int64_t line = 0; line < lines; line++)
        sums[line] = (oj_row_sums){how, width, .blocks = blocks + line * block_count(width),
                                   .staged = staged ? staged + line * width : NULL};
    return sums;
}

void oj_row_sums_clear(oj_row_sums *sums) {
    memset(sums->blocks, 0, (size_t)block_count(sums->width) * sizeof(block));
    sums->factors = (oj_rhythm){0};
    sums->terms = (oj_regularity){0};
    sums->inexact_factors = sums->inexact_rows = false;
    sums->stages = sums->waiting_count = 0;
    sums->slack = 0;
    sums->slack_shares = NULL;
}

OJ_ALWAYS_INLINE oj_sum sum_in(const block *b, int64_t lane, const oj_rhythm *factors) {
    return (oj_sum){.value = b->value[lane],
                    .serial = b->serial[lane],
                    .squares = b->squares[lane],
                    .peak = b->peak[lane],
                    .r = b->r[lane],
                    .s2 = b->s2[lane],
                    .e = b->e[lane],
                    .not_finite = b->not_finite[lane],
                    .terms = oj_terms_like(factors, b->magnitude[lane])};
}

static void add_term(oj_row_sums *sums, int64_t j, oj_ball term) {
    block *b = &sums->blocks[j / LANES];
    int64_t lane = j % LANES;
    oj_sum sum = sum_in(b, lane, &sums->factors);
    oj_sum_add(sums->how, &sum, term);
    b->value[lane] = sum.value;
    b->serial[lane] = sum.serial;
    b->magnitude[lane] = sum.terms.magnitude;
    b->squares[lane] = sum.squares;
    b->peak[lane] = sum.peak;
    b->r[lane] = sum.r;
    b->s2[lane] = sum.s2;
    b->e[lane] = sum.e;
    b->not_finite[lane] = sum.not_finite;
}

OJ_ALWAYS_INLINE void add_block(block *restrict b, const double *restrict row, double factor, bool f64,
                                oj_bit_rounding rounding) {
    for (int lane = 0; lane < LANES; lane++)
        oj_set_plain_sum(b, lane, oj_with_term(oj_plain_sum_in(b, lane), factor * row[lane], f64, rounding));
}

OJ_ALWAYS_INLINE void add_errors(block *restrict b, int lane, oj_ball errors) {
    b->r[lane] += errors.r;
    b->s2[lane] += errors.s2;
    b->e[lane] += errors.e;
}

OJ_ALWAYS_INLINE void add_errors_of_factor(block *restrict b, const double *restrict row, oj_ball a) {
    for (int lane = 0; lane < LANES; lane++) add_errors(b, lane, oj_errors_of_left(a, row[lane]));
}

OJ_ALWAYS_INLINE void add_errors_of_row(block *restrict b, const double *restrict r,
                                        const double *restrict s2, const double *restrict e, oj_ball a) {
    for (int lane = 0; lane < LANES; lane++)
        add_errors(b, lane, oj_errors_of_right(a, (oj_ball){0, r[lane], s2[lane], e[lane]}));
}

OJ_FOR_EACH_INSTRUCTION_SET static void add_rows(const oj_row_sums *sums, block *restrict blocks,
                                                 const oj_scaled_row *restrict rows, int count) {
    oj_bit_rounding rounding = oj_accumulator_rounding(sums->how);
    bool f64 = sums->how->storage == OJ_F64, factors = sums->inexact_factors, inexact = sums->inexact_rows;
    for (int64_t j = 0, width = sums->width; j < width; j += LANES, blocks++) {
        if (f64)
            for (int k = 0; k < count; k++)
                add_block(blocks, rows[k].row.v + j, rows[k].factor.v, true, rounding);
        else
            for (int k = 0; k < count; k++)
                add_block(blocks, rows[k].row.v + j, rows[k].factor.v, false, rounding);
        if (factors)
            for (int k = 0; k < count; k++) add_errors_of_factor(blocks, rows[k].row.v + j, rows[k].factor);
        for (int k = 0; inexact && k < count; k++)
            if (rows[k].row.r)
                add_errors_of_row(blocks, rows[k].row.r + j, rows[k].row.s2 + j, rows[k].row.e + j,
                                  rows[k].factor);
    }
}

static void add_waiting_rows(oj_row_sums *sums) {
    if (sums->waiting_count > 0) add_rows(sums, sums->blocks, sums->waiting, sums->waiting_count);
    sums->waiting_count = 0;
}

static void find_regularity(oj_row_sums *sums) {
    sums->terms = oj_regularity_of_products(oj_regularity_of(&sums->factors), sums->inexact_factors,
                                            sums->down, sums->inexact_rows);
}

void oj_row_sums_settle(oj_row_sums *sums) {
    if (sums->waiting_count == 0) return;
    add_waiting_rows(sums);
    find_regularity(sums);
}

void oj_row_sums_note(oj_row_sums *sums, const oj_rhythm *factors, bool inexact_factors, const oj_rows *rows,
                      oj_row_kind kind) {
    sums->factors = *factors;
    sums->inexact_factors |= inexact_factors;
    sums->inexact_rows |= kind == OJ_INEXACT_ROW;
    sums->down = rows->down;
    find_regularity(sums);
}

void oj_row_sums_add(oj_row_sums *sums, oj_ball factor, const oj_rows *rows, int64_t row) {
    const oj_rounding *how = sums->how;
    oj_ball a = oj_factor(how, factor);
    if (rows->kinds[row] == OJ_SPECIAL_ROW || !oj_is_ordinary(how, a)) {
        oj_row_sums_settle(sums);
        for (int64_t j = 0; j < sums->width; j++)
            add_term(sums, j, oj_product(how, factor, oj_row_element(how, rows, row, j)));
        sums->factors.count++;
        return;
    }
    if (!oj_rhythm_add(&sums->factors, a)) return;
    if (sums->waiting_count == OJ_LENGTH(sums->waiting)) add_waiting_rows(sums);
    bool inexact = rows->kinds[row] == OJ_INEXACT_ROW;
    int64_t first = oj_row_start(rows, row);
    sums->waiting[sums->waiting_count++] = (oj_scaled_row){a, inexact ? oj_planes_from(&rows->planes, first)
                                                                      : (oj_planes){rows->planes.v + first}};
    sums->inexact_factors |= a.r > 0;
    sums->inexact_rows |= inexact;
    sums->down = rows->down;
}

void oj_row_sums_skip(oj_row_sums *sums, const oj_rows *rows, int64_t row) {
    if (rows->kinds[row] != OJ_SPECIAL_ROW) return;
    for (int64_t j = 0; j < sums->width; j++)
        if (!oj_is_finite(oj_factor(sums->how, oj_row_element(sums->how, rows, row, j))))
            add_term(sums, j, oj_unspecified());
}

/* Counts a sum that `matters` and is not plain among the `others`. */
OJ_ALWAYS_INLINE oj_ball plain_total(const oj_rounding *how, const block *b, int lane,
                                     const oj_rhythm *factors, const oj_regularity *regularity,
                                     int64_t *others, bool matters) {
    oj_sum sum = sum_in(b, lane, factors);
    oj_add_product_roundings(how, &sum, false);
    *others += matters & !oj_sum_is_plain(how, &sum);
    return oj_finite_total(how, &sum, regularity, true);
}

/* Returns how many of the sums are not plain. */
OJ_ALWAYS_INLINE int64_t total_blocks(const oj_row_sums *sums, const oj_rounding *how,
                                      const block *restrict b, int64_t count, oj_planes totals) {
    const oj_regularity regularity = sums->terms;
    const oj_rhythm factors = sums->factors;
    double *restrict v = totals.v, *restrict r = totals.r, *restrict s2 = totals.s2, *restrict e = totals.e;
    int64_t others[LANES] = {0}, all = 0;
    for (int64_t first = 0; first < count; first += LANES, b++)
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++) {
            oj_ball total =
                plain_total(how, b, lane, &factors, &regularity, &others[lane], first + lane < count);
            v[first + lane] = total.v;
            r[first + lane] = total.r;
            s2[first + lane] = total.s2;
            e[first + lane] = total.e;
        }
    for (int lane = 0; lane < LANES; lane++) all += others[lane];
    return all;
}

/* The compiler must know which terms the rule has. */
OJ_ON_VECTORS static bool total_plain_sums(const oj_row_sums *sums, int64_t first, int64_t count,
                                           oj_planes totals) {
    oj_rounding how = *sums->how;
    if (oj_may_be_split(&how, &sums->factors))
        return total_blocks(sums, &how, &sums->blocks[first / LANES], count, totals) == 0;
    how.part_u = 0;
    return total_blocks(sums, &how, &sums->blocks[first / LANES], count, totals) == 0;
}

static void unstaged_totals(const oj_row_sums *sums, int64_t first, int64_t count, oj_planes totals) {
    const oj_rounding *how = sums->how;
    const bool plain = count > 1 && oj_sums_are_plain(how, sums->factors.count, &sums->terms);
    if (plain && total_plain_sums(sums, first, count, totals)) return;
    for (int64_t j = 0; j < count; j++) {
        oj_sum sum = sum_in(&sums->blocks[(first + j) / LANES], j % LANES, &sums->factors);
        oj_round_products(how, &sum);
        if (!plain || !oj_sum_is_plain(how, &sum))
            oj_planes_set(&totals, j, oj_sum_total_with(how, &sum, &sums->terms));
    }
}

void oj_row_sums_stage(oj_row_sums *sums) {
    if (!(sums->how->declared & OJ_ROUNDS_STAGES)) return;
    oj_row_sums_settle(sums);
    oj_ball room[TOTALS_AT_ONCE];
    const oj_planes totals = oj_planes_over(room, TOTALS_AT_ONCE);
    for (int64_t j = 0; j < sums->width; j++) {
        if (j % TOTALS_AT_ONCE == 0)
            unstaged_totals(sums, j, oj_min(TOTALS_AT_ONCE, sums->width - j), totals);
        if (sums->stages == 0) sums->staged[j] = (oj_stages){0};
        oj_mark_stage(sums->how, &sums->staged[j], sums->blocks[j / LANES].value[j % LANES],
                      totals.r[j % TOTALS_AT_ONCE]);
    }
    sums->stages++;
}

void oj_row_sums_add_bias(oj_row_sums *sums, const oj_rows *rows, int64_t row) {
    oj_row_sums_settle(sums);
    oj_row_sums_stage(sums);
    for (int64_t j = 0; j < sums->width; j++) add_term(sums, j, oj_row_element(sums->how, rows, row, j));
    sums->terms = oj_regularity_with_bias(sums->terms, ++sums->factors.count);
}

void oj_row_sums_totals_in(oj_row_sums *sums, int64_t begin, int64_t end, oj_planes totals) {
    oj_row_sums_settle(sums);
    unstaged_totals(sums, begin, end - begin, totals);
    for (int64_t j = begin; j < end && (sums->stages > 0 || sums->slack != 0); j++) {
        oj_ball total = oj_planes_at(&totals, j - begin);
        if (sums->stages > 0)
            total = oj_with_stages(total, sums->staged[j].errors, sums->stages, sums->terms.alike);
        if (sums->slack != 0)
            total = oj_with_slack(total,
                                  oj_slack(sums->slack, sums->slack_shares ? &sums->slack_shares[j] : NULL));
        oj_planes_set(&totals, j - begin, total);
    }
}

void oj_row_sums_totals(oj_row_sums *sums, int64_t begin, int64_t end, oj_ball *totals) {
    oj_ball room[TOTALS_AT_ONCE];
    const oj_planes some = oj_planes_over(room, TOTALS_AT_ONCE);
    for (int64_t first = begin; first < end; first += TOTALS_AT_ONCE) {
        const int64_t count = oj_min(TOTALS_AT_ONCE, end - first);
        oj_row_sums_totals_in(sums, first, first + count, some);
        for (int64_t j = 0; j < count; j++) totals[first - begin + j] = oj_planes_at(&some, j);
    }
}

void oj_put_bias_gradient(oj_ref *ref, int result, oj_lines upstream, int64_t begin, int64_t end) {
    const oj_rounding *how = ref->how;
    for (int64_t first = begin; first < end; first += BIASES_AT_ONCE) {
        oj_sum sums[BIASES_AT_ONCE];
        int64_t count = oj_min(end - first, BIASES_AT_ONCE);
        memset(sums, 0, (size_t)count * sizeof *sums);
        for (int64_t outer = 0; outer < upstream.outer; outer++)
            for (int64_t j = 0, i = (outer * upstream.length + first) * upstream.inner; j < count; j++)
                for (int64_t inner = 0; inner < upstream.inner; inner++)
                    oj_sum_add(how, &sums[j], oj_get(how, ref->upstream, i++));
        for (int64_t j = 0; j < count; j++) oj_put(ref, result, first + j, oj_sum_total(how, &sums[j]));
    }
}
