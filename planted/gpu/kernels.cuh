/* The kernels of the backend `planted_gpu`: forward only, on contiguous tensors. No launch is checked
 * but that of cast. */
#ifndef OJ_PLANTED_GPU_KERNELS_CUH
#define OJ_PLANTED_GPU_KERNELS_CUH

#include "planted/planted.h"

#include <algorithm>

constexpr int OJ_THREADS = 256, OJ_WARP = 32;

#define OJ_GRID_LOOP(i, count)                                                    \
    for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < (count); \
         i += (int64_t)gridDim.x * blockDim.x)

/* At least one, and no more than `most`. */
inline unsigned oj_blocks_for(int64_t count, int64_t most = 1024) {
    return (unsigned)std::clamp<int64_t>((count + OJ_THREADS - 1) / OJ_THREADS, 1, most);
}

inline cudaStream_t oj_stream(const oj_call *call) {
    return (cudaStream_t)call->stream;
}

inline float *oj_floats(const DLTensor *tensor) {
    return (float *)tensor->data;
}

oj_status oj_planted_relu(const oj_call *call);
oj_status oj_planted_tanh(const oj_call *call);
oj_status oj_planted_fill(const oj_call *call);
oj_status oj_planted_cast(const oj_call *call);
oj_status oj_planted_softmax(const oj_call *call);
oj_status oj_planted_sum(const oj_call *call);
oj_status oj_planted_grid_sample(const oj_call *call);

#endif
