/* The vectorized sums must give the balls of the scalar ones, in every arithmetic. */
#include "base/random.h"
#include "reference/row_sums.h"
#include "tests/unit/unit.h"

enum { TERMS = 300, WIDTH = 19 };

static oj_rounding rounding;
static const oj_rounding *const how = &rounding;

static const struct {
    oj_dtype dtype;
    unsigned declared;
} arithmetics[] = {
    {OJ_F32, 0},  {OJ_F32, OJ_TF32 | OJ_TRUNCATES},
    {OJ_F64, 0},  {OJ_F16, OJ_HALF_ACCUMULATOR},
    {OJ_BF16, 0}, {OJ_BF16, OJ_HALF_ACCUMULATOR | OJ_TRUNCATES},
};

typedef enum data { SIGNED, CONSTANT, INTEGERS, SPECIAL, DATA_KINDS } data;

static double value_of(data kind, uint64_t key, int64_t i) {
    static const double specials[] = {NAN, INFINITY, -INFINITY, 1e-40, 3e37};
    double unit = oj_random_unit(oj_random(key, (uint64_t)i));
    if (kind == CONSTANT) return 0.3;
    if (kind == INTEGERS) return unit < 0.5 ? -1 : 2;
    /* Each lands in a sum of its own. */
    if (kind == SPECIAL && key == 0 && i % (WIDTH + 1) == 0 && i / WIDTH < OJ_LENGTH(specials))
        return specials[i / WIDTH];
    return 2 * unit - 1;
}

static oj_balls filled(oj_arena *arena, data kind, uint64_t key, int64_t count) {
    oj_desc desc = oj_desc_make(how->storage, 1, &count);
    oj_array array = oj_array_new(arena, &desc);
    for (int64_t i = 0; i < count; i++) oj_store(array.data, desc.dtype, i, value_of(kind, key, i));
    return oj_balls_of(&array);
}

static void assert_same(oj_ball got, oj_ball expected) {
    ck_assert_msg(got.v == expected.v || (isnan(got.v) && isnan(expected.v)), "value %a, expected %a", got.v,
                  expected.v);
    ck_assert_msg(got.r == expected.r || fabs(got.r - expected.r) <= 0.02 * expected.r,
                  "radius %a, expected %a", got.r, expected.r);
}

static oj_ball total_of(oj_row_sums *sums, int64_t j) {
    oj_ball totals[WIDTH];
    oj_row_sums_totals(sums, 0, sums->width, totals);
    return totals[j];
}

START_TEST(a_row_of_sums_equals_as_many_scalar_sums) {
    data kind = (data)(_i % DATA_KINDS);
    rounding = oj_rounding_for(arithmetics[_i / DATA_KINDS].dtype, arithmetics[_i / DATA_KINDS].declared,
                               false, kind == INTEGERS);
    oj_arena arena = {0};
    oj_balls matrix = filled(&arena, kind, 0, (int64_t)TERMS * WIDTH),
             factors = filled(&arena, kind, 1, TERMS);
    oj_rows rows = oj_rows_of(how, &arena, &matrix, (oj_lines){TERMS, WIDTH, 1});
    oj_row_sums sums = *oj_lines_of_sums(how, &arena, 1, WIDTH);
    oj_sum scalar[WIDTH] = {0};
    for (int64_t k = 0; k < TERMS; k++) {
        oj_ball factor = oj_widen(oj_get(how, &factors, k), kind == SIGNED && k % 3 == 0 ? 1e-7 : 0);
        oj_row_sums_add(&sums, factor, &rows, k);
        for (int64_t j = 0; j < WIDTH; j++)
            oj_sum_add(how, &scalar[j], oj_product(how, factor, oj_get(how, &matrix, k * WIDTH + j)));
    }
    for (int64_t j = 0; j < WIDTH; j++) assert_same(total_of(&sums, j), oj_sum_total(how, &scalar[j]));
    oj_arena_free(&arena);
}
END_TEST

START_TEST(a_skipped_row_matters_only_where_it_is_not_finite) {
    rounding = oj_rounding_for(OJ_F32, 0, false, false);
    oj_arena arena = {0};
    oj_balls row = {oj_desc_make(OJ_F32, 1, (int64_t[]){3}), (float[]){INFINITY, 3e38F, NAN}};
    oj_rows rows = oj_rows_of(how, &arena, &row, (oj_lines){1, 3, 1});
    oj_row_sums sums = *oj_lines_of_sums(how, &arena, 1, 3);
    oj_row_sums_skip(&sums, &rows, 0);
    ck_assert(oj_is_unspecified(total_of(&sums, 0)));
    assert_same(total_of(&sums, 1), oj_exact(0));
    ck_assert(oj_is_unspecified(total_of(&sums, 2)));
    oj_arena_free(&arena);
}
END_TEST

void oj_add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_row_of_sums_equals_as_many_scalar_sums, 0,
                        OJ_LENGTH(arithmetics) * DATA_KINDS);
    tcase_add_test(tests, a_skipped_row_matters_only_where_it_is_not_finite);
}
