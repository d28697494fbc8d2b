#include "judge/evaluate.h"

#include "reference/chain.h"

/* A primitive's reference has fixed numbers for its gradients, whatever results the operator has. */
static int reference_number(const oj_op *op, int result) {
    return result < op->output_count ? result : OJ_GRAD(result - op->output_count);
}

typedef struct relay {
    const oj_op *op;
    const oj_sink *sink;
} relay;

static int judged_number(const relay *r, int result) {
    return result < OJ_MAX_OUTPUTS ? result : oj_gradient_of(r->op, result - OJ_MAX_OUTPUTS);
}

static void relay_tile(void *context, int thread, int result, const oj_tile *tile) {
    const relay *r = context;
    r->sink->tile(r->sink->context, thread, judged_number(r, result), tile);
}

static void relay_jump(void *context, int thread, int result, int64_t i, const oj_jump *jump) {
    const relay *r = context;
    r->sink->jump(r->sink->context, thread, judged_number(r, result), i, jump);
}

static void relay_gpu_tile(void *context, int result, const oj_gpu_tile *tile) {
    const relay *r = context;
    r->sink->gpu_tile(r->sink->context, judged_number(r, result), tile);
}

static void relay_before_host(void *context, int result, const oj_balls *upstream) {
    const relay *r = context;
    r->sink->before_host(r->sink->context, judged_number(r, result), upstream);
}

static bool evaluate_primitive(const oj_oracle *oracle, const oj_answers *answers, bool worst,
                               const oj_sink *sink, oj_error *error) {
    const oj_op *op = oracle->p->op;
    oj_balls in[OJ_MAX_INPUTS] = {0}, upstream[OJ_MAX_OUTPUTS] = {0};
    oj_array got[OJ_MAX_RESULTS] = {0};
    oj_planes kept[OJ_MAX_RESULTS] = {0};
    unsigned wanted = 0;
    for (int i = 0; i < op->input_count; i++) in[i] = oj_balls_of(&oracle->in[i]);
    for (int i = 0; i < op->output_count; i++)
        upstream[i] =
            oracle->upstream[i].data ? oj_balls_of(&oracle->upstream[i]) : (oj_balls){oracle->p->out[i]};
    for (int result = 0; result < oj_result_count(op); result++) {
        int number = reference_number(op, result);
        if (oj_set_has(&answers->results, result)) wanted |= OJ_BIT(number);
        if (answers->got) got[number] = answers->got[result];
        if (sink->kept) kept[number] = sink->kept[result];
    }
    oj_rounding rounding = oj_rounding_for(oracle->p->dtype, answers->arithmetic, worst, oracle->integers);
    rounding.root_copies = sqrt(1 + (double)oracle->copies);
    oj_sink relayed = {relay_tile,         relay_jump,
                       &(relay){op, sink}, kept,
                       sink->means,        sink->gpu_tile ? relay_gpu_tile : NULL,
                       relay_before_host};
    return oj_evaluate(&(oj_ref){oracle->p, &rounding, in, upstream, got, wanted, &relayed}, error);
}

static const oj_balls *balls_of_all(oj_arena *arena, const oj_array *arrays, const oj_desc *descs,
                                    int count) {
    oj_balls *balls = OJ_NEW(arena, oj_balls, count);
    for (int i = 0; i < count; i++)
        balls[i] = arrays[i].data ? oj_balls_of(&arrays[i]) : (oj_balls){descs[i]};
    return balls;
}

bool oj_evaluate_answers(const oj_oracle *oracle, const oj_answers *answers, bool worst, const oj_sink *sink,
                         oj_error *error) {
    const oj_problem *p = oracle->p;
    if (!p->graph) return evaluate_primitive(oracle, answers, worst, sink, error);
    oj_arena arena = {0};
    oj_chain_request request = {.graph = p->graph,
                                .in = balls_of_all(&arena, oracle->in, p->in, p->op->input_count),
                                .upstream =
                                    balls_of_all(&arena, oracle->upstream, p->out, p->op->output_count),
                                .got = answers->got,
                                .wanted = answers->results,
                                .declared = answers->arithmetic,
                                .worst = worst,
                                .integers = oracle->integers,
                                .copies = oracle->copies,
                                .sink = sink};
    bool ok = oj_evaluate_chain(&request, error);
    oj_arena_free(&arena);
    return ok;
}

oj_set oj_oracle_following(const oj_oracle *oracle) {
    const oj_op *op = oracle->p->op;
    if (oracle->p->graph) return oj_chain_following_results(oracle->p->graph);
    oj_set following = {0};
    unsigned numbers = oj_following_results(op);
    for (int result = 0; result < oj_result_count(op); result++)
        if (numbers & OJ_BIT(reference_number(op, result))) oj_set_add(&following, result);
    return following;
}
