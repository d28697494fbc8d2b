/* The part of vector.h that has no operator, in plain C for any processor. */
#ifndef OJ_CPU_VECTOR_PORTABLE_H
#define OJ_CPU_VECTOR_PORTABLE_H

OJ_INLINE unsigned v_mask_bits(vmask mask) {
    unsigned bits = 0;
#pragma GCC unroll 4
    V_EACH_LANE (lane) bits |= (unsigned)mask[lane] & 1U << lane;
    return bits;
}

OJ_INLINE vreal v_load_part(const real *from, int64_t count) {
    if (count >= V_LANES) return v_load(from);
    vreal v = {0};
#pragma GCC unroll 4
    V_EACH_LANE (lane)
        if (lane < count) v[lane] = from[lane];
    return v;
}

OJ_INLINE void v_store_part(real *to, vreal v, int64_t count) {
    if (count >= V_LANES) {
        v_store(to, v);
        return;
    }
#pragma GCC unroll 4
    V_EACH_LANE (lane)
        if (lane < count) to[lane] = v[lane];
}

OJ_INLINE vreal v_gather(const real *base, vint index, vmask mask) {
    vreal v = {0};
#pragma GCC unroll 4
    V_EACH_LANE (lane)
        if (mask[lane]) v[lane] = base[index[lane]];
    return v;
}

OJ_INLINE vreal v_fma(vreal a, vreal b, vreal c) {
    return a * b + c;
}

OJ_INLINE vreal v_min(vreal a, vreal b) {
    return v_select(a < b, a, b);
}

OJ_INLINE vreal v_max(vreal a, vreal b) {
    return v_select(a > b, a, b);
}

/* From `whole` on every number is an integer, so adding it rounds the fraction away. */
OJ_INLINE vreal v_round(vreal v) {
    const real whole = OJ_BY_TYPE(0x1p23F, 0x1p52);
    return v_select(v_abs(v) < whole, v_copysign((v_abs(v) + whole) - whole, v), v);
}

OJ_INLINE vreal v_floor(vreal v) {
    vreal nearest = v_round(v);
    return nearest - v_keep(nearest > v, v_set(1));
}

OJ_INLINE vreal v_sqrt(vreal v) {
    V_EACH_LANE (lane) v[lane] = OJ_LIBM(sqrt)(v[lane]);
    return v;
}

#endif
