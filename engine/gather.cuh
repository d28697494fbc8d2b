/* A reduction over the whole GPU, whose result comes to the host. */
#ifndef OJ_ENGINE_GATHER_CUH
#define OJ_ENGINE_GATHER_CUH

#include "engine/launch.cuh"

constexpr int OJ_GATHERING_THREADS = 256, OJ_GATHERING_BLOCKS = 256;

template <class T, class Merger, class F> struct oj_gatherer {
    F own;
    T *parts;

    __device__ void operator()() const {
        T part = oj_merge_block(
            own((int64_t)blockIdx.x * blockDim.x + threadIdx.x, (int64_t)gridDim.x * blockDim.x), Merger());
        if (threadIdx.x == 0) parts[blockIdx.x] = part;
    }
};

/* Merges own(thread, threads) of all threads. Their number does not depend on the GPU, and so no sum does. */
template <class T, class Merger, class F> T oj_gather(int64_t threads, F own) {
    const int blocks = (int)oj_min(oj_ceil_div(threads, OJ_GATHERING_THREADS), OJ_GATHERING_BLOCKS);
    static_assert(OJ_GATHERING_BLOCKS * sizeof(T) <= OJ_MAILBOX_BYTES);
    T *parts = (T *)oj_gpu_now()->mailbox, all = {};
    oj_launch<OJ_GATHERING_THREADS>(blocks, oj_gatherer<T, Merger, F>{own, parts});
    oj_engine_wait();
    if (oj_engine_has_failed()) return all;
    for (int block = 0; block < blocks; block++) all = Merger()(all, parts[block]);
    return all;
}

#endif
