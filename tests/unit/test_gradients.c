/* Every reference's gradients against central differences of its own forward, in f64, for every
 * combination of the operator's booleans and enumerations. */
#include "base/random.h"
#include "harness/case/case.h"
#include "ops/draw.h"
#include "ops/table.h"
#include "reference/reference.h"
#include "tests/unit/unit.h"

enum { BUDGET = 96, DRAWS = 3, ATTEMPTS = 400, ELEMENTS_TRIED = 10 };
static const double STEP = 1e-5, AGREEMENT = 1e-6;

typedef struct sample {
    oj_arena arena;
    oj_problem p;
    oj_array in[OJ_MAX_INPUTS], upstream, got[OJ_MAX_RESULTS];
    oj_planes balls[OJ_MAX_RESULTS];
} sample;

static void take_nominal_side(void *context, int thread, int result, int64_t i, const oj_jump *jump) {
    (void)thread;
    const sample *s = context;
    oj_planes_set(&s->balls[result], i, jump->sides[0]);
}

/* One result after another, each as a backend would give it, since a later one may follow an earlier. */
static void evaluate(sample *s, unsigned results) {
    oj_sink sink = {.jump = take_nominal_side, .context = s, .kept = s->balls};
    oj_balls in[OJ_MAX_INPUTS], upstream[OJ_MAX_OUTPUTS] = {oj_balls_of(&s->upstream)};
    for (int i = 0; i < OJ_MAX_INPUTS; i++) in[i] = oj_balls_of(&s->in[i]);
    oj_rounding rounding = oj_rounding_for(OJ_F64, 0, false, false);
    for (int result = 0; result < OJ_MAX_RESULTS; result++) {
        if (!(results & OJ_BIT(result))) continue;
        oj_ref request = {&s->p, &rounding, in, upstream, s->got, OJ_BIT(result), &sink};
        oj_error error;
        ck_assert_msg(oj_evaluate(&request, &error), "%s", error.text);
        if (!s->got[result].data) s->got[result] = oj_array_new(&s->arena, oj_result_desc(&s->p, result));
        for (int64_t i = 0; i < oj_count(&s->got[result].desc); i++)
            oj_store(s->got[result].data, s->got[result].desc.dtype, i, s->balls[result].v[i]);
    }
}

static double loss_at(sample *s, double *element, double value) {
    double before = *element, loss = 0;
    *element = value;
    evaluate(s, OJ_BIT(0));
    *element = before;
    for (int64_t i = 0; i < oj_count(&s->upstream.desc); i++)
        loss += s->balls[0].v[i] * oj_at(&s->upstream, i);
    return loss;
}

/* False where the slopes at two step sizes disagree: at a kink, a jump or a pole. */
static bool slope_at(sample *s, double *element, double *slope, double *scale) {
    double x = *element, middle = loss_at(s, element, x);
    double above = loss_at(s, element, x + STEP), below = loss_at(s, element, x - STEP);
    double wide = (loss_at(s, element, x + 2 * STEP) - loss_at(s, element, x - 2 * STEP)) / (4 * STEP);
    *slope = (above - below) / (2 * STEP);
    *scale = 1 + fabs(*slope) + 1e-3 * fabs(middle);
    return fabs(wide - *slope) < AGREEMENT * *scale &&
           fabs(above + below - 2 * middle) < 1e-3 * STEP * *scale;
}

/* Returns how many elements it compared. */
static int compare(sample *s, unsigned grads, uint64_t key) {
    oj_case c = oj_case_of_problem(&s->arena, "gradients", &s->p, NULL);
    for (int i = 0; i < OJ_MAX_INPUTS; i++)
        if (s->p.in[i].present) s->in[i] = oj_tensor_values(&s->arena, &c, &c.tensors[c.steps[0].in[i]], key);
    s->upstream = oj_tensor_values(&s->arena, &c, &c.upstreams[0], key);
    for (int result = 0; result < OJ_MAX_RESULTS; result++)
        s->balls[result] = oj_planes_new(&s->arena, oj_count(oj_result_desc(&s->p, result)));
    unsigned outputs = (unsigned)oj_phase_results(&s->p, OJ_FORWARD, c.grads).words[0];
    evaluate(s, outputs | grads << OJ_MAX_OUTPUTS);

    int compared = 0;
    for (int input = 0; input < OJ_MAX_INPUTS; input++) {
        int64_t count = grads & OJ_BIT(input) ? oj_count(&s->p.in[input]) : 0;
        for (int k = 0; k < oj_min(count, ELEMENTS_TRIED); k++) {
            int64_t i = (int64_t)oj_random_below(oj_random(key, (uint64_t)k), (uint64_t)count);
            oj_ball gradient = oj_planes_at(&s->balls[OJ_GRAD(input)], i);
            double slope, scale;
            if (oj_is_unspecified(gradient) || !slope_at(s, (double *)s->in[input].data + i, &slope, &scale))
                continue;
            ck_assert_msg(
                fabs(gradient.v - slope) <= AGREEMENT * scale,
                "%s, first input %s: element %d of grad.%s is %.12g, and the differences give %.12g",
                s->p.op->name, oj_shape_text(&s->p.in[0]).text, (int)i, s->p.op->inputs[input].name,
                gradient.v, slope);
            compared++;
        }
    }
    return compared;
}

/* Steps through the combinations as the digits of a number. False past the last. */
static bool set_combination(oj_problem *p, const oj_op *op, int combination) {
    static oj_problem_room room;
    *p = oj_problem_in(&room, op, OJ_F64);
    for (int i = 0; op->attrs[i].name; i++) {
        int choices = oj_choice_count(&op->attrs[i]);
        if (choices) oj_set_int(p, i, combination % choices);
        if (choices) combination /= choices;
    }
    return combination == 0;
}

/* False where the draw is invalid, empty, large, or not of this combination. */
static bool draw_sample(sample *s, const oj_problem *wanted, oj_draw *draw) {
    const oj_op *op = wanted->op;
    oj_error ignored;
    s->p = oj_problem_copy(&s->arena, wanted);
    draw->budget = BUDGET;
    op->draw(&s->p, draw);
    /* That row's gradient is zero by definition, though the result depends on it. */
    int padding = oj_attr_position(op, "padding_idx");
    if (padding >= 0) s->p.attrs[padding].is_set = false;
    bool usable =
        oj_infer(&s->p, NULL, &ignored) && oj_count(&s->p.out[0]) > 0 && oj_flops(&s->p) < 200 * BUDGET;
    for (int i = 0; op->attrs[i].name; i++)
        usable &= !oj_choice_count(&op->attrs[i]) || oj_int(&s->p, i) == oj_int(wanted, i);
    for (int i = 0; i < OJ_MAX_INPUTS; i++)
        usable &= !s->p.in[i].present || !oj_is_floating(s->p.in[i].dtype) || s->p.in[i].dtype == OJ_F64;
    return usable;
}

START_TEST(gradients_match_differences) {
    const oj_op *op = oj_primitives()->ops[_i];
    int without_gradient = 0;
    for (int i = 0; i < op->input_count; i++) without_gradient += (op->inputs[i].flags & OJ_NO_GRAD) != 0;
    if (op->input_count > 0 && without_gradient == op->input_count) return;
    oj_draw draw = {.key = oj_random_key(0, op->name)};
    oj_problem wanted;
    bool differentiable = false, has_floating_result = false;
    int checked = 0;
    for (int combination = 0; set_combination(&wanted, op, combination); combination++) {
        int drawn = 0, compared = 0;
        for (int attempt = 0; attempt < ATTEMPTS && compared < DRAWS; attempt++) {
            sample s = {0};
            unsigned grads =
                draw_sample(&s, &wanted, &draw) ? (unsigned)oj_differentiable_inputs(&s.p).words[0] : 0;
            has_floating_result |= op->input_count && s.p.out[0].present && oj_count(s.p.out) &&
                                   oj_is_floating(s.p.out[0].dtype);
            drawn += grads != 0;
            compared += grads && compare(&s, grads, oj_random(draw.key, draw.counter)) > 0;
            oj_arena_free(&s.arena);
        }
        ck_assert_msg(!drawn || compared, "%s: nothing could be compared in combination %d", op->name,
                      combination);
        differentiable |= drawn > 0;
        checked += compared;
    }
    ck_assert_msg(differentiable == has_floating_result && (checked > 0) == differentiable,
                  "%s: %d draws were compared", op->name, checked);
}
END_TEST

void oj_add_tests(TCase *tests) {
    tcase_add_loop_test(tests, gradients_match_differences, 0, oj_primitives()->count);
}
