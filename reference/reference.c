#include "reference/reference.h"

#include "base/parallel.h"
#include "families.h"

#include <inttypes.h>
#include <stdatomic.h>

#define DECLARE(family) extern const oj_reference oj_references_##family[];
OJ_FAMILIES(DECLARE)

#define LIST(family) oj_references_##family,
static const oj_reference *const families[] = {OJ_FAMILIES(LIST) NULL};

/* A ball operation costs about as much as this many plain ones. */
static const double BALL_COST = 8;

/* A pass looks for an interruption after about so much work, but no more often than this in all. */
static const double FLOPS_AT_ONCE = 0x1p24, MOST_RUNS = 256;

static const oj_pass *passes_of(const oj_op *op) {
    static const oj_pass none = {0};
    for (const oj_reference *const *family = families; *family; family++)
        for (const oj_reference *reference = *family; reference->op; reference++)
            if (*reference->op == *op->name && strcmp(reference->op, op->name) == 0) return reference->passes;
    return &none;
}

static void pass_tile_on(oj_ref *ref, int result) {
    oj_tile *tile = &ref->outlets[result].tile;
    if (tile->count > 0) ref->sink->tile(ref->sink->context, ref->thread, result, tile);
    tile->count = 0;
}

void oj_put_in_tile(oj_ref *ref, int result, int64_t i, oj_ball ball) {
    oj_tile *tile = &ref->outlets[result].tile;
    if (tile->count == 1) tile->step = i - tile->first;
    if (tile->count == OJ_TILE_LENGTH || i != tile->first + tile->count * tile->step)
        pass_tile_on(ref, result);
    if (tile->count == 0) tile->first = i;
    oj_planes_set(&tile->planes, tile->count++, ball);
}

void oj_put_jump(oj_ref *ref, int result, int64_t i, const oj_jump *jump) {
    if (!oj_wants(ref, result)) return;
    oj_ball widest;
    if (!oj_is_jump(jump, &widest)) {
        oj_put(ref, result, i, widest);
        return;
    }
    oj_outlet *outlet = &ref->outlets[result];
    outlet->put++;
    if (outlet->kept) oj_planes_set(&outlet->tile.planes, i, oj_jump_mark());
    ref->sink->jump(ref->sink->context, ref->thread, result, i, jump);
}

void oj_put_any(oj_ref *ref, int result, int64_t i, const oj_ball *sides, int count) {
    oj_put_jump(ref, result, i, &(oj_jump){sides, count, false});
}

void oj_put_between(oj_ref *ref, int result, int64_t i, oj_ball a, oj_ball b) {
    oj_put_jump(ref, result, i, &(oj_jump){(oj_ball[]){a, b}, 2, true});
}

unsigned oj_following_results(const oj_op *op) {
    unsigned results = 0;
    for (const oj_pass *pass = passes_of(op); pass->results; pass++)
        if (pass->follows) results |= pass->results;
    return results;
}

typedef struct pass_run {
    oj_ref ref;
    const oj_pass *pass;
    atomic_llong *put_count;
    int64_t slices, slices_at_once;
    atomic_llong done;
    double started;
} pass_run;

static oj_outlet outlet_for(const oj_ref *ref, int result) {
    const oj_planes *kept = ref->sink->kept;
    if (kept && kept[result].v) return (oj_outlet){.kept = true, .tile.planes = kept[result]};
    return (oj_outlet){.tile = {.step = 1, .planes = oj_planes_new(ref->scratch, OJ_TILE_LENGTH)}};
}

static void eval_slices(const pass_run *run, int thread, int64_t begin, int64_t end) {
    oj_arena scratch = {0};
    oj_ref ref = run->ref;
    ref.scratch = &scratch;
    ref.thread = thread;
    for (int result = 0; result < OJ_MAX_RESULTS; result++)
        if (oj_wants(&ref, result)) ref.outlets[result] = outlet_for(&ref, result);
    run->pass->eval(&ref, begin, end);
    for (int result = 0; result < OJ_MAX_RESULTS; result++) {
        if (!oj_wants(&ref, result)) continue;
        pass_tile_on(&ref, result);
        atomic_fetch_add(&run->put_count[result], ref.outlets[result].put);
    }
    oj_arena_free(&scratch);
}

static void show_progress(const pass_run *run, int64_t done) {
    if (run->slices_at_once < run->slices && run->ref.sink->means.progress)
        run->ref.sink->means.progress(run->ref.p, run->ref.wanted & OJ_BACKWARD_RESULTS,
                                      (double)done / (double)run->slices, oj_seconds() - run->started);
}

static void eval_range(void *context, int thread, int64_t begin, int64_t end) {
    pass_run *run = context;
    for (int64_t next; begin < end && !oj_is_interrupted(run->ref.sink); begin = next) {
        next = oj_min(begin + run->slices_at_once, end);
        eval_slices(run, thread, begin, next);
        show_progress(run, atomic_fetch_add(&run->done, next - begin) + next - begin);
    }
}

static unsigned with_elements(const oj_problem *p, unsigned results) {
    for (int result = 0; result < OJ_MAX_RESULTS; result++)
        if (oj_count(oj_result_desc(p, result)) == 0) results &= ~OJ_BIT(result);
    return results;
}

static bool is_whole(const oj_problem *p, int result, int64_t put, oj_error *error) {
    int64_t count = oj_count(oj_result_desc(p, result));
    return put == count ||
           oj_fail(error, "the reference of %s gave %" PRId64 " of the %" PRId64 " elements of result %d",
                   p->op->name, put, count, result);
}

static bool evaluate_on_host(const oj_ref *request, oj_error *error) {
    const oj_problem *p = request->p;
    const unsigned wanted = request->wanted;
    const int64_t *only = request->sink->means.only;
    atomic_llong put_count[OJ_MAX_RESULTS] = {0};
    for (const oj_pass *pass = passes_of(p->op); pass->results; pass++) {
        if (!(pass->results & wanted) || (only && !pass->slice_of)) continue;
        oj_arena shared = {0};
        int64_t slices = pass->slices(p), runs = (int64_t)fmin(oj_flops(p) / FLOPS_AT_ONCE + 1, MOST_RUNS);
        pass_run run = {
            *request, pass, put_count, slices, oj_ceil_div(slices, runs), 0, runs > 1 ? oj_seconds() : 0};
        run.ref.wanted = pass->results & wanted;
        run.ref.scratch = &shared;
        if (!pass->follows) run.ref.got = NULL;
        if (pass->prepare) run.ref.shared = pass->prepare(&run.ref);
        if (only)
            eval_slices(&run, 0, pass->slice_of(&run.ref, *only), pass->slice_of(&run.ref, *only) + 1);
        else
            oj_parallel_for(slices, BALL_COST * oj_flops(p), eval_range, &run);
        oj_arena_free(&shared);
        if (oj_is_interrupted(request->sink)) return oj_fail(error, "interrupted");
    }
    for (int result = 0; result < OJ_MAX_RESULTS && !only; result++)
        if ((wanted & OJ_BIT(result)) && !is_whole(p, result, put_count[result], error)) return false;
    return true;
}

/* What the engine has left, from copies of the operands. */
static bool evaluate_on_copies(oj_ref ref, oj_arena *arena, oj_error *error) {
    oj_balls in[OJ_MAX_INPUTS], upstream[OJ_MAX_OUTPUTS] = {0};
    oj_array got[OJ_MAX_RESULTS] = {0};
    for (int i = 0; i < OJ_MAX_INPUTS; i++) in[i] = oj_balls_on(false, arena, &ref.in[i]);
    for (int i = 0; i < OJ_MAX_OUTPUTS && (ref.wanted & OJ_BACKWARD_RESULTS); i++)
        upstream[i] = oj_balls_on(false, arena, &ref.upstream[i]);
    for (int i = 0; i < OJ_MAX_RESULTS && ref.got && (ref.wanted & oj_following_results(ref.p->op)); i++) {
        got[i] = ref.got[i];
        if (!oj_array_move(&got[i], false, arena, error)) return false;
    }
    for (int result = 0; result < OJ_MAX_RESULTS; result++)
        if (oj_wants(&ref, result)) ref.sink->before_host(ref.sink->context, result, upstream);
    if (OJ_ENGINE(oj_engine_has_failed)()) return oj_fail(error, "the CUDA engine has failed");
    return evaluate_on_host(&(oj_ref){ref.p, ref.how, in, upstream, got, ref.wanted, ref.sink}, error);
}

static bool evaluate_on_gpu(oj_ref ref, oj_error *error) {
    const unsigned wanted = ref.wanted, done = OJ_ENGINE(oj_engine_evaluate)(&ref);
    if (OJ_ENGINE(oj_engine_has_failed)()) return oj_fail(error, "the CUDA engine has failed");
    if (oj_is_interrupted(ref.sink)) return oj_fail(error, "interrupted");
    for (int result = 0; result < OJ_MAX_RESULTS; result++)
        if ((done & OJ_BIT(result)) && !is_whole(ref.p, result, ref.outlets[result].put, error)) return false;
    if (done) ref.sink->means.engine->used = "cuda";
    ref.wanted = wanted & ~done;
    oj_arena arena = {0};
    bool ok = !ref.wanted || evaluate_on_copies(ref, &arena, error);
    oj_arena_free(&arena);
    return ok;
}

bool oj_evaluate(const oj_ref *request, oj_error *error) {
    oj_ref ref = *request;
    ref.wanted = with_elements(ref.p, ref.wanted);
    return ref.sink->gpu_tile ? evaluate_on_gpu(ref, error) : evaluate_on_host(&ref, error);
}
