#include "reference/chain_step.h"

#include "base/parallel.h"
#include "reference/integer.h"

#include <stdatomic.h>

/* ---- To the chain's sink ---- */

static const oj_planes *kept_planes(const oj_sink *sink, int result) {
    return sink->kept && sink->kept[result].v ? &sink->kept[result] : NULL;
}

/* The judge allows for a rounding to the result's dtype, and for none to a narrower one before it. */
static void round_if_widened(const oj_tile *tile, oj_dtype held, oj_dtype dtype) {
    if (held == dtype) return;
    oj_holding holding = oj_holding_for(held, held);
    for (int64_t k = 0; k < tile->count; k++)
        oj_planes_set(&tile->planes, k, oj_held(&holding, oj_planes_at(&tile->planes, k)));
}

static void send_tile(const oj_sink *sink, int thread, int result, const oj_tile *tile) {
    const oj_planes *kept = kept_planes(sink, result);
    if (!kept) sink->tile(sink->context, thread, result, tile);
    for (int64_t k = 0; kept && k < tile->count; k++)
        oj_planes_set(kept, tile->first + k * tile->step, oj_planes_at(&tile->planes, k));
}

static void send_jump(const oj_sink *sink, int thread, int result, int64_t i, const oj_jump *jump) {
    const oj_planes *kept = kept_planes(sink, result);
    if (kept) oj_planes_set(kept, i, oj_jump_mark());
    sink->jump(sink->context, thread, result, i, jump);
}

typedef struct whole {
    const oj_intermediate *tensor;
    int result;
    const oj_sink *sink;
} whole;

static void deliver_range(void *context, int thread, int64_t begin, int64_t end) {
    const whole *w = context;
    oj_arena scratch = {0};
    oj_tile tile = {.step = 1, .planes = oj_planes_new(&scratch, OJ_TILE_LENGTH)};
    for (tile.first = begin; tile.first < end; tile.first += tile.count) {
        tile.count = oj_min(end - tile.first, OJ_TILE_LENGTH);
        for (int64_t k = 0; k < tile.count; k++)
            oj_planes_set(&tile.planes, k, oj_read(&w->tensor->balls, tile.first + k));
        round_if_widened(&tile, w->tensor->held, w->tensor->balls.desc.dtype);
        send_tile(w->sink, thread, w->result, &tile);
    }
    oj_arena_free(&scratch);
}

void oj_deliver(const oj_intermediate *tensor, int result, const oj_sink *sink) {
    int64_t count = oj_count(&tensor->balls.desc);
    oj_parallel_for(count, 4 * (double)count, deliver_range, &(whole){tensor, result, sink});
}

/* ---- From the step's reference ---- */

typedef struct receiver {
    const oj_step_call *call;
    const oj_sink *sink;
    oj_array stored;     /* while the result is tried as stored data */
    atomic_bool inexact; /* then: some element is not */
} receiver;

static bool holds(oj_ball ball, double value) {
    return oj_is_finite(ball) && fabs(value - ball.v) <= ball.r;
}

static oj_ball shown_at(const oj_array *shown, int64_t i) {
    return oj_is_narrow(shown->desc.dtype) ? oj_exact(oj_at(shown, i))
                                           : oj_exact_integer(oj_int_at(shown, i));
}

/* Zero times an infinite slope is NaN step by step, and 0 in a kernel that selects. A sum times such a slope
 * is infinite, and NaN in a kernel that multiplies first. */
static bool depends_on_grouping(const oj_step_call *call, int result, int64_t i, oj_ball gradient) {
    if (result < OJ_MAX_OUTPUTS || isfinite(gradient.v)) return false;
    if (isinf(gradient.v)) return call->upstream[0].planes.v;
    if (!oj_same_shape(oj_result_desc(&call->step->problem, result), &call->upstream[0].desc)) return false;
    return holds(oj_read(&call->upstream[0], i), 0);
}

static void receive_tile(void *context, int thread, int result, const oj_tile *tile) {
    const receiver *r = context;
    const oj_delivery *d = &r->call->deliveries[result];
    for (int64_t k = 0, i = tile->first; k < tile->count; k++, i += tile->step) {
        oj_ball ball = oj_planes_at(&tile->planes, k);
        if (depends_on_grouping(r->call, result, i, ball))
            oj_planes_set(&tile->planes, k, ball = oj_unspecified());
        if (d->shown && !oj_is_certain(ball) && holds(ball, oj_at(d->shown, i))) ball = shown_at(d->shown, i);
        if (d->tensor) oj_planes_set(&d->tensor->balls.planes, i, ball);
    }
    if (d->result < 0) return;
    round_if_widened(tile, d->held, oj_result_desc(&r->call->step->problem, result)->dtype);
    send_tile(r->sink, thread, d->result, tile);
}

static oj_ball hull_of(const oj_jump *jump) {
    if (jump->blurred.r > 0) return jump->blurred;
    oj_ball hull = jump->sides[0];
    for (int side = 1; side < jump->count; side++) hull = oj_hull(hull, jump->sides[side]);
    return hull;
}

/* Later steps get the side that the backend shows, or else all of them. */
static void receive_jump(void *context, int thread, int result, int64_t i, const oj_jump *jump) {
    const receiver *r = context;
    const oj_delivery *d = &r->call->deliveries[result];
    oj_ball ball = hull_of(jump);
    bool widened = d->held != oj_result_desc(&r->call->step->problem, result)->dtype;
    if (widened) {
        oj_arena scratch = {0};
        oj_tile one = {i, 1, 1, oj_planes_new(&scratch, 1)};
        oj_planes_set(&one.planes, 0, ball);
        receive_tile(context, thread, result, &one);
        oj_arena_free(&scratch);
        return;
    }
    for (int side = 0; d->shown && side < jump->count; side++)
        if (holds(jump->between ? ball : jump->sides[side], oj_at(d->shown, i))) ball = shown_at(d->shown, i);
    if (d->tensor) oj_planes_set(&d->tensor->balls.planes, i, ball);
    if (d->result >= 0) send_jump(r->sink, thread, d->result, i, jump);
}

static void store_tile(void *context, int thread, int result, const oj_tile *tile) {
    (void)thread;
    (void)result;
    receiver *r = context;
    for (int64_t k = 0, i = tile->first; k < tile->count; k++, i += tile->step) {
        oj_ball ball = oj_planes_at(&tile->planes, k);
        oj_store(r->stored.data, r->stored.desc.dtype, i, ball.v);
        if (ball.r != 0 || (oj_at(&r->stored, i) != ball.v && !isnan(ball.v))) r->inexact = true;
    }
}

static void store_jump(void *context, int thread, int result, int64_t i, const oj_jump *jump) {
    (void)thread;
    (void)result;
    (void)i;
    (void)jump;
    ((receiver *)context)->inexact = true;
}

static bool evaluate(receiver *r, oj_sink sink, oj_error *error) {
    const oj_step_call *call = r->call;
    oj_array got[OJ_MAX_RESULTS] = {0};
    for (int result = 0; result < OJ_MAX_OUTPUTS; result++)
        if (call->deliveries[result].shown) got[result] = *call->deliveries[result].shown;
    sink.context = r;
    sink.interruption = r->sink->interruption;
    sink.engine = r->sink->engine;
    sink.progress = r->sink->progress;
    oj_ref request = {&call->step->problem, &call->how, call->in, call->upstream, got, call->wanted, &sink};
    return oj_evaluate(&request, error);
}

/* A weight that is transposed or widened, or a mask, then takes a few bytes an element and no planes. */
static bool try_stored(receiver *r, oj_error *error) {
    const oj_delivery *d = &r->call->deliveries[0];
    oj_desc desc = r->call->step->problem.out[0];
    desc.dtype = d->held;
    *d->tensor = (oj_intermediate){.held = d->held};
    r->stored = oj_array_new(&d->tensor->memory, &desc);
    d->tensor->balls = oj_balls_of(&r->stored);
    return evaluate(r, (oj_sink){store_tile, store_jump}, error);
}

static bool run(receiver *r, oj_error *error) {
    const oj_step_call *call = r->call;
    if (call->likely_exact) {
        if (!try_stored(r, error)) return false;
        if (!r->inexact) return true;
        oj_intermediate_free(call->deliveries[0].tensor);
    }
    for (int result = 0; result < OJ_MAX_RESULTS; result++) {
        const oj_delivery *d = &call->deliveries[result];
        if (d->tensor) oj_intermediate_init(d->tensor, oj_result_desc(&call->step->problem, result), d->held);
    }
    return evaluate(r, (oj_sink){receive_tile, receive_jump}, error);
}

bool oj_run_step(oj_step_call *call, const oj_sink *sink, oj_error *error) {
    bool ok = run(&(receiver){call, sink}, error);
    oj_arena_free(&call->scratch);
    for (int result = 0; result < OJ_MAX_RESULTS && ok; result++)
        if (call->deliveries[result].tensor) oj_intermediate_tighten(call->deliveries[result].tensor);
    return ok;
}
