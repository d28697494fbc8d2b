/* softmax along the last axis, and sum along the first axis or all. */
#include "planted/gpu/kernels.cuh"

namespace {

constexpr int WARPS = OJ_THREADS / OJ_WARP, MOST_GRID_ROWS = 65535;

struct softmax_plan {
    int64_t rows, length;
    int warps_combined;
    bool waits_for_warps, shifts_in_place;
};

template <bool largest> __device__ float combine(float a, float b) {
    return largest ? fmaxf(a, b) : a + b;
}

template <bool largest> __device__ float over_warp(float value) {
    for (int mask = OJ_WARP / 2; mask > 0; mask /= 2)
        value = combine<largest>(value, __shfl_xor_sync(0xffffffff, value, mask));
    return value;
}

template <bool largest> __device__ float over_block(float value, int warps, bool waits) {
    __shared__ volatile float partial[WARPS];
    value = over_warp<largest>(value);
    if (threadIdx.x % OJ_WARP == 0) partial[threadIdx.x / OJ_WARP] = value;
    __syncwarp();
    if (waits) __syncthreads();
    value = partial[0];
    for (int warp = 1; warp < warps; warp++) value = combine<largest>(value, partial[warp]);
    __syncthreads();
    return value;
}

__device__ void softmax_row(float *x, float *y, const softmax_plan &plan) {
    float top = -INFINITY, sum = 0;
    for (int64_t i = threadIdx.x; i < plan.length; i += OJ_THREADS) top = fmaxf(top, x[i]);
    top = over_block<true>(top, WARPS, true);
    float *shifted = plan.shifts_in_place ? x : y;
    for (int64_t i = threadIdx.x; i < plan.length; i += OJ_THREADS) sum += expf(shifted[i] = x[i] - top);
    sum = over_block<false>(sum, plan.warps_combined, plan.waits_for_warps);
    for (int64_t i = threadIdx.x; i < plan.length; i += OJ_THREADS) y[i] = expf(shifted[i]) / sum;
}

__global__ void softmax_rows(float *x, float *y, softmax_plan plan) {
    for (int64_t row = blockIdx.y; row < plan.rows; row += gridDim.y)
        softmax_row(x + row * plan.length, y + row * plan.length, plan);
}

__global__ void add_up(const float *x, float *y, int64_t count) {
    float sum = 0;
    OJ_GRID_LOOP(i, count) sum += x[i];
    sum = over_warp<false>(sum);
    if (threadIdx.x % OJ_WARP == 0) atomicAdd(y, sum);
}

__global__ void add_to_columns(const float *x, float *y, int64_t count, int64_t columns) {
    OJ_GRID_LOOP(i, count) atomicAdd(&y[i % columns], x[i]);
}

} // namespace

oj_status oj_planted_softmax(const oj_call *call) {
    const DLTensor *x = call->inputs[0];
    if (oj_tensor_count(x) == 0) return OJ_OK;
    int64_t length = x->shape[x->ndim - 1], rows = oj_tensor_count(x) / length;
    softmax_plan plan = {rows, length, oj_planted(call, "softmax-first-warp") ? 1 : WARPS,
                         !oj_planted(call, "softmax-missing-barrier"),
                         oj_planted(call, "softmax-shifts-input")};
    if (!oj_planted(call, "softmax-grid-limit")) rows = std::min<int64_t>(rows, MOST_GRID_ROWS);
    softmax_rows<<<dim3(1, (unsigned)rows), OJ_THREADS, 0, oj_stream(call)>>>(
        oj_floats(x), oj_floats(call->outputs[0]), plan);
    return OJ_OK;
}

oj_status oj_planted_sum(const oj_call *call) {
    float *x = oj_floats(call->inputs[0]), *y = oj_floats(call->outputs[0]);
    int64_t count = oj_tensor_count(call->inputs[0]), columns = oj_tensor_count(call->outputs[0]);
    if (!oj_planted(call, "sum-not-cleared")) cudaMemsetAsync(y, 0, columns * sizeof *y, oj_stream(call));
    if (columns == 1)
        add_up<<<oj_blocks_for(count), OJ_THREADS, 0, oj_stream(call)>>>(x, y, count);
    else
        add_to_columns<<<oj_blocks_for(count), OJ_THREADS, 0, oj_stream(call)>>>(x, y, count, columns);
    return OJ_OK;
}
