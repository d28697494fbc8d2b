/* Elementary functions of vectors, good to a few units in the last place. */
#ifndef OJ_CPU_VECTOR_MATH_H
#define OJ_CPU_VECTOR_MATH_H

#include "cpu/config.h"
#include "cpu/vector.h"

#if OJ_HAS_LIBMVEC
/* The x86 vector ABI's names. */
#if defined(OJ_AVX512)
#define V_LIBMVEC OJ_BY_TYPE("_ZGVeN16", "_ZGVeN8")
#elif defined(OJ_AVX2)
#define V_LIBMVEC OJ_BY_TYPE("_ZGVdN8", "_ZGVdN4")
#else
#define V_LIBMVEC OJ_BY_TYPE("_ZGVbN4", "_ZGVbN2")
#endif
#define V_FROM_LIBMVEC(name) __asm__(V_LIBMVEC name OJ_BY_TYPE("f", "")) __attribute__((const))

#define V_FUNCTION(name) vreal v_##name(vreal x) V_FROM_LIBMVEC("v_" #name);

vreal v_pow(vreal base, vreal exponent) V_FROM_LIBMVEC("vv_pow");

#else
#define V_FUNCTION(name)                                     \
    static inline vreal v_##name(vreal x) {                  \
        V_EACH_LANE (lane) x[lane] = OJ_LIBM(name)(x[lane]); \
        return x;                                            \
    }

static inline vreal v_pow(vreal base, vreal exponent) {
    V_EACH_LANE (lane) base[lane] = OJ_LIBM(pow)(base[lane], exponent[lane]);
    return base;
}
#endif

V_FUNCTION(log)
V_FUNCTION(log2)
V_FUNCTION(log1p)
V_FUNCTION(exp2)
V_FUNCTION(expm1)
V_FUNCTION(sin)
V_FUNCTION(cos)
V_FUNCTION(tanh)
V_FUNCTION(erf)

/* v * 2^n, for a whole n from the smallest normal exponent to one past the largest. */
OJ_INLINE vreal v_scale(vreal v, vreal n) {
#ifdef OJ_AVX512
    return V_X86(scalef)(v, n);
#else
    const int fraction_bits = OJ_BY_TYPE(23, 52), bias = OJ_BY_TYPE(127, 1023);
    vreal held = v_min(n, v_set((real)bias));
    /* The addition leaves the biased exponent in the lowest bits. */
    vmask power = (vmask)(held + (OJ_BY_TYPE(0x1p23F, 0x1p52) + (real)bias)) << fraction_bits;
    return v * (vreal)power * (n - held + 1);
#endif
}

/* A result that would be subnormal is 0. This is not libmvec's, which spills every register and turns
 * to scalar code on the -inf and the very negative arguments that a softmax is full of. */
OJ_INLINE vreal v_exp(vreal x) {
    static const real inverse_factorials[] = {
        1,         1,          1. / 2,      1. / 6,       1. / 24,       1. / 120,       1. / 720,
        1. / 5040, 1. / 40320, 1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
    const int degree = OJ_BY_TYPE(7, 13);
    const real lowest = OJ_BY_TYPE(-87.33655F, -708.39641853226411), highest = OJ_BY_TYPE(89, 710);
    /* log 2 in two parts; the first has so few bits that its product with n is exact. */
    const real log2_high = OJ_BY_TYPE(0x1.62ep-1F, 0x1.62e42fefp-1);
    const real log2_low = OJ_BY_TYPE(0x1.0bfbe8p-15F, 0x1.473de6af278edp-34);

    vmask vanishes = x <= lowest;
    x = v_keep(~vanishes, v_min(v_set(highest), x));
    vreal n = v_round(x * (real)M_LOG2E);
    vreal r = v_fma(n, v_set(-log2_low), v_fma(n, v_set(-log2_high), x));
    vreal series = v_set(inverse_factorials[degree]);
#pragma GCC unroll 13
    for (int k = degree - 1; k >= 0; k--) series = v_fma(series, r, v_set(inverse_factorials[k]));
    return v_keep(~vanishes, v_scale(series, n));
}

#endif
