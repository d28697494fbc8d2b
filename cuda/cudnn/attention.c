/* Fused attention. cuDNN knows it by the pattern of its graph, so the operations and their order are those
 * that NVIDIA's frontend gives it, and so are the limits. Forward saves each query's lse. */
#include "ops/attention.h"
#include "cuda/cudnn/graph/engines.h"

enum { Q = OJ_ATTENTION_Q, K = OJ_ATTENTION_K, V = OJ_ATTENTION_V, MASK = OJ_ATTENTION_MASK };
enum { BATCHES, HEADS, ROWS, COLUMNS, RANK };
enum { DEPTH_STEP = 8, MOST_DEPTH = 256 };

typedef struct builder {
    oj_cudnn_graph g;
    oj_steps *steps;
    const oj_call *call;
    oj_attention at;
    oj_view y, lse;
    oj_cudnn_id q, k, scale; /* k is transposed */
} builder;

static oj_view view_of(builder *b, const DLTensor *tensor) {
    oj_view view = oj_view_of(tensor);
    if (view.rank > RANK && !oj_view_merge(&view, 0, view.rank - RANK + 1))
        oj_cudnn_obstruct(&b->g, "attend along one axis of batches and one of heads");
    view = oj_cudnn_settled(view, RANK, false);
    if (view.strides[COLUMNS] != 1) oj_cudnn_obstruct(&b->g, "attend only to contiguous rows");
    return view;
}

static oj_cudnn_id add(builder *b, const DLTensor *tensor) {
    return oj_cudnn_input(&b->g, view_of(b, tensor), tensor->data);
}

static oj_cudnn_id add_transposed(builder *b, const DLTensor *tensor) {
    return oj_cudnn_input(&b->g, oj_view_transposed(view_of(b, tensor)), tensor->data);
}

/* The first factor is rounded to the call's dtype. */
static oj_cudnn_id multiply(builder *b, oj_cudnn_id left, oj_cudnn_id right) {
    return oj_cudnn_multiply(&b->g, oj_cudnn_round(&b->g, left, b->y.dtype), right);
}

static oj_cudnn_id number(builder *b, oj_dtype dtype, double value) {
    return oj_cudnn_number(&b->g, RANK, dtype, value);
}

#define APPLY(b, mode, x, y) oj_cudnn_pointwise(&(b)->g, CUDNN_POINTWISE_##mode, x, y)

static bool hides_later_keys(const oj_attention *at) {
    return at->band.highest < at->keys - 1;
}

static bool hides_earlier_keys(const oj_attention *at) {
    return at->band.lowest > 1 - at->queries;
}

/* By how much the band's diagonal lies right of the main one. */
static int64_t shift_of(const builder *b) {
    return oj_int(b->steps->args->p, OJ_ATTENTION_DIAGONAL) ? b->at.keys - b->at.queries : 0;
}

static const char *obstacle(builder *b) {
    const oj_attention *at = &b->at;
    const DLTensor *mask = b->call->inputs[MASK];
    oj_view q = view_of(b, b->call->inputs[Q]);
    if (!oj_is_half(q.dtype)) return "attend only in the half types";
    if (at->depth % DEPTH_STEP || at->value_depth % DEPTH_STEP ||
        oj_max(at->depth, at->value_depth) > MOST_DEPTH)
        return "take heads whose size is a multiple of 8, up to 256";
    if (at->softcap != 0) return "are not given a softcap";
    for (int input = Q; input <= V; input++) {
        oj_view view = view_of(b, b->call->inputs[input]);
        if (view.shape[BATCHES] != b->y.shape[BATCHES] || q.shape[HEADS] != b->y.shape[HEADS])
            return "broadcast only the heads of k and v";
    }
    if (mask) {
        oj_view view = view_of(b, mask);
        if (view.dtype == OJ_BOOL) return "take no bool mask";
        if (view.shape[ROWS] != at->queries || view.shape[COLUMNS] != at->keys ||
            (view.shape[BATCHES] != 1 && view.shape[BATCHES] != b->y.shape[BATCHES]))
            return "take a mask with every query and key";
        if (b->call->phase == OJ_BACKWARD && b->call->grad_inputs[MASK])
            return "are not asked for a mask's gradient";
    }
    bool is_shifted = shift_of(b) != 0 && (hides_later_keys(at) || hides_earlier_keys(at));
    if ((is_shifted || hides_earlier_keys(at)) && at->queries > at->keys)
        return "take a window or the bottom-right diagonal only with no more queries than keys";
    return is_shifted && mask ? "take no mask with the bottom-right diagonal" : NULL;
}

static oj_cudnn_id hide_outside_band(builder *b, oj_cudnn_id scores) {
    oj_cudnn_graph *g = &b->g;
    const oj_attention *at = &b->at;
    if (hides_later_keys(at)) {
        oj_cudnn_id last = oj_cudnn_positions(g, scores, ROWS, OJ_I32),
                    key = oj_cudnn_positions(g, scores, COLUMNS, OJ_I32);
        if (shift_of(b) != 0) {
            last = APPLY(b, ADD, last, number(b, OJ_I32, (double)at->keys));
            last = APPLY(b, SUB, last, number(b, OJ_I32, (double)at->queries));
        }
        int64_t right = at->band.highest - shift_of(b);
        if (right != 0) last = APPLY(b, ADD, last, number(b, OJ_I32, (double)right));
        oj_cudnn_id seen = APPLY(b, CMP_GE, last, key);
        scores = oj_cudnn_select(g, seen, scores, number(b, OJ_F32, -INFINITY));
    }
    if (hides_earlier_keys(at)) {
        oj_cudnn_id query = oj_cudnn_positions(g, scores, ROWS, OJ_F32),
                    key = oj_cudnn_positions(g, scores, COLUMNS, OJ_F32);
        oj_cudnn_id end = APPLY(b, ADD, key, number(b, OJ_F32, (double)(1 - at->band.lowest)));
        oj_cudnn_id seen = APPLY(b, CMP_GT, end, query);
        scores = oj_cudnn_select(g, seen, scores, number(b, OJ_F32, -INFINITY));
    }
    return scores;
}

/* Scaled and with the mask, but not yet the band. */
static oj_cudnn_id scores_of(builder *b) {
    oj_cudnn_id scores = APPLY(b, MUL, multiply(b, b->q, b->k), b->scale);
    return b->call->inputs[MASK] ? APPLY(b, ADD, scores, add(b, b->call->inputs[MASK])) : scores;
}

static void build_forward(builder *b) {
    oj_cudnn_graph *g = &b->g;
    oj_cudnn_id scores = hide_outside_band(b, scores_of(b));
    oj_cudnn_id top = oj_cudnn_reduction(g, CUDNN_REDUCE_TENSOR_MAX, scores, COLUMNS, 1);
    oj_cudnn_id powers = APPLY(b, EXP, APPLY(b, SUB, scores, top), 0);
    oj_cudnn_id total = oj_cudnn_reduction(g, CUDNN_REDUCE_TENSOR_ADD, powers, COLUMNS, 1);
    oj_cudnn_store(g, APPLY(b, ADD, top, APPLY(b, LOG, total, 0)), b->lse, b->call->saved);
    oj_cudnn_id weights = APPLY(b, DIV, powers, total);
    oj_cudnn_store(g, multiply(b, weights, add(b, b->call->inputs[V])), b->y, b->call->outputs[0]->data);
}

static size_t bytes_of(oj_view view) {
    oj_desc desc = oj_desc_make(view.dtype, view.rank, view.shape);
    return oj_bytes(&desc);
}

static oj_cudnn_id keep_in_workspace(builder *b, oj_cudnn_id id) {
    oj_view view = oj_cudnn_view(&b->g, id);
    return oj_cudnn_store(&b->g, id, view, oj_steps_take(b->steps, bytes_of(view)));
}

/* The engine writes all three gradients, so those that nobody wants go to the workspace. */
static void store_gradient(builder *b, int input, oj_cudnn_id gradient) {
    const DLTensor *wanted = b->call->grad_inputs[input];
    int64_t heads = view_of(b, b->call->inputs[input]).shape[HEADS];
    oj_cudnn_round(&b->g, gradient, b->y.dtype);
    if (heads != b->y.shape[HEADS])
        gradient = oj_cudnn_reduction(&b->g, CUDNN_REDUCE_TENSOR_ADD, gradient, HEADS, heads);
    if (wanted)
        oj_cudnn_store(&b->g, gradient, view_of(b, wanted), wanted->data);
    else
        keep_in_workspace(b, oj_cudnn_round(&b->g, gradient, b->y.dtype));
}

static void build_backward(builder *b) {
    oj_cudnn_graph *g = &b->g;
    oj_cudnn_id upstream = add(b, b->call->grad_outputs[0]);
    oj_cudnn_id means = APPLY(b, MUL, upstream, add(b, b->call->outputs[0]));
    means = oj_cudnn_reduction(g, CUDNN_REDUCE_TENSOR_ADD, means, COLUMNS, 1);
    /* The factor is where the pattern has its dropout. */
    means = keep_in_workspace(b, APPLY(b, MUL, means, number(b, OJ_F32, 1)));

    oj_cudnn_id scores = scores_of(b);
    scores = APPLY(b, SUB, scores, oj_cudnn_input(g, b->lse, b->call->saved));
    oj_cudnn_id weights = APPLY(b, EXP, hide_outside_band(b, scores), 0);
    store_gradient(b, V, multiply(b, oj_cudnn_transpose(g, weights), upstream));

    oj_cudnn_id grads = multiply(b, upstream, add_transposed(b, b->call->inputs[V]));
    grads = APPLY(b, MUL, APPLY(b, MUL, APPLY(b, SUB, grads, means), weights), b->scale);
    store_gradient(b, K, multiply(b, oj_cudnn_transpose(g, grads), b->q));
    oj_cudnn_id sums = keep_in_workspace(b, multiply(b, grads, oj_cudnn_transpose(g, b->k)));
    store_gradient(b, Q, APPLY(b, IDENTITY, sums, 0));
}

static oj_status copy_lse(const oj_call *call) {
    const DLTensor *lse = call->outputs[OJ_ATTENTION_LSE];
    oj_view packed = oj_view_packed(OJ_F32, lse->ndim, lse->shape);
    DLTensor saved = *lse;
    saved.data = call->saved;
    saved.strides = packed.strides;
    return oj_cuda_copy(call, lse, &saved);
}

static oj_status attend(oj_steps *steps) {
    const oj_call *call = steps->args->call;
    bool forward = call->phase == OJ_FORWARD;
    builder b = {.steps = steps, .call = call, .at = oj_attention_of(steps->args->p)};
    oj_cudnn_begin_graph(&b.g, call, steps->args->p->dtype);
    b.y = view_of(&b, call->outputs[0]);
    b.lse = oj_view_packed(OJ_F32, RANK, (int64_t[]){b.y.shape[BATCHES], b.y.shape[HEADS], b.at.queries, 1});
    oj_cudnn_obstruct(&b.g, obstacle(&b));
    b.q = add(&b, call->inputs[Q]);
    b.k = add_transposed(&b, call->inputs[K]);
    b.scale = number(&b, OJ_F32, b.at.scale);
    if (!b.g.obstacle) (forward ? build_forward : build_backward)(&b);
    OJ_TRY(oj_cudnn_run_graph(steps, &b.g));
    if (!steps->plan) return forward && call->outputs[OJ_ATTENTION_LSE] ? copy_lse(call) : OJ_OK;
    /* The graph itself rounds the weights, and the gradients of the scores. */
    steps->plan->arithmetic |= OJ_ROUNDS_STAGES;
    /* NVIDIA's manual says that backward is not deterministic, though the engines have no such note. */
    steps->plan->uses_atomics |= !forward;
    steps->plan->saved_bytes = bytes_of(b.lse);
    return OJ_OK;
}

OJ_CUDNN_GRAPH_ENTRY(attend)

const oj_kernel oj_cudnn_attention[] = {
    {"attention", run, run, plan, OJ_AS_GIVEN, .variants = oj_cudnn_variants},
    {0},
};
