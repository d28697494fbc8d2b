/* The host-side helpers that the cuda, cudnn and cublas backends share. */
#ifndef OJ_CUDA_RUNTIME_H
#define OJ_CUDA_RUNTIME_H

#include <cuda_runtime_api.h>
#include <math.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/kernel.h"

/* Returns from the calling function unless the status is OJ_OK. */
#define OJ_TRY(expression)                \
    do {                                  \
        oj_status tried = (expression);   \
        if (tried != OJ_OK) return tried; \
    } while (0)

/* The GPU of this process. */
typedef struct oj_gpu_info {
    int multiprocessors;
    int capability;      /* the major number: 8 for Ampere */
    size_t shared_bytes; /* the most that one block can have */
} oj_gpu_info;
extern oj_gpu_info oj_gpu;

/* A backend's `start` calls this first. It fills in oj_gpu. */
oj_status oj_cuda_start(oj_note *note);

/* OJ_OK, or OJ_DEVICE_ERROR with a message that begins with `what`. */
oj_status oj_cuda_status(const oj_call *call, cudaError_t error, const char *what);

/* Queues a fill with zeros. `bytes` may be 0. */
oj_status oj_cuda_zero(const oj_args *args, void *data, size_t bytes);

/* The backends' oj_copy_fn. */
oj_status oj_cuda_copy(const oj_call *call, const DLTensor *to, const DLTensor *from);

/* Where kernels report an index out of range. It lies in host memory that the device can write. */
typedef struct oj_bad_index {
    int64_t value, lowest, limit;
    int raised;
} oj_bad_index;
extern oj_bad_index *oj_cuda_bad_index;

/* Reports any value of an OJ_INDEX input that is out of range. */
oj_status oj_cuda_check_indices(const oj_args *args);

/* An oj_precheck_fn for the indices that no kernel will read, because the result is empty. */
oj_status oj_cuda_check_unread_indices(const oj_args *args);

#ifdef __cplusplus
}
#endif
#endif
