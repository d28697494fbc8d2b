/* layer_norm, rms_norm and instance_norm as graphs, and group_norm where it is an instance_norm.
 * Where gradients are wanted, forward saves each row's mean and reciprocal deviation. */
#include "ops/norm.h"
#include "cuda/cudnn/graph/engines.h"

enum { X = OJ_NORM_X, WEIGHT = OJ_NORM_WEIGHT, BIAS = OJ_NORM_BIAS, RANK = 4 };

typedef struct builder {
    oj_cudnn_graph g;
    oj_steps *steps;
    oj_norm norm;
    bool by_instance;
} builder;

/* [rows, length, 1, 1], or [N, C, 1, the rest]. */
static oj_view data_view(builder *b, const DLTensor *tensor) {
    oj_view view = oj_view_of(tensor);
    int first = b->by_instance ? 2 : view.rank - b->steps->args->p->attrs[OJ_NORM_EXTENT].count;
    bool merged =
        oj_view_merge(&view, first, view.rank) && (b->by_instance || oj_view_merge(&view, 0, first));
    if (!merged) oj_cudnn_obstruct(&b->g, "normalize rows that one stride walks");
    while (view.rank < RANK) oj_view_insert(&view, 2);
    return oj_cudnn_settled(view, RANK, false);
}

/* [1, length, 1, 1]. */
static oj_view parameter_view(builder *b, const DLTensor *tensor) {
    oj_view view = oj_view_of(tensor);
    if (!oj_view_merge(&view, 0, view.rank))
        oj_cudnn_obstruct(&b->g, "take parameters that one stride walks");
    while (view.rank < RANK - 1) oj_view_insert(&view, view.rank);
    return oj_cudnn_settled(view, RANK, false);
}

static oj_view view_of(builder *b, int input, const DLTensor *tensor) {
    return input == X ? data_view(b, tensor) : parameter_view(b, tensor);
}

/* `tensor` has the shape of that input. */
static oj_cudnn_id add(builder *b, int input, const DLTensor *tensor) {
    return tensor ? oj_cudnn_input(&b->g, view_of(b, input, tensor), tensor->data) : 0;
}

/* cuDNN writes every gradient, so those that nobody wants go to the workspace. */
static oj_cudnn_id add_gradient(builder *b, int input) {
    const oj_args *args = b->steps->args;
    if (args->call->grad_inputs[input] || !args->call->inputs[input])
        return add(b, input, args->call->grad_inputs[input]);
    oj_view view = view_of(b, input, args->call->inputs[input]);
    void *spare = oj_steps_take(b->steps, oj_bytes(&args->p->in[input]));
    return oj_cudnn_input(&b->g, oj_view_packed(view.dtype, view.rank, view.shape), spare);
}

static oj_cudnn_id add_statistic(builder *b, size_t *saved_bytes) {
    const oj_args *args = b->steps->args;
    oj_view view = oj_view_packed(oj_compute_dtype(args->p->dtype), RANK,
                                  (int64_t[]){b->norm.outer, b->norm.groups, 1, 1});
    return oj_cudnn_input(
        &b->g, view, oj_carve(args->saved, saved_bytes, (size_t)b->norm.rows * oj_dtypes[view.dtype].bytes));
}

static oj_status normalize(oj_steps *steps) {
    const oj_args *args = steps->args;
    const oj_call *call = args->call;
    builder b = {
        .steps = steps, .norm = oj_norm_of(args->p), .by_instance = args->p->op->tag >= OJ_GROUP_NORM};
    oj_cudnn_begin_graph(&b.g, call, args->p->dtype);
    if (b.by_instance && b.norm.channels != 1)
        oj_cudnn_obstruct(&b.g, "normalize no groups of several channels");
    if (!call->inputs[WEIGHT]) oj_cudnn_obstruct(&b.g, "need a norm's weight");
    if (b.norm.centered && !call->inputs[BIAS]) oj_cudnn_obstruct(&b.g, "need the bias of a centered norm");

    size_t saved_bytes = 0;
    int mode = b.by_instance ? CUDNN_INSTANCE_NORM : b.norm.centered ? CUDNN_LAYER_NORM : CUDNN_RMS_NORM;
    bool trains = args->wanted || b.by_instance;
    oj_cudnn_id x = add(&b, X, call->inputs[X]), weight = add(&b, WEIGHT, call->inputs[WEIGHT]);
    oj_cudnn_id mean = trains && b.norm.centered ? add_statistic(&b, &saved_bytes) : 0;
    oj_cudnn_id reciprocal = trains ? add_statistic(&b, &saved_bytes) : 0;
    if (call->phase == OJ_FORWARD) {
        oj_cudnn_id y = add(&b, X, call->outputs[0]), bias = add(&b, BIAS, call->inputs[BIAS]);
        oj_cudnn_id eps = oj_cudnn_number(&b.g, RANK, oj_compute_dtype(args->p->dtype), b.norm.eps);
        oj_cudnn_add(&b.g, (oj_cudnn_node){OJ_CUDNN_NORM, mode, {y, x, weight, mean, reciprocal, bias, eps}});
        if (steps->plan) steps->plan->saved_bytes = saved_bytes;
    } else {
        oj_cudnn_id upstream = add(&b, X, call->grad_outputs[0]), grads[BIAS + 1];
        for (int input = X; input <= BIAS; input++) grads[input] = add_gradient(&b, input);
        oj_cudnn_add(&b.g, (oj_cudnn_node){OJ_CUDNN_NORM_BACKWARD,
                                           mode,
                                           {upstream, x, weight, mean, reciprocal, grads[X], grads[WEIGHT],
                                            grads[BIAS]}});
    }
    return oj_cudnn_run_graph(steps, &b.g);
}

OJ_CUDNN_GRAPH_ENTRY(normalize)

const oj_kernel oj_cudnn_norm[] = {
    {"layer_norm", run, run, plan, OJ_AS_GIVEN, .variants = oj_cudnn_variants},
    {"rms_norm", run, run, plan, OJ_AS_GIVEN, .variants = oj_cudnn_variants},
    {"group_norm", run, run, plan, OJ_AS_GIVEN, .variants = oj_cudnn_variants},
    {"instance_norm", run, run, plan, OJ_AS_GIVEN, .variants = oj_cudnn_variants},
    {0},
};
