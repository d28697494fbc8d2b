/* The fields of oj_sum are kept as arrays, so that the compiler vectorizes the loop over ordinary
 * terms. Every other term goes through oj_sum_add. No lane's result depends on the instruction set. */
#include "reference/row_sums.h"

#include <float.h>

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__)
#define FOR_EACH_INSTRUCTION_SET __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define FOR_EACH_INSTRUCTION_SET
#endif

enum { LANES = 8, CACHE_LINE = 64 };

/* The largest integer factor whose products are exact in every arithmetic: TF32 has 11 bits. */
static const double SMALL_INTEGER = 2048;

typedef struct oj_sum_block {
    double value[LANES], serial[LANES], magnitude[LANES], squares[LANES], peak[LANES], radius[LANES];
    double not_finite[LANES];
    double marked[LANES], staged[LANES]; /* `value` at the last stage, and what all stages may lose */
} block;

static int64_t block_count(int64_t width) {
    return oj_ceil_div(width, LANES);
}

static void *allocate_aligned(oj_arena *arena, size_t bytes) {
    char *memory = oj_alloc(arena, bytes + CACHE_LINE);
    return memory + (CACHE_LINE - (uintptr_t)memory % CACHE_LINE);
}

/* No product of two such factors overflows, and in the exact probe none is rounded. */
static inline bool is_ordinary(const oj_rounding *how, oj_ball factor) {
    double reach = fabs(factor.v) + factor.r;
    if (how->integers) return factor.r == 0 && reach <= SMALL_INTEGER && factor.v == (int32_t)factor.v;
    return 2 * reach * reach <= how->huge;
}

oj_rows oj_rows_of(const oj_rounding *how, oj_arena *arena, const oj_balls *array, oj_lines lines) {
    int64_t count = lines.outer * lines.inner;
    /* A row's last block reads on into the next row, for lanes that nobody looks at. */
    double *values = allocate_aligned(arena, (size_t)(count * lines.length + LANES) * sizeof(double));
    bool *ordinary = OJ_NEW(arena, bool, count);
    for (int64_t row = 0; row < count; row++) {
        int64_t start = oj_line_start(&lines, row);
        ordinary[row] = true;
        for (int64_t j = 0; j < lines.length; j++) {
            oj_ball element = oj_get(how, array, start + j * lines.inner);
            values[row * lines.length + j] = element.v;
            ordinary[row] &= element.r == 0 && is_ordinary(how, element);
        }
    }
    return (oj_rows){lines.length, array, lines, values, ordinary};
}

static oj_ball element_of(const oj_rounding *how, const oj_rows *rows, int64_t row, int64_t j) {
    return oj_get(how, rows->source, oj_line_start(&rows->lines, row) + j * rows->lines.inner);
}

oj_row_sums oj_row_sums_new(const oj_rounding *how, oj_arena *arena, int64_t width) {
    return (oj_row_sums){.how = how,
                         .width = width,
                         .blocks = allocate_aligned(arena, (size_t)block_count(width) * sizeof(block))};
}

void oj_row_sums_clear(oj_row_sums *sums) {
    memset(sums->blocks, 0, (size_t)block_count(sums->width) * sizeof(block));
    sums->count = sums->waiting_count = 0;
    sums->underflow = 0;
}

static oj_sum sum_at(const oj_row_sums *sums, int64_t j) {
    const block *b = &sums->blocks[j / LANES];
    int64_t lane = j % LANES;
    return (oj_sum){.value = b->value[lane],
                    .serial = b->serial[lane],
                    .magnitude = b->magnitude[lane],
                    .squares = b->squares[lane],
                    .peak = b->peak[lane],
                    .radius = b->radius[lane],
                    .not_finite = b->not_finite[lane],
                    .count = sums->count};
}

static void add_term(oj_row_sums *sums, int64_t j, oj_ball term) {
    oj_sum sum = sum_at(sums, j);
    oj_sum_add(sums->how, &sum, term);
    block *b = &sums->blocks[j / LANES];
    int64_t lane = j % LANES;
    b->value[lane] = sum.value;
    b->serial[lane] = sum.serial;
    b->magnitude[lane] = sum.magnitude;
    b->squares[lane] = sum.squares;
    b->peak[lane] = sum.peak;
    b->radius[lane] = sum.radius;
    b->not_finite[lane] = sum.not_finite;
}

/* oj_accumulator_round without a branch, and for plain f32 too. */
typedef struct bit_rounding {
    uint64_t dropped, half, odd, kept;
} bit_rounding;

static inline bit_rounding accumulator_rounding(const oj_rounding *how) {
    int dropped = how->sum_dropped_bits ? how->sum_dropped_bits : DBL_MANT_DIG - FLT_MANT_DIG;
    uint64_t unit = UINT64_C(1) << dropped;
    bool nearest = !(how->declared & OJ_TRUNCATES);
    return (bit_rounding){(uint64_t)dropped, nearest ? unit / 2 - 1 : 0, nearest, ~(unit - 1)};
}

__attribute__((always_inline)) static inline void add_block(block *restrict b, const double *restrict row,
                                                            double factor, double spread, bool f64,
                                                            bit_rounding r) {
    for (int lane = 0; lane < LANES; lane++) {
        double term = factor * row[lane], value = b->value[lane], next = value + term;
        if (f64) {
            double taken = next - value;
            b->serial[lane] += (value - (next - taken)) + (term - taken);
        } else {
            uint64_t bits = oj_double_bits(b->serial[lane] + term);
            b->serial[lane] = oj_bits_double((bits + r.half + (bits >> r.dropped & r.odd)) & r.kept);
        }
        b->value[lane] = next;
        b->magnitude[lane] += fabs(term);
        b->squares[lane] += term * term;
        b->peak[lane] = fabs(next) > b->peak[lane] ? fabs(next) : b->peak[lane];
        b->radius[lane] += spread * fabs(row[lane]);
    }
}

FOR_EACH_INSTRUCTION_SET static void add_rows(const oj_rounding *how, block *restrict blocks, int64_t width,
                                              const oj_scaled_row *restrict rows, int count) {
    bit_rounding rounding = accumulator_rounding(how);
    for (int64_t j = 0; j < width; j += LANES, blocks++) {
        if (how->storage == OJ_F64)
            for (int k = 0; k < count; k++)
                add_block(blocks, rows[k].values + j, rows[k].factor, rows[k].spread, true, rounding);
        else
            for (int k = 0; k < count; k++)
                add_block(blocks, rows[k].values + j, rows[k].factor, rows[k].spread, false, rounding);
    }
}

static void add_waiting_rows(oj_row_sums *sums) {
    if (sums->waiting_count > 0)
        add_rows(sums->how, sums->blocks, sums->width, sums->waiting, sums->waiting_count);
    sums->waiting_count = 0;
}

void oj_row_sums_add(oj_row_sums *sums, oj_ball factor, const oj_rows *rows, int64_t row) {
    const oj_rounding *how = sums->how;
    const double *values = rows->values + row * rows->width;
    if (rows->ordinary[row] && is_ordinary(how, factor)) {
        double reach = fabs(factor.v) + factor.r, spread = 0;
        if (reach == 0) return;
        if (!how->integers) {
            spread = factor.r + (how->u + how->product_u * (1 + how->u)) * reach;
            sums->underflow += how->tiny;
        }
        sums->waiting[sums->waiting_count++] = (oj_scaled_row){values, factor.v, spread};
        if (sums->waiting_count == OJ_LENGTH(sums->waiting)) add_waiting_rows(sums);
    } else {
        add_waiting_rows(sums);
        for (int64_t j = 0; j < sums->width; j++)
            add_term(sums, j, oj_product(how, factor, element_of(how, rows, row, j)));
    }
    sums->count++;
}

void oj_row_sums_skip(oj_row_sums *sums, const oj_rows *rows, int64_t row) {
    if (rows->ordinary[row]) return;
    for (int64_t j = 0; j < sums->width; j++)
        if (!oj_is_finite(element_of(sums->how, rows, row, j))) add_term(sums, j, oj_unspecified());
}

static oj_ball unstaged_total(const oj_row_sums *sums, int64_t j) {
    oj_sum sum = sum_at(sums, j);
    if (sum.magnitude > 0 || sum.radius > 0) sum.radius += sums->underflow;
    return oj_sum_total(sums->how, &sum);
}

void oj_row_sums_stage(oj_row_sums *sums) {
    if (!(sums->how->declared & OJ_ROUNDS_STAGES)) return;
    add_waiting_rows(sums);
    for (int64_t j = 0; j < sums->width; j++) {
        block *b = &sums->blocks[j / LANES];
        int64_t lane = j % LANES;
        oj_ball part = oj_around(b->value[lane] - b->marked[lane], unstaged_total(sums, j).r);
        if (oj_is_finite(part)) b->staged[lane] += oj_stage(sums->how, part).r - part.r;
        b->marked[lane] = b->value[lane];
    }
}

void oj_row_sums_add_bias(oj_row_sums *sums, const oj_rows *rows, int64_t row) {
    add_waiting_rows(sums);
    oj_row_sums_stage(sums);
    for (int64_t j = 0; j < sums->width; j++) add_term(sums, j, element_of(sums->how, rows, row, j));
    sums->count++;
}

/* Infinite slack leaves even an infinity or a NaN unspecified. */
static oj_ball with_slack(oj_ball ball, double slack) {
    return isfinite(slack) ? oj_widen(ball, slack) : oj_unspecified();
}

oj_ball oj_row_sums_total(oj_row_sums *sums, int64_t j) {
    add_waiting_rows(sums);
    return with_slack(unstaged_total(sums, j), sums->blocks[j / LANES].staged[j % LANES]);
}

void oj_row_sums_put(oj_row_sums *sums, oj_ref *ref, int result, int64_t first, int64_t step, double slack) {
    for (int64_t j = 0; j < sums->width; j++)
        oj_put(ref, result, first + j * step, with_slack(oj_row_sums_total(sums, j), slack));
    oj_row_sums_clear(sums);
}

void oj_put_bias_gradient(oj_ref *ref, int result, oj_lines upstream, int64_t begin, int64_t end) {
    const oj_rounding *how = ref->how;
    for (int64_t j = begin; j < end; j++) {
        oj_sum sum = {0};
        for (int64_t outer = 0; outer < upstream.outer; outer++)
            for (int64_t inner = 0; inner < upstream.inner; inner++)
                oj_sum_add(
                    how, &sum,
                    oj_get(how, ref->upstream, (outer * upstream.length + j) * upstream.inner + inner));
        oj_put(ref, result, j, oj_sum_total(how, &sum));
    }
}
