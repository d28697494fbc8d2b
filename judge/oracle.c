#include "judge/oracle.h"

#include "base/parallel.h"
#include "base/rescue.h"
#include "judge/evaluate.h"

#include <pthread.h>

static const size_t MOST_KEPT_BYTES = (size_t)512 << 20;

/* The scalar reference takes about as long for this as OpenBLAS does to load. */
static const double LEAST_FLOPS_FOR_ENGINE = 0x1p24;

/* Comparing an element with its ball costs about this many operations. */
static const double COMPARISON_COST = 2;

typedef struct kept_jump {
    struct kept_jump *next;
    int64_t i;
    oj_jump jump;
} kept_jump;

typedef struct oj_kept_balls {
    struct oj_kept_balls *next;
    unsigned arithmetic;
    oj_set results;
    oj_planes *balls; /* by result, as are the jumps */
    kept_jump **jumps;
    oj_arena *arena;
    pthread_mutex_t lock; /* of the jumps and the arena, while the reference runs */
} oj_kept_balls;

oj_oracle oj_oracle_new(oj_arena *arena, const oj_problem *p, const oj_set *grads) {
    oj_engine_use *engine = OJ_NEW(arena, oj_engine_use, 1);
    engine->least_flops = LEAST_FLOPS_FOR_ENGINE;
    return (oj_oracle){p, OJ_NEW(arena, oj_array, p->op->input_count),
                       OJ_NEW(arena, oj_array, p->op->output_count), *grads, .means.engine = engine};
}

oj_oracle oj_oracle_derive(oj_arena *arena, const oj_oracle *oracle) {
    const oj_op *op = oracle->p->op;
    oj_oracle derived = *oracle;
    derived.in = oj_duplicate(arena, oracle->in, sizeof(oj_array) * (size_t)op->input_count);
    derived.upstream = oj_duplicate(arena, oracle->upstream, sizeof(oj_array) * (size_t)op->output_count);
    derived.kept = NULL;
    derived.kept_bytes = 0;
    return derived;
}

static void keep_jump(void *context, int thread, int result, int64_t i, const oj_jump *jump) {
    (void)thread;
    oj_kept_balls *kept = context;
    oj_lock(&kept->lock);
    kept_jump *copy = OJ_NEW(kept->arena, kept_jump, 1);
    oj_ball *sides = oj_duplicate(kept->arena, jump->sides, sizeof *sides * (size_t)jump->count);
    *copy = (kept_jump){kept->jumps[result], i, {sides, jump->count, jump->between}};
    kept->jumps[result] = copy;
    oj_unlock(&kept->lock);
}

static oj_kept_balls *kept_for(oj_oracle *oracle, unsigned arithmetic) {
    oj_kept_balls *kept = oracle->kept;
    while (kept && kept->arithmetic != arithmetic) kept = kept->next;
    if (kept) return kept;
    kept = OJ_NEW(oracle->arena, oj_kept_balls, 1);
    *kept = (oj_kept_balls){.next = oracle->kept,
                            .arithmetic = arithmetic,
                            .balls = OJ_NEW(oracle->arena, oj_planes, oj_result_count(oracle->p->op)),
                            .jumps = OJ_NEW(oracle->arena, kept_jump *, oj_result_count(oracle->p->op)),
                            .arena = oracle->arena,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    return oracle->kept = kept;
}

/* A phase's results are computed together, since they share most of their work. */
static bool keep_phase(oj_oracle *oracle, oj_kept_balls *kept, oj_phase phase, oj_error *error) {
    oj_answers missing = {.results = oj_phase_results(oracle->p, phase, &oracle->grads),
                          .arithmetic = kept->arithmetic};
    oj_set_subtract(&missing.results, &kept->results);
    if (!oj_set_any(&missing.results)) return true;
    oj_set following = oj_oracle_following(oracle);
    oj_set_subtract(&missing.results, &following);
    size_t total = 0;
    OJ_FOR_EACH(result, &missing.results)
    total += sizeof(oj_ball) * (size_t)oj_count(oj_judged_desc(oracle->p, result));
    if (!oj_set_any(&missing.results) || oracle->kept_bytes + total > MOST_KEPT_BYTES) return true;

    oj_sink sink = {NULL, keep_jump, kept, kept->balls, oracle->means};
    OJ_FOR_EACH(result, &missing.results)
    kept->balls[result] = oj_planes_new(oracle->arena, oj_count(oj_judged_desc(oracle->p, result)));
    oracle->kept_bytes += total;
    oj_set_unite(&kept->results, &missing.results);
    return oj_evaluate_answers(oracle, &missing, false, &sink, error);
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
    int64_t count = oj_count(oj_judged_desc(oracle->p, result));
    oj_parallel_for(count, COMPARISON_COST * (double)count, replay_range,
                    &(replay){visitor, &kept->balls[result], result});
    for (const kept_jump *j = kept->jumps[result]; j; j = j->next)
        visitor->jump(visitor->context, 0, result, j->i, &j->jump);
}

static void pass_tile(void *visitor, int thread, int result, const oj_tile *tile) {
    const oj_sink *sink = visitor;
    sink->tile(sink->context, thread, result, tile);
}

static void pass_jump(void *visitor, int thread, int result, int64_t i, const oj_jump *jump) {
    const oj_sink *sink = visitor;
    sink->jump(sink->context, thread, result, i, jump);
}

static void pass_gpu_tile(void *visitor, int result, const oj_gpu_tile *tile) {
    oj_pass_to_host(visitor, result, tile);
}

static void expect_nothing(void *visitor, int result, const oj_balls *upstream) {
    (void)visitor;
    (void)result;
    (void)upstream;
}

bool oj_oracle_visit(oj_oracle *oracle, const oj_answers *answers, bool worst, const oj_sink *visitor,
                     oj_error *error) {
    oj_answers rest = *answers;
    oj_kept_balls *kept = oracle->arena && !worst ? kept_for(oracle, answers->arithmetic) : NULL;
    bool asked[2] = {false, false}; /* by phase */
    OJ_FOR_EACH(result, &answers->results) {
        oj_phase phase = oj_phase_of(oracle->p->op, result);
        if (kept && !asked[phase] && !keep_phase(oracle, kept, phase, error)) return false;
        asked[phase] = true;
        if (!kept || !oj_set_has(&kept->results, result)) continue;
        visit_kept(oracle, kept, result, visitor);
        oj_set_remove(&rest.results, result);
    }
    oj_sink sink = *visitor;
    if (oracle->on_gpu && !sink.gpu_tile)
        sink = (oj_sink){pass_tile, pass_jump, (void *)visitor, .gpu_tile = pass_gpu_tile,
                         .before_host = expect_nothing};
    if (!oracle->on_gpu) sink.gpu_tile = NULL;
    sink.means = oracle->means;
    return !oj_set_any(&rest.results) || oj_evaluate_answers(oracle, &rest, worst, &sink, error);
}
