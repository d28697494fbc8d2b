/* What the wrappers of cuDNN's operators share. A family F defines `const oj_kernel oj_cudnn_F[]`.
 *
 * A wrapper describes its tensors in one function that both `plan` and the phase call, so that the
 * support query declines just what the phase could not do. */
#ifndef OJ_CUDA_CUDNN_COMMON_H
#define OJ_CUDA_CUDNN_COMMON_H

#include "cuda/view.h"

#include <cudnn.h>

/* The elementwise routines take any strides up to this rank. */
enum { OJ_CUDNN_STRIDED_AXES = 5 };

/* Set to the call's stream. */
extern cudnnHandle_t oj_cudnn;

/* cuDNN's "not supported" declines the call during `plan`. Any other failure is an error. */
oj_status oj_cudnn_status(const oj_args *args, cudnnStatus_t status, const char *function);

/* Calls a cuDNN function, and returns from the caller if it fails. */
#define OJ_CUDNN(args, function, ...) OJ_TRY(oj_cudnn_status(args, function(__VA_ARGS__), #function))

/* For a floating dtype, i32 or u8. */
cudnnDataType_t oj_cudnn_dtype(oj_dtype dtype);

/* Makes a descriptor that lasts until the call ends, with trailing axes of size 1 up to rank 4.
 * Declines what no cuDNN descriptor can express. `name` is for the reason. */
oj_status oj_cudnn_describe(const oj_args *args, const char *name, oj_view view,
                            cudnnTensorDescriptor_t *descriptor);

#endif
