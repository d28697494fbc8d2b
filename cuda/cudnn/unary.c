/* cudnnActivationForward and cudnnActivationBackward. silu is SWISH with a beta of 1. */
#include "ops/unary.h"
#include "cuda/cudnn/common.h"

/* cuDNN wants x laid out as its gradient is, and y as the upstream one. */
typedef struct activation {
    cudnnActivationDescriptor_t function;
    cudnnTensorDescriptor_t x, y;
} activation;

static bool same_layout(const DLTensor *a, const DLTensor *b) {
    oj_view first = oj_view_of(a), second = oj_view_of(b);
    return oj_same_strides(&first, &second);
}

/* Backward takes both x and y but needs only one, which then stands for the other as well. */
static const DLTensor *kept_tensor(const oj_args *args, bool prefers_y) {
    bool has_y = args->p->op->outputs[0].flags & OJ_KEPT;
    return oj_unary_keeps_y(args->p) || (prefers_y && has_y) ? args->call->outputs[0]
                                                             : args->call->inputs[OJ_UNARY_X];
}

static oj_status describe_tensor(const oj_args *args, const char *name, const DLTensor *tensor,
                                 cudnnTensorDescriptor_t *descriptor) {
    oj_view view = oj_view_of(tensor), merged = view;
    if (view.rank > OJ_CUDNN_STRIDED_AXES &&
        !(oj_view_merge(&merged, 2, view.rank) && merged.strides[2] == 1))
        return oj_refuse(args->call, OJ_DECLINED,
                         "beyond %d axes, cuDNN needs all but the first two packed (%s)",
                         OJ_CUDNN_STRIDED_AXES, name);
    return oj_cudnn_describe(args, name, view, descriptor);
}

/* The one number of a cuDNN activation: the ceiling of a clipped relu, or elu's alpha. */
static oj_status coefficient_of(const oj_args *args, double *coefficient) {
    oj_function function = oj_function_of(args->p);
    const double *k = function.numbers;
    if (function.f == OJ_CLAMP &&
        (k[OJ_CLAMP_MIN] != 0 || k[OJ_CLAMP_MAX] < 0 || !oj_has_floating_tensor(args->call)))
        return oj_refuse(args->call, OJ_DECLINED, "cuDNN clips only floating values, from 0 up");
    if (function.f == OJ_ELU && (k[OJ_ELU_SCALE] != 1 || k[OJ_ELU_INPUT_SCALE] != 1))
        return oj_refuse(args->call, OJ_DECLINED, "cuDNN's elu has no scale");
    *coefficient = k[function.f == OJ_CLAMP ? OJ_CLAMP_MAX : OJ_ELU_ALPHA];
    return OJ_OK;
}

static oj_status describe(const oj_args *args, activation *a) {
    static const cudnnActivationMode_t modes[] = {
        [OJ_RELU] = CUDNN_ACTIVATION_RELU,          [OJ_SIGMOID] = CUDNN_ACTIVATION_SIGMOID,
        [OJ_TANH] = CUDNN_ACTIVATION_TANH,          [OJ_SILU] = CUDNN_ACTIVATION_SWISH,
        [OJ_CLAMP] = CUDNN_ACTIVATION_CLIPPED_RELU, [OJ_ELU] = CUDNN_ACTIVATION_ELU};
    double coefficient = 0;
    OJ_TRY(coefficient_of(args, &coefficient));
    static cudnnActivationDescriptor_t function;
    if (!function) OJ_CUDNN(args, cudnnCreateActivationDescriptor, &function);
    OJ_CUDNN(args, cudnnSetActivationDescriptor, function, modes[args->p->op->tag], CUDNN_PROPAGATE_NAN,
             coefficient);
    OJ_CUDNN(args, cudnnSetActivationDescriptorSwishBeta, function, 1);
    a->function = function;

    const oj_call *call = args->call;
    const DLTensor *x = call->inputs[OJ_UNARY_X], *y = call->outputs[0];
    if (call->phase == OJ_BACKWARD) {
        x = kept_tensor(args, false);
        y = kept_tensor(args, true);
        if (!same_layout(x, call->grad_inputs[OJ_UNARY_X]) || !same_layout(y, call->grad_outputs[0]))
            return oj_refuse(call, OJ_DECLINED, "cuDNN wants each gradient laid out as its tensor is");
    }
    OJ_TRY(describe_tensor(args, "x", x, &a->x));
    return describe_tensor(args, "y", y, &a->y);
}

static oj_status plan(const oj_args *args, oj_support *support) {
    (void)support;
    activation a = {0};
    return describe(args, &a);
}

static oj_status forward(const oj_args *args) {
    activation a = {0};
    OJ_TRY(describe(args, &a));
    oj_dtype dtype = args->p->dtype;
    OJ_CUDNN(args, cudnnActivationForward, oj_cudnn, a.function, oj_one(dtype), a.x, args->in[OJ_UNARY_X],
             oj_zero(dtype), a.y, args->out[0]);
    return OJ_OK;
}

static oj_status backward(const oj_args *args) {
    activation a = {0};
    OJ_TRY(describe(args, &a));
    oj_dtype dtype = args->p->dtype;
    OJ_CUDNN(args, cudnnActivationBackward, oj_cudnn, a.function, oj_one(dtype), a.y,
             kept_tensor(args, true)->data, a.y, args->grad_y, a.x, kept_tensor(args, false)->data,
             oj_zero(dtype), a.x, args->grad[OJ_UNARY_X]);
    return OJ_OK;
}

#define KERNEL(op) \
    { op, forward, backward, plan, OJ_AS_GIVEN }

const oj_kernel oj_cudnn_unary[] = {KERNEL("relu"), KERNEL("sigmoid"), KERNEL("tanh"),     KERNEL("silu"),
                                    KERNEL("elu"),  KERNEL("clamp"),   KERNEL("hardtanh"), {0}};
