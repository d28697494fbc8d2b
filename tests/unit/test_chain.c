/* What chains rest on: a reference's balls hold its result for any inputs within theirs, and the
 * gradients of each shipped definition are those of its results. */
#include "base/random.h"
#include "harness/case/case.h"
#include "harness/case/shipped.h"
#include "judge/results.h"
#include "ops/draw.h"
#include "reference/chain_blocks.h"
#include "tests/unit/unit.h"

enum { BUDGET = 64, DRAWS = 24, POINTS = 4 };

/* A call in f64, as a graph. A primitive is its own only step. */
typedef struct sample {
    oj_arena arena;
    oj_problem p;
    oj_graph graph;
    oj_set grads;
    oj_balls *operands; /* the inputs, and then the upstream gradients */
    int count;
} sample;

static oj_graph graph_of_primitive(sample *s) {
    int inputs = s->p.op->input_count, *numbers = OJ_NEW(&s->arena, int, s->count);
    for (int i = 0; i < s->count; i++)
        numbers[i] = (i < inputs ? s->p.in[i] : s->p.out[i - inputs]).present ? i : -1;
    oj_step *step = OJ_NEW(&s->arena, oj_step, 1);
    *step = (oj_step){"only", s->p, numbers, numbers + inputs};
    return (oj_graph){inputs, s->count, step, 1, step->out, s->p.op->output_count};
}

static bool draw_sample(sample *s, const oj_op *op, oj_draw *draw) {
    oj_error error;
    ck_assert_msg(oj_draw_problem(&s->p, &s->arena, op, OJ_F64, BUDGET, draw, &error), "%s", error.text);
    oj_case c = oj_case_of_problem(&s->arena, "chain", &s->p, NULL);
    s->count = oj_result_count(op);
    s->graph = s->p.graph ? *s->p.graph : graph_of_primitive(s);
    s->grads = oj_differentiable_inputs(&s->p);
    s->operands = OJ_NEW(&s->arena, oj_balls, s->count);
    uint64_t key = oj_random(draw->key, draw->counter);
    bool in_f64 = true;
    for (int i = 0; i < op->input_count; i++) {
        if (!s->p.in[i].present) continue;
        oj_array values = oj_tensor_values(&s->arena, &c, &c.tensors[c.steps[0].in[i]], key);
        s->operands[i] = oj_balls_of(&values);
        in_f64 &= !oj_is_floating(values.desc.dtype) || values.desc.dtype == OJ_F64;
    }
    for (int i = 0, start = 0; start < c.start_count; i++) {
        if (!oj_has_upstream(&s->p, i)) continue;
        oj_array values = oj_tensor_values(&s->arena, &c, &c.upstreams[start++], key);
        s->operands[op->input_count + i] = oj_balls_of(&values);
    }
    return in_f64;
}

static void keep_all_sides(void *context, int thread, int result, int64_t i, const oj_jump *jump) {
    (void)thread;
    oj_ball hull = jump->sides[0];
    for (int side = 1; side < jump->count; side++) hull = oj_hull(hull, jump->sides[side]);
    oj_planes_set((const oj_planes *)context + result, i, hull);
}

/* By result. Those that the call does not have get no planes. */
static const oj_planes *evaluate(sample *s, const oj_balls *operands, const oj_set *grads) {
    oj_planes *kept = OJ_NEW(&s->arena, oj_planes, s->count);
    oj_chain_request request = {&s->graph,
                                operands,
                                operands + s->p.op->input_count,
                                .wanted = oj_phase_results(&s->p, OJ_BACKWARD, grads),
                                .worst = true,
                                .sink = &(oj_sink){.jump = keep_all_sides, .context = kept, .kept = kept}};
    oj_set forward = oj_phase_results(&s->p, OJ_FORWARD, grads);
    oj_set_unite(&request.wanted, &forward);
    OJ_FOR_EACH(result, &request.wanted) {
        kept[result] = oj_planes_new(&s->arena, oj_count(oj_judged_desc(&s->p, result)));
    }
    oj_error error;
    ck_assert_msg(oj_evaluate_chain(&request, &error), "%s: %s", s->p.op->name, error.text);
    return kept;
}

/* The operands with radii of up to `size`. Unless `point` is 0, that one of the points within them. */
static const oj_balls *blurred(sample *s, double size, uint64_t point) {
    oj_balls *operands = oj_duplicate(&s->arena, s->operands, sizeof *operands * (size_t)s->count);
    uint64_t counter = 0;
    for (oj_balls *x = operands; x < operands + s->count; x++) {
        if (!x->data || !oj_is_floating(x->desc.dtype)) continue;
        oj_planes planes = oj_planes_new(&s->arena, oj_count(&x->desc));
        for (int64_t i = 0; i < oj_count(&x->desc); i++, counter++) {
            double v = oj_value_at(x, i),
                   r = isfinite(v) ? size * fmax(2 * oj_random_unit(oj_random(0, counter)) - 1, 0) : 0;
            double along = point % 2                       ? 2 * oj_random_unit(oj_random(point, counter)) - 1
                           : oj_random(point, counter) % 2 ? 0.999
                                                           : -0.999;
            oj_planes_set(&planes, i, point ? oj_exact(v + along * r) : oj_around(v, r));
        }
        *x = (oj_balls){x->desc, .planes = planes};
    }
    return operands;
}

/* Returns how many elements it compared. */
static int64_t assert_inside(const sample *s, const oj_planes *points, const oj_planes *balls) {
    int64_t compared = 0;
    for (int result = 0; result < s->count; result++)
        for (int64_t i = 0; balls[result].v && i < oj_count(oj_judged_desc(&s->p, result)); i++) {
            oj_ball point = oj_planes_at(&points[result], i), ball = oj_planes_at(&balls[result], i);
            if (oj_is_unspecified(point) || oj_is_unspecified(ball)) continue;
            compared++;
            if (point.v == ball.v || (isnan(point.v) && isnan(ball.v)) ||
                fabs(point.v - ball.v) <= point.r + ball.r + 1e-14 * fabs(ball.v))
                continue;
            ck_abort_msg(
                "%s, first input %s: element %d of result %d is %.9g at a point, outside %.9g +- %.3g",
                s->p.op->name, oj_shape_text(&s->p.in[0]).text, (int)i, result, point.v, ball.v, ball.r);
        }
    return compared;
}

START_TEST(balls_hold_the_result_for_any_inputs_within_theirs) {
    static const double sizes[] = {1e-4, 0.02, 0.2};
    const oj_op *op = oj_primitives()->ops[_i];
    oj_draw draw = {.key = oj_random_key(1, op->name)};
    int64_t compared = 0;
    for (int k = 0; k < DRAWS; k++) {
        sample s = {0};
        double size = sizes[k % OJ_LENGTH(sizes)];
        const oj_planes *balls =
            draw_sample(&s, op, &draw) ? evaluate(&s, blurred(&s, size, 0), &s.grads) : NULL;
        for (uint64_t point = 1; balls && point <= POINTS; point++)
            compared += assert_inside(&s, evaluate(&s, blurred(&s, size, point), &s.grads), balls);
        oj_arena_free(&s.arena);
    }
    ck_assert_msg(compared > 0, "%s: nothing was compared", op->name);
}
END_TEST

static double loss_at(sample *s, double *element, double value) {
    double before = *element, loss = 0;
    *element = value;
    const oj_planes *results = evaluate(s, s->operands, &(oj_set){0});
    *element = before;
    for (int result = 0; result < s->p.op->output_count; result++)
        for (int64_t i = 0; i < oj_count(&s->p.out[result]); i++)
            loss += results[result].v[i] * oj_value_at(&s->operands[s->p.op->input_count + result], i);
    return loss;
}

/* Returns how many elements of the input's gradient it compared. */
static int compare_with_differences(sample *s, int input, const oj_planes *gradient) {
    static const double STEP = 1e-6;
    int compared = 0;
    for (int64_t count = oj_count(&s->p.in[input]), i = 0; i < count; i += count / POINTS + 1) {
        double *x = (double *)s->operands[input].data + i;
        double slope = (loss_at(s, x, *x + STEP) - loss_at(s, x, *x - STEP)) / (2 * STEP);
        if (!isfinite(slope) || !(gradient->r[i] < STEP)) continue;
        ck_assert_msg(fabs(gradient->v[i] - slope) <= 1e-5 * (1 + fabs(slope)),
                      "%s: element %d of grad.%s is %.12g, and the differences give %.12g", s->p.op->name,
                      (int)i, s->p.op->inputs[input].name, gradient->v[i], slope);
        compared++;
    }
    return compared;
}

static void check_gradients(const oj_op *op) {
    oj_draw draw = {.key = oj_random_key(2, op->name)};
    oj_set differentiable = {0}, compared = {0};
    for (int k = 0; k < DRAWS; k++) {
        sample s = {0};
        if (draw_sample(&s, op, &draw)) {
            const oj_planes *results = evaluate(&s, s.operands, &s.grads);
            oj_set_unite(&differentiable, &s.grads);
            OJ_FOR_EACH(input, &s.grads) {
                if (compare_with_differences(&s, input, &results[oj_gradient_of(op, input)]))
                    oj_set_add(&compared, input);
            }
        }
        oj_arena_free(&s.arena);
    }
    ck_assert_msg(oj_set_equals(&compared, &differentiable), "%s: a gradient was never compared", op->name);
}

START_TEST(the_gradients_of_shipped_definitions_match_differences) {
    oj_arena arena = {0};
    const oj_op_table *table;
    oj_error error;
    ck_assert_msg(oj_shipped_operators(&table, &error), "%s", error.text);
    oj_op_table all = oj_table_flatten(table, &arena);
    ck_assert_int_gt(all.count, oj_primitives()->count);
    for (int i = 0; i < all.count; i++)
        if (all.ops[i]->definition) check_gradients(all.ops[i]);
    oj_arena_free(&arena);
}
END_TEST

/* A lerp in f32 with its result and the gradients of x and `end`. */
static oj_chain_request lerp_request(sample *s, const int64_t *shape, const int64_t *shape_of_weight) {
    const oj_op_table *table;
    oj_error error;
    ck_assert_msg(oj_shipped_operators(&table, &error), "%s", error.text);
    s->p = oj_problem_new(&s->arena, oj_table_find(table, "lerp"), OJ_F32);
    s->operands = OJ_NEW(&s->arena, oj_balls, s->count = 4);
    for (int i = 0; i < s->count; i++) {
        const oj_desc desc = oj_desc_make(OJ_F32, 3, i == 2 ? shape_of_weight : shape);
        oj_array x = oj_array_new(&s->arena, &desc);
        for (int64_t k = 0; k < oj_count(&desc); k++)
            ((float *)x.data)[k] = (float)(oj_random_unit(oj_random((uint64_t)i, (uint64_t)k)) - 0.3);
        s->operands[i] = oj_balls_of(&x);
        if (i < 3) s->p.in[i] = desc;
    }
    ck_assert_msg(oj_infer(&s->p, &s->arena, &error), "%s", error.text);
    oj_chain_request request = {s->p.graph, s->operands, s->operands + 3};
    oj_planes *kept = OJ_NEW(&s->arena, oj_planes, s->count);
    for (int result = 0; result < 3; result++) {
        oj_set_add(&request.wanted, result);
        kept[result] = oj_planes_new(&s->arena, oj_count(s->p.out));
    }
    request.sink = oj_duplicate(&s->arena, &(oj_sink){.jump = keep_all_sides, .context = kept, .kept = kept},
                                sizeof(oj_sink));
    return request;
}

START_TEST(blocks_give_the_balls_of_the_whole) {
    static const int64_t shape[] = {5, 11, 100}, weights[][3] = {{1, 1, 1}, {5, 1, 100}, {1, 11, 1}};
    sample whole = {0}, cut = {0};
    const oj_chain_request at_once = lerp_request(&whole, shape, weights[_i % 3]),
                           in_blocks = lerp_request(&cut, shape, weights[_i % 3]);
    oj_error error;
    ck_assert(oj_evaluate_chain(&at_once, &error));
    ck_assert(oj_evaluate_blocks(&in_blocks, &(oj_blocking){cut.p.out[0], _i / 3, 3}, &error));
    double farthest = 0;
    for (int result = 0; result < 3; result++)
        for (int64_t i = 0; i < oj_count(cut.p.out); i++) {
            oj_ball a = oj_planes_at(&at_once.sink->kept[result], i),
                    b = oj_planes_at(&in_blocks.sink->kept[result], i);
            farthest = fmax(farthest, a.v == b.v ? fabs(log(a.r / b.r)) : INFINITY);
        }
    ck_assert_double_lt(farthest, 0.01);
    oj_arena_free(&whole.arena);
    oj_arena_free(&cut.arena);
}
END_TEST

START_TEST(a_gradient_that_is_a_sum_takes_the_whole) {
    sample s = {0};
    oj_chain_request request = lerp_request(&s, (int64_t[]){2, 40, 1000}, (int64_t[]){1, 40, 1});
    oj_blocking blocking;
    ck_assert(oj_find_blocking(&request, &blocking) && blocking.axis == 1 && blocking.ranges == 5);
    oj_set_add(&request.wanted, 3);
    ck_assert(!oj_find_blocking(&request, &blocking));
    oj_arena_free(&s.arena);
}
END_TEST

void oj_add_tests(TCase *tests) {
    tcase_add_loop_test(tests, blocks_give_the_balls_of_the_whole, 0, 9);
    tcase_add_test(tests, a_gradient_that_is_a_sum_takes_the_whole);
    tcase_add_loop_test(tests, balls_hold_the_result_for_any_inputs_within_theirs, 0, oj_primitives()->count);
    tcase_add_test(tests, the_gradients_of_shipped_definitions_match_differences);
}
