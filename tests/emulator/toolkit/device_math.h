/* The functions that device code has beyond the C library's. The fast approximations are computed
 * in full precision, so only a GPU shows what they lose. */
#ifndef OJ_EMULATOR_DEVICE_MATH_H
#define OJ_EMULATOR_DEVICE_MATH_H

#include <math.h>
#include <stdint.h>
#include <string.h>

extern "C" {
#include "base/dtype.h"
}

/* As in fmin and fmax, a NaN loses. */
template <class A, class B> auto min(A a, B b) -> decltype(a + b) {
    return b < a || a != a ? b : a;
}

template <class A, class B> auto max(A a, B b) -> decltype(a + b) {
    return b > a || a != a ? b : a;
}

template <class T> T rsqrt(T x) {
    return 1 / sqrt(x);
}

#define rsqrtf(x) rsqrt<float>(x)
#define __expf(x) expf(x)
#define __logf(x) logf(x)
#define __log2f(x) log2f(x)
#define __fdividef(a, b) ((float)(a) / (float)(b))
#define __frcp_rn(x) (1 / (float)(x))
#define __fadd_rn(a, b) ((float)(a) + (float)(b))
#define __fsub_rn(a, b) ((float)(a) - (float)(b))
#define __fmul_rn(a, b) ((float)(a) * (float)(b))
#define __dadd_rn(a, b) ((double)(a) + (double)(b))
#define __dmul_rn(a, b) ((double)(a) * (double)(b))
#define __fmaf_rn(a, b, c) fmaf(a, b, c)

#define __umulhi(a, b) ((unsigned)((uint64_t)(unsigned)(a) * (unsigned)(b) >> 32))
#define __popc(x) __builtin_popcount(x)
#define __ffs(x) __builtin_ffs(x)

inline int __clz(unsigned x) {
    return x ? __builtin_clz(x) : 32;
}

#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __float_as_int(x) __builtin_bit_cast(int, (float)(x))
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __int_as_float(x) __builtin_bit_cast(float, (int)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, (double)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))

inline float emulated_from_f16(uint16_t bits) {
    return (float)oj_f16_value(bits);
}

inline uint16_t emulated_to_f16(float value) {
    uint16_t bits;
    oj_store(&bits, OJ_F16, 0, value);
    return bits;
}

#endif
