#include "reference/chain_blocks.h"

#include "base/parallel.h"
#include "ops/logic.h"
#include "ops/unary.h"

#include <stdatomic.h>

/* Four tensors of so many balls fill a core's cache of 1 MiB. */
enum { MOST_IN_BLOCK = 8192, FEWEST_IN_ALL = 8 * MOST_IN_BLOCK };

/* In plain operations, for each element of each step. */
static const double STEP_COST = 16;

#define NAME(op) op
static const char *const POINTWISE[] = {"add",
                                        "sub",
                                        "mul",
                                        "div",
                                        "pow",
                                        "maximum",
                                        "minimum",
                                        "where",
                                        "cast",
                                        "bitcast",
                                        "stop_gradient",
                                        OJ_EACH_UNARY(NAME),
                                        OJ_EACH_LOGIC(NAME)};

bool oj_is_pointwise(const oj_op *op) {
    for (int i = 0; i < OJ_LENGTH(POINTWISE); i++)
        if (strcmp(op->name, POINTWISE[i]) == 0) return true;
    return false;
}

/* `axis` is one of `whole`. */
static int64_t size_along(const oj_desc *x, const oj_desc *whole, int axis) {
    const int own = axis - (whole->rank - x->rank);
    return own < 0 ? 1 : x->shape[own];
}

static bool broadcasts(const oj_desc *x, const oj_desc *whole) {
    bool fits = x->rank <= whole->rank && !oj_is_packed(x->dtype);
    for (int axis = 0; fits && axis < whole->rank; axis++)
        fits = size_along(x, whole, axis) == 1 || size_along(x, whole, axis) == whole->shape[axis];
    return fits;
}

/* Whether blocks have different parts of x. */
static bool is_cut(const oj_blocking *b, const oj_desc *x) {
    bool cut = false;
    for (int axis = 0; axis <= b->axis; axis++) cut |= size_along(x, &b->whole, axis) > 1;
    return cut;
}

/* A tensor that is computed and then repeated must stay whole, since the rules ask how many values it has. */
static bool takes_blocks(const oj_blocking *b, const oj_problem *p) {
    bool cut = false;
    for (int i = 0; i < p->op->input_count + p->op->output_count; i++) {
        const oj_desc *x = i < p->op->input_count ? &p->in[i] : &p->out[i - p->op->input_count];
        if (x->present && !broadcasts(x, &b->whole)) return false;
        cut |= x->present && is_cut(b, x);
    }
    return !cut || (oj_is_pointwise(p->op) && oj_count(p->out) == oj_count(&b->whole));
}

static int64_t elements_of_result(const oj_chain_request *request, int result) {
    const oj_graph *graph = request->graph;
    if (result >= graph->result_count) return oj_count(&request->in[result - graph->result_count].desc);
    for (const oj_step *step = graph->steps; step < graph->steps + graph->step_count; step++)
        if (step->out[0] == graph->results[result]) return oj_count(step->problem.out);
    return 0;
}

bool oj_find_blocking(const oj_chain_request *request, oj_blocking *b) {
    const oj_graph *graph = request->graph;
    *b = (oj_blocking){0};
    for (int s = 0; s < graph->step_count; s++)
        if (oj_count(graph->steps[s].problem.out) > oj_count(&b->whole))
            b->whole = graph->steps[s].problem.out[0];
    if (request->sink->gpu_tile || oj_count(&b->whole) < FEWEST_IN_ALL) return false;
    while (oj_span(&b->whole, b->axis + 1, b->whole.rank) > MOST_IN_BLOCK) b->axis++;
    b->ranges =
        oj_ceil_div(b->whole.shape[b->axis], MOST_IN_BLOCK / oj_span(&b->whole, b->axis + 1, b->whole.rank));
    for (int s = 0; s < graph->step_count; s++)
        if (!takes_blocks(b, &graph->steps[s].problem)) return false;
    for (int i = 0; i < graph->input_count; i++)
        if (request->in[i].desc.present && !broadcasts(&request->in[i].desc, &b->whole)) return false;
    OJ_FOR_EACH(result, &request->wanted)
    if (elements_of_result(request, result) != oj_count(&b->whole)) return false;
    return true;
}

/* ---- One block ---- */

typedef struct block {
    const oj_blocking *blocking;
    int64_t index[OJ_MAX_RANK], length, first;
    const oj_sink *sink;
    int thread;
} block;

static oj_desc desc_in(const block *b, oj_desc x) {
    const int missing = b->blocking->whole.rank - x.rank;
    for (int axis = missing; x.present && axis <= b->blocking->axis; axis++)
        if (x.shape[axis - missing] > 1) x.shape[axis - missing] = axis < b->blocking->axis ? 1 : b->length;
    return x;
}

static int64_t first_in(const block *b, const oj_desc *x) {
    const oj_desc *whole = &b->blocking->whole;
    int64_t first = 0;
    for (int axis = 0; axis < whole->rank; axis++)
        if (size_along(x, whole, axis) > 1) first = first * whole->shape[axis] + b->index[axis];
    return first;
}

static void *data_in(const block *b, const oj_desc *x, const void *data) {
    return data ? (char *)data + first_in(b, x) * (int64_t)oj_dtypes[x->dtype].bytes : NULL;
}

static oj_balls *balls_in(const block *b, oj_arena *arena, const oj_balls *all, int count) {
    oj_balls *parts = OJ_NEW(arena, oj_balls, count);
    for (const oj_balls *x = all; x < all + count; x++) {
        parts[x - all] = (oj_balls){desc_in(b, x->desc), data_in(b, &x->desc, x->data)};
        if (x->planes.v) parts[x - all].planes = oj_planes_from(&x->planes, first_in(b, &x->desc));
    }
    return parts;
}

static oj_graph graph_in(const block *b, oj_arena *arena, oj_graph graph) {
    oj_step *steps = oj_duplicate(arena, graph.steps, (size_t)graph.step_count * sizeof *steps);
    for (oj_step *step = steps; step < steps + graph.step_count; step++) {
        oj_problem *p = &step->problem;
        *p = oj_problem_copy(arena, p);
        for (int i = 0; i < p->op->input_count; i++) p->in[i] = desc_in(b, p->in[i]);
        for (int i = 0; i < p->op->output_count; i++) p->out[i] = desc_in(b, p->out[i]);
    }
    graph.steps = steps;
    return graph;
}

static void pass_tile(void *context, int thread, int result, const oj_tile *tile) {
    (void)thread;
    const block *b = context;
    b->sink->tile(b->sink->context, b->thread, result,
                  &(oj_tile){b->first + tile->first, tile->step, tile->count, tile->planes});
}

static void pass_jump(void *context, int thread, int result, int64_t i, const oj_jump *jump) {
    (void)thread;
    const block *b = context;
    b->sink->jump(b->sink->context, b->thread, result, b->first + i, jump);
}

static bool evaluate(block *b, oj_chain_request request, oj_arena *arena, oj_error *error) {
    const oj_graph graph = graph_in(b, arena, *request.graph);
    const int results = graph.result_count + graph.input_count;
    oj_array *got = OJ_NEW(arena, oj_array, results);
    oj_planes *kept = OJ_NEW(arena, oj_planes, results);
    for (int i = 0; i < results; i++) {
        const oj_array *own = request.got && request.got[i].data ? &request.got[i] : NULL;
        if (own) got[i] = (oj_array){desc_in(b, own->desc), data_in(b, &own->desc, own->data)};
        if (oj_set_has(&request.wanted, i) && b->sink->kept && b->sink->kept[i].v)
            kept[i] = oj_planes_from(&b->sink->kept[i], b->first);
    }
    const oj_sink sink = {
        pass_tile, pass_jump, b, kept, {b->sink->means.interruption, b->sink->means.engine}};
    request.graph = &graph;
    request.in = balls_in(b, arena, request.in, graph.input_count);
    if (request.upstream) request.upstream = balls_in(b, arena, request.upstream, graph.result_count);
    request.got = got;
    request.sink = &sink;
    return oj_evaluate_chain(&request, error);
}

/* ---- All of them ---- */

typedef struct job {
    const oj_chain_request *request;
    const oj_blocking *blocking;
    int64_t count;
    double started;
    atomic_llong done;
    atomic_bool failed;
    oj_error *error; /* of the first that failed */
} job;

static void show_progress(const job *j, int64_t done) {
    const oj_chain_request *request = j->request;
    if (request->sink->means.progress && (done % 1024 == 0 || done == j->count))
        request->sink->means.progress(&request->graph->steps[request->graph->step_count - 1].problem, false,
                                      (double)done / (double)j->count, oj_seconds() - j->started);
}

static void evaluate_range(void *context, int thread, int64_t begin, int64_t end) {
    job *j = context;
    const oj_desc *whole = &j->blocking->whole;
    const int axis = j->blocking->axis;
    const int64_t ranges = j->blocking->ranges, size = whole->shape[axis];
    for (int64_t k = begin; k < end && !j->failed; k++) {
        const int64_t range = k % ranges, start = range * (size / ranges) + oj_min(range, size % ranges);
        block b = {j->blocking, .length = size / ranges + (range < size % ranges),
                   .first = (k / ranges * size + start) * oj_span(whole, axis + 1, whole->rank),
                   .sink = j->request->sink, .thread = thread};
        oj_unravel(whole, b.first, b.index);
        oj_arena arena = {0};
        oj_error error;
        if (!evaluate(&b, *j->request, &arena, &error) && !atomic_exchange(&j->failed, true))
            *j->error = error;
        oj_arena_free(&arena);
        show_progress(j, ++j->done);
    }
}

bool oj_evaluate_blocks(const oj_chain_request *request, const oj_blocking *b, oj_error *error) {
    job j = {request, b, oj_span(&b->whole, 0, b->axis) * b->ranges, oj_seconds(), .error = error};
    oj_parallel_outer_for(j.count, STEP_COST * request->graph->step_count * (double)oj_count(&b->whole),
                          evaluate_range, &j);
    return !j.failed;
}
