/* What runs on vectors against the scalar rules. */
#include "base/random.h"
#include "judge/weigh.h"
#include "ops/table.h"
#include "reference/arithmetic.h"
#include "reference/vector_sweeps.h"
#include "reference/vectors.h"
#include "tests/unit/unit.h"

/* A vector begins within a row, and ends within another. */
enum { ROWS = 7, WIDTH = 87, COUNT = ROWS * WIDTH };

static const oj_dtype DTYPES[] = {OJ_F32, OJ_F16, OJ_BF16};

static const double SPECIAL[] = {0,      -0.0,  1,    -1,    10,   -10,   1e-7, 6e-5,     1e-20,     1e-39,
                                 -3e-42, 65504, -300, 6.5e4, 1e19, -2e19, 3e38, INFINITY, -INFINITY, NAN};

/* The second half has special values among ordinary ones, and balls that hold 0. */
static oj_ball some_ball(uint64_t word, bool special) {
    double v =
        ldexp(oj_random_unit(oj_random(word, 0)) - 0.5, (int)oj_random_below(oj_random(word, 1), 8) - 3);
    if (special && word % 3 == 0) v = SPECIAL[word / 3 % OJ_LENGTH(SPECIAL)];
    if (special && word % 31 == 0) return oj_unspecified();
    if (word % 5 == 0 || !isfinite(v)) return oj_exact(v);
    double r = special && word % 7 == 0 ? fabs(v) * (double)(word % 3) + (v == 0)
                                        : ldexp(fabs(v), -8 - (int)(word % 16));
    return (oj_ball){v, r, r * r / 9, r * (oj_random_unit(oj_random(word, 2)) - 0.5)};
}

static oj_balls some_balls(oj_arena *arena, const oj_desc *desc, uint64_t key, bool exact) {
    const int64_t count = oj_count(desc);
    oj_array array = oj_array_new(arena, desc);
    oj_planes planes = oj_planes_new(arena, count);
    for (int64_t i = 0; i < count; i++) {
        const uint64_t word = oj_random(key, (uint64_t)i);
        oj_ball ball = desc->dtype == OJ_BOOL ? oj_around((double)(word % 2), word % 50 < 2)
                                              : some_ball(word, i >= count / 2);
        oj_planes_set(&planes, i, ball);
        oj_store(array.data, desc->dtype, i, ball.v);
    }
    return exact ? oj_balls_of(&array) : (oj_balls){*desc, NULL, planes};
}

static bool is_near(double a, double b, double most) {
    return oj_double_bits(a) == oj_double_bits(b) || (isnan(a) && isnan(b)) || fabs(a - b) < most;
}

/* To the bit, or within a share of the radius. */
static void assert_near(oj_ball got, oj_ball expected, double share, const char *what, int64_t i) {
    const double most = oj_is_finite(expected) ? share * expected.r : 0;
    if (is_near(got.v, expected.v, most) && is_near(got.r, expected.r, most) &&
        is_near(got.s2, expected.s2, most * expected.r) && is_near(got.e, expected.e, most))
        return;
    ck_abort_msg("%s, element %d: (%a, %a, %a, %a), expected (%a, %a, %a, %a)", what, (int)i, got.v, got.r,
                 got.s2, got.e, expected.v, expected.r, expected.s2, expected.e);
}

/* ---- The pointwise operators ---- */

/* Those from FIRST_NEAR on have functions of their own. `value` is the attribute's, or else the exponent. */
enum { FIRST_NEAR = 12 };
static const struct {
    const char *op, *attr;
    double value;
} CALLS[] = {{"add"},
             {"sub"},
             {"add", "alpha", 0.3},
             {"mul"},
             {"div"},
             {"where"},
             {"neg"},
             {"relu"},
             {"sqrt"},
             {"reciprocal"},
             {"cast", "to", OJ_F16},
             {"cast", "to", OJ_F32},
             {"exp"},
             {"sigmoid"},
             {"tanh"},
             {"silu"},
             {"gelu"},
             {"gelu", "approximate", 1},
             {"pow", NULL, 2},
             {"pow", NULL, 3}};

typedef struct call {
    oj_problem p;
    double tolerance;
    oj_balls in[OJ_MAX_INPUTS], upstream[OJ_MAX_OUTPUTS];
} call;

static void ignore_jump(void *context, int thread, int result, int64_t i, const oj_jump *jump) {
    (void)context, (void)thread, (void)result, (void)i, (void)jump;
}

static oj_planes evaluate(oj_arena *arena, const call *c, const oj_rounding *how, int result) {
    oj_planes kept[OJ_MAX_RESULTS] = {0};
    kept[result] = oj_planes_new(arena, oj_count(c->p.out));
    oj_sink sink = {.jump = ignore_jump, .kept = kept};
    oj_error error;
    if (!oj_evaluate(&(oj_ref){&c->p, how, c->in, c->upstream, NULL, OJ_BIT(result), &sink}, &error))
        ck_abort_msg("%s", error.text);
    return kept[result];
}

/* What element i of y reads of x. */
static oj_balls element_of(const oj_balls *x, int64_t i) {
    const int64_t *shape = x->desc.shape, own = i / WIDTH % shape[0] * shape[1] + i % WIDTH % shape[1];
    const oj_desc one = oj_desc_make(x->desc.dtype, 0, shape);
    return x->data ? (oj_balls){one, (const char *)x->data + own * (int64_t)oj_bytes(&one)}
                   : (oj_balls){one, NULL, oj_planes_from(&x->planes, own)};
}

/* A call of one element takes the scalar rule. */
static void assert_as_one_by_one(oj_arena *arena, const call *whole, const oj_rounding *how, int result) {
    const oj_planes all = evaluate(arena, whole, how, result);
    call one = {oj_problem_copy(arena, &whole->p)};
    one.p.out[0].rank = 0;
    for (int64_t i = 0; i < COUNT; i++) {
        for (int k = 0; k < whole->p.op->input_count; k++)
            one.p.in[k] = (one.in[k] = element_of(&whole->in[k], i)).desc;
        one.upstream[0] = element_of(whole->upstream, i);
        const oj_planes own = evaluate(arena, &one, how, result);
        assert_near(oj_planes_at(&all, i), oj_planes_at(&own, 0), whole->tolerance, whole->p.op->name, i);
    }
}

/* The gradient of a b that is broadcast. */
static void assert_same_sums(oj_arena *arena, const call *c, const oj_rounding *how) {
    const oj_planes all = evaluate(arena, c, how, OJ_GRAD(OJ_BINARY_B));
    const oj_operand_walk walk = oj_operand_walk_of(&c->p);
    oj_sum sums[WIDTH] = {0};
    for (int64_t i = 0; i < COUNT; i++) {
        const oj_elements at = oj_elements_at(&walk, i);
        const oj_sides term =
            oj_binary_term(how, oj_operation_of(&c->p), c->in, c->upstream, OJ_BINARY_B, &at);
        oj_sum_add(how, &sums[at.in[OJ_BINARY_B]], oj_stage(how, oj_all_sides(term)));
    }
    for (int64_t i = 0; i < oj_count(&c->p.in[OJ_BINARY_B]); i++)
        assert_near(oj_planes_at(&all, i), oj_sum_total(how, &sums[i]), 0, c->p.op->name, i);
}

static void try_call(int number, int variant) {
    static const int64_t shapes[][2] = {{ROWS, WIDTH}, {1, WIDTH}, {ROWS, WIDTH}, {ROWS, 1}, {1, 1}};
    const oj_op *op = oj_op_find(CALLS[number].op);
    const oj_dtype dtype = DTYPES[variant % OJ_LENGTH(DTYPES)];
    const uint64_t key = oj_random((uint64_t)number, (uint64_t)variant);
    oj_arena arena = {0};
    call c = {oj_problem_new(&arena, op, dtype), number < FIRST_NEAR ? 0 : 1e-6};
    const int attr = CALLS[number].attr ? oj_attr_position(op, CALLS[number].attr) : -1;
    if (attr >= 0 && oj_attr_is_floating(&c.p.attrs[attr]))
        oj_set_float(&c.p, attr, CALLS[number].value);
    else if (attr >= 0)
        oj_set_int(&c.p, attr, (int64_t)CALLS[number].value);
    for (int k = 0; k < op->input_count; k++) {
        c.p.in[k] = oj_desc_make(k == 0 && op->input_count == 3 ? OJ_BOOL : dtype, 2,
                                 shapes[k == 1 ? variant % OJ_LENGTH(shapes) : 0]);
        c.in[k] = some_balls(&arena, &c.p.in[k], oj_random(key, (uint64_t)k), variant >> k & 1);
    }
    if (attr < 0 && CALLS[number].value) {
        c.in[1] =
            some_balls(&arena, (oj_desc[]){c.p.in[1] = oj_desc_make(dtype, 2, (int64_t[]){1, 1})}, key, true);
        oj_store((void *)c.in[1].data, dtype, 0, CALLS[number].value);
    }
    oj_error error;
    ck_assert_msg(oj_infer(&c.p, NULL, &error), "%s", error.text);
    c.upstream[0] = some_balls(&arena, c.p.out, key, variant & 1);
    const oj_rounding how = oj_rounding_for(
        dtype,
        variant < 4
            ? 0
            : OJ_ROUNDS_STAGES | (variant & 2 ? OJ_APPROXIMATE_FUNCTIONS | OJ_ABSOLUTE_ACTIVATIONS : 0),
        false, false);
    assert_as_one_by_one(&arena, &c, &how, 0);
    for (int k = 0; k < op->input_count; k++)
        if (oj_is_floating(c.p.in[k].dtype) && oj_count(&c.p.in[k]) == COUNT)
            assert_as_one_by_one(&arena, &c, &how, OJ_GRAD(k));
    if (op->input_count == 2 && oj_count(&c.p.in[1]) < COUNT) assert_same_sums(&arena, &c, &how);
    oj_arena_free(&arena);
}

START_TEST(a_formula_gives_the_scalar_balls) {
    for (int variant = 0; variant < 8; variant++) try_call(_i, variant);
}
END_TEST

START_TEST(only_balls_that_are_not_ordinary_are_left_open) {
    oj_arena arena = {0};
    const oj_rounding how = oj_rounding_for(OJ_F16, 0, false, false);
    oj_vectors w = {&how, &arena};
    oj_vectors_restart(&w, 4);
    const oj_planes x = oj_vector_read(&w, &(oj_balls){{.dtype = OJ_F32}, (float[]){3, 0, 1e-5F, NAN}}, 0);
    const oj_planes y = oj_vector_stored(&w, oj_vector_div(&w, oj_vector_of(&w, oj_exact(1)), x));
    for (int k = 0; k < 4; k++) ck_assert(oj_is_open(&y, k) == (k > 0));
    oj_arena_free(&arena);
}
END_TEST

/* ---- The chain's sweeps, and the judge ---- */

START_TEST(a_tensor_is_held_as_each_of_its_balls_is) {
    oj_arena arena = {0};
    const oj_desc desc = oj_desc_make(DTYPES[_i % 3], 1, (int64_t[]){COUNT});
    const oj_hold_job job = {some_balls(&arena, &desc, (uint64_t)_i, _i >= 9), oj_planes_new(&arena, COUNT),
                             oj_holding_for(desc.dtype, DTYPES[_i / 3 % 3])};
    oj_hold(false, COUNT, &job);
    for (int64_t i = 0; i < COUNT; i++)
        assert_near(oj_planes_at(&job.to, i), oj_held(&job.holding, oj_read(&job.from, i)), 0, "hold", i);
    oj_arena_free(&arena);
}
END_TEST

static oj_running_sums no_sums(oj_arena *arena) {
    return (oj_running_sums){oj_planes_over(OJ_NEW(arena, oj_ball, COUNT), COUNT),
                             OJ_NEW(arena, float, COUNT), OJ_NEW(arena, double, COUNT)};
}

START_TEST(a_tensor_is_added_as_each_of_its_balls_is) {
    oj_arena arena = {0};
    const oj_desc desc = oj_desc_make(DTYPES[_i % 3], 1, (int64_t[]){COUNT});
    oj_add_term_job got = {no_sums(&arena), .holding = oj_holding_for(desc.dtype, DTYPES[_i / 3])},
                    expected = {no_sums(&arena), .holding = got.holding};
    for (uint64_t term = 0; term < 3; term++) {
        got.term = expected.term = some_balls(&arena, &desc, term, term == 1);
        oj_add_term(false, COUNT, &got);
        for (int64_t i = 0; i < COUNT; i++) oj_add_term_at(&expected, i);
    }
    for (int64_t i = 0; i < COUNT; i++) {
        assert_near(oj_planes_at(&got.sums.planes, i), oj_planes_at(&expected.sums.planes, i), 0, "sum", i);
        assert_near((oj_ball){got.sums.terms[i], got.sums.magnitudes[i]},
                    (oj_ball){expected.sums.terms[i], expected.sums.magnitudes[i]}, 0, "terms", i);
    }
    oj_arena_free(&arena);
}
END_TEST

START_TEST(the_coherence_counts_the_same_balls) {
    enum { PART = 256 };
    oj_arena arena = {0};
    const oj_desc desc = oj_desc_make(OJ_F32, 1, (int64_t[]){COUNT});
    const oj_planes planes = some_balls(&arena, &desc, 0, false).planes;
    for (int64_t first = 0; first < COUNT; first += PART) {
        const int64_t end = oj_min(first + PART, COUNT);
        const oj_coherence_sums got = oj_cohere_on_vectors(&planes, first, end),
                                expected = oj_cohere(&planes, first, end, 1);
        ck_assert_double_eq_tol(got.squares / expected.squares, 1, 1e-13);
        ck_assert_double_eq(got.counted, expected.counted);
    }
    oj_arena_free(&arena);
}
END_TEST

/* The results are the balls' runs, and in every other trial some of them are farther off. */
START_TEST(a_tile_is_weighed_as_each_of_its_balls_is) {
    oj_arena arena = {0};
    const oj_desc desc = oj_desc_make(DTYPES[_i % 3], 1, (int64_t[]){(int64_t)4 * COUNT});
    const oj_planes balls = some_balls(&arena, &desc, (uint64_t)_i, false).planes;
    const oj_gauge gauge = {oj_array_new(&arena, &desc), _i % 5 ? 0 : 1e-6, _i % 7 ? 1 : INFINITY};
    const int64_t count = _i % 4 < 2 ? 2 * COUNT : 4 * COUNT;
    oj_judgement got = {0}, expected = {0};
    for (int64_t i = 0; i < count; i++) {
        const oj_ball ball = oj_planes_at(&balls, i);
        oj_store(gauge.got.data, desc.dtype, i,
                 ball.v + ball.e + (_i % 2 && i % 97 == 0) * (ball.r + oj_ulp(desc.dtype, ball.v)));
        oj_weigh_ball(&expected, &gauge, desc.dtype, i, ball);
    }
    oj_weigh_tile(&got, &gauge, &(oj_tile){0, 1, count, balls});
    ck_assert(got.share == expected.share && got.worst == expected.worst &&
              got.magnitude == expected.magnitude);
    ck_assert(got.wrong == expected.wrong && got.not_finite == expected.not_finite &&
              got.error == expected.error);
    ck_assert(got.unspecified == expected.unspecified && got.rejects_zero == expected.rejects_zero);
    ck_assert(_i % 2 == 0 || got.wrong > 0);
    oj_arena_free(&arena);
}
END_TEST

void oj_add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_formula_gives_the_scalar_balls, 0, OJ_LENGTH(CALLS));
    tcase_add_test(tests, only_balls_that_are_not_ordinary_are_left_open);
    tcase_add_loop_test(tests, a_tensor_is_held_as_each_of_its_balls_is, 0, 18);
    tcase_add_loop_test(tests, a_tensor_is_added_as_each_of_its_balls_is, 0, 9);
    tcase_add_test(tests, the_coherence_counts_the_same_balls);
    tcase_add_loop_test(tests, a_tile_is_weighed_as_each_of_its_balls_is, 0, 12);
}
