/* affine_grid through cuDNN's spatial transformer grid generator. */
#include "ops/affine_grid.h"
#include "cuda/cudnn/spatial.h"

enum { THETA = OJ_AFFINE_THETA };

static oj_status describe(const oj_args *args, cudnnSpatialTransformerDescriptor_t *transformer) {
    const oj_call *call = args->call;
    oj_affine a = oj_affine_of(args->p);
    bool forward = call->phase == OJ_FORWARD;
    OJ_TRY(oj_cudnn_transformer(args, a.axes + 2, (int64_t[]){a.batch, 1, a.size[1], a.size[0]},
                                a.align_corners, transformer));
    OJ_TRY(oj_cudnn_expect_packed(args, "theta", forward ? call->inputs[THETA] : call->grad_inputs[THETA]));
    return oj_cudnn_expect_packed(args, "grid", forward ? call->outputs[0] : call->grad_outputs[0]);
}

static oj_status plan(const oj_args *args, oj_support *support) {
    cudnnSpatialTransformerDescriptor_t transformer = NULL;
    (void)support;
    return describe(args, &transformer);
}

static oj_status forward(const oj_args *args) {
    cudnnSpatialTransformerDescriptor_t transformer = NULL;
    OJ_TRY(describe(args, &transformer));
    OJ_CUDNN(args, cudnnSpatialTfGridGeneratorForward, oj_cudnn, transformer, args->in[THETA], args->out[0]);
    return OJ_OK;
}

static oj_status backward(const oj_args *args) {
    cudnnSpatialTransformerDescriptor_t transformer = NULL;
    OJ_TRY(describe(args, &transformer));
    OJ_CUDNN(args, cudnnSpatialTfGridGeneratorBackward, oj_cudnn, transformer, args->grad_y,
             args->grad[THETA]);
    return OJ_OK;
}

const oj_kernel oj_cudnn_affine_grid[] = {{"affine_grid", forward, backward, plan, OJ_AS_GIVEN}, {0}};
