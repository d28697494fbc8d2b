/* The engine's sums against those of the scalar rule. */
#include "base/blas.h"
#include "base/random.h"
#include "judge/judge.h"
#include "ops/table.h"
#include "reference/rhythm.h"
#include "reference/summands.h"
#include "tests/unit/unit.h"

/* More than one panel, and no whole number of lanes. */
enum { LINES = 5, DEPTH = 1100, WIDTH = 21 };

static const struct {
    oj_dtype dtype;
    unsigned declared;
} arithmetics[] = {{OJ_F32, 0}, {OJ_F32, OJ_TF32}, {OJ_BF16, 0}, {OJ_F32, OJ_TRUNCATES}};

typedef enum data {
    SIGNED,
    POSITIVE,
    SPARSE,
    SCALED,  /* lines and columns lie 2^40 apart */
    INEXACT, /* both factors are balls */
    INTEGERS,
    CONSTANT,   /* from here on the engine must leave at least a part to the scalar rule */
    CANCELLING, /* partial sums go far beyond the total */
    NOT_FINITE,
    DATA_KINDS
} data;

typedef struct product {
    data kind;
    oj_arena arena;
    oj_rounding how;
    oj_balls left, right;
    oj_engine_use use;
} product;

static oj_ball element_of(const product *it, bool left, int64_t line, int64_t k) {
    double unit = oj_random_unit(oj_random((uint64_t)(2 * line + left), (uint64_t)k)), v = 2 * unit - 1;
    if (it->kind == POSITIVE) v = unit;
    if (it->kind == SPARSE && (unit < 0.8 || line == 1)) v = 0;
    if (it->kind == SCALED) v = ldexp(v, 40 * (int)(line % 3 - 1));
    if (it->kind == INTEGERS) v = floor(3 * unit) - 1;
    if (it->kind == CONSTANT) v = 0.3;
    if (it->kind == CANCELLING) v = left || k % 512 < 256 ? unit : -unit;
    if (it->kind == NOT_FINITE && line == 2 && k == (left ? 7 : 700)) v = left ? NAN : INFINITY;
    v = oj_round_to(it->how.storage, v);
    return it->kind == INEXACT ? (oj_ball){v, 1e-3 * unit, 1e-7 * unit, 1e-4 * v} : oj_exact(v);
}

/* [lines, DEPTH] */
static oj_balls matrix_of(product *it, bool left, int64_t lines) {
    oj_balls matrix = {oj_desc_make(it->how.storage, 2, (int64_t[]){lines, DEPTH}),
                       .planes = oj_planes_new(&it->arena, lines * DEPTH)};
    for (int64_t i = 0; i < lines * DEPTH; i++)
        oj_planes_set(&matrix.planes, i, element_of(it, left, i / DEPTH, i % DEPTH));
    return matrix;
}

static void set_up(product *it, data kind, int arithmetic) {
    it->kind = kind;
    it->how = oj_rounding_for(arithmetics[arithmetic].dtype, arithmetics[arithmetic].declared, false,
                              kind == INTEGERS);
    it->left = matrix_of(it, true, LINES);
    it->right = matrix_of(it, false, WIDTH);
}

static void factors_of(const void *context, int64_t line, int64_t begin, int64_t end, oj_ball *factors) {
    for (int64_t k = begin; k < end; k++) factors[k - begin] = oj_read(context, line * DEPTH + k);
}

static oj_row_sums *sums_of(product *it, oj_engine_use *use) {
    oj_problem any = oj_problem_new(&it->arena, oj_table_find(oj_primitives(), "relu"), it->how.storage);
    oj_row_sums *sums = oj_lines_of_sums(&it->how, &it->arena, LINES, WIDTH);
    oj_rows rows = oj_rows_of(&it->how, &it->arena, &it->right, (oj_lines){1, WIDTH, DEPTH});
    oj_add_summands(&(oj_ref){&any, &it->how, .sink = &(oj_sink){.means.engine = use}}, sums,
                    &(oj_summands){LINES, DEPTH, factors_of, &it->left, rows});
    return sums;
}

/* The engine's partial sums and its serial error are estimates, so its radius is only near the scalar one. */
static void assert_alike(product *it) {
    oj_row_sums *fast = sums_of(it, &it->use), *scalar = sums_of(it, NULL);
    double far = it->how.declared & OJ_TRUNCATES ? 2.5 : 1.5;
    oj_ball all_got[WIDTH], all_expected[WIDTH];
    for (int64_t i = 0; i < (int64_t)LINES * WIDTH; i++) {
        oj_row_sums_totals(&fast[i / WIDTH], 0, WIDTH, all_got);
        oj_row_sums_totals(&scalar[i / WIDTH], 0, WIDTH, all_expected);
        oj_ball got = all_got[i % WIDTH], expected = all_expected[i % WIDTH];
        ck_assert_msg(got.v == expected.v || fabs(got.v - expected.v) < 1e-6 * expected.r ||
                          (isnan(got.v) && isnan(expected.v)),
                      "value %a, expected %a", got.v, expected.v);
        ck_assert_msg(got.r <= far * expected.r && expected.r <= far * got.r, "radius %g, expected %g", got.r,
                      expected.r);
        if (it->kind != INEXACT) continue;
        ck_assert_double_eq_tol(got.r / expected.r, 1, 0.01);
        ck_assert_double_eq_tol(got.s2 / expected.s2, 1, 0.1);
        ck_assert_double_eq_tol(got.e, expected.e, 0.1 * sqrt(expected.s2));
    }
}

START_TEST(the_engine_gives_the_scalar_balls) {
    product it = {0};
    set_up(&it, (data)(_i % DATA_KINDS), _i / DATA_KINDS);
    assert_alike(&it);
    ck_assert(it.use.used || it.kind >= CONSTANT);
    oj_arena_free(&it.arena);
}
END_TEST

static __typeof__(cblas_dgemm) *right_dgemm;

static void dgemm_without_the_last_term(enum CBLAS_ORDER order, enum CBLAS_TRANSPOSE a_form,
                                        enum CBLAS_TRANSPOSE b_form, blasint m, blasint n, blasint k,
                                        double alpha, const double *a, blasint lda, const double *b,
                                        blasint ldb, double beta, double *c, blasint ldc) {
    right_dgemm(order, a_form, b_form, m, n, k - 1, alpha, a, lda, b, ldb, beta, c, ldc);
}

START_TEST(a_wrong_library_is_not_believed) {
    oj_error error;
    ck_assert_msg(oj_blas_open(&error), "%s", error.text);
    right_dgemm = oj_blas.dgemm;
    oj_blas.dgemm = dgemm_without_the_last_term;
    product it = {0};
    set_up(&it, SIGNED, 0);
    assert_alike(&it);
    ck_assert(!it.use.used);
    oj_blas.dgemm = right_dgemm;
    oj_arena_free(&it.arena);
}
END_TEST

/* The bits of the number say whether there are zeros, absent terms and errors. */
START_TEST(a_rhythm_of_many_terms_is_that_of_one_at_a_time) {
    oj_ball room[OJ_PANEL_DEPTH];
    const oj_planes terms = oj_planes_over(room, OJ_PANEL_DEPTH);
    bool absent[OJ_PANEL_DEPTH];
    oj_rhythm got = {0}, expected = {0};
    for (int64_t count = 1; count <= OJ_PANEL_DEPTH; count += count / 4 + 1) {
        for (int64_t k = 0; k < count; k++) {
            const uint64_t word = oj_random((uint64_t)count, (uint64_t)k);
            const double v = (double)(word % 8) - (_i & 1 ? 4 : 3.5),
                         r = _i & 4 ? (double)(word >> 8 & 1) : 0;
            absent[k] = (_i & 2) && (word >> 16) % 4 == 0;
            oj_planes_set(&terms, k, absent[k] ? oj_exact(0) : oj_around(v, r));
            if (!absent[k]) oj_rhythm_add(&expected, oj_around(v, r));
        }
        oj_rhythm_add_all(&got, _i & 4 ? terms : (oj_planes){terms.v}, absent, count);
        ck_assert(got.count == expected.count && got.equal == expected.equal && got.alike == expected.alike);
        ck_assert(got.signs == expected.signs && got.anchor == expected.anchor &&
                  got.zeros == expected.zeros);
        ck_assert(got.magnitude == expected.magnitude && got.periodic == expected.periodic);
    }
}
END_TEST

static oj_array ones(oj_arena *arena, const oj_desc *desc, double times) {
    oj_array array = oj_array_new(arena, desc);
    for (int64_t i = 0; i < oj_count(desc); i++) oj_store(array.data, desc->dtype, i, times);
    return array;
}

/* Each result has several matrices, of several parts down and across. */
START_TEST(the_scalar_reference_gives_a_worst_element_alone) {
    static const struct {
        const char *op;
        int64_t first[3], second[3];
    } calls[] = {{"matmul", {2, 130, 3}, {2, 3, 150}}, {"conv1d", {2, 3, 130}, {150, 3, 1}}};
    oj_arena arena = {0};
    oj_error error;
    oj_problem p = oj_problem_new(&arena, oj_table_find(oj_primitives(), calls[_i].op), OJ_F32);
    p.in[0] = oj_desc_make(OJ_F32, 3, calls[_i].first);
    p.in[1] = oj_desc_make(OJ_F32, 3, calls[_i].second);
    ck_assert_msg(oj_infer(&p, &arena, &error), "%s", error.text);
    oj_oracle oracle = oj_oracle_new(&arena, &p, &(oj_set){0});
    for (int i = 0; i < 2; i++) oracle.in[i] = ones(&arena, &p.in[i], 1);
    oj_array *got = OJ_NEW(&arena, oj_array, oj_result_count(p.op));
    got[0] = ones(&arena, &p.out[0], 3);
    for (int64_t i = oj_count(&p.out[0]) - 1; i >= 0; i -= 1733) {
        const oj_judgement j = {.wrong = 1, .worst = i};
        ck_assert(oj_accepts_worst(&oracle, &(oj_answers){got}, 0, &j));
        oj_store(got[0].data, OJ_F32, i, 3.001);
        ck_assert(!oj_accepts_worst(&oracle, &(oj_answers){got}, 0, &j));
    }
    oj_arena_free(&arena);
}
END_TEST

void oj_add_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_engine_gives_the_scalar_balls, 0, OJ_LENGTH(arithmetics) * DATA_KINDS);
    tcase_add_loop_test(tests, a_rhythm_of_many_terms_is_that_of_one_at_a_time, 0, 8);
    tcase_add_loop_test(tests, the_scalar_reference_gives_a_worst_element_alone, 0, 2);
    tcase_add_test(tests, a_wrong_library_is_not_believed);
}
