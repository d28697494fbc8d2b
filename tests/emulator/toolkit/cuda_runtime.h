/* CUDA's language extensions and launch, for a host C++ compiler. */
#ifndef OJ_EMULATOR_CUDA_RUNTIME_H
#define OJ_EMULATOR_CUDA_RUNTIME_H

#include "tests/emulator/block.h"
#include "tests/emulator/toolkit/device_math.h"

#include <utility>

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static /* blocks run one after another */

struct dim3 : uint3 {
    constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1)
        : uint3{width, height, depth} {}
};

constexpr int warpSize = EMULATED_WARP;

/* ---- Launching ---- */

template <class... P, size_t... I>
void emulated_invoke(void (*kernel)(P...), void **arguments, std::index_sequence<I...>) {
    kernel(*static_cast<P *>(arguments[I])...);
}

template <class... P>
cudaError_t cudaLaunchKernel(void (*kernel)(P...), dim3 blocks, dim3 threads, void **arguments,
                             size_t shared_bytes, cudaStream_t) {
    static_assert((sizeof(P) + ... + 0) <= 4096, "a kernel's parameters have at most 4 KB");
    auto run = [](const emulated_grid *grid) {
        emulated_invoke((void (*)(P...))grid->kernel, grid->arguments, std::index_sequence_for<P...>());
    };
    emulated_grid grid = {(emulated_kernel)kernel, arguments, run, blocks, threads, shared_bytes};
    return emulated_launch(&grid);
}

template <class... P> cudaError_t cudaFuncSetAttribute(void (*kernel)(P...), cudaFuncAttribute, int bytes) {
    return emulated_allow_shared((emulated_kernel)kernel, bytes);
}

/* ---- Blocks and warps ---- */

inline int __syncthreads_count(int predicate) {
    return emulated_meet_block(predicate != 0);
}

inline int __syncthreads_or(int predicate) {
    return __syncthreads_count(predicate) > 0;
}

inline int __syncthreads_and(int predicate) {
    return __syncthreads_count(!predicate) == 0;
}

inline void __syncthreads() {
    __syncthreads_count(0);
}

inline void __threadfence() {}
inline void __threadfence_block() {}

template <class T> uint64_t emulated_word(T value) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8);
    uint64_t word = 0;
    memcpy(&word, &value, sizeof value);
    return word;
}

template <class T> T emulated_shuffle(unsigned mask, T value, int source) {
    uint64_t word = emulated_meet_warp(EMULATED_SHUFFLE, mask, emulated_word(value), source);
    memcpy(&value, &word, sizeof value);
    return value;
}

template <class T> T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
    return emulated_shuffle(mask, value, (emulated_lane & -width) | (source & (width - 1)));
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize) {
    int source = emulated_lane ^ flip;
    return emulated_shuffle(mask, value, source <= (emulated_lane | (width - 1)) ? source : emulated_lane);
}

template <class T> T __shfl_up_sync(unsigned mask, T value, int delta, int width = warpSize) {
    return emulated_shuffle(mask, value, emulated_lane - (emulated_lane % width >= delta ? delta : 0));
}

template <class T> T __shfl_down_sync(unsigned mask, T value, int delta, int width = warpSize) {
    return emulated_shuffle(mask, value, emulated_lane + (emulated_lane % width + delta < width ? delta : 0));
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
    return (unsigned)emulated_meet_warp(EMULATED_BALLOT, mask, predicate != 0, 0);
}

inline int __any_sync(unsigned mask, int predicate) {
    return __ballot_sync(mask, predicate) != 0;
}

inline int __all_sync(unsigned mask, int predicate) {
    return __ballot_sync(mask, !predicate) == 0;
}

template <class T> unsigned __match_any_sync(unsigned mask, T value) {
    return (unsigned)emulated_meet_warp(EMULATED_MATCH, mask, emulated_word(value), 0);
}

inline void __syncwarp(unsigned mask = 0xffffffff) {
    __ballot_sync(mask, 0);
}

/* ---- Memory. A thread is interrupted only where it waits, so every access is atomic. ---- */

template <class T> using emulated_value = std::remove_cv_t<T>;

template <class T> T atomicExch(T *address, emulated_value<T> value) {
    return std::exchange(*address, value);
}

template <class T> T atomicAdd(T *address, emulated_value<T> value) {
    return atomicExch(address, *address + value);
}

template <class T> T atomicMin(T *address, emulated_value<T> value) {
    return atomicExch(address, min(*address, value));
}

template <class T> T atomicMax(T *address, emulated_value<T> value) {
    return atomicExch(address, max(*address, value));
}

template <class T> T atomicOr(T *address, emulated_value<T> value) {
    return atomicExch(address, *address | value);
}

template <class T> T atomicCAS(T *address, emulated_value<T> expected, emulated_value<T> value) {
    return atomicExch(address, *address == expected ? value : *address);
}

inline unsigned atomicInc(unsigned *address, unsigned last) {
    return atomicExch(address, *address >= last ? 0 : *address + 1);
}

template <class T> T __ldg(const T *address) {
    return *address;
}

template <class T> T __ldcg(const T *address) {
    return *address;
}

#endif
