/* What the norms share: forward and backward each take two sums over runs of neighbouring elements, and
 * then apply an affine map to them. */
#ifndef OJ_CPU_NORMALIZE_H
#define OJ_CPU_NORMALIZE_H

#include "cpu/family.h"
#include "cpu/stream.h"

/* Saved by forward. rstd is 1 / sqrt(variance + eps). */
typedef struct oj_moments {
    real mean, rstd;
} oj_moments;

/* The sums of h and of h (x - center). */
typedef struct oj_sums {
    real plain, along;
} oj_sums;

/* Over `runs` runs of `length` that begin `stride` apart. h is g, or x - center where g is null. */
OJ_INLINE oj_sums oj_sum_runs(const real *x, const real *g, real center, int64_t runs, int64_t length,
                              int64_t stride) {
    /* Two sets of accumulators take turns, so that an addition need not wait for the one before. */
    vreal plain = {0}, along = {0}, other_plain = {0}, other_along = {0};
    for (int64_t start = 0; start < runs * stride; start += stride)
        V_EACH_VECTOR(i, n, length, {
            vreal deviation = v_load_part(x + start + i, n) - center;
            if (n < V_LANES) deviation = v_keep(v_first(n), deviation); /* the center may be infinite */
            vreal h = g ? v_load_part(g + start + i, n) : deviation;
            vreal next_plain = other_plain + h, next_along = v_fma(h, deviation, other_along);
            other_plain = plain;
            other_along = along;
            plain = next_plain;
            along = next_along;
        });
    return (oj_sums){v_sum(plain + other_plain), v_sum(along + other_along)};
}

OJ_INLINE oj_sums oj_sum_run(const real *x, const real *g, real center, int64_t length) {
    return oj_sum_runs(x, g, center, 1, length, length);
}

OJ_INLINE void oj_accumulate(real *sums, vreal terms, int64_t n) {
    v_store_part(sums, v_load_part(sums, n) + terms, n);
}

/* (x - mean) slope + offset + g gain. A null x or g leaves its term out. */
typedef struct oj_affine {
    real mean, slope, offset, gain;
} oj_affine;

/* Asks for an element that is needed soon. A pass that runs in the cache calls this, or memory would
 * stand idle meanwhile. */
OJ_INLINE void oj_fetch(const real *values, int64_t i) {
    if (values) __builtin_prefetch(values + i, 0, 2);
}

OJ_INLINE vreal oj_mapped(const real *x, const real *g, int64_t i, int64_t n, oj_affine map, int64_t ahead) {
    vreal value = v_set(map.offset);
    oj_fetch(x, i + ahead);
    oj_fetch(g, i + ahead);
    if (x) value = v_fma(v_load_part(x + i, n) - map.mean, v_set(map.slope), value);
    return g ? v_fma(v_load_part(g + i, n), v_set(map.gain), value) : value;
}

/* The inputs that lie `ahead` elements further on are fetched. */
OJ_INLINE void oj_map_run(real *to, const real *x, const real *g, int64_t length, oj_affine map,
                          int64_t ahead, bool streams) {
    V_WRITE(to, length, streams, i, n, oj_mapped(x, g, i, n, map, ahead));
}

/* The map of grad.x = rstd (h - mean(h) - z mean(h z)), where z = (x - mean) rstd and h = g weight, from
 * the sums of h over `count` elements. Its gain still lacks the weight. */
static inline oj_affine oj_gradient_map(oj_moments moments, oj_sums sums, int64_t count) {
    real rstd = moments.rstd, along = sums.along * rstd / (real)count;
    return (oj_affine){moments.mean, -along * rstd * rstd, -sums.plain / (real)count * rstd, rstd};
}

static inline real oj_parameter(const real *values, int64_t i, real absent) {
    return values ? values[i] : absent;
}

#endif
