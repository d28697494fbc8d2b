/* The part of vector.h that AVX2 and AVX-512 have instructions for. */
#ifndef OJ_CPU_VECTOR_X86_H
#define OJ_CPU_VECTOR_X86_H

#include <immintrin.h>

/* V_X86(sqrt) is _mm512_sqrt_ps, _mm256_sqrt_pd and so on. */
#define V_X86(name) OJ_JOIN(OJ_JOIN(V_X86_PREFIX, name), OJ_BY_TYPE(_ps, _pd))

#ifdef OJ_AVX512
#define V_X86_PREFIX _mm512_
#define V_X86_ROUND V_X86(roundscale)

OJ_INLINE unsigned v_mask_bits(vmask mask) {
    return OJ_BY_TYPE(_mm512_movepi32_mask, _mm512_movepi64_mask)((__m512i)mask);
}

OJ_INLINE vreal v_load_part(const real *from, int64_t count) {
    return count >= V_LANES ? v_load(from) : (vreal)V_X86(maskz_loadu)((1U << count) - 1, from);
}

OJ_INLINE void v_store_part(real *to, vreal v, int64_t count) {
    if (count >= V_LANES)
        v_store(to, v);
    else
        V_X86(mask_storeu)(to, (1U << count) - 1, v);
}

OJ_INLINE vreal v_gather(const real *base, vint index, vmask mask) {
    return V_X86(mask_i32gather)(v_set(0), v_mask_bits(mask), (OJ_BY_TYPE(__m512i, __m256i))index, base,
                                 OJ_REAL_BITS / 8);
}

#else
#define V_X86_PREFIX _mm256_
#define V_X86_ROUND V_X86(round)

OJ_INLINE unsigned v_mask_bits(vmask mask) {
    return (unsigned)V_X86(movemask)((vreal)mask);
}

OJ_INLINE vreal v_load_part(const real *from, int64_t count) {
    return count >= V_LANES ? v_load(from) : (vreal)V_X86(maskload)(from, (__m256i)v_first(count));
}

/* In pieces of 16, 8 and 4 bytes, since AMD's masked store takes dozens of cycles. */
OJ_INLINE void v_store_part(real *to, vreal v, int64_t count) {
    if (count >= V_LANES) {
        v_store(to, v);
        return;
    }
    size_t bytes = (size_t)count * sizeof(real);
    char *at = (char *)to;
    __m128i rest = _mm256_castsi256_si128((__m256i)v);
    if (bytes & 16) {
        _mm_storeu_si128((__m128i *)at, rest);
        rest = _mm256_extracti128_si256((__m256i)v, 1);
    }
    if (bytes & 8) {
        _mm_storel_epi64((__m128i *)(at + (bytes & 16)), rest);
        rest = _mm_unpackhi_epi64(rest, rest);
    }
    if (bytes & 4) memcpy(at + (bytes & 24), &rest, 4);
}

OJ_INLINE vreal v_gather(const real *base, vint index, vmask mask) {
    return V_X86(mask_i32gather)(v_set(0), base, (OJ_BY_TYPE(__m256i, __m128i))index, (vreal)mask,
                                 OJ_REAL_BITS / 8);
}
#endif

OJ_INLINE vreal v_fma(vreal a, vreal b, vreal c) {
    return V_X86(fmadd)(a, b, c);
}

OJ_INLINE vreal v_min(vreal a, vreal b) {
    return V_X86(min)(a, b);
}

OJ_INLINE vreal v_max(vreal a, vreal b) {
    return V_X86(max)(a, b);
}

OJ_INLINE vreal v_floor(vreal v) {
    return V_X86_ROUND(v, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

OJ_INLINE vreal v_round(vreal v) {
    return V_X86_ROUND(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

OJ_INLINE vreal v_sqrt(vreal v) {
    return V_X86(sqrt)(v);
}

#endif
