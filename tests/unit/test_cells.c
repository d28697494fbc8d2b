/* grid_sample on vectors against its scalar rules, which take any operand that is given as balls. */
#include "base/random.h"
#include "ops/table.h"
#include "reference/grid_sample_cells.h"
#include "reference/vector_sums.h"
#include "tests/unit/unit.h"

static const oj_dtype DTYPES[] = {OJ_F32, OJ_F16, OJ_BF16};

static const double SPECIAL[] = {0, -0.0, 1, -1, 0.25, -0.875, 1e-39, 3e4, 2e7, -1e19, 3e38, INFINITY, NAN};

/* The second batch item has special values among ordinary ones. */
static oj_balls some_values(oj_arena *arena, const oj_desc *desc, uint64_t key, double reach) {
    oj_array array = oj_array_new(arena, desc);
    for (int64_t i = 0, count = oj_count(desc); i < count; i++) {
        const uint64_t word = oj_random(key, (uint64_t)i);
        oj_store(array.data, desc->dtype, i,
                 i >= count / 2 && word % 23 == 0 ? SPECIAL[word / 23 % OJ_LENGTH(SPECIAL)]
                                                  : reach * (2 * oj_random_unit(word) - 1));
    }
    return oj_balls_of(&array);
}

static oj_balls as_balls(oj_arena *arena, const oj_balls *x) {
    const oj_planes planes = oj_planes_new(arena, oj_count(&x->desc));
    for (int64_t i = 0; i < oj_count(&x->desc); i++) oj_planes_set(&planes, i, oj_read(x, i));
    return (oj_balls){x->desc, NULL, planes};
}

static void ignore_jump(void *context, int thread, int result, int64_t i, const oj_jump *jump) {
    (void)context, (void)thread, (void)result, (void)i, (void)jump;
}

static oj_planes evaluate(oj_arena *arena, oj_ref ref, int result) {
    oj_planes kept[OJ_MAX_RESULTS] = {0};
    kept[result] = oj_planes_new(arena, oj_count(oj_result_desc(ref.p, result)));
    const oj_sink sink = {.jump = ignore_jump, .kept = kept};
    oj_error error;
    ref.wanted = OJ_BIT(result);
    ref.sink = &sink;
    if (!oj_evaluate(&ref, &error)) ck_abort_msg("%s", error.text);
    return kept[result];
}

static bool is_same(double a, double b) {
    return a == b || (isnan(a) && isnan(b));
}

static void assert_same(oj_ball a, oj_ball b, int result, int64_t i) {
    if (!is_same(a.v, b.v) || !is_same(a.r, b.r) || !is_same(a.s2, b.s2) || !is_same(a.e, b.e))
        ck_abort_msg("result %d, element %d: (%a, %a, %a, %a), expected (%a, %a, %a, %a)", result, (int)i,
                     a.v, a.r, a.s2, a.e, b.v, b.r, b.s2, b.e);
}

static void assert_same_balls(oj_arena *arena, const oj_ref *stored, const oj_ref *scalar, int result) {
    const oj_planes got = evaluate(arena, *stored, result), expected = evaluate(arena, *scalar, result);
    for (int64_t i = 0; i < oj_count(oj_result_desc(stored->p, result)); i++)
        assert_same(oj_planes_at(&got, i), oj_planes_at(&expected, i), result, i);
}

static int64_t cells_in_first_block(oj_ref ref) {
    const oj_sampler s = oj_sampler_of(ref.p);
    oj_cells cells;
    ref.wanted = OJ_BIT(0);
    oj_cells_find(&cells, &ref, &s, 0, s.samples);
    int64_t count = 0;
    for (int64_t k = 0; cells.any && k < cells.count; k++)
        count += cells.radius[0][k] + cells.radius[1][k] >= 0;
    return count;
}

START_TEST(cells_get_the_bits_of_the_scalar_rules) {
    oj_arena arena = {0};
    const oj_dtype dtype = DTYPES[_i % 3];
    const int64_t channels = _i % 5 == 0 ? 14 : 3;
    oj_problem p = oj_problem_new(&arena, oj_op_find("grid_sample"), dtype);
    p.in[X] = oj_desc_make(dtype, 4, (int64_t[]){2, channels, 8, 11});
    p.in[GRID] = oj_desc_make(dtype, 4, (int64_t[]){2, 13, 23, 2});
    oj_set_int(&p, OJ_SAMPLER_PADDING_MODE, _i / 3 % 3);
    oj_set_int(&p, OJ_SAMPLER_ALIGN_CORNERS, _i / 9 % 2);
    oj_error error;
    ck_assert(oj_infer(&p, &arena, &error));
    const oj_rounding how = oj_rounding_for(dtype, _i / 18 ? OJ_HALF_ACCUMULATOR : 0, false, false);
    const oj_balls in[OJ_MAX_INPUTS] = {some_values(&arena, &p.in[X], (uint64_t)_i, 3),
                                        some_values(&arena, &p.in[GRID], (uint64_t)_i + 100, 1.3)};
    const oj_balls upstream[OJ_MAX_OUTPUTS] = {some_values(&arena, p.out, (uint64_t)_i + 200, 2)};
    const oj_balls as_given[OJ_MAX_INPUTS] = {in[X], as_balls(&arena, &in[GRID])};
    const oj_ref stored = {&p, &how, in, upstream}, scalar = {&p, &how, as_given, upstream};
    if (oj_sums_in_f32(&how)) ck_assert_int_gt(cells_in_first_block(stored), OJ_MOST_CELLS / 8);
    ck_assert_int_eq(cells_in_first_block(scalar), 0);
    assert_same_balls(&arena, &stored, &scalar, 0);
    assert_same_balls(&arena, &stored, &scalar, OJ_GRAD(X));
    assert_same_balls(&arena, &stored, &scalar, OJ_GRAD(GRID));
    oj_arena_free(&arena);
}
END_TEST

START_TEST(many_totals_are_those_of_each_sum) {
    enum { COUNT = 203 };
    const oj_rounding how = oj_rounding_for(DTYPES[_i % 3], _i / 3 ? OJ_HALF_ACCUMULATOR : 0, _i % 2, false);
    oj_sum sums[COUNT] = {0};
    for (uint64_t i = 0; i < COUNT; i++)
        for (uint64_t k = 0; k < i % 17; k++) {
            const uint64_t word = oj_random(i, i % 5 ? k : 0);
            const double v = word % 19 ? oj_random_unit(word) - 0.5 : SPECIAL[word / 19 % OJ_LENGTH(SPECIAL)];
            oj_sum_add(&how, &sums[i], oj_mul(&how, oj_exact(v), oj_exact(1.1)));
        }
    double room[4 * COUNT];
    const oj_planes totals = oj_planes_over(room, COUNT);
    oj_sum_totals(&how, sums, 1, COUNT, totals);
    for (int i = 0; i < COUNT; i++) assert_same(oj_planes_at(&totals, i), oj_sum_total(&how, &sums[i]), 0, i);
}
END_TEST

void oj_add_tests(TCase *tests) {
    tcase_add_loop_test(tests, cells_get_the_bits_of_the_scalar_rules, 0, 36);
    tcase_add_loop_test(tests, many_totals_are_those_of_each_sum, 0, 6);
}
