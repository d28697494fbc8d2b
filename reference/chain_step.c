#include "reference/chain_step.h"

#include "base/parallel.h"
#include "reference/vector_sweeps.h"

/* Of a tensor that goes to the sink on the GPU. */
enum { GPU_TILE_LENGTH = 1 << 24 };

/* ---- To the chain's sink ---- */

static const oj_planes *kept_planes(const oj_sink *sink, int result) {
    return sink->kept && sink->kept[result].v ? &sink->kept[result] : NULL;
}

static void send_tile(const oj_sink *sink, int thread, int result, const oj_tile *tile) {
    const oj_planes *kept = kept_planes(sink, result);
    if (!kept)
        sink->tile(sink->context, thread, result, tile);
    else
        oj_scatter_tile(kept, tile);
}

static void send_jump(const oj_sink *sink, int thread, int result, int64_t i, const oj_jump *jump) {
    const oj_planes *kept = kept_planes(sink, result);
    if (kept) oj_planes_set(kept, i, oj_jump_mark());
    sink->jump(sink->context, thread, result, i, jump);
}

static oj_receipt receipt_for(oj_dtype held, oj_dtype dtype, bool is_judged) {
    oj_receipt receipt = {.is_judged = is_judged, .is_widened = held != dtype};
    if (is_judged && receipt.is_widened) receipt.holding = oj_holding_for(held, held);
    return receipt;
}

typedef struct whole {
    const oj_balls *balls;
    oj_receipt receipt;
    int result;
    const oj_sink *sink;
} whole;

static void deliver_range(void *context, int thread, int64_t begin, int64_t end) {
    const whole *w = context;
    oj_arena scratch = {0};
    oj_tile tile = {.step = 1, .planes = oj_planes_new(&scratch, OJ_TILE_LENGTH)};
    for (tile.first = begin; tile.first < end; tile.first += tile.count) {
        tile.count = oj_min(end - tile.first, OJ_TILE_LENGTH);
        for (int64_t k = 0, i = tile.first; k < tile.count; k++, i++)
            oj_planes_set(&tile.planes, k, oj_receive(&w->receipt, i, oj_read(w->balls, i)));
        send_tile(w->sink, thread, w->result, &tile);
    }
    oj_arena_free(&scratch);
}

static void deliver_on_gpu(const whole *w, int64_t count) {
    oj_arena scratch = {0};
    oj_gpu_tile tile = {.planes = oj_planes_on(true, &scratch, oj_min(count, GPU_TILE_LENGTH))};
    for (; tile.first < count; tile.first += tile.count) {
        tile.count = oj_min(count - tile.first, GPU_TILE_LENGTH);
        oj_pick(true, tile.count, &(oj_pick_job){*w->balls, tile.planes, tile.first, 1});
        if (w->receipt.is_widened)
            oj_receive_tile(true, tile.count, &(oj_receive_tile_job){w->receipt, tile});
        w->sink->gpu_tile(w->sink->context, w->result, &tile);
    }
    oj_arena_free(&scratch);
}

void oj_deliver(const oj_intermediate *tensor, int result, const oj_sink *sink) {
    int64_t count = oj_count(&tensor->balls.desc);
    whole w = {&tensor->balls, receipt_for(tensor->held, tensor->balls.desc.dtype, true), result, sink};
    if (sink->gpu_tile)
        deliver_on_gpu(&w, count);
    else
        oj_parallel_for(count, 4 * (double)count, deliver_range, &w);
}

/* ---- From the step's reference ---- */

typedef struct receiver {
    oj_step_call *call;
    const oj_sink *sink;
    oj_receipt *receipts; /* by result */
    oj_array stored;      /* while the result is tried as stored data */
    bool *inexact;        /* then: some element is not. It lies beside the data. */
} receiver;

/* The tile may be an operand's own planes, so balls that change go into a copy. */
OJ_INNER_LOOP static void receive_tile(void *context, int thread, int result, const oj_tile *tile) {
    const receiver *r = context;
    const oj_receipt *receipt = &r->receipts[result];
    const int judged = r->call->deliveries[result].result;
    if (oj_receive_unchanged(receipt, tile)) {
        if (receipt->is_judged) send_tile(r->sink, thread, judged, tile);
        return;
    }
    double room[4 * OJ_TILE_LENGTH];
    oj_tile part = {.step = tile->step, .planes = oj_planes_over(room, OJ_TILE_LENGTH)};
    for (int64_t begin = 0; begin < tile->count; begin += part.count) {
        part.first = tile->first + begin * tile->step;
        part.count = oj_min(tile->count - begin, OJ_TILE_LENGTH);
        for (int64_t k = 0, i = part.first; k < part.count; k++, i += part.step)
            oj_planes_set(&part.planes, k, oj_receive(receipt, i, oj_planes_at(&tile->planes, begin + k)));
        if (receipt->is_judged) send_tile(r->sink, thread, judged, &part);
    }
}

static void receive_jump(void *context, int thread, int result, int64_t i, const oj_jump *jump) {
    const receiver *r = context;
    const int judged = r->call->deliveries[result].result;
    oj_ball ball = oj_receive_jump(&r->receipts[result], i, jump);
    if (judged >= 0 && oj_is_jump_mark(ball))
        send_jump(r->sink, thread, judged, i, jump);
    else if (judged >= 0)
        send_tile(r->sink, thread, judged, &(oj_tile){i, 1, 1, {&ball.v, &ball.r, &ball.s2, &ball.e}});
}

static void receive_gpu_tile(void *context, int result, const oj_gpu_tile *tile) {
    const receiver *r = context;
    const oj_receipt *receipt = &r->receipts[result];
    if (receipt->tensor.v || receipt->is_gradient || receipt->is_widened)
        oj_receive_tile(true, tile->count, &(oj_receive_tile_job){*receipt, *tile});
    if (receipt->is_judged) r->sink->gpu_tile(r->sink->context, r->call->deliveries[result].result, tile);
}

/* Makes room for the result on the GPU or on the host, where `upstream` lies. */
static void expect(const receiver *r, int result, bool on_gpu, const oj_balls *upstream) {
    const oj_delivery *d = &r->call->deliveries[result];
    const oj_desc *desc = oj_result_desc(&r->call->step->problem, result);
    oj_receipt *receipt = &r->receipts[result];
    *receipt = receipt_for(d->held, desc->dtype, d->result >= 0);
    receipt->is_gradient = result >= OJ_MAX_OUTPUTS;
    receipt->has_shape_of_upstream = oj_same_shape(desc, &upstream->desc);
    receipt->upstream = *upstream;
    if (d->shown) receipt->shown = *d->shown;
    if (d->shown && d->shown->on_gpu && !on_gpu)
        receipt->shown.data = oj_copy_on(false, &r->call->scratch, d->shown->data, oj_bytes(&d->shown->desc));
    if (!d->tensor) return;
    oj_intermediate_init(d->tensor, desc, d->held, on_gpu);
    receipt->tensor = d->tensor->balls.planes;
}

static void receive_on_host(void *context, int result, const oj_balls *upstream) {
    const receiver *r = context;
    const oj_delivery *d = &r->call->deliveries[result];
    if (d->tensor) oj_intermediate_free(d->tensor);
    expect(r, result, false, upstream);
    if (d->result >= 0) r->sink->before_host(r->sink->context, d->result, upstream);
}

static void store_tile(void *context, int thread, int result, const oj_tile *tile) {
    (void)thread;
    (void)result;
    const receiver *r = context;
    if (!oj_store_all_exactly(&r->stored, tile)) __atomic_store_n(r->inexact, true, __ATOMIC_RELAXED);
}

static void store_jump(void *context, int thread, int result, int64_t i, const oj_jump *jump) {
    (void)thread;
    (void)result;
    (void)i;
    (void)jump;
    __atomic_store_n(((receiver *)context)->inexact, true, __ATOMIC_RELAXED);
}

static void store_gpu_tile(void *context, int result, const oj_gpu_tile *tile) {
    (void)result;
    const receiver *r = context;
    oj_store_tile(true, tile->count, &(oj_store_tile_job){r->stored, *tile, r->inexact});
}

static void expect_stored(receiver *r, bool on_gpu) {
    const oj_delivery *d = &r->call->deliveries[0];
    *d->tensor = (oj_intermediate){.held = d->held};
    r->stored = (oj_array){r->call->step->problem.out[0], .on_gpu = on_gpu};
    r->stored.desc.dtype = d->held;
    r->stored.data = oj_room_on(on_gpu, &d->tensor->memory, oj_bytes(&r->stored.desc));
    r->inexact = oj_zeros_on(on_gpu, &r->call->scratch, sizeof(bool));
    d->tensor->balls = oj_balls_of(&r->stored);
}

static void store_on_host(void *context, int result, const oj_balls *upstream) {
    (void)upstream;
    receiver *r = context;
    oj_intermediate_free(r->call->deliveries[result].tensor);
    expect_stored(r, false);
}

static bool evaluate(receiver *r, oj_sink sink, oj_error *error) {
    const oj_step_call *call = r->call;
    oj_array got[OJ_MAX_RESULTS] = {0};
    for (int result = 0; result < OJ_MAX_OUTPUTS; result++)
        if (call->deliveries[result].shown) got[result] = *call->deliveries[result].shown;
    sink.context = r;
    sink.means = r->sink->means;
    if (!r->sink->gpu_tile) sink.gpu_tile = NULL;
    oj_ref request = {&call->step->problem, &call->how, call->in, call->upstream, got, call->wanted, &sink};
    return oj_evaluate(&request, error);
}

static bool run(receiver *r, oj_error *error) {
    oj_step_call *call = r->call;
    const bool on_gpu = r->sink->gpu_tile;
    /* A weight that is transposed or widened, or a mask, then takes a few bytes an element and no planes. */
    if (call->likely_exact) {
        expect_stored(r, on_gpu);
        if (!evaluate(
                r,
                (oj_sink){store_tile, store_jump, .gpu_tile = store_gpu_tile, .before_host = store_on_host},
                error))
            return false;
        if (r->stored.on_gpu) r->inexact = oj_copy_on(false, &call->scratch, r->inexact, sizeof(bool));
        if (!*r->inexact) return true;
        oj_intermediate_free(call->deliveries[0].tensor);
    }
    for (int result = 0; result < OJ_MAX_RESULTS; result++)
        if (call->wanted & OJ_BIT(result)) expect(r, result, on_gpu, call->upstream);
    return evaluate(
        r,
        (oj_sink){receive_tile, receive_jump, .gpu_tile = receive_gpu_tile, .before_host = receive_on_host},
        error);
}

bool oj_run_step(oj_step_call *call, const oj_sink *sink, oj_error *error) {
    oj_receipt receipts[OJ_MAX_RESULTS];
    bool ok = run(&(receiver){call, sink, receipts}, error);
    oj_arena_free(&call->scratch);
    for (int result = 0; result < OJ_MAX_RESULTS && ok; result++) {
        oj_intermediate *tensor = call->deliveries[result].tensor;
        if (tensor && sink->gpu_tile) oj_intermediate_upload(tensor);
        if (tensor) oj_intermediate_tighten(tensor);
    }
    return ok;
}
