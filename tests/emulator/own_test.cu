/* The emulator itself: what CUDA defines must hold, and what it forbids must show. */
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>

#define EXPECT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

namespace {

constexpr unsigned ALL = 0xffffffff;
int threads_ended, stale_reads;

cudaError_t launch(void (*kernel)(), dim3 blocks, dim3 threads, size_t shared_bytes = 0) {
    return cudaLaunchKernel(kernel, blocks, threads, nullptr, shared_bytes, nullptr);
}

__global__ void nothing() {}

__global__ void exchanges() {
    int thread = threadIdx.y * blockDim.x + threadIdx.x, lane = thread % 32;
    EXPECT(__shfl_xor_sync(ALL, thread, 5) == (thread ^ 5));
    EXPECT(__shfl_sync(ALL, 0.5 * lane, 3, 8) == 0.5 * (lane / 8 * 8 + 3));
    EXPECT(__shfl_up_sync(ALL, lane, 2, 16) == (lane % 16 < 2 ? lane : lane - 2));
    EXPECT(__shfl_down_sync(ALL, lane, 30) == (lane < 2 ? lane + 30 : lane));
    EXPECT(__match_any_sync(ALL, lane / 16) == (lane < 16 ? 0xffff : 0xffff0000));
    unsigned half = lane % 2 ? 0xaaaaaaaa : 0x55555555;
    EXPECT(__ballot_sync(half, lane < 8) == (half & 0xff));
    threads_ended++;
    if (lane >= 20) return;
    EXPECT(__ballot_sync(ALL, true) == 0xfffff);
    EXPECT(__syncthreads_count(lane < 3) == 9);
}

template <bool waits> __global__ void reverse() {
    unsigned *shared = static_cast<unsigned *>(emulated_shared_memory), other = blockDim.x - 1 - threadIdx.x;
    shared[threadIdx.x] = threadIdx.x;
    if (waits) __syncthreads();
    stale_reads += shared[other] != other;
}

__global__ void deadlock() {
    if (threadIdx.x == 0)
        __syncthreads();
    else
        __syncwarp();
}

} // namespace

int main() {
    EXPECT(launch(deadlock, 1, 64) == cudaErrorLaunchFailure);
    for (int turn = 0; turn < 8; turn++) EXPECT(launch(exchanges, dim3(2, 3), dim3(8, 12)) == cudaSuccess);
    EXPECT(threads_ended == 8 * 6 * 96);

    EXPECT(launch(reverse<true>, 2, 1024, 4096) == cudaSuccess && stale_reads == 0);
    EXPECT(launch(reverse<false>, 2, 1024, 4096) == cudaSuccess && stale_reads == 1024);

    EXPECT(launch(nothing, 1, 1280) == cudaErrorInvalidValue);
    EXPECT(launch(nothing, 0, 1) == cudaErrorInvalidValue);
    EXPECT(launch(nothing, dim3(1, 65536), 1) == cudaErrorInvalidValue);
    EXPECT(launch(nothing, 1, 1, 50000) == cudaErrorInvalidValue);
    EXPECT(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 50000) == cudaSuccess);
    EXPECT(launch(nothing, 1, 1, 50000) == cudaSuccess);
}
