/* cudnnPoolingForward and cudnnPoolingBackward. They know no indices: the backward of a maximum finds it
 * again from x and y. */
#include "ops/pool.h"
#include "cuda/cudnn/common.h"

/* CUDNN_POOLING_MAX_DETERMINISTIC and CUDNN_POOLING_MAX. */
static const char *const max_variants[] = {"deterministic", "atomic", NULL};

typedef struct described {
    cudnnPoolingDescriptor_t pooling;
    cudnnTensorDescriptor_t x, y;
} described;

static cudnnPoolingMode_t mode_of(const oj_args *args, const oj_pooling *pool) {
    if (pool->takes_max)
        return strcmp(args->call->variant, "atomic") == 0 ? CUDNN_POOLING_MAX
                                                          : CUDNN_POOLING_MAX_DETERMINISTIC;
    return pool->counts_padding ? CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
                                : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
}

/* The padding after an axis follows from the size of y, which cuDNN takes as it is given. But a mean counts
 * no more of it than there is before the axis. */
static const char *lack_along(const oj_pooling_axis *a, bool counts_padding) {
    if (a->dilation > 1) return "dilation";
    int64_t overhang = (a->windows - 1) * a->stride + a->kernel - a->padding - a->size;
    if (overhang > a->padding_end) return "ceil_mode";
    return counts_padding && overhang > a->padding ? "mean over more padding after an axis than before it"
                                                   : NULL;
}

static oj_status describe_pooling(const oj_args *args, cudnnPoolingDescriptor_t *pooling) {
    static cudnnPoolingDescriptor_t descriptor;
    const oj_pooling pool = oj_pooling_of(args->p);
    const oj_pooling_axis *axes[] = {&pool.layers, &pool.rows, &pool.columns};
    const char *lacks = oj_pooling_has_short_axes(&pool) ? NULL : "64-bit sizes";
    int kernel[3], padding[3], stride[3], first = pool.axes < 3;
    for (int k = 0; k < 3; k++) {
        if (!lacks) lacks = lack_along(axes[k], !pool.takes_max && pool.counts_padding);
        kernel[k] = (int)axes[k]->kernel;
        padding[k] = (int)axes[k]->padding;
        stride[k] = (int)axes[k]->stride;
    }
    if (lacks) return oj_refuse(args->call, OJ_DECLINED, "cuDNN's pooling has no %s", lacks);
    if (!descriptor) OJ_CUDNN(args, cudnnCreatePoolingDescriptor, &descriptor);
    OJ_CUDNN(args, cudnnSetPoolingNdDescriptor, descriptor, mode_of(args, &pool), CUDNN_PROPAGATE_NAN,
             3 - first, kernel + first, padding + first, stride + first);
    *pooling = descriptor;
    return OJ_OK;
}

/* With a batch axis, and with a height in 1-D. */
static oj_view batch_of(const oj_args *args, const DLTensor *tensor) {
    oj_view view = oj_view_of(tensor);
    const int axes = oj_pooling_of(args->p).axes;
    if (view.rank == axes + 1) oj_view_insert(&view, 0);
    if (axes == 1) oj_view_insert(&view, 2);
    return view;
}

static bool has_unit_stride(const oj_view *view, int axis) {
    return view->shape[axis] == 1 || view->strides[axis] == 1;
}

/* In backward, `x` and `y` describe the gradients too. */
static oj_status describe(const oj_args *args, described *d) {
    const oj_call *call = args->call;
    oj_view in = batch_of(args, call->inputs[OJ_POOL_X]), out = batch_of(args, call->outputs[OJ_POOL_Y]);
    if (call->phase == OJ_BACKWARD) {
        oj_view x = in, y = out;
        in = batch_of(args, call->grad_inputs[OJ_POOL_X]);
        out = batch_of(args, call->grad_outputs[OJ_POOL_Y]);
        if ((args->p->op->tag & OJ_POOL_MAX) && !(oj_same_strides(&x, &in) && oj_same_strides(&y, &out)))
            return oj_refuse(call, OJ_DECLINED, "cuDNN's pooling needs each gradient in its tensor's layout");
    }
    bool planar = has_unit_stride(&in, in.rank - 1) && has_unit_stride(&out, out.rank - 1);
    bool interleaved = in.shape[1] > 1 && in.strides[1] == 1 && out.strides[1] == 1;
    if (!planar && !interleaved)
        return oj_refuse(call, OJ_DECLINED,
                         "cuDNN's pooling needs stride 1 along W, or along C, in both x and y");
    OJ_TRY(describe_pooling(args, &d->pooling));
    OJ_TRY(oj_cudnn_describe(args, "x", in, &d->x));
    return oj_cudnn_describe(args, "y", out, &d->y);
}

static oj_status plan(const oj_args *args, oj_support *support) {
    described d = {0};
    oj_pooling pool = oj_pooling_of(args->p);
    if (pool.takes_max) support->omitted_outputs = OJ_BIT(OJ_POOL_INDICES);
    support->uses_atomics = args->call->phase == OJ_BACKWARD && mode_of(args, &pool) == CUDNN_POOLING_MAX;
    return describe(args, &d);
}

static oj_status forward(const oj_args *args) {
    described d = {0};
    oj_dtype dtype = args->p->dtype;
    OJ_TRY(describe(args, &d));
    OJ_CUDNN(args, cudnnPoolingForward, oj_cudnn, d.pooling, oj_one(dtype), d.x, args->in[OJ_POOL_X],
             oj_zero(dtype), d.y, args->out[OJ_POOL_Y]);
    return OJ_OK;
}

/* A mean keeps neither x nor y, and cuDNN takes null for both. */
static oj_status backward(const oj_args *args) {
    described d = {0};
    oj_dtype dtype = args->p->dtype;
    OJ_TRY(describe(args, &d));
    OJ_CUDNN(args, cudnnPoolingBackward, oj_cudnn, d.pooling, oj_one(dtype), d.y, args->out[OJ_POOL_Y], d.y,
             args->grad_y, d.x, args->in[OJ_POOL_X], oj_zero(dtype), d.x, args->grad[OJ_POOL_X]);
    return OJ_OK;
}

const oj_kernel oj_cudnn_pool[] = {
    OJ_POOL_ROWS("max_pool", forward, backward, plan, OJ_AS_GIVEN, .variants = max_variants),
    OJ_POOL_ROWS("avg_pool", forward, backward, plan, OJ_AS_GIVEN),
    {0},
};
