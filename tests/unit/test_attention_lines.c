/* Attention's rules for a whole line, which run on vectors, against the same for one key at a time. */
#include "base/random.h"
#include "reference/attention_lines.h"
#include "tests/unit/unit.h"

enum { KEYS = 35, STEPS = 8 };

static const oj_dtype DTYPES[] = {OJ_F32, OJ_F16, OJ_BF16};

static const double SPECIAL[] = {0,     1e-7, 1e-39, 3.9,       900,      4e3, -6e4,
                                 65519, 1e36, -3e38, -INFINITY, INFINITY, NAN};

typedef struct line {
    oj_ball weights[KEYS], grads[KEYS], results[STEPS][KEYS];
} line;

static oj_ball some_ball(uint64_t word, double v) {
    const double r = word % 5 && isfinite(v) ? ldexp(fabs(v), -8 - (int)(word % 16)) : 0;
    return (oj_ball){v, r, r * r / 9, r * (oj_random_unit(oj_random(word, 2)) - 0.5)};
}

static void take_steps(const oj_rounding *how, line *l, int first, int count, double scale) {
    oj_ball *weights = l->weights + first, *grads = l->grads + first;
    for (int step = 0; step < STEPS; step++)
        memcpy(l->results[step] + first, weights, count * sizeof *weights);
    oj_lower_scores(how, l->results[0] + first, count, 0.3);
    oj_normalize_weights(how, l->results[1] + first, count, some_ball(1, 0.7));
    oj_weight_factors(how, weights, count, l->results[2] + first);
    const oj_query_softmax softmax = {{2, some_ball(3, 1)}, 1e-6};
    oj_recompute_weights(how, &softmax, grads, l->results[3] + first, count);
    oj_pulls_of_scores(how, &softmax, grads, weights, count, l->results[7] + first);
    oj_grad_factors(how, grads, count, oj_const(how, scale), 5, 100, l->results[4] + first);
    oj_weigh_grads(how, weights, grads, count, l->results[5] + first);
    oj_differentiate_scores(how, weights, grads, count, some_ball(2, -0.4));
    memcpy(l->results[6] + first, grads, count * sizeof *grads);
}

static bool is_same(double a, double b) {
    return a == b || (isnan(a) && isnan(b));
}

/* One special value decides whether a line may take the vectors. */
START_TEST(a_line_has_the_balls_of_its_keys) {
    static const double scales[] = {0.125, -30, 0};
    const oj_rounding how = oj_rounding_for(DTYPES[_i % 3], _i / 3 ? OJ_ROUNDS_STAGES : 0, false, false);
    for (int trial = 0; trial < 6 * OJ_LENGTH(SPECIAL); trial++) {
        line whole, by_key;
        for (int j = 0; j < KEYS; j++) {
            const uint64_t word = oj_random((uint64_t)trial, (uint64_t)j);
            whole.weights[j] = some_ball(word, j % 9 ? oj_random_unit(word) : 0);
            whole.grads[j] = some_ball(word / 3, j % 7 ? 8 * oj_random_unit(oj_random(word, 0)) - 4 : 0);
        }
        (trial % 2 ? whole.weights : whole.grads)[5] = some_ball(1, SPECIAL[trial / 6]);
        by_key = whole;
        take_steps(&how, &whole, 0, KEYS, scales[trial % 3]);
        for (int j = 0; j < KEYS; j++) take_steps(&how, &by_key, j, 1, scales[trial % 3]);
        for (int i = 0; i < STEPS * KEYS; i++) {
            const oj_ball a = whole.results[i / KEYS][i % KEYS], b = by_key.results[i / KEYS][i % KEYS];
            if (!is_same(a.v, b.v) || !is_same(a.r, b.r) || !is_same(a.s2, b.s2) || !is_same(a.e, b.e))
                ck_abort_msg("trial %d, step %d, key %d: (%a, %a), expected (%a, %a)", trial, i / KEYS,
                             i % KEYS, a.v, a.r, b.v, b.r);
        }
    }
}
END_TEST

void oj_add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_line_has_the_balls_of_its_keys, 0, 6);
}
