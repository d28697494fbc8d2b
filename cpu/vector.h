/* Vectors of V_LANES elements. Arithmetic, comparisons and v[lane] are the compiler's own; a scalar
 * operand must be a `real` (or an int32_t for a vint). A comparison of vreals gives a vmask, whose
 * lanes are 0 or -1 and which combines with & | ~.
 *
 * Pointers need only an element's alignment. No function touches memory in a lane that it leaves out. */
#ifndef OJ_CPU_VECTOR_H
#define OJ_CPU_VECTOR_H

#include "cpu/real.h"

#include <stdbool.h>
#include <string.h>

#if defined(OJ_AVX512)
#define V_BYTES 64
#elif defined(OJ_AVX2)
#define V_BYTES 32
#else
#define V_BYTES 16
#endif

#define V_LANES ((int64_t)(V_BYTES * 8 / OJ_REAL_BITS))

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names to declare */
#define V_EACH_LANE(lane) for (int lane = 0; (lane) < V_LANES; (lane)++)

/* Runs the statement for each vector of `count` elements, with `i` its first element and `n` its
 * number of lanes. The statement is compiled twice, so that whole vectors pay nothing for the tail. */
#define V_EACH_VECTOR(i, n, count, ...)                                             \
    do {                                                                            \
        int64_t i = 0;                                                              \
        for (const int64_t n = V_LANES; (i) + V_LANES <= (count); (i) += V_LANES) { \
            __VA_ARGS__;                                                            \
        }                                                                           \
        const int64_t n = (count) - (i);                                            \
        if ((n) > 0) {                                                              \
            __VA_ARGS__;                                                            \
        }                                                                           \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

typedef real vreal __attribute__((vector_size(V_BYTES)));
typedef real_bits vmask __attribute__((vector_size(V_BYTES)));
typedef int32_t vint __attribute__((vector_size(V_LANES * 4)));

OJ_INLINE vreal v_set(real value) {
    return value - (vreal){0};
}

OJ_INLINE vint vi_set(int32_t value) {
    return value - (vint){0};
}

OJ_INLINE vreal v_load(const real *from) {
    vreal v;
    memcpy(&v, from, sizeof v);
    return v;
}

OJ_INLINE vint vi_load(const int32_t *from) {
    vint v;
    memcpy(&v, from, sizeof v);
    return v;
}

OJ_INLINE void v_store(real *to, vreal v) {
    memcpy(to, &v, sizeof v);
}

OJ_INLINE void vi_store(int32_t *to, vint v) {
    memcpy(to, &v, sizeof v);
}

/* 0, 1, 2, ... */
OJ_INLINE vint vi_iota(void) {
    static const int32_t lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vi_load(lanes);
}

/* Truncates. A lane that is NaN or out of range gives any value. */
OJ_INLINE vint v_to_int(vreal v) {
    return __builtin_convertvector(v, vint);
}

OJ_INLINE vreal v_from_int(vint v) {
    return __builtin_convertvector(v, vreal);
}

/* The mask of a comparison of vints. */
OJ_INLINE vmask v_mask_from_int(vint compared) {
    return __builtin_convertvector(compared, vmask);
}

/* The first `count` lanes, for count >= 0. */
OJ_INLINE vmask v_first(int64_t count) {
    return __builtin_convertvector(vi_iota(), vmask) < (real_bits)(count < V_LANES ? count : V_LANES);
}

OJ_INLINE vreal v_select(vmask mask, vreal yes, vreal no) {
    return (vreal)((mask & (vmask)yes) | (~mask & (vmask)no));
}

OJ_INLINE vint vi_select(vmask mask, vint yes, vint no) {
    vint narrow = __builtin_convertvector(mask, vint);
    return (narrow & yes) | (~narrow & no);
}

/* 0 outside the mask, even in place of a NaN. */
OJ_INLINE vreal v_keep(vmask mask, vreal v) {
    return (vreal)(mask & (vmask)v);
}

OJ_INLINE vmask v_is_nan(vreal v) {
    return v != v; /* NOLINT(misc-redundant-expression) */
}

OJ_INLINE vreal v_abs(vreal v) {
    return v_keep(~(vmask)v_set(-(real)0), v);
}

OJ_INLINE vreal v_copysign(vreal magnitude, vreal sign) {
    return v_select((vmask)v_set(-(real)0), sign, magnitude);
}

/* These are written for each instruction set. */

/* The first `count` >= 0 elements, or a whole vector if there are more; other lanes load as 0. */
OJ_INLINE vreal v_load_part(const real *from, int64_t count);
OJ_INLINE void v_store_part(real *to, vreal v, int64_t count);
/* base[index] inside the mask, 0 outside. */
OJ_INLINE vreal v_gather(const real *base, vint index, vmask mask);
/* Bit i is lane i. */
OJ_INLINE unsigned v_mask_bits(vmask mask);
/* a * b + c, fused where the instruction set can. */
OJ_INLINE vreal v_fma(vreal a, vreal b, vreal c);
/* These give b where either is NaN. */
OJ_INLINE vreal v_min(vreal a, vreal b);
OJ_INLINE vreal v_max(vreal a, vreal b);
OJ_INLINE vreal v_floor(vreal v);
/* Ties go to even. */
OJ_INLINE vreal v_round(vreal v);
OJ_INLINE vreal v_sqrt(vreal v);

#if defined(OJ_AVX512) || defined(OJ_AVX2)
#include "cpu/vector_x86.h"
#else
#include "cpu/vector_portable.h"
#endif

OJ_INLINE bool v_any(vmask mask) {
    return v_mask_bits(mask) != 0;
}

OJ_INLINE bool v_all(vmask mask) {
    return v_mask_bits(mask) == (1U << V_LANES) - 1;
}

/* v_load_part with another value in the lanes past the count. */
OJ_INLINE vreal v_load_or(const real *from, int64_t count, real other) {
    return count >= V_LANES ? v_load(from) : v_select(v_first(count), v_load_part(from, count), v_set(other));
}

/* from[0], from[2], ... for `count` >= 1 lanes; the others load as 0. */
OJ_INLINE vreal v_load_even(const real *from, int64_t count) {
    int64_t span = 2 * count - 1;
    vreal low = v_load_part(from, span),
          high = span > V_LANES ? v_load_part(from + V_LANES, span - V_LANES) : (vreal){0};
#ifdef __clang__
    vreal even = low;
    for (int64_t lane = 0; lane < V_LANES; lane++)
        even[lane] = 2 * lane < V_LANES ? low[2 * lane] : high[2 * lane - V_LANES];
    return even;
#else
    return __builtin_shuffle(low, high, 2 * __builtin_convertvector(vi_iota(), vmask));
#endif
}

/* These give NaN where either is NaN. */
OJ_INLINE vreal v_min_nan(vreal a, vreal b) {
    return v_select(v_is_nan(a), a, v_min(a, b));
}

OJ_INLINE vreal v_max_nan(vreal a, vreal b) {
    return v_select(v_is_nan(a), a, v_max(a, b));
}

/* Exchanges the lanes that lie `distance` apart, a power of two. */
OJ_INLINE vreal v_exchange(vreal v, int distance) {
    vmask from = __builtin_convertvector(vi_iota(), vmask) ^ distance;
#ifdef __clang__
    vreal moved = v;
    V_EACH_LANE (lane) moved[lane] = v[from[lane]];
    return moved;
#else
    return __builtin_shuffle(v, from);
#endif
}

OJ_INLINE real v_sum(vreal v) {
#pragma GCC unroll 4
    for (int distance = V_LANES / 2; distance > 0; distance /= 2) v += v_exchange(v, distance);
    return v[0];
}

/* NaN if any lane is. */
OJ_INLINE real v_largest(vreal v) {
    if (v_any(v_is_nan(v))) return NAN;
#pragma GCC unroll 4
    for (int distance = V_LANES / 2; distance > 0; distance /= 2) v = v_max(v, v_exchange(v, distance));
    return v[0];
}

#endif
