/* grid_sample through cuDNN's spatial transformer sampler. */
#include "ops/grid_sample.h"
#include "cuda/cudnn/spatial.h"

enum { X = OJ_SAMPLER_X, GRID = OJ_SAMPLER_GRID, MOST_BACKWARD_CHANNELS = 1024 };

typedef struct sampling {
    cudnnSpatialTransformerDescriptor_t transformer;
    cudnnTensorDescriptor_t x, y, grad_x; /* in backward, y describes the upstream gradient */
    void *grad[2];
    size_t workspace_bytes;
} sampling;

/* Backward refuses a null gradient, so one that nobody wants goes to the workspace. */
static oj_status describe_gradients(const oj_args *args, sampling *d) {
    const oj_desc *x = &args->p->in[X];
    const DLTensor *const *grads = args->call->grad_inputs;
    if (x->shape[1] > MOST_BACKWARD_CHANNELS)
        return oj_refuse(args->call, OJ_DECLINED, "the backward of cuDNN's sampler takes at most %d channels",
                         MOST_BACKWARD_CHANNELS);
    for (int i = X; i <= GRID; i++)
        d->grad[i] = grads[i] ? args->grad[i]
                              : oj_carve(args->workspace, &d->workspace_bytes, oj_bytes(&args->p->in[i]));
    OJ_TRY(oj_cudnn_expect_packed(args, "grad.grid", grads[GRID]));
    return oj_cudnn_describe(args, "grad.x",
                             grads[X] ? oj_view_of(grads[X]) : oj_view_packed(x->dtype, x->rank, x->shape),
                             &d->grad_x);
}

static oj_status describe(const oj_args *args, sampling *d) {
    const oj_call *call = args->call;
    const oj_desc *y = &args->p->out[0];
    oj_sampler s = oj_sampler_of(args->p);
    if (s.mode != OJ_SAMPLE_LINEAR || s.padding != OJ_BEYOND_ZEROS)
        return oj_refuse(call, OJ_DECLINED, "cuDNN's sampler is bilinear with zero padding only");
    OJ_TRY(oj_cudnn_transformer(args, y->rank, y->shape, s.align_corners, &d->transformer));
    OJ_TRY(oj_cudnn_expect_packed(args, "grid", call->inputs[GRID]));
    OJ_TRY(oj_cudnn_describe(args, "x", oj_view_of(call->inputs[X]), &d->x));
    if (call->phase == OJ_FORWARD) return oj_cudnn_describe(args, "y", oj_view_of(call->outputs[0]), &d->y);
    OJ_TRY(oj_cudnn_describe(args, "grad.y", oj_view_of(call->grad_outputs[0]), &d->y));
    return describe_gradients(args, d);
}

static oj_status plan(const oj_args *args, oj_support *support) {
    sampling d = {0};
    OJ_TRY(describe(args, &d));
    support->workspace_bytes = d.workspace_bytes;
    support->uses_atomics = args->call->phase == OJ_BACKWARD;
    return OJ_OK;
}

static oj_status forward(const oj_args *args) {
    sampling d = {0};
    OJ_TRY(describe(args, &d));
    OJ_CUDNN(args, cudnnSpatialTfSamplerForward, oj_cudnn, d.transformer, oj_one(args->p->dtype), d.x,
             args->in[X], args->in[GRID], oj_zero(args->p->dtype), d.y, args->out[0]);
    return OJ_OK;
}

static oj_status backward(const oj_args *args) {
    const void *one = oj_one(args->p->dtype), *zero = oj_zero(args->p->dtype);
    sampling d = {0};
    OJ_TRY(describe(args, &d));
    OJ_CUDNN(args, cudnnSpatialTfSamplerBackward, oj_cudnn, d.transformer, one, d.x, args->in[X], zero,
             d.grad_x, d.grad[X], one, d.y, args->grad_y, args->in[GRID], zero, d.grad[GRID]);
    return OJ_OK;
}

const oj_kernel oj_cudnn_grid_sample[] = {{"grid_sample", forward, backward, plan, OJ_AS_GIVEN}, {0}};
