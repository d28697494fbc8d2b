/* cuda/tensor/instructions.cuh on the host, from the layouts in the manual of PTX. Whatever is asynchronous
 * happens as late as it may, and the target of a copy holds NaN until then. So a missing wait shows, and so
 * does a buffer that is used again too soon. */
#ifndef OJ_EMULATOR_TENSOR_INSTRUCTIONS_H
#define OJ_EMULATOR_TENSOR_INSTRUCTIONS_H

#include "tests/emulator/async.h"

template <class T>
constexpr oj_dtype emulated_dtype = std::is_same_v<T, oj_f16>    ? OJ_F16
                                    : std::is_same_v<T, oj_bf16> ? OJ_BF16
                                                                 : OJ_F32;

inline uint32_t oj_shared_address(const void *pointer) {
    return emulated_shared_address(pointer);
}

template <int BYTES> void oj_copy_async(uint32_t to, const void *from, bool present) {
    emulated_start_copy(to, present ? from : nullptr, BYTES);
}

inline void oj_commit_copies() {
    emulated_commit(EMULATED_COPIES);
}

template <int PENDING> void oj_await_copies() {
    emulated_await(EMULATED_COPIES, PENDING);
}

inline void oj_begin_products() {}

inline void oj_commit_products() {
    emulated_commit(EMULATED_PRODUCTS);
}

template <int PENDING> void oj_await_products() {
    emulated_await(EMULATED_PRODUCTS, PENDING);
}

template <class T> void oj_pin(T &) {}

template <class T, bool A_ALONG, bool B_ALONG, int COUNT>
void oj_multiply_async(float (&sums)[COUNT], uint64_t a, uint64_t b, bool adds) {
    static_assert(sizeof(T) == 2 || (A_ALONG && B_ALONG));
    emulated_product product = {sums, COUNT, emulated_dtype<T>, adds, {a, A_ALONG}, {b, B_ALONG}};
    emulated_start_product(&product, nullptr);
}

template <class T, int COUNT>
void oj_multiply_pairs_async(float (&sums)[COUNT], const uint32_t *a, uint64_t b) {
    emulated_product product = {sums, COUNT, emulated_dtype<T>, true, {}, {b, false}};
    emulated_start_product(&product, a);
}

#endif
