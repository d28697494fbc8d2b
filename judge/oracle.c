#include "judge/oracle.h"

#include "base/parallel.h"

#include <pthread.h>

static const size_t MOST_KEPT_BYTES = (size_t)512 << 20;

/* Comparing an element with its ball costs about this many operations. */
static const double COMPARISON_COST = 2;

typedef struct kept_jump {
    struct kept_jump *next;
    int64_t i;
    oj_jump jump;
} kept_jump;

typedef struct oj_kept_balls {
    struct oj_kept_balls *next;
    unsigned arithmetic, results;
    oj_planes balls[OJ_MAX_RESULTS];
    kept_jump *jumps[OJ_MAX_RESULTS];
    oj_arena *arena;
    pthread_mutex_t lock; /* of the jumps and the arena, while the reference runs */
} oj_kept_balls;

unsigned oj_phase_results(const oj_problem *p, oj_phase phase, unsigned grads) {
    if (phase == OJ_BACKWARD) return grads << OJ_MAX_OUTPUTS;
    unsigned results = 0;
    for (int i = 0; i < OJ_MAX_OUTPUTS; i++) results |= p->out[i].present ? OJ_BIT(i) : 0;
    return results;
}

const char *oj_result_name(oj_arena *arena, const oj_op *op, int result) {
    if (result < OJ_MAX_OUTPUTS) return op->outputs[result].name;
    return oj_format(arena, "grad.%s", op->inputs[result - OJ_MAX_OUTPUTS].name);
}

static bool evaluate(const oj_oracle *oracle, const oj_answers *answers, bool worst, const oj_sink *sink,
                     oj_error *error) {
    oj_rounding rounding = oj_rounding_for(oracle->p->dtype, answers->arithmetic, worst, oracle->integers);
    oj_balls in[OJ_MAX_INPUTS], upstream[OJ_MAX_OUTPUTS] = {oj_balls_of(&oracle->upstream)};
    for (int i = 0; i < OJ_MAX_INPUTS; i++) in[i] = oj_balls_of(&oracle->in[i]);
    for (int i = 1; i < OJ_MAX_OUTPUTS; i++) upstream[i].desc = oracle->p->out[i];
    oj_ref request = {oracle->p, &rounding, in, upstream, answers->got, answers->results, sink};
    return oj_evaluate(&request, error);
}

static void keep_jump(void *context, int thread, int result, int64_t i, const oj_jump *jump) {
    (void)thread;
    oj_kept_balls *kept = context;
    pthread_mutex_lock(&kept->lock);
    kept_jump *copy = OJ_NEW(kept->arena, kept_jump, 1);
    oj_ball *sides = OJ_NEW(kept->arena, oj_ball, jump->count);
    memcpy(sides, jump->sides, sizeof *sides * (size_t)jump->count);
    *copy = (kept_jump){kept->jumps[result], i, {sides, jump->count, jump->between}};
    kept->jumps[result] = copy;
    pthread_mutex_unlock(&kept->lock);
}

static oj_kept_balls *kept_for(oj_oracle *oracle, unsigned arithmetic) {
    oj_kept_balls *kept = oracle->kept;
    while (kept && kept->arithmetic != arithmetic) kept = kept->next;
    if (kept) return kept;
    kept = OJ_NEW(oracle->arena, oj_kept_balls, 1);
    *kept = (oj_kept_balls){.next = oracle->kept,
                            .arithmetic = arithmetic,
                            .arena = oracle->arena,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    return oracle->kept = kept;
}

/* A phase's results are computed together, since they share most of their work. */
static bool keep_phase(oj_oracle *oracle, oj_kept_balls *kept, oj_phase phase, oj_error *error) {
    unsigned missing = oj_phase_results(oracle->p, phase, oracle->grads) & ~kept->results;
    if (missing) missing &= ~oj_following_results(oracle->p->op);
    size_t total = 0;
    for (int result = 0; result < OJ_MAX_RESULTS; result++)
        if (missing & OJ_BIT(result))
            total += sizeof(oj_ball) * (size_t)oj_count(oj_result_desc(oracle->p, result));
    if (!missing || oracle->kept_bytes + total > MOST_KEPT_BYTES) return true;

    oj_sink sink = {
        .jump = keep_jump, .context = kept, .kept = kept->balls, .interruption = oracle->interruption};
    for (int result = 0; result < OJ_MAX_RESULTS; result++)
        if (missing & OJ_BIT(result))
            kept->balls[result] = oj_planes_new(oracle->arena, oj_count(oj_result_desc(oracle->p, result)));
    oracle->kept_bytes += total;
    kept->results |= missing;
    return evaluate(oracle, &(oj_answers){.results = missing, .arithmetic = kept->arithmetic}, false, &sink,
                    error);
}

bool oj_oracle_prepare(oj_oracle *oracle, unsigned arithmetic, oj_error *error) {
    if (!oracle->arena) return true;
    oj_kept_balls *kept = kept_for(oracle, arithmetic);
    return keep_phase(oracle, kept, OJ_FORWARD, error) && keep_phase(oracle, kept, OJ_BACKWARD, error);
}

typedef struct replay {
    const oj_sink *visitor;
    const oj_planes *balls;
    int result;
} replay;

static void replay_range(void *context, int thread, int64_t begin, int64_t end) {
    const replay *r = context;
    r->visitor->tile(r->visitor->context, thread, r->result,
                     &(oj_tile){begin, 1, end - begin, oj_planes_from(r->balls, begin)});
}

static void visit_kept(const oj_oracle *oracle, const oj_kept_balls *kept, int result,
                       const oj_sink *visitor) {
    int64_t count = oj_count(oj_result_desc(oracle->p, result));
    oj_parallel_for(count, COMPARISON_COST * (double)count, replay_range,
                    &(replay){visitor, &kept->balls[result], result});
    for (const kept_jump *j = kept->jumps[result]; j; j = j->next)
        visitor->jump(visitor->context, 0, result, j->i, &j->jump);
}

bool oj_oracle_visit(oj_oracle *oracle, const oj_answers *answers, bool worst, const oj_sink *visitor,
                     oj_error *error) {
    oj_answers rest = *answers;
    if (oracle->arena && !worst) {
        oj_kept_balls *kept = kept_for(oracle, answers->arithmetic);
        if ((rest.results & OJ_FORWARD_RESULTS) && !keep_phase(oracle, kept, OJ_FORWARD, error)) return false;
        if ((rest.results & OJ_BACKWARD_RESULTS) && !keep_phase(oracle, kept, OJ_BACKWARD, error))
            return false;
        for (int result = 0; result < OJ_MAX_RESULTS; result++)
            if (rest.results & kept->results & OJ_BIT(result)) visit_kept(oracle, kept, result, visitor);
        rest.results &= ~kept->results;
    }
    oj_sink sink = *visitor;
    sink.interruption = oracle->interruption;
    return !rest.results || evaluate(oracle, &rest, worst, &sink, error);
}
