/* fill is cudnnSetTensor. Its manual asks for a value in the tensor's dtype, but for a half type it
 * reads an f32, as the scaling factors are. */
#include "ops/cast.h"
#include "cuda/cudnn/common.h"

static oj_status describe(const oj_args *args, cudnnTensorDescriptor_t *y) {
    if (!oj_has_floating_tensor(args->call))
        return oj_refuse(args->call, OJ_DECLINED, "fills only floating tensors");
    oj_view view = oj_view_of(args->call->outputs[0]);
    if (view.rank > OJ_CUDNN_STRIDED_AXES && !oj_view_merge(&view, OJ_CUDNN_STRIDED_AXES - 1, view.rank))
        return oj_refuse(args->call, OJ_DECLINED, "cudnnSetTensor takes at most %d axes",
                         OJ_CUDNN_STRIDED_AXES);
    return oj_cudnn_describe(args, "y", view, y);
}

static oj_status plan(const oj_args *args, oj_support *support) {
    (void)support;
    cudnnTensorDescriptor_t y;
    return describe(args, &y);
}

static oj_status fill(const oj_args *args) {
    cudnnTensorDescriptor_t y = NULL;
    OJ_TRY(describe(args, &y));
    oj_dtype dtype = args->p->dtype;
    /* Rounded here, since the way through f32 would round twice. */
    oj_scalar value = oj_scalar_of(dtype, oj_round_to(dtype, oj_float(args->p, OJ_FILL_VALUE)));
    OJ_CUDNN(args, cudnnSetTensor, oj_cudnn, y, args->out[0], &value);
    return OJ_OK;
}

const oj_kernel oj_cudnn_cast[] = {{"fill", fill, NULL, plan, OJ_AS_GIVEN}, {0}};
