#include "cuda/runtime.h"

oj_gpu_info oj_gpu;
oj_bad_index *oj_cuda_bad_index;

oj_status oj_cuda_start(oj_note *note) {
    int device = 0, shared_bytes = 0;
    void *bad_index = NULL;
    cudaError_t error = cudaGetDevice(&device);
    if (!error)
        error = cudaDeviceGetAttribute(&oj_gpu.multiprocessors, cudaDevAttrMultiProcessorCount, device);
    if (!error)
        error = cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
    if (!error) error = cudaDeviceGetAttribute(&oj_gpu.capability, cudaDevAttrComputeCapabilityMajor, device);
    if (!error) error = cudaHostAlloc(&bad_index, sizeof(oj_bad_index), cudaHostAllocMapped);
    if (error) {
        snprintf(note->text, note->capacity, "%s", cudaGetErrorString(error));
        return OJ_DEVICE_ERROR;
    }
    oj_gpu.shared_bytes = (size_t)shared_bytes;
    oj_cuda_bad_index = memset(bad_index, 0, sizeof(oj_bad_index));
    return OJ_OK;
}

oj_status oj_cuda_status(const oj_call *call, cudaError_t error, const char *what) {
    if (error == cudaSuccess) return OJ_OK;
    return oj_refuse(call, error == cudaErrorIllegalAddress ? OJ_BAD_ADDRESS : OJ_DEVICE_ERROR, "%s: %s",
                     what, cudaGetErrorName(error));
}

oj_status oj_cuda_zero(const oj_args *args, void *data, size_t bytes) {
    if (bytes == 0) return OJ_OK;
    return oj_cuda_status(args->call, cudaMemsetAsync(data, 0, bytes, args->call->stream), "cudaMemsetAsync");
}
