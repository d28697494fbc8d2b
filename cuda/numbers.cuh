/* Element types on the device, conversion to and from the type they compute in, and vector access. */
#ifndef OJ_CUDA_NUMBERS_CUH
#define OJ_CUDA_NUMBERS_CUH

#include "cuda/runtime.h"

#include <cuda_runtime.h>
#include <type_traits>

#define OJ_DEVICE __device__ __forceinline__
#define OJ_UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

/* Storage only. The toolkit's half types would double the time that a file takes to compile. */
struct oj_f16 {
    uint16_t bits;
};
struct oj_bf16 {
    uint16_t bits;
};

/* An i64 as atomicAdd takes it. Its sums wrap. */
using oj_word = unsigned long long;

/* A stored value in its compute type: f32 for the half types, else its own. */
template <class T> OJ_DEVICE T oj_to_compute(T value) {
    return value;
}

OJ_DEVICE float oj_to_compute(oj_bf16 value) {
    return __uint_as_float((uint32_t)value.bits << 16);
}

template <class T> struct oj_compute_type { using type = T; };
template <> struct oj_compute_type<oj_f16> { using type = float; };
template <> struct oj_compute_type<oj_bf16> { using type = float; };
template <class T> using oj_compute = typename oj_compute_type<T>::type;

/* Rounds to nearest, ties to even. */
template <class T> OJ_DEVICE T oj_narrow(oj_compute<T> value) {
    return value;
}

template <> OJ_DEVICE oj_bf16 oj_narrow<oj_bf16>(float value) {
#if __CUDA_ARCH__ >= 800
    oj_bf16 narrow;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
    return narrow;
#else
    uint32_t bits = __float_as_uint(value);
    return {(uint16_t)(value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
#endif
}

#ifdef __CUDACC__
OJ_DEVICE float oj_to_compute(oj_f16 value) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
}

template <> OJ_DEVICE oj_f16 oj_narrow<oj_f16>(float value) {
    oj_f16 narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
    return narrow;
}
#else
OJ_DEVICE float oj_to_compute(oj_f16 value) {
    return emulated_from_f16(value.bits);
}

template <> OJ_DEVICE oj_f16 oj_narrow<oj_f16>(float value) {
    return {emulated_to_f16(value)};
}
#endif

template <class T> constexpr bool oj_is_half_type = std::is_same_v<T, oj_f16> || std::is_same_v<T, oj_bf16>;

/* Two values rounded to a half type, as they would lie in memory. */
template <class T> OJ_DEVICE uint32_t oj_narrow_two(float first, float second) {
#if __CUDA_ARCH__ >= 800
    uint32_t both;
    if (std::is_same_v<T, oj_f16>)
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(second), "f"(first));
    else
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(second), "f"(first));
    return both;
#else
    return oj_narrow<T>(first).bits | (uint32_t)oj_narrow<T>(second).bits << 16;
#endif
}

/* Elements whose dtype is known only at run time, for kernels that wait for memory anyway. C is
 * their compute type. */
template <class C> OJ_DEVICE C oj_load_any(const void *data, oj_dtype dtype, int64_t i) {
    if (sizeof(C) == 4 && dtype == OJ_F16) return oj_to_compute(static_cast<const oj_f16 *>(data)[i]);
    if (sizeof(C) == 4 && dtype == OJ_BF16) return oj_to_compute(static_cast<const oj_bf16 *>(data)[i]);
    return static_cast<const C *>(data)[i];
}

template <class C> OJ_DEVICE void oj_store_any(void *data, oj_dtype dtype, int64_t i, C value) {
    if (sizeof(C) == 4 && dtype == OJ_F16)
        static_cast<oj_f16 *>(data)[i] = oj_narrow<oj_f16>(value);
    else if (sizeof(C) == 4 && dtype == OJ_BF16)
        static_cast<oj_bf16 *>(data)[i] = oj_narrow<oj_bf16>(value);
    else
        static_cast<C *>(data)[i] = value;
}

/* One branch for many such elements: calls `body` with a value of the stored type. */
template <class C, class Body> OJ_DEVICE void oj_as_stored(oj_dtype dtype, Body body) {
    if constexpr (std::is_same_v<C, float>) {
        if (dtype == OJ_BF16) return body(oj_bf16{});
        if (dtype == OJ_F16) return body(oj_f16{});
    }
    body(C{});
}

/* The hardware's division, good to 2 units in the last place, at a third of the instructions. */
OJ_DEVICE float oj_quick_quotient(float a, float b) {
#ifdef __CUDACC__
    asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
#else
    return a / b;
#endif
}

OJ_DEVICE double oj_quick_quotient(double a, double b) {
    return a / b;
}

/* The hardware's, good to 2 units in the last place. A subnormal result is 0. */
OJ_DEVICE float oj_exp2(float x) {
#ifdef __CUDACC__
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
    return power;
#else
    return x < -126 ? 0 : exp2f(x);
#endif
}

/* N neighbouring elements that move in one access (or in several of 16 bytes). N is a power of 2. */
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) oj_pack { T at[N]; };

/* The widest access, and the elements in it. */
using oj_widest = oj_pack<uint32_t, 4>;
template <class T> constexpr int oj_lanes = sizeof(oj_widest) / sizeof(T);

/* Whether packs of N elements can be moved at all these addresses. Null passes. */
template <int N, class... T> __host__ __device__ inline bool oj_aligned(const T *...pointers) {
    return (((uintptr_t)pointers % alignof(oj_pack<T, N>) == 0) && ...);
}

/* A pack as it lies in registers. As words, each bf16 is widened by one instruction and not by two. */
template <int N, class T> struct oj_raw_pack {
    static constexpr bool IN_WORDS = oj_is_half_type<T> && N > 1;
    std::conditional_t<IN_WORDS, oj_pack<uint32_t, (N + 1) / 2>, oj_pack<T, N>> stored;

    /* From an aligned address. */
    OJ_DEVICE static oj_raw_pack at(const T *from) { return *reinterpret_cast<const oj_raw_pack *>(from); }

    OJ_DEVICE oj_compute<T> operator[](int i) const {
        if constexpr (!IN_WORDS)
            return oj_to_compute(stored.at[i]);
        else if (std::is_same_v<T, oj_bf16> && i % 2)
            return __uint_as_float(stored.at[i / 2] & 0xffff0000);
        else
            return oj_to_compute(T{(uint16_t)(stored.at[i / 2] >> i % 2 * 16)});
    }
};

/* N elements from an aligned address, in the compute type. */
template <int N, class T> OJ_DEVICE oj_pack<oj_compute<T>, N> oj_load_pack(const T *from) {
    auto raw = oj_raw_pack<N, T>::at(from);
    oj_pack<oj_compute<T>, N> values;
    OJ_UNROLLED (i, N) values.at[i] = raw[i];
    return values;
}

template <int N, class T> OJ_DEVICE void oj_store_pack(T *to, const oj_pack<oj_compute<T>, N> &values) {
    if constexpr (oj_is_half_type<T> && N > 1) {
        oj_pack<uint32_t, N / 2> stored;
#pragma unroll
        for (int i = 0; i < N / 2; i++)
            stored.at[i] = oj_narrow_two<T>(values.at[2 * i], values.at[2 * i + 1]);
        *reinterpret_cast<oj_pack<uint32_t, N / 2> *>(to) = stored;
    } else {
        oj_pack<T, N> stored;
#pragma unroll
        for (int i = 0; i < N; i++) stored.at[i] = oj_narrow<T>(values.at[i]);
        *reinterpret_cast<oj_pack<T, N> *>(to) = stored;
    }
}

/* The same at any address, where only `count` elements may exist: the other lanes get `filler`. */
template <int N, class T>
OJ_DEVICE oj_pack<oj_compute<T>, N> oj_load_some(const T *from, int64_t count, oj_compute<T> filler = 0) {
    if (count >= N && oj_aligned<N>(from)) return oj_load_pack<N>(from);
    oj_pack<oj_compute<T>, N> values;
#pragma unroll
    for (int i = 0; i < N; i++) values.at[i] = i < count ? oj_to_compute(from[i]) : filler;
    return values;
}

template <int N, class T>
OJ_DEVICE void oj_store_some(T *to, int64_t count, const oj_pack<oj_compute<T>, N> &values) {
    if (count >= N && oj_aligned<N>(to)) return oj_store_pack<N>(to, values);
#pragma unroll
    for (int i = 0; i < N; i++)
        if (i < count) to[i] = oj_narrow<T>(values.at[i]);
}

#endif
