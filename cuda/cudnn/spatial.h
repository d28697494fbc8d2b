/* What the wrappers of cuDNN's spatial transformer share: its sampler and its grid generator. */
#ifndef OJ_CUDA_CUDNN_SPATIAL_H
#define OJ_CUDA_CUDNN_SPATIAL_H

#include "cuda/cudnn/common.h"

/* For sampled images of `shape`, [N, C, h, w]. The descriptor lasts until the next call. */
static inline oj_status oj_cudnn_transformer(const oj_args *args, int rank, const int64_t *shape,
                                             bool align_corners,
                                             cudnnSpatialTransformerDescriptor_t *descriptor) {
    static cudnnSpatialTransformerDescriptor_t kept;
    const char *lack = rank != 4                   ? "is 2-D only"
                       : !align_corners            ? "always aligns the corners"
                       : args->p->dtype == OJ_BF16 ? "takes no bf16"
                                                   : NULL;
    if (lack) return oj_refuse(args->call, OJ_DECLINED, "cuDNN's spatial transformer %s", lack);
    int sizes[4];
    for (int axis = 0; axis < 4; axis++) {
        if (shape[axis] < 1 || shape[axis] > INT32_MAX)
            return oj_refuse(args->call, OJ_DECLINED,
                             "cuDNN's spatial transformer takes sizes from 1 to 2^31 - 1");
        sizes[axis] = (int)shape[axis];
    }
    if (!kept) OJ_CUDNN(args, cudnnCreateSpatialTransformerDescriptor, &kept);
    OJ_CUDNN(args, cudnnSetSpatialTransformerNdDescriptor, kept, CUDNN_SAMPLER_BILINEAR,
             oj_cudnn_dtype(args->p->dtype), 4, sizes);
    *descriptor = kept;
    return OJ_OK;
}

/* A grid or a matrix is passed without a descriptor, so without strides. Null passes. */
static inline oj_status oj_cudnn_expect_packed(const oj_args *args, const char *name,
                                               const DLTensor *tensor) {
    cudnnTensorDescriptor_t checked;
    if (!tensor) return OJ_OK;
    if (!oj_tensor_is_contiguous(tensor))
        return oj_refuse(args->call, OJ_DECLINED, "cuDNN takes only a contiguous %s", name);
    return oj_cudnn_describe(args, name, oj_view_of(tensor), &checked);
}

#endif
