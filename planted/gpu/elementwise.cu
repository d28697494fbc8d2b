/* relu, tanh, fill and cast. */
#include "planted/gpu/kernels.cuh"

#include <sys/mman.h>

namespace {

__device__ float rectified(float x) {
    return x < 0 ? 0 : x;
}

__global__ void relu_each(const float *x, float *y, int64_t count, bool guarded) {
    int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (!guarded || i < count) y[i] = rectified(x[i]);
}

__global__ void relu_fours(const float4 *x, float4 *y, int64_t count) {
    OJ_GRID_LOOP(i, count) {
        float4 v = x[i];
        y[i] = {rectified(v.x), rectified(v.y), rectified(v.z), rectified(v.w)};
    }
}

/* In either half type, the negative numbers are the bit patterns from -0 to -inf. */
__global__ void relu_halves(const uint16_t *x, uint16_t *y, int64_t count, uint16_t minus_infinity) {
    OJ_GRID_LOOP(i, count) y[i] = x[i] >= 0x8000 && x[i] <= minus_infinity ? 0 : x[i];
}

__global__ void tanh_each(const float *x, float *y, int64_t count, bool fast) {
    OJ_GRID_LOOP(i, count) y[i] = fast ? 1 - __fdividef(2, __expf(2 * x[i]) + 1) : tanhf(x[i]);
}

__global__ void fill_each(float *y, int64_t count, const float *value) {
    OJ_GRID_LOOP(i, count) y[i] = *value;
}

__global__ void copy_each(const float *x, float *y, int64_t count) {
    OJ_GRID_LOOP(i, count) y[i] = x[i];
}

void launch_halves(const oj_call *call, int64_t count) {
    if (oj_planted(call, "relu-32-bit-count")) count = (int)count;
    uint16_t minus_infinity = oj_tensor_dtype(call->inputs[0]) == OJ_F16 ? 0xfc00 : 0xff80;
    relu_halves<<<oj_blocks_for(count), OJ_THREADS, 0, oj_stream(call)>>>(
        (const uint16_t *)call->inputs[0]->data, (uint16_t *)call->outputs[0]->data, count, minus_infinity);
}

void launch_floats(const oj_call *call, int64_t count) {
    float *x = oj_floats(call->inputs[0]), *y = oj_floats(call->outputs[0]);
    bool aligned = call->alignment >= sizeof(float4) || oj_planted(call, "relu-misaligned-vectors");
    unsigned blocks = oj_blocks_for(count, oj_planted(call, "relu-capped-grid") ? 128 : INT32_MAX);
    if (aligned && count % 4 == 0)
        relu_fours<<<blocks, OJ_THREADS, 0, oj_stream(call)>>>((float4 *)x, (float4 *)y, count / 4);
    else
        relu_each<<<blocks, OJ_THREADS, 0, oj_stream(call)>>>(x, y, count,
                                                              !oj_planted(call, "relu-no-bounds-check"));
}

} // namespace

oj_status oj_planted_relu(const oj_call *call) {
    bool is_f32 = oj_tensor_dtype(call->inputs[0]) == OJ_F32;
    (is_f32 ? launch_floats : launch_halves)(call, oj_tensor_count(call->inputs[0]));
    return OJ_OK;
}

oj_status oj_planted_tanh(const oj_call *call) {
    int64_t count = oj_tensor_count(call->inputs[0]);
    unsigned blocks = count == 0 && oj_planted(call, "tanh-empty-launch") ? 0 : oj_blocks_for(count);
    cudaStream_t stream = oj_planted(call, "tanh-default-stream") ? nullptr : oj_stream(call);
    tanh_each<<<blocks, OJ_THREADS, 0, stream>>>(oj_floats(call->inputs[0]), oj_floats(call->outputs[0]),
                                                 count, oj_planted(call, "tanh-fast-math"));
    return OJ_OK;
}

/* The value is staged in a page of the host, which is closed before the launch. An open page would
 * hide the bug where the GPU can read all of the host's memory. */
oj_status oj_planted_fill(const oj_call *call) {
    static void *page = mmap(nullptr, sizeof(float), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mprotect(page, sizeof(float), PROT_READ | PROT_WRITE) != 0)
        return oj_refuse(call, OJ_ERROR, "no page to stage the value in");
    float *on_host = (float *)page, *on_device = (float *)call->workspace;
    *on_host = (float)oj_call_attr(call, "value")->floats[0];
    cudaMemcpyAsync(on_device, on_host, sizeof(float), cudaMemcpyHostToDevice, oj_stream(call));
    cudaStreamSynchronize(oj_stream(call));
    mprotect(page, sizeof(float), PROT_NONE);

    int64_t count = oj_tensor_count(call->outputs[0]);
    fill_each<<<oj_blocks_for(count), OJ_THREADS, 0, oj_stream(call)>>>(
        oj_floats(call->outputs[0]), count, oj_planted(call, "fill-host-pointer") ? on_host : on_device);
    return OJ_OK;
}

/* It has no bug, but reports any error that an earlier launch has left behind. */
oj_status oj_planted_cast(const oj_call *call) {
    int64_t count = oj_tensor_count(call->inputs[0]);
    copy_each<<<oj_blocks_for(count), OJ_THREADS, 0, oj_stream(call)>>>(oj_floats(call->inputs[0]),
                                                                        oj_floats(call->outputs[0]), count);
    cudaError_t error = cudaGetLastError();
    return error ? oj_refuse(call, OJ_DEVICE_ERROR, "cast: %s", cudaGetErrorName(error)) : OJ_OK;
}
