/* What every kernel file starts from: dispatch by dtype, the launch, indexing and reductions.
 *
 * A family F defines `extern "C" const oj_kernel oj_cuda_F[]`, which ends with {}. */
#ifndef OJ_CUDA_COMMON_CUH
#define OJ_CUDA_COMMON_CUH

#include "cuda/numbers.cuh"

constexpr int OJ_WARP = 32;
constexpr unsigned OJ_ALL_LANES = 0xffffffff;

/* ---- Dispatch ---- */

using oj_phase_fn = oj_status (*)(const oj_args *);

template <oj_phase_fn f32, oj_phase_fn f64, oj_phase_fn f16, oj_phase_fn bf16>
oj_status oj_by_dtype(const oj_args *args) {
    oj_dtype dtype = args->p->dtype;
    return (dtype == OJ_F64 ? f64 : dtype == OJ_F16 ? f16 : dtype == OJ_BF16 ? bf16 : f32)(args);
}

/* An oj_kernel's phase from `template <class T, ...> oj_status phase(const oj_args *)`, where T is
 * the stored type, or the one that it computes in. Further template arguments follow. */
#define OJ_STORED_TYPES(phase, ...)                                                                      \
    oj_by_dtype<phase<float, ##__VA_ARGS__>, phase<double, ##__VA_ARGS__>, phase<oj_f16, ##__VA_ARGS__>, \
                phase<oj_bf16, ##__VA_ARGS__>>
#define OJ_WIDENED_TYPES(phase, ...)                                                                    \
    oj_by_dtype<phase<float, ##__VA_ARGS__>, phase<double, ##__VA_ARGS__>, phase<float, ##__VA_ARGS__>, \
                phase<float, ##__VA_ARGS__>>

/* A table's row that has `integers` too. */
constexpr oj_kernel oj_with_integers(oj_kernel row, oj_phase_fn integers) {
    row.integers = integers;
    return row;
}

/* ---- Launching ---- */

struct oj_grid {
    dim3 blocks, threads;
    size_t shared_bytes = 0; /* what oj_shared() points to; at most oj_gpu.shared_bytes */
};

/* A block for each of `count` pieces of work, as far as that helps: the kernel loops over the rest. */
inline unsigned oj_blocks(int64_t count) {
    return (unsigned)oj_min(count, (int64_t)oj_gpu.multiprocessors * 256);
}

/* For a kernel that goes over `count` items with OJ_GRID_LOOP. */
inline oj_grid oj_grid_for(int64_t count, int threads = 256) {
    return {oj_blocks(oj_ceil_div(count, threads)), threads};
}

#define OJ_GRID_LOOP(i, count)                                                    \
    for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < (count); \
         i += (int64_t)gridDim.x * blockDim.x)

template <class T> struct oj_exactly { using type = T; };

/* Queues a kernel on the call's stream. A grid without blocks does nothing. */
template <class... P>
oj_status oj_launch(const oj_call *call, void (*kernel)(P...), oj_grid grid,
                    typename oj_exactly<P>::type... arguments) {
    if (grid.blocks.x == 0 || grid.blocks.y == 0 || grid.blocks.z == 0) return OJ_OK;
    /* 48 KB need no permission, but they include the kernel's static shared memory. */
    if (grid.shared_bytes > 32 * 1024) {
        cudaError_t error =
            cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)grid.shared_bytes);
        OJ_TRY(oj_cuda_status(call, error, "cudaFuncSetAttribute"));
    }
    void *pointers[] = {(void *)&arguments...};
    cudaError_t error = cudaLaunchKernel(kernel, grid.blocks, grid.threads, pointers, grid.shared_bytes,
                                         (cudaStream_t)call->stream);
    return oj_cuda_status(call, error, "cudaLaunchKernel");
}

/* The block's dynamic shared memory, aligned to 16 bytes. */
template <class T> OJ_DEVICE T *oj_shared() {
#ifdef __CUDACC__
    extern __shared__ __align__(16) char oj_shared_memory[];
    return reinterpret_cast<T *>(oj_shared_memory);
#else
    return static_cast<T *>(emulated_shared_memory);
#endif
}

/* ---- Indexing ---- */

/* Out of line: the copies of this rare path would take a third of the time to compile. But a call would
 * make a kernel wait for each of its `wgmma`. */
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
OJ_DEVICE
#else
inline __device__ __noinline__
#endif
int64_t oj_long_quotient(int64_t n, int64_t divisor) {
    return n / divisor;
}

/* Division by a number that the host knows, as a multiplication. A divisor of 0 acts as 1. */
struct oj_divider {
    int64_t divisor;
    uint32_t multiplier, shift;

    oj_divider() = default;
    explicit oj_divider(int64_t by) : divisor(oj_max(by, 1)), multiplier(0), shift(31) {
        if (divisor > INT32_MAX) return;
        for (shift = 0; (INT64_C(1) << shift) < divisor;) shift++;
        multiplier = (uint32_t)((((INT64_C(1) << shift) - divisor) << 32) / divisor + 1);
    }

    /* For n >= 0. The 64-bit form is as quick as the other while n is below 2^31. */
    OJ_DEVICE int quotient(int n) const { return (int)((__umulhi(n, multiplier) + n) >> shift); }
    OJ_DEVICE int64_t quotient(int64_t n) const {
        return n <= INT32_MAX ? quotient((int)n) : oj_long_quotient(n, divisor);
    }

    /* Returns n % divisor, and leaves n / divisor in n: a position, taken apart from its last axis. */
    template <class I> OJ_DEVICE I peel(I &n) const {
        I whole = n;
        n = quotient(n);
        return whole - n * (I)divisor;
    }
};

/* Stands between the values of an OJ_INDEX input and their use as addresses. */
struct oj_index_guard {
    oj_index_range range;
    oj_bad_index *report;

    oj_index_guard() = default;
    oj_index_guard(const oj_args *args, int input)
        : range(args->p->op->index_range(args->p, input)), report(oj_cuda_bad_index) {}

    /* Whether the index is in range. If it is not, and not exempt, the call ends as OJ_INVALID. */
    OJ_DEVICE bool admits(int64_t index) const {
        if (index >= range.lowest && index < range.limit) return true;
        if (!range.has_exempt || index != range.exempt) *report = {index, range.lowest, range.limit, 1};
        return false;
    }
};

/* ---- Reductions ---- */

struct oj_plus {
    template <class T> OJ_DEVICE T operator()(T a, T b) const { return a + b; }
};

/* A NaN wins. */
struct oj_larger {
    template <class T> OJ_DEVICE T operator()(T a, T b) const { return a > b || a != a ? a : b; }
};

/* The value of lane `lane ^ mask`, for any struct made of 32-bit words. The whole warp calls it. */
template <class T> OJ_DEVICE T oj_shuffle_xor(T value, int mask) {
    static_assert(sizeof(T) % 4 == 0);
    uint32_t words[sizeof(T) / 4];
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (uint32_t &word : words) word = __shfl_xor_sync(OJ_ALL_LANES, word, mask);
    memcpy(&value, words, sizeof value);
    return value;
}

/* Combines each aligned group of `width` lanes, a power of 2. The whole warp calls it, and with a
 * commutative `combine` all lanes of a group get the same bits. */
template <class T, class F> OJ_DEVICE T oj_warp_reduce(T value, F combine, int width = OJ_WARP) {
#pragma unroll
    for (int mask = OJ_WARP / 2; mask > 0; mask /= 2)
        if (mask < width) value = combine(value, oj_shuffle_xor(value, mask));
    return value;
}

/* The same over a 1-D block of whole warps. All threads call it, and may do so again at once. */
template <class T, class F> OJ_DEVICE T oj_block_reduce(T value, F combine, T identity) {
    __shared__ T partial[OJ_WARP];
    unsigned lane = threadIdx.x % OJ_WARP, warps = blockDim.x / OJ_WARP;
    value = oj_warp_reduce(value, combine);
    if (warps == 1) return value;
    if (lane == 0) partial[threadIdx.x / OJ_WARP] = value;
    __syncthreads();
    value = lane < warps ? partial[lane] : identity;
    __syncthreads();
    return oj_warp_reduce(value, combine);
}

#endif
