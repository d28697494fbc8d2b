#include "planted/gpu/kernels.cuh"
#include "planted/sampler.h"

namespace {

/* So few that all run at once, and a hang lasts its few seconds only once. */
constexpr int64_t MOST_HANGING_BLOCKS = 8;

__global__ void __launch_bounds__(1024) sample(oj_bilinear b, const float *x, const float *grid, float *y) {
    oj_bilinear_thread(&b, x, grid, y, (int64_t)blockIdx.x * blockDim.x + threadIdx.x,
                       (int64_t)gridDim.x * blockDim.x, oj_hang_clock() + OJ_HANG_SECONDS);
}

} // namespace

oj_status oj_planted_grid_sample(const oj_call *call) {
    if (oj_tensor_count(call->outputs[0]) == 0) return OJ_OK;
    oj_bilinear b = oj_bilinear_of(call);
    int64_t threads = OJ_SAMPLER_THREADS, blocks = (b.positions + threads - 1) / threads;
    if (b.reflects_stepwise) blocks = std::min(blocks, MOST_HANGING_BLOCKS);
    if (oj_planted(call, "sampler-swapped-launch")) std::swap(blocks, threads);
    sample<<<(unsigned)blocks, (unsigned)threads, 0, oj_stream(call)>>>(
        b, oj_floats(call->inputs[0]), oj_floats(call->inputs[1]), oj_floats(call->outputs[0]));
    return OJ_OK;
}
