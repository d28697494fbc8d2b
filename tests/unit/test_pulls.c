/* The engine's pulls against those of the scalar rule. */
#include "base/random.h"
#include "reference/narrow_pulls.h"
#include "tests/unit/unit.h"

/* No whole number of lanes. */
enum { ROWS = 100, WIDTH = 21 };

typedef enum data {
    SIGNED,
    OFFSET, /* the rows differ in their last bits */
    SPARSE,
    SOME_ABSENT,
    ALL_ABSENT,
    PEAKED, /* the errors span 2^200 */
    TINY,   /* from here on the engine must decline */
    LARGE,
    INEXACT,
    TINY_MEAN,
    LOST_ERRORS,
    DATA_KINDS
} data;

static double unit_at(int stream, int64_t i) {
    return oj_random_unit(oj_random((uint64_t)stream, (uint64_t)i));
}

static oj_ball element_of(data kind, int64_t i) {
    double v = 2 * unit_at(0, i) - 1;
    if (kind == OFFSET) v = 1000 + v / 1000;
    if (kind == SPARSE && v < 0.5) v = 0;
    if (kind == TINY && i == 500) v *= 1e-25;
    if (kind == LARGE && i == 500) v *= 1e15;
    return oj_around((float)v, kind == INEXACT ? 1e-3 : 0);
}

static oj_ball errors_of(data kind, int64_t k) {
    const double r = ldexp(unit_at(1, k), kind == PEAKED ? (int)(-2 * k) : -10);
    if (kind == ALL_ABSENT || (kind == SOME_ABSENT && k % 3 == 0)) return oj_absent();
    return (oj_ball){0, r, kind == LOST_ERRORS && k == 7 ? NAN : r * r / 9, k % 2 ? r / 3 : -r / 3};
}

static void assert_just_above(double got, double expected) {
    ck_assert_msg(got >= expected && got <= expected * (1 + 1e-4), "%g, expected %g", got, expected);
}

START_TEST(the_engine_pulls_as_the_scalar_rule_does_or_declines) {
    const data kind = (data)_i;
    oj_arena arena = {0};
    const oj_rounding how = oj_rounding_for(OJ_F32, 0, false, false);
    const int64_t size = (int64_t)ROWS * WIDTH;
    oj_balls matrix = {oj_desc_make(OJ_F32, 2, (int64_t[]){ROWS, WIDTH}),
                       .planes = oj_planes_new(&arena, size)};
    oj_ball errors[ROWS], mean[WIDTH] = {0};
    for (int64_t i = 0; i < size; i++) {
        oj_planes_set(&matrix.planes, i, element_of(kind, i));
        mean[i % WIDTH].v += matrix.planes.v[i] / ROWS;
        errors[i / WIDTH] = errors_of(kind, i / WIDTH);
    }
    if (kind == TINY_MEAN) mean[WIDTH - 1].v = 1e-25;
    const oj_rows rows = oj_rows_of(&how, &arena, &matrix, oj_lines_along(&matrix.desc, -1));
    const oj_pulls got = oj_pulls_new(&arena, mean, WIDTH), expected = oj_pulls_new(&arena, mean, WIDTH);
    oj_narrow_rows narrow = oj_narrow_rows_new(&arena, WIDTH);
    const bool added =
        oj_narrow_rows_take(&narrow, &rows, 0, ROWS) && oj_pulls_add_narrow(&got, errors, &narrow);
    ck_assert(added == (kind < TINY));
    if (added) oj_pulls_add(&expected, errors, &rows, 0, ROWS);
    for (int j = 0; j < WIDTH; j++) {
        assert_just_above(got.sums.r[j], expected.sums.r[j]);
        assert_just_above(got.sums.s2[j], expected.sums.s2[j]);
        ck_assert_double_le(fabs(got.sums.e[j] - expected.sums.e[j]), 1e-5 * expected.sums.r[j]);
        ck_assert(got.low[j] == expected.low[j] && got.high[j] == expected.high[j]);
    }
    oj_arena_free(&arena);
}
END_TEST

void oj_add_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_engine_pulls_as_the_scalar_rule_does_or_declines, 0, DATA_KINDS);
}
