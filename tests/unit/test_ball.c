/* Seeded properties of ball arithmetic: what real f32 and f64 arithmetic gives stays inside the balls,
 * and the balls stay small. */
#include "base/random.h"
#include "reference/sum.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static const oj_dtype compute_types[] = {OJ_F32, OJ_F64};
static uint64_t draws;
static oj_rounding rounding;
static const oj_rounding *const how = &rounding;

static void begin(oj_dtype storage, unsigned declared, bool worst, bool integers) {
    rounding = oj_rounding_for(storage, declared, worst, integers);
    draws = 0;
}

static double uniform(double low, double high) {
    return low + (high - low) * oj_random_unit(oj_random(how->storage, draws++));
}

static int below(int count) {
    return (int)uniform(0, count);
}

static double held(double value) {
    return oj_round_to(oj_compute_dtype(how->storage), value);
}

/* The judge's test, for a result in the compute type. */
static bool holds(oj_ball ball, double value) {
    if (oj_is_unspecified(ball)) return true;
    if (isnan(ball.v)) return isnan(value);
    return value >= held(ball.v - ball.r) && value <= held(ball.v + ball.r);
}

/* A value that a kernel has computed, beside the ball that should hold it. */
typedef struct tracked {
    oj_ball ball;
    double value;
} tracked;

static tracked draw_operand(void) {
    static const double special[] = {0, 1, -1, 2, -3, 0.5, INFINITY, -INFINITY, NAN};
    int kind = below(10), widest = -oj_dtypes[how->storage].min_exponent;
    double value = kind == 0   ? special[below(OJ_LENGTH(special))]
                   : kind == 1 ? ldexp(uniform(-1, 1), below(2 * widest + 20) - widest - 18)
                               : ldexp(uniform(-1, 1), below(10) - 3);
    value = held(value);
    return (tracked){oj_operand(how, value), value};
}

typedef enum function {
    ADD,
    SUB,
    MUL,
    DIV,
    POW,
    SQRT,
    RSQRT,
    EXP,
    EXP_BY_EXP2,
    LOG,
    TANH,
    SIGMOID,
    ERF,
    FUNCTIONS
} function;

static oj_ball on_balls(function f, oj_ball a, oj_ball b) {
    static oj_ball (*const binary[])(const oj_rounding *, oj_ball, oj_ball) = {oj_add, oj_sub, oj_mul, oj_div,
                                                                               oj_pow};
    static oj_ball (*const unary[])(const oj_rounding *, oj_ball) = {oj_sqrt, oj_rsqrt, oj_exp,     oj_exp,
                                                                     oj_log,  oj_tanh,  oj_sigmoid, oj_erf};
    return f < SQRT ? binary[f](how, a, b) : unary[f - SQRT](how, a);
}

static double libm(float (*narrow)(float), double (*wide)(double), double x) {
    return how->storage == OJ_F64 ? wide(x) : narrow((float)x);
}

/* Rounding a double's sum, product or quotient of two floats gives just what f32 arithmetic does. */
static double on_values(function f, double a, double b) {
    switch (f) {
    case ADD: return held(a + b);
    case SUB: return held(a - b);
    case MUL: return held(a * b);
    case DIV: return held(a / b);
    case POW: return how->storage == OJ_F64 ? pow(a, b) : powf((float)a, (float)b);
    case SQRT: return libm(sqrtf, sqrt, a);
    case RSQRT: return held(1 / libm(sqrtf, sqrt, a));
    case EXP: return libm(expf, exp, a);
    case EXP_BY_EXP2: return libm(exp2f, exp2, held(a * held(M_LOG2E)));
    case LOG: return libm(logf, log, a);
    case TANH: return libm(tanhf, tanh, a);
    case SIGMOID: return held(1 / held(1 + libm(expf, exp, -a)));
    default: return libm(erff, erf, a);
    }
}

static double flushed(double value) {
    return fabs(value) < how->tiny ? copysign(0, value) : value;
}

/* Results feed later operations, so radii of every size occur. Odd runs flush subnormals to zero. */
START_TEST(random_formulas_stay_inside) {
    enum { STEPS = 500000, POOL = 8 };
    begin(compute_types[_i / 2], 0, false, false);
    tracked pool[POOL];
    for (int i = 0; i < POOL; i++) pool[i] = draw_operand();
    int judged = 0;
    for (int step = 0; step < STEPS; step++) {
        function f = below(FUNCTIONS);
        tracked a = pool[below(POOL)], b = pool[below(POOL)];
        tracked y = {on_balls(f, a.ball, b.ball),
                     _i % 2 ? flushed(on_values(f, flushed(a.value), flushed(b.value)))
                            : on_values(f, a.value, b.value)};
        if (!holds(y.ball, y.value))
            ck_abort_msg(
                "function %d of %.17g (%.17g +- %g) and %.17g (%.17g +- %g) is %.17g, outside %.17g +- %g", f,
                a.value, a.ball.v, a.ball.r, b.value, b.ball.v, b.ball.r, y.value, y.ball.v, y.ball.r);
        judged += oj_is_finite(y.ball);
        /* The sign of a computed zero is not judged, so balls do not track it. */
        if (y.value == 0 && y.ball.r == 0) y.value = y.ball.v;
        /* References use stable forms, so nothing is promised of what follows an overflow. */
        bool usable = fabs(y.ball.v) + y.ball.r <= how->huge;
        pool[below(POOL)] = usable && below(3) ? y : draw_operand();
    }
    ck_assert_int_gt(judged, STEPS / 2);
}
END_TEST

START_TEST(one_operation_costs_a_few_roundings) {
    begin(compute_types[_i], 0, false, false);
    for (function f = 0; f < FUNCTIONS; f++) {
        double widest = 0;
        for (int i = 0; i < 1000; i++) {
            oj_ball y = on_balls(f, oj_exact(held(uniform(0.5, 2))), oj_exact(held(uniform(2.5, 3))));
            widest = fmax(widest, y.r / fabs(y.v) / how->u);
        }
        ck_assert_msg(widest >= 1 && widest <= (f <= MUL ? 1.001 : 40), "function %d has a radius of %g u", f,
                      widest);
    }
}
END_TEST

START_TEST(infinities_and_nan_are_demanded_only_where_certain) {
    begin(OJ_F32, 0, false, false);
    const oj_ball infinity = oj_exact(INFINITY), near_zero = oj_around(1e-9, 1e-8), large = oj_exact(3e38);
    ck_assert(!holds(oj_add(how, infinity, large), 3e38));
    ck_assert(!holds(oj_mul(how, infinity, oj_exact(0)), 0));
    ck_assert(!holds(oj_div(how, large, oj_exact(0)), NAN));
    ck_assert(oj_is_unspecified(oj_add(how, large, large)));
    ck_assert(oj_is_unspecified(oj_mul(how, infinity, near_zero)));
    ck_assert(oj_is_unspecified(oj_div(how, large, near_zero)));
    ck_assert(oj_is_unspecified(oj_log(how, near_zero)));
    ck_assert(oj_is_unspecified(oj_pow(how, near_zero, oj_exact(-2))));
}
END_TEST

START_TEST(a_hull_holds_both_balls) {
    begin(OJ_F64, 0, false, false);
    for (int i = 0; i < 100000; i++) {
        oj_ball a = draw_operand().ball, b = draw_operand().ball, hull = oj_hull(a, b);
        if (!holds(hull, a.v) || !holds(hull, b.v))
            ck_abort_msg("%.17g and %.17g are not both in %.17g +- %.17g", a.v, b.v, hull.v, hull.r);
    }
}
END_TEST

START_TEST(a_stored_value_stays_inside) {
    begin((oj_dtype)_i, 0, false, false);
    for (int i = 0; i < 100000; i++) {
        tracked a = draw_operand(), b = draw_operand();
        double stored = oj_round_to(how->storage, held(a.value * b.value));
        if (!holds(oj_stored(how, oj_mul(how, a.ball, b.ball)), stored))
            ck_abort_msg("%.17g * %.17g is stored as %.17g", a.value, b.value, stored);
    }
}
END_TEST

static double to_digits(double value, int digits, bool truncates) {
    int exponent;
    double scaled = ldexp(frexp(value, &exponent), digits);
    return ldexp(truncates ? trunc(scaled) : rint(scaled), exponent - digits);
}

START_TEST(tf32_products_pass_only_where_declared) {
    enum { PRODUCTS = 20000 };
    bool truncates = _i;
    int outside[2] = {0};
    for (int declared = 0; declared < 2; declared++) {
        begin(OJ_F32, (declared ? OJ_TF32 : 0) | (truncates ? OJ_TRUNCATES : 0), false, false);
        for (int i = 0; i < PRODUCTS; i++) {
            double a = held(uniform(-2, 2)), b = held(uniform(-2, 2));
            outside[declared] += !holds(oj_product(how, oj_exact(a), oj_exact(b)),
                                        to_digits(a, 11, truncates) * to_digits(b, 11, truncates));
        }
    }
    ck_assert_int_gt(outside[0], PRODUCTS * 9 / 10);
    ck_assert_int_eq(outside[1], 0);
}
END_TEST

/* One addition in the accumulator that is in force. */
static double accumulate(double a, double b) {
    if (how->declared & OJ_HALF_ACCUMULATOR) return oj_round_to(how->storage, a + b);
    return how->declared & OJ_TRUNCATES ? to_digits(a + b, 24, true) : held(a + b);
}

enum { MOST_TERMS = 65536, MOST_LANES = 256 };
static double terms[MOST_TERMS];

static double pairwise(const double *from, int count) {
    return count == 1 ? from[0]
                      : accumulate(pairwise(from, count / 2), pairwise(from + count / 2, count - count / 2));
}

/* Term i goes to lane i / run % lanes, as in SIMD (run 1) or in blocks. One lane is a serial sum. */
static double in_lanes(int count, int lanes, int run, bool backwards) {
    double partial[MOST_LANES] = {0};
    for (int i = 0; i < count; i++)
        partial[i / run % lanes] = accumulate(partial[i / run % lanes], terms[backwards ? count - 1 - i : i]);
    return pairwise(partial, lanes);
}

typedef enum data { SIGNED, POSITIVE, LARGE_MEAN, MANY_SCALES, CONSTANT, DATA_KINDS } data;

static oj_ball draw_sum(data kind, int count) {
    oj_sum sum = {0};
    for (int i = 0; i < count; i++) {
        double term = kind == SIGNED        ? uniform(-1, 1)
                      : kind == POSITIVE    ? uniform(0, 1)
                      : kind == LARGE_MEAN  ? uniform(15, 16)
                      : kind == MANY_SCALES ? ldexp(uniform(-1, 1), below(12) - 6)
                                            : 0.1;
        terms[i] = oj_round_to(how->storage, term);
        oj_sum_add(how, &sum, oj_operand(how, terms[i]));
    }
    return oj_sum_total(how, &sum);
}

static const struct {
    oj_dtype storage;
    unsigned declared;
    int most_terms;
} accumulators[] = {{OJ_F32, 0, MOST_TERMS},
                    {OJ_F64, 0, MOST_TERMS},
                    {OJ_BF16, 0, MOST_TERMS},
                    {OJ_F16, OJ_TRUNCATES, MOST_TERMS},
                    {OJ_F16, OJ_HALF_ACCUMULATOR, 1024},
                    {OJ_BF16, OJ_HALF_ACCUMULATOR, 256}};

START_TEST(the_usual_orders_stay_inside_the_typical_radius) {
    begin(accumulators[_i].storage, accumulators[_i].declared, false, false);
    for (int count = 1; count <= accumulators[_i].most_terms; count = 2 * count + below(2))
        for (int trial = 0; trial < DATA_KINDS * (1 + 512 / count); trial++) {
            oj_ball sum = draw_sum(trial % DATA_KINDS, count);
            const double orders[] = {in_lanes(count, 1, 1, false),
                                     in_lanes(count, 1, 1, true),
                                     in_lanes(count, 8, 1, false),
                                     in_lanes(count, MOST_LANES, 1, false),
                                     in_lanes(count, 16, count / 16 + 1, false),
                                     pairwise(terms, count)};
            for (int order = 0; order < OJ_LENGTH(orders); order++)
                if (!oj_is_finite(sum) || !holds(sum, orders[order]))
                    ck_abort_msg("order %d of %d terms of kind %d gives %.17g, outside %.17g +- %g", order,
                                 count, trial % DATA_KINDS, orders[order], sum.v, sum.r);
        }
}
END_TEST

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Sorting makes the partial sums as large as they can be. */
START_TEST(sorted_orders_stay_inside_the_worst_radius) {
    begin(accumulators[_i].storage, accumulators[_i].declared, true, false);
    for (int count = 1; count <= accumulators[_i].most_terms / 4; count = 2 * count + below(2))
        for (data kind = 0; kind < DATA_KINDS; kind++) {
            oj_ball sum = draw_sum(kind, count);
            qsort(terms, (size_t)count, sizeof *terms, ascending);
            ck_assert(oj_is_finite(sum));
            ck_assert(holds(sum, in_lanes(count, 1, 1, false)));
            ck_assert(holds(sum, in_lanes(count, 1, 1, true)));
        }
}
END_TEST

START_TEST(the_typical_radius_sees_one_lost_term_in_thousands) {
    begin(OJ_F32, 0, false, false);
    oj_ball sum = draw_sum(LARGE_MEAN, 4096);
    ck_assert(!holds(sum, pairwise(terms, 4095)));
}
END_TEST

START_TEST(small_integers_sum_exactly) {
    begin(OJ_F32, 0, false, true);
    oj_sum sum = {0};
    int64_t expected = 0;
    for (int i = 0; i < 1000000; i++) {
        int a = below(7) - 3, b = below(7) - 3;
        expected += (int64_t)a * b;
        oj_sum_add(how, &sum, oj_product(how, oj_exact(a), oj_exact(b)));
    }
    ck_assert_double_eq(oj_sum_total(how, &sum).v, (double)expected);
    ck_assert_double_eq(oj_sum_total(how, &sum).r, 0);
    oj_sum_add(how, &sum, oj_exact(0x1p24));
    ck_assert_double_gt(oj_sum_total(how, &sum).r, 0);
}
END_TEST

void oj_add_tests(TCase *tests) {
    tcase_add_loop_test(tests, random_formulas_stay_inside, 0, 4);
    tcase_add_loop_test(tests, one_operation_costs_a_few_roundings, 0, 2);
    tcase_add_test(tests, infinities_and_nan_are_demanded_only_where_certain);
    tcase_add_test(tests, a_hull_holds_both_balls);
    tcase_add_loop_test(tests, a_stored_value_stays_inside, OJ_F32, OJ_BF16 + 1);
    tcase_add_loop_test(tests, tf32_products_pass_only_where_declared, 0, 2);
    tcase_add_loop_test(tests, the_usual_orders_stay_inside_the_typical_radius, 0, OJ_LENGTH(accumulators));
    tcase_add_loop_test(tests, sorted_orders_stay_inside_the_worst_radius, 0, OJ_LENGTH(accumulators));
    tcase_add_test(tests, the_typical_radius_sees_one_lost_term_in_thousands);
    tcase_add_test(tests, small_integers_sum_exactly);
}
