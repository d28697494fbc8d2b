/* What every file of the engine starts from: the rules, memory, launches and reductions. It shares no code
 * with the `cuda` backend, which it judges. */
#ifndef OJ_ENGINE_LAUNCH_CUH
#define OJ_ENGINE_LAUNCH_CUH

#include <cuda_runtime.h>
#include <math.h>
#include <string.h>

/* C converts these arguments to double. C++ would take a template of its library, which a GPU lacks. */
#ifdef __CUDACC__
#define OJ_IN_DOUBLE(function, A, B, Second)               \
    __host__ __device__ inline double function(A a, B b) { \
        return function((double)a, (Second)b);             \
    }
OJ_IN_DOUBLE(fmin, double, int, double)
OJ_IN_DOUBLE(fmax, double, int, double)
OJ_IN_DOUBLE(copysign, int, double, double)
OJ_IN_DOUBLE(nextafter, double, float, double)
OJ_IN_DOUBLE(ldexp, int, int, int)
#endif

extern "C" {
#include "base/conversion.c"
#include "engine/runtime.h"
#include "reference/ball.c"
#include "reference/piecewise.c"
#include "reference/sum.c"
}

/* ---- Memory ---- */

/* Memory on the GPU, for as long as this lives. Work that is queued by then may still use it. */
class oj_scratch {
    oj_arena arena = {};

  public:
    oj_scratch() = default;
    oj_scratch(const oj_scratch &) = delete;
    ~oj_scratch() { oj_arena_free(&arena); }

    template <class T> T *room(int64_t count) {
        void **owned = oj_arena_own(&arena, oj_engine_release);
        return (T *)(*owned = oj_engine_allocate(count * sizeof(T)));
    }

    template <class T> T *zeros(int64_t count) {
        T *memory = room<T>(count);
        oj_engine_clear(memory, count * sizeof(T));
        return memory;
    }

    oj_planes planes(int64_t count) { return oj_planes_over(room<oj_ball>(count), count); }

    /* A copy in the host's memory. It waits for all work. */
    template <class T> T *download(const T *from, int64_t count) {
        T *copy = (T *)oj_alloc_uninitialized(&arena, count * sizeof(T));
        oj_engine_download(copy, from, count * sizeof(T));
        return copy;
    }
};

/* How many of `count` items to take at once, if each holds `bytes`: at least one. */
inline int64_t oj_at_once(int64_t count, double bytes) {
    int64_t most = oj_max((int64_t)fmin((double)oj_gpu_now()->budget / bytes, (double)count), 1);
    return oj_max(oj_ceil_div(count, oj_max(oj_ceil_div(count, most), 1)), 1);
}

/* ---- Launching ---- */

constexpr int OJ_WARP = 32;

/* For `count` pieces of work, over which the blocks loop. */
inline unsigned oj_blocks_for(int64_t count) {
    return (unsigned)oj_min(count, (int64_t)oj_gpu_now()->multiprocessors * 32);
}

template <int THREADS, class F>
__global__ void __launch_bounds__(THREADS) oj_run_body(const __grid_constant__ F body) {
    body();
}

/* Runs `[=] __device__ { ... }` in each thread. What it captures is read in place, so `&how` costs nothing.
 */
template <int THREADS, class F> void oj_launch(dim3 blocks, F body, size_t shared_bytes = 0) {
    if (blocks.x == 0 || blocks.y == 0 || blocks.z == 0 || !oj_before_launch()) return;
    cudaError_t error = cudaSuccess;
    if (shared_bytes > 0)
        error = cudaFuncSetAttribute(oj_run_body<THREADS, F>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                     (int)shared_bytes);
    void *arguments[] = {&body};
    oj_after_launch(error ? error
                          : cudaLaunchKernel(oj_run_body<THREADS, F>, blocks, dim3(THREADS), arguments,
                                             shared_bytes, oj_gpu_now()->stream));
}

template <class F> struct oj_each_body {
    F item;
    int64_t count;

    __device__ void operator()() const {
        for (int64_t k = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; k < count;
             k += (int64_t)gridDim.x * blockDim.x)
            item(k);
    }
};

/* Runs `[=] __device__(int64_t k) { ... }` for each k below `count`. Long items are better in small blocks.
 */
template <int THREADS = 256, class F> void oj_each(int64_t count, F item) {
    oj_launch<THREADS>(oj_blocks_for(oj_ceil_div(count, THREADS)), oj_each_body<F>{item, count});
}

/* The block's `shared_bytes`. */
template <class T> __device__ T *oj_block_memory() {
#ifdef __CUDACC__
    extern __shared__ __align__(16) char oj_block_bytes[];
    return (T *)oj_block_bytes;
#else
    return (T *)emulated_shared_memory;
#endif
}

/* ---- Reductions. All threads of the warp or the block call them. ---- */

/* The value in another lane, of a type that is made of 32-bit words. */
template <class T> __device__ T oj_from_lane(T value, int lane) {
    struct {
        unsigned at[sizeof(T) / sizeof(unsigned)];
    } words;
    static_assert(sizeof words == sizeof value);
    memcpy(&words, &value, sizeof words);
#pragma unroll
    for (size_t k = 0; k < sizeof words / sizeof(unsigned); k++)
        words.at[k] = __shfl_sync(~0U, words.at[k], lane);
    memcpy(&value, &words, sizeof words);
    return value;
}

/* merge(earlier, later) of all lanes' values in their order. Each lane gets the same bits. */
template <class T, class F> __device__ T oj_merge_warp(T value, F merge) {
    const int lane = threadIdx.x % OJ_WARP;
    for (int distance = 1; distance < OJ_WARP; distance *= 2)
        value = merge(value, oj_from_lane(value, lane ^ distance));
    return oj_from_lane(value, 0);
}

/* The same for a block of whole warps. */
template <class T, class F> __device__ T oj_merge_block(T value, F merge) {
    __shared__ T of_warp[OJ_WARP];
    value = oj_merge_warp(value, merge);
    __syncthreads();
    if (threadIdx.x % OJ_WARP == 0) of_warp[threadIdx.x / OJ_WARP] = value;
    __syncthreads();
    value = of_warp[0];
    for (unsigned warp = 1; warp < blockDim.x / OJ_WARP; warp++) value = merge(value, of_warp[warp]);
    return value;
}

#endif
