/* fill is cudnnSetTensor, which takes the value already in the tensor's dtype. */
#include "ops/cast.h"
#include "cuda/cudnn/common.h"

static oj_status describe(const oj_args *args, cudnnTensorDescriptor_t *y) {
    return oj_cudnn_describe(args, "y", oj_view_of(args->call->outputs[0]), y);
}

static oj_status plan(const oj_args *args, oj_support *support) {
    (void)support;
    cudnnTensorDescriptor_t y;
    return describe(args, &y);
}

static oj_status fill(const oj_args *args) {
    cudnnTensorDescriptor_t y;
    OJ_TRY(describe(args, &y));
    union {
        uint16_t half;
        oj_scalar wide;
    } value = {0};
    oj_store(&value, args->p->dtype, 0, oj_float(args->p, OJ_FILL_VALUE));
    OJ_CUDNN(args, cudnnSetTensor, oj_cudnn, y, args->out[0], &value);
    return OJ_OK;
}

const oj_kernel oj_cudnn_cast[] = {{"fill", fill, NULL, plan, OJ_AS_GIVEN}, {0}};
