/* The few instructions of Hopper (sm_90a) that the tensor-core kernels need. The emulator has its own.
 *
 * A warpgroup of 128 threads multiplies 64 rows by N columns, 32 bytes deep. A thread of warp w, with
 * lane = 4 g + t, holds as sums[n] row 16 w + g + 8 (n / 2 % 2) and column 8 (n / 4) + 2 t + n % 2.
 * A factor in shared memory is ALONG if its neighbours in memory are neighbours in depth. */
#ifndef OJ_CUDA_TENSOR_INSTRUCTIONS_CUH
#define OJ_CUDA_TENSOR_INSTRUCTIONS_CUH

#include "cuda/common.cuh"

#ifndef __CUDACC__
#include <tensor_instructions.h>
#else

OJ_DEVICE uint32_t oj_shared_address(const void *pointer) {
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

/* Starts a copy to shared memory. Unless `present`, it reads nothing and writes zeros. */
template <int BYTES> OJ_DEVICE void oj_copy_async(uint32_t to, const void *from, bool present) {
    if (BYTES == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                     "r"(present ? 16 : 0)
                     : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(from), "r"(present ? 4 : 0)
                     : "memory");
}

OJ_DEVICE void oj_commit_copies() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

/* Waits for all but the last PENDING commits of this thread. After a barrier, products see the data too. */
template <int PENDING> OJ_DEVICE void oj_await_copies() {
    asm volatile("cp.async.wait_group %0; fence.proxy.async.shared::cta;" ::"n"(PENDING) : "memory");
}

/* Stands between ordinary uses of registers and products that use them. */
OJ_DEVICE void oj_begin_products() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

OJ_DEVICE void oj_commit_products() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int PENDING> OJ_DEVICE void oj_await_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

/* Keeps the compiler from moving uses of these registers across the instructions above. */
template <int COUNT> OJ_DEVICE void oj_pin(float (&sums)[COUNT]) {
#pragma unroll
    for (int n = 0; n < COUNT; n++) asm volatile("" : "+f"(sums[n])::"memory");
}

template <int COUNT> OJ_DEVICE void oj_pin(uint32_t (&pairs)[COUNT]) {
#pragma unroll
    for (int n = 0; n < COUNT; n++) asm volatile("" : "+r"(pairs[n])::"memory");
}

#define OJ_NAMES_32                                                          \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
    "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define OJ_NAMES_64                                                                                \
    OJ_NAMES_32 ", "                                                                               \
                "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
                "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define OJ_NAMES_128                                                                               \
    OJ_NAMES_64                                                                                    \
    ", "                                                                                           \
    "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, "             \
    "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, "             \
    "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
    "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"

#define OJ_SUMS_4(n) "+f"(sums[n]), "+f"(sums[(n) + 1]), "+f"(sums[(n) + 2]), "+f"(sums[(n) + 3])
#define OJ_SUMS_16(n) OJ_SUMS_4(n), OJ_SUMS_4((n) + 4), OJ_SUMS_4((n) + 8), OJ_SUMS_4((n) + 12)
#define OJ_SUMS_32(n) OJ_SUMS_16(n), OJ_SUMS_16((n) + 16)
#define OJ_SUMS_64(n) OJ_SUMS_32(n), OJ_SUMS_32((n) + 32)
#define OJ_SUMS_128(n) OJ_SUMS_64(n), OJ_SUMS_64((n) + 64)

/* `adds` is the number of the first input. The two 1s are the signs of the factors. */
#define OJ_WGMMA(count, shape, adds, factors, orders, ...)                                            \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, " adds ", 0; wgmma.mma_async.sync.aligned.m64" shape \
                 " {" OJ_NAMES_##count "}, " factors ", p, 1, 1" orders "; }"                         \
                 : OJ_SUMS_##count(0)                                                                 \
                 : __VA_ARGS__)

#define OJ_WGMMA_HALF(count, columns, ...)                        \
    if constexpr (COUNT == (count) && std::is_same_v<T, oj_f16>)  \
        OJ_WGMMA(count, columns "k16.f32.f16.f16", __VA_ARGS__);  \
    if constexpr (COUNT == (count) && std::is_same_v<T, oj_bf16>) \
    OJ_WGMMA(count, columns "k16.f32.bf16.bf16", __VA_ARGS__)

#define OJ_WGMMA_SHARED(count, columns, first, factors, orders)                           \
    OJ_WGMMA_HALF(count, columns, first, factors, orders, "r"((int)adds), "l"(a), "l"(b), \
                  "n"(A_ALONG ? 0 : 1), "n"(B_ALONG ? 0 : 1));                            \
    if constexpr (COUNT == (count) && sizeof(T) == 4)                                     \
    OJ_WGMMA(count, columns "k8.f32.tf32.tf32", first, factors, "", "r"((int)adds), "l"(a), "l"(b))

/* Starts sums (+)= a b, for two descriptors. f32 factors are ALONG, and are cut to TF32. */
template <class T, bool A_ALONG, bool B_ALONG, int COUNT>
OJ_DEVICE void oj_multiply_async(float (&sums)[COUNT], uint64_t a, uint64_t b, bool adds) {
    OJ_WGMMA_SHARED(32, "n64", "%32", "%33, %34", ", %35, %36");
    OJ_WGMMA_SHARED(64, "n128", "%64", "%65, %66", ", %67, %68");
    OJ_WGMMA_SHARED(128, "n256", "%128", "%129, %130", ", %131, %132");
}

/* Starts sums += a b, where `a` is four pairs in the order of eight sums, and b is not ALONG. */
template <class T, int COUNT>
OJ_DEVICE void oj_multiply_pairs_async(float (&sums)[COUNT], const uint32_t *a, uint64_t b) {
    OJ_WGMMA_HALF(32, "n64", "%32", "{%33, %34, %35, %36}, %37", ", 1", "r"(1), "r"(a[0]), "r"(a[1]),
                  "r"(a[2]), "r"(a[3]), "l"(b));
    OJ_WGMMA_HALF(64, "n128", "%64", "{%65, %66, %67, %68}, %69", ", 1", "r"(1), "r"(a[0]), "r"(a[1]),
                  "r"(a[2]), "r"(a[3]), "l"(b));
}

#endif
#endif
