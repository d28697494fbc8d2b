/* cudnnSoftmaxForward and its backward, over the channels of x seen as [outer, length, inner, 1]. */
#include "ops/softmax.h"
#include "cuda/cudnn/common.h"

typedef struct descriptors {
    cudnnTensorDescriptor_t x, y, grad_y;
} descriptors;

static oj_status describe_lines(const oj_args *args, const char *name, const DLTensor *tensor, oj_view *view,
                                cudnnTensorDescriptor_t *descriptor) {
    int axis = oj_axis(&args->p->in[OJ_SOFTMAX_X], oj_int(args->p, OJ_SOFTMAX_DIM));
    *view = oj_view_of(tensor);
    if (view->rank == 0) oj_view_insert(view, 0);
    /* Merging the longer side first leaves room for an axis of size 1 on the other. */
    bool merged = axis > 1 ? oj_view_merge(view, 0, axis) && oj_view_merge(view, 2, view->rank)
                           : oj_view_merge(view, axis + 1, view->rank) && oj_view_merge(view, 0, axis);
    if (!merged)
        return oj_refuse(args->call, OJ_DECLINED, "cuDNN needs one stride before dim and one after it (%s)",
                         name);
    return oj_cudnn_describe(args, name, *view, descriptor);
}

/* In backward `x` describes grad.x. */
static oj_status describe(const oj_args *args, descriptors *d) {
    const oj_call *call = args->call;
    oj_view x, y, grad_y;
    OJ_TRY(describe_lines(args, "y", call->outputs[0], &y, &d->y));
    if (call->phase == OJ_FORWARD) return describe_lines(args, "x", call->inputs[OJ_SOFTMAX_X], &x, &d->x);
    OJ_TRY(describe_lines(args, "grad.x", call->grad_inputs[OJ_SOFTMAX_X], &x, &d->x));
    OJ_TRY(describe_lines(args, "grad.y", call->grad_outputs[0], &grad_y, &d->grad_y));
    if (!oj_same_strides(&y, &grad_y))
        return oj_refuse(call, OJ_DECLINED, "cudnnSoftmaxBackward needs the same strides for y and grad.y");
    return OJ_OK;
}

/* CUDNN_SOFTMAX_FAST is left out: it is documented to overflow. */
static cudnnSoftmaxAlgorithm_t algorithm(const oj_args *args) {
    return args->p->op->tag == OJ_SOFTMAX ? CUDNN_SOFTMAX_ACCURATE : CUDNN_SOFTMAX_LOG;
}

static oj_status forward(const oj_args *args) {
    descriptors d;
    OJ_TRY(describe(args, &d));
    OJ_CUDNN(args, cudnnSoftmaxForward, oj_cudnn, algorithm(args), CUDNN_SOFTMAX_MODE_CHANNEL,
             oj_one(args->p->dtype), d.x, args->in[OJ_SOFTMAX_X], oj_zero(args->p->dtype), d.y, args->out[0]);
    return OJ_OK;
}

static oj_status backward(const oj_args *args) {
    descriptors d = {0};
    OJ_TRY(describe(args, &d));
    OJ_CUDNN(args, cudnnSoftmaxBackward, oj_cudnn, algorithm(args), CUDNN_SOFTMAX_MODE_CHANNEL,
             oj_one(args->p->dtype), d.y, args->out[0], d.grad_y, args->grad_y, oj_zero(args->p->dtype), d.x,
             args->grad[OJ_SOFTMAX_X]);
    return OJ_OK;
}

static oj_status plan(const oj_args *args, oj_support *support) {
    (void)support;
    descriptors d;
    return describe(args, &d);
}

const oj_kernel oj_cudnn_softmax[] = {
    {"softmax", forward, backward, plan, OJ_AS_GIVEN},
    {"log_softmax", forward, backward, plan, OJ_AS_GIVEN},
    {0},
};
