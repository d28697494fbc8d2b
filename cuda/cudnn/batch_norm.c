/* cuDNN's batch normalization, with x in the caller's layout. It wants each parameter present, packed and
 * in the compute type, so any other goes through a stand-in in the workspace. The default variant is the
 * legacy API's. The others train through a graph. */
#include "ops/batch_norm.h"
#include "cuda/cudnn/graph/engines.h"

/* The stand-ins: an input's has its number, and the results of a phase follow. */
enum { FIRST_RESULT = OJ_RUNNING_VAR + 1, SECOND_RESULT, STAND_INS };

typedef struct setup {
    oj_batch_norm norm;
    oj_dtype wide;
    cudnnBatchNormMode_t mode;
    cudnnTensorDescriptor_t x, y, parameters;
    size_t vector_bytes; /* of one parameter, with padding */
} setup;

static oj_status describe_backward(const oj_args *args, const setup *s) {
    const oj_call *call = args->call;
    if (!s->norm.training) return oj_refuse(call, OJ_DECLINED, "cuDNN has no backward for inference mode");
    oj_view x = oj_view_of(call->inputs[OJ_NORM_X]), grad_y = oj_view_of(call->grad_outputs[0]);
    oj_view grad_x = call->grad_inputs[OJ_NORM_X] ? oj_view_of(call->grad_inputs[OJ_NORM_X]) : x;
    if (!oj_same_strides(&x, &grad_y) || !oj_same_strides(&x, &grad_x))
        return oj_refuse(call, OJ_DECLINED,
                         "cuDNN's backward needs the same strides for x, grad.y and grad.x");
    return OJ_OK;
}

static oj_status describe(const oj_args *args, setup *s) {
    const oj_call *call = args->call;
    int rank = args->p->in[OJ_NORM_X].rank;
    *s = (setup){.norm = oj_batch_norm_of(args->p),
                 .wide = oj_compute_dtype(args->p->dtype),
                 .mode = rank == 2 ? CUDNN_BATCHNORM_PER_ACTIVATION : CUDNN_BATCHNORM_SPATIAL};
    oj_carve(NULL, &s->vector_bytes, (size_t)s->norm.channels * oj_dtypes[s->wide].bytes);
    OJ_TRY(oj_cudnn_describe(args, "x", oj_view_of(call->inputs[OJ_NORM_X]), &s->x));
    oj_view parameters = oj_view_packed(s->wide, rank, (int64_t[]){1, s->norm.channels, 1, 1, 1});
    OJ_TRY(oj_cudnn_describe(args, "weight", parameters, &s->parameters));
    if (call->phase == OJ_BACKWARD) return describe_backward(args, s);
    return oj_cudnn_describe(args, "y", oj_view_of(call->outputs[0]), &s->y);
}

/* Vector number `slot` of the workspace or of the saved state. */
static void *vector_at(const setup *s, void *base, int slot) {
    return (char *)base + s->vector_bytes * (size_t)slot;
}

/* What cuDNN gets for a parameter: the tensor's own data where it can. */
static void *place_of(const oj_args *args, const setup *s, const DLTensor *tensor, int slot) {
    bool usable = tensor && oj_tensor_dtype(tensor) == s->wide && oj_tensor_is_contiguous(tensor);
    return usable ? tensor->data : vector_at(s, args->workspace, slot);
}

/* Copies between a parameter and its place, unless it is absent or they are one. */
static oj_status transfer(const oj_args *args, const setup *s, const DLTensor *tensor, void *place,
                          bool inward) {
    if (!tensor || tensor->data == place) return OJ_OK;
    DLTensor packed = *tensor;
    packed.data = place;
    packed.dtype = oj_dtypes[s->wide].dl;
    packed.strides = (int64_t[]){1};
    return inward ? oj_cuda_copy(args->call, &packed, tensor) : oj_cuda_copy(args->call, tensor, &packed);
}

static oj_status bring_in(const oj_args *args, const setup *s, int input, void **place) {
    const DLTensor *tensor = args->call->inputs[input];
    *place = place_of(args, s, tensor, input);
    if (tensor) return transfer(args, s, tensor, *place, true);
    const void *neutral = input == OJ_NORM_WEIGHT ? oj_one(s->wide) : oj_zero(s->wide);
    OJ_CUDNN(args, cudnnSetTensor, oj_cudnn, s->parameters, *place, neutral);
    return OJ_OK;
}

static oj_status infer(const oj_args *args, const setup *s, const void *weight, const void *bias) {
    void *mean, *variance;
    OJ_TRY(bring_in(args, s, OJ_RUNNING_MEAN, &mean));
    OJ_TRY(bring_in(args, s, OJ_RUNNING_VAR, &variance));
    OJ_CUDNN(args, cudnnBatchNormalizationForwardInference, oj_cudnn, s->mode, oj_one(s->wide),
             oj_zero(s->wide), s->x, args->in[OJ_NORM_X], s->y, args->out[0], s->parameters, weight, bias,
             mean, variance, s->norm.eps);
    return OJ_OK;
}

/* The stand-ins, and room for a gradient of x that nobody wants. */
static oj_status count_stand_ins(const oj_args *args, const setup *s, size_t *bytes) {
    *bytes = 0;
    if (args->call->phase == OJ_BACKWARD && !(args->wanted & OJ_BIT(OJ_NORM_X)))
        OJ_CUDNN(args, cudnnGetTensorSizeInBytes, s->x, bytes);
    *bytes += STAND_INS * s->vector_bytes;
    return OJ_OK;
}

static void *place_of_grad_x(const oj_args *args, const setup *s) {
    return args->wanted & OJ_BIT(OJ_NORM_X) ? args->grad[OJ_NORM_X]
                                            : vector_at(s, args->workspace, STAND_INS);
}

static oj_view view_for_graph(oj_view view, bool channels_last) {
    while (view.rank < 4) oj_view_insert(&view, view.rank);
    return oj_cudnn_settled(view, 0, channels_last);
}

/* Stands in for the legacy call of either phase, with the parameters already in their places. */
static oj_status by_graph(oj_steps *steps) {
    enum { Y, X, WEIGHT, MEAN, RECIPROCAL, FURTHER };
    const oj_args *args = steps->args;
    const oj_call *call = args->call;
    setup s;
    size_t bytes = 0;
    OJ_TRY(describe(args, &s));
    OJ_TRY(count_stand_ins(args, &s, &bytes));
    oj_steps_take(steps, bytes);
    oj_cudnn_graph g;
    oj_cudnn_begin_graph(&g, call, args->p->dtype);
    if (!s.norm.training) oj_cudnn_obstruct(&g, "have no batch norm in inference mode");

    bool is_forward = call->phase == OJ_FORWARD,
         last = oj_is_channels_last(oj_view_of(call->inputs[OJ_NORM_X]));
    const DLTensor *y = is_forward ? call->outputs[0] : call->grad_outputs[0];
    oj_view x = view_for_graph(oj_view_of(call->inputs[OJ_NORM_X]), last);
    oj_view vector = view_for_graph(
        oj_view_packed(s.wide, x.rank, (int64_t[OJ_MAX_RANK]){1, s.norm.channels, 1, 1, 1}), last);
    oj_cudnn_node node = {is_forward ? OJ_CUDNN_NORM : OJ_CUDNN_NORM_BACKWARD, CUDNN_BATCH_NORM};
    oj_cudnn_id *next = node.ports + FURTHER;
    node.ports[Y] = oj_cudnn_input(&g, view_for_graph(oj_view_of(y), last), y->data);
    node.ports[X] = oj_cudnn_input(&g, x, args->in[OJ_NORM_X]);
    node.ports[WEIGHT] =
        oj_cudnn_input(&g, vector, place_of(args, &s, call->inputs[OJ_NORM_WEIGHT], OJ_NORM_WEIGHT));
    for (int i = MEAN; i <= RECIPROCAL; i++)
        node.ports[i] = oj_cudnn_input(&g, vector, vector_at(&s, args->saved, i - MEAN));
    if (is_forward) {
        const DLTensor *const *results = &call->outputs[OJ_NEW_RUNNING_MEAN];
        *next++ = oj_cudnn_input(&g, vector, place_of(args, &s, call->inputs[OJ_NORM_BIAS], OJ_NORM_BIAS));
        *next++ = oj_cudnn_number(&g, x.rank, s.wide, s.norm.eps);
        if (results[0]) *next++ = oj_cudnn_number(&g, x.rank, s.wide, s.norm.momentum);
        for (int i = 0; i < 4 && results[0]; i++)
            *next++ = oj_cudnn_input(&g, vector, place_of(args, &s, results[i % 2], FIRST_RESULT + i % 2));
    } else {
        *next++ = oj_cudnn_input(&g, x, place_of_grad_x(args, &s));
        for (int i = 0; i < 2; i++)
            *next++ = oj_cudnn_input(
                &g, vector, place_of(args, &s, call->grad_inputs[OJ_NORM_WEIGHT + i], FIRST_RESULT + i));
    }
    oj_cudnn_add(&g, node);
    return oj_cudnn_run_graph(steps, &g);
}

/* cuDNN updates the running statistics in place, so the results start as copies of the inputs. */
static oj_status train(const oj_args *args, const setup *s, const void *weight, const void *bias) {
    const DLTensor *const *results = &args->call->outputs[OJ_NEW_RUNNING_MEAN];
    void *running[2] = {NULL, NULL};
    for (int i = 0; i < 2 && results[i]; i++) {
        running[i] = place_of(args, s, results[i], FIRST_RESULT + i);
        OJ_TRY(transfer(args, s, args->call->inputs[OJ_RUNNING_MEAN + i], running[i], true));
    }
    if (*args->call->variant)
        OJ_TRY(oj_cudnn_run_phase(args, by_graph, NULL));
    else
        OJ_CUDNN(args, cudnnBatchNormalizationForwardTraining, oj_cudnn, s->mode, oj_one(s->wide),
                 oj_zero(s->wide), s->x, args->in[OJ_NORM_X], s->y, args->out[0], s->parameters, weight, bias,
                 s->norm.momentum, running[0], running[1], s->norm.eps, vector_at(s, args->saved, 0),
                 vector_at(s, args->saved, 1));
    OJ_TRY(transfer(args, s, results[0], running[0], false));
    return transfer(args, s, results[1], running[1], false);
}

static oj_status forward(const oj_args *args) {
    setup s;
    void *weight, *bias;
    OJ_TRY(describe(args, &s));
    OJ_TRY(bring_in(args, &s, OJ_NORM_WEIGHT, &weight));
    OJ_TRY(bring_in(args, &s, OJ_NORM_BIAS, &bias));
    return s.norm.training ? train(args, &s, weight, bias) : infer(args, &s, weight, bias);
}

/* cuDNN writes all three gradients, so those that nobody wants go to the workspace. */
static oj_status backward(const oj_args *args) {
    const DLTensor *const *grads = args->call->grad_inputs;
    setup s;
    void *weight;
    OJ_TRY(describe(args, &s));
    OJ_TRY(bring_in(args, &s, OJ_NORM_WEIGHT, &weight));
    void *grad_x = place_of_grad_x(args, &s);
    void *grad_weight = place_of(args, &s, grads[OJ_NORM_WEIGHT], FIRST_RESULT);
    void *grad_bias = place_of(args, &s, grads[OJ_NORM_BIAS], SECOND_RESULT);
    const void *one = oj_one(s.wide), *zero = oj_zero(s.wide);
    if (*args->call->variant)
        OJ_TRY(oj_cudnn_run_phase(args, by_graph, NULL));
    else
        OJ_CUDNN(args, cudnnBatchNormalizationBackward, oj_cudnn, s.mode, one, zero, one, zero, s.x,
                 args->in[OJ_NORM_X], s.x, args->grad_y, s.x, grad_x, s.parameters, weight, grad_weight,
                 grad_bias, s.norm.eps, vector_at(&s, args->saved, 0), vector_at(&s, args->saved, 1));
    OJ_TRY(transfer(args, &s, grads[OJ_NORM_WEIGHT], grad_weight, false));
    return transfer(args, &s, grads[OJ_NORM_BIAS], grad_bias, false);
}

static oj_status plan(const oj_args *args, oj_support *support) {
    setup s;
    OJ_TRY(describe(args, &s));
    support->saved_bytes = s.norm.training ? 2 * s.vector_bytes : 0;
    if (*args->call->variant) return oj_cudnn_run_phase(args, by_graph, support);
    return count_stand_ins(args, &s, &support->workspace_bytes);
}

static const char *const variants[] = {"", OJ_CUDNN_VARIANTS, NULL};

const oj_kernel oj_cudnn_batch_norm[] = {
    {"batch_norm", forward, backward, plan, OJ_AS_GIVEN, .variants = variants}, {0}};
