/* Element i of a fill is a function of i and the tensor's key alone, in integer arithmetic and correctly
 * rounded +, -, *, / and sqrt: the same bits on any machine and thread, and on a GPU. */
#ifndef OJ_HARNESS_CASE_FILL_H
#define OJ_HARNESS_CASE_FILL_H

#include "base/gpu.h"
#include "base/random.h"
#include "ops/fill.h"

#if defined(__clang__) && !defined(OJ_IN_ENGINE)
#pragma STDC FP_CONTRACT OFF /* GCC fuses nothing under -std=c11 */
#endif

/* In [-1, 1), a multiple of 2^-52. */
OJ_INLINE_RULE double oj_signed_unit(uint64_t word) {
    return 2 * oj_random_unit(word) - 1;
}

/* Near 0 the upper 53 bits alone would leave the end of the mantissa empty; the other 11 fill it. */
OJ_INLINE_RULE double oj_uniform(uint64_t word, double low, double high) {
    double middle = low / 2 + high / 2, reach = high / 2 - low / 2;
    double value = (middle + reach * oj_signed_unit(word)) + reach * ((double)(int)(word & 0x7ff) * 0x1p-63);
    return value < low ? low : value > high ? high : value;
}

/* For a normal x > 0: log(m 2^e) = 2 atanh((m - 1) / (m + 1)) + e log 2, with m in [sqrt(1/2), sqrt(2)). */
OJ_INLINE_RULE double oj_portable_log(double x) {
    const uint64_t root_half = UINT64_C(0x3fe6a09e667f3bcd),
                   shifted = oj_double_bits(x) + (oj_double_bits(1) - root_half);
    double m = oj_bits_double((shifted & ((UINT64_C(1) << 52) - 1)) + root_half);
    double t = (m - 1) / (m + 1), series = 0;
#ifndef __CUDACC__
#pragma GCC unroll 10
#endif
    for (int k = 19; k >= 1; k -= 2) series = series * (t * t) + 1.0 / k;
    return 2 * t * series + ((int)(shifted >> 52) - 1023) * M_LN2;
}

/* Marsaglia's polar method, on the stream whose key is `word`. */
OJ_INLINE_RULE double oj_standard_normal(uint64_t word) {
    for (uint64_t counter = 0;; counter += 2) {
        double u = oj_signed_unit(oj_random(word, counter)), v = oj_signed_unit(oj_random(word, counter + 1));
        double s = u * u + v * v;
        if (s > 0 && s < 1) return u * sqrt(-2 * oj_portable_log(s) / s);
    }
}

/* Without the patches. The fill's `scale` is not left at 0. */
OJ_ALWAYS_INLINE double oj_fill_value(const oj_fill *fill, uint64_t key, int64_t i) {
    const double a = fill->a, b = fill->b;
    const uint64_t word = oj_random(key, (uint64_t)i);
    switch (fill->kind) {
    case OJ_FILL_UNIFORM: return oj_uniform(word, a, b);
    case OJ_FILL_NORMAL: return a + b * oj_standard_normal(word);
    case OJ_FILL_INTEGERS:
        return (double)((int64_t)a +
                        (int64_t)oj_random_below(word, (uint64_t)((int64_t)b - (int64_t)a + 1))) *
               fill->scale;
    case OJ_FILL_RAMP: return a + (double)i * b;
    case OJ_FILL_CHOICE: return fill->choices[oj_random_below(word, (uint64_t)fill->choice_count)];
    default: return a;
    }
}

/* Stores those values from position `first` up to `end`. */
OJ_ENGINE_EXPORT void oj_engine_fill(const oj_array *to, const oj_fill *fill, uint64_t key, int64_t first,
                                     int64_t end);

#endif
