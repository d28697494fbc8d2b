#include "cuda/cudnn/graph/defined.h"

#include "cuda/cudnn/graph/engines.h"
#include "kernels/problem.h"
#include "ops/binary.h"
#include "ops/cast.h"
#include "ops/norm.h"
#include "ops/unary.h"

/* A build without the convolutions lacks it, and has no such step. */
#pragma weak oj_conv_of

/* cuDNN's matrices have an axis of batches. */
enum { LEAST_RANK = 3 };

/* All tensors get one rank, by leading axes of size 1. */
typedef struct builder {
    oj_cudnn_graph g;
    const oj_call *call, *step;
    oj_problem p; /* of the step */
    int rank;
    bool channels_last;
    const DLTensor *tensors[OJ_CUDNN_MOST_TENSORS]; /* by id: the definition's tensor that it is, if any */
} builder;

static const struct {
    const char *op;
    cudnnPointwiseMode_t mode;
} functions[] = {
    {"add", CUDNN_POINTWISE_ADD},
    {"sub", CUDNN_POINTWISE_SUB},
    {"mul", CUDNN_POINTWISE_MUL},
    {"div", CUDNN_POINTWISE_DIV},
    {"pow", CUDNN_POINTWISE_POW},
    {"maximum", CUDNN_POINTWISE_MAX},
    {"minimum", CUDNN_POINTWISE_MIN},
    {"relu", CUDNN_POINTWISE_RELU_FWD},
    {"sigmoid", CUDNN_POINTWISE_SIGMOID_FWD},
    {"tanh", CUDNN_POINTWISE_TANH_FWD},
    {"gelu", CUDNN_POINTWISE_GELU_FWD},
    {"silu", CUDNN_POINTWISE_SWISH_FWD},
    {"neg", CUDNN_POINTWISE_NEG},
    {"abs", CUDNN_POINTWISE_ABS},
    {"floor", CUDNN_POINTWISE_FLOOR},
    {"ceil", CUDNN_POINTWISE_CEIL},
    {"exp", CUDNN_POINTWISE_EXP},
    {"log", CUDNN_POINTWISE_LOG},
    {"sqrt", CUDNN_POINTWISE_SQRT},
    {"rsqrt", CUDNN_POINTWISE_RSQRT},
    {"reciprocal", CUDNN_POINTWISE_RECIPROCAL},
    {"sin", CUDNN_POINTWISE_SIN},
    {"cos", CUDNN_POINTWISE_COS},
    {"erf", CUDNN_POINTWISE_ERF},
    {"cast", CUDNN_POINTWISE_IDENTITY},
};

static bool is(const oj_call *step, const char *op) {
    return strcmp(step->op, op) == 0;
}

static bool is_convolution(const oj_call *step) {
    return is(step, "conv2d") || is(step, "conv3d");
}

static oj_view view_of(const builder *b, const DLTensor *tensor) {
    return oj_cudnn_settled(oj_view_of(tensor), b->rank, b->channels_last);
}

static oj_cudnn_id find(const builder *b, const DLTensor *tensor) {
    for (oj_cudnn_id id = 1; id < b->g.form.tensor_count; id++)
        if (b->tensors[id] == tensor) return id;
    return 0;
}

/* An input of the definition enters the graph at its first use. */
static oj_cudnn_id operand(builder *b, int input) {
    const DLTensor *tensor = b->step->inputs[input];
    if (!tensor) return 0;
    oj_cudnn_id id = find(b, tensor);
    if (!id) id = oj_cudnn_input(&b->g, view_of(b, tensor), tensor->data);
    b->tensors[id] = tensor;
    return id;
}

/* An operand that cuDNN must see in another shape. */
static oj_cudnn_id reshaped_operand(builder *b, int input, oj_view view) {
    for (int i = 0; i < b->call->input_count; i++)
        if (b->call->inputs[i] == b->step->inputs[input])
            return oj_cudnn_input(&b->g, view, b->call->inputs[i]->data);
    return oj_cudnn_obstruct(&b->g, "take no computed weight or bias");
}

static oj_cudnn_id new_result(builder *b) {
    oj_view view = oj_cudnn_settled(oj_view_of(b->step->outputs[0]), b->rank, false);
    view.dtype = oj_compute_dtype(view.dtype);
    if (!b->channels_last) return oj_cudnn_virtual(&b->g, view);
    for (int axis = 2; axis < view.rank; axis++) view.strides[axis] *= view.shape[1];
    view.strides[1] = 1;
    return oj_cudnn_virtual(&b->g, view);
}

static oj_cudnn_id add_product(builder *b) {
    enum { A, B, BIAS };
    oj_cudnn_graph *g = &b->g;
    if (b->p.in[A].rank < 2 || b->p.in[B].rank < 2) return oj_cudnn_obstruct(g, "multiply no vectors");
    oj_cudnn_id left = operand(b, A);
    oj_cudnn_id right = is(b->step, "matmul")
                            ? operand(b, B)
                            : reshaped_operand(b, B, oj_view_transposed(view_of(b, b->step->inputs[B])));
    oj_cudnn_id y =
        oj_cudnn_multiply(g, oj_cudnn_round(g, left, b->p.dtype), oj_cudnn_round(g, right, b->p.dtype));
    return b->p.in[BIAS].present ? oj_cudnn_pointwise(g, CUDNN_POINTWISE_ADD, y, operand(b, BIAS)) : y;
}

static oj_cudnn_id add_convolution(builder *b) {
    oj_cudnn_graph *g = &b->g;
    oj_conv c = oj_conv_of(&b->p);
    if (b->rank != c.axes + 2) return oj_cudnn_obstruct(g, "have tensors of one rank");
    oj_cudnn_id x = oj_cudnn_round(g, operand(b, OJ_CONV_X), b->p.dtype), y = new_result(b);
    oj_cudnn_convolve(g, OJ_CUDNN_TO_RESPONSE, &c, y, x,
                      oj_cudnn_round(g, operand(b, OJ_CONV_WEIGHT), b->p.dtype));
    if (!b->p.in[OJ_CONV_BIAS].present) return y;
    oj_view view = oj_view_of(b->step->inputs[OJ_CONV_BIAS]);
    while (view.rank <= c.axes) oj_view_insert(&view, view.rank);
    oj_cudnn_id bias = reshaped_operand(b, OJ_CONV_BIAS, oj_cudnn_settled(view, b->rank, b->channels_last));
    return oj_cudnn_pointwise(g, CUDNN_POINTWISE_ADD, y, bias);
}

static oj_cudnn_id add_norm(builder *b) {
    oj_norm norm = oj_norm_of(&b->p);
    oj_cudnn_id x = operand(b, OJ_NORM_X), weight = operand(b, OJ_NORM_WEIGHT);
    oj_cudnn_id bias = operand(b, OJ_NORM_BIAS), y = new_result(b);
    if (!weight) return oj_cudnn_obstruct(&b->g, "need a norm's weight");
    if (norm.centered && !bias) return oj_cudnn_obstruct(&b->g, "need the bias of a centered norm");
    oj_cudnn_id eps = oj_cudnn_number(&b->g, b->rank, oj_compute_dtype(b->p.dtype), norm.eps);
    int mode = norm.centered ? CUDNN_LAYER_NORM : CUDNN_RMS_NORM;
    return oj_cudnn_add(&b->g, (oj_cudnn_node){OJ_CUDNN_NORM, mode, {y, x, weight, 0, 0, bias, eps}});
}

static oj_cudnn_id add_function(builder *b, cudnnPointwiseMode_t mode) {
    oj_cudnn_graph *g = &b->g;
    const oj_problem *p = &b->p;
    oj_cudnn_id x = operand(b, 0), other = operand(b, 1);
    if (is(b->step, "gelu") && oj_int(p, OJ_GELU_APPROXIMATE)) mode = CUDNN_POINTWISE_GELU_APPROX_TANH_FWD;
    if ((is(b->step, "add") || is(b->step, "sub")) && oj_float(p, OJ_ADD_ALPHA) != 1) {
        oj_cudnn_id alpha =
            oj_cudnn_number(g, b->rank, oj_compute_dtype(p->dtype), oj_float(p, OJ_ADD_ALPHA));
        other = oj_cudnn_pointwise(g, CUDNN_POINTWISE_MUL, other, alpha);
    }
    oj_cudnn_id y = oj_cudnn_pointwise(g, mode, x, other);
    return is(b->step, "cast") ? oj_cudnn_round(g, y, p->out[0].dtype) : y;
}

static oj_status add_step(builder *b, const oj_call *step) {
    oj_problem_room room;
    OJ_TRY(oj_problem_of_call(b->step = step, &room, &b->p));
    const oj_desc *result = &b->p.out[0];
    oj_cudnn_id y;
    int f = 0;
    while (f < OJ_LENGTH(functions) && !is(step, functions[f].op)) f++;
    if (f < OJ_LENGTH(functions))
        y = add_function(b, functions[f].mode);
    else if (is(step, "fill") && result->rank == 0 && !oj_is_half(result->dtype))
        y = oj_cudnn_number(&b->g, b->rank, result->dtype, oj_float(&b->p, OJ_FILL_VALUE));
    else if (is(step, "matmul") || is(step, "linear"))
        y = add_product(b);
    else if (is_convolution(step))
        y = add_convolution(b);
    else if (is(step, "layer_norm") || is(step, "rms_norm"))
        y = add_norm(b);
    else
        return oj_refuse(b->call, OJ_DECLINED, "cuDNN's graphs are given no step %s", step->op);
    b->tensors[y] = step->outputs[0];
    return OJ_OK;
}

/* Finds the rank and the layout. */
static void survey(builder *b, const oj_call *step) {
    for (int i = -1; i < step->input_count; i++) {
        const DLTensor *tensor = i < 0 ? step->outputs[0] : step->inputs[i];
        if (!tensor) continue;
        oj_dtype dtype = oj_tensor_dtype(tensor);
        b->rank = (int)oj_max(b->rank, tensor->ndim);
        if (!oj_is_floating(dtype) || oj_compute_dtype(dtype) != oj_compute_dtype(b->g.form.dtype))
            oj_cudnn_obstruct(&b->g, "are given only floating tensors of one compute type");
    }
    if (is_convolution(step)) b->channels_last |= oj_is_channels_last(oj_view_of(step->inputs[OJ_CONV_X]));
}

static oj_status run_whole(oj_steps *steps) {
    const oj_call *call = steps->args->call;
    builder b = {.call = call, .rank = LEAST_RANK};
    oj_cudnn_begin_graph(&b.g, call, oj_tensor_dtype(call->outputs[0]));
    for (int s = 0; s < call->step_count; s++) survey(&b, call->steps[s]);
    for (int s = 0; s < call->step_count && !b.g.obstacle; s++) OJ_TRY(add_step(&b, call->steps[s]));
    for (int i = 0; i < call->output_count && !b.g.obstacle; i++) {
        oj_cudnn_id result = find(&b, call->step_results[i]);
        if (call->updates && call->updates[i] >= 0)
            oj_cudnn_obstruct(&b.g, "are not asked to write over an input");
        if (b.g.form.tensors[result].place != OJ_CUDNN_VIRTUAL)
            oj_cudnn_obstruct(&b.g, "give no constant result");
        oj_cudnn_store(&b.g, result, view_of(&b, call->outputs[i]), call->outputs[i]->data);
    }
    return oj_cudnn_run_graph(steps, &b.g);
}

oj_status oj_cudnn_run_defined(const oj_call *call, oj_support *plan) {
    if (!call->steps)
        return oj_refuse(call, OJ_INVALID, "the call does not fit the definition of %s", call->op);
    if (call->phase == OJ_BACKWARD)
        return oj_refuse(call, OJ_DECLINED, "cuDNN derives no backward of a graph");
    return oj_cudnn_run_phase(&(oj_args){.call = call, .workspace = call->workspace}, run_whole, plan);
}
