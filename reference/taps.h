/* Resampling along one axis: a weighted sum of neighbouring pixels, at a position that is itself a ball.
 *
 * When the position moves, the weights move together and keep their sum. So its radius costs the
 * differences between the pixels, and only the rounding of a weight costs a pixel's own size. */
#ifndef OJ_REFERENCE_TAPS_H
#define OJ_REFERENCE_TAPS_H

#include "reference/reference.h"

typedef struct oj_tap {
    int64_t index;
    double weight;
    double drift; /* how far the position's radius can move the weight */
    double noise; /* what rounding can add to it: in the weight, the product and the sum */
} oj_tap;

/* The tent at `distance` +- `radius` from its centre. The absolute part of the noise covers
 * a + t (b - a); the relative part, a third of a flat sum of eight products. */
static inline oj_tap oj_linear_tap(const oj_rounding *how, int64_t index, double distance, double radius) {
    double weight = fabs(distance) < 1 ? 1 - fabs(distance) : 0;
    return (oj_tap){index, weight, radius, how->u * (2 + 4 * weight)};
}

/* Keys' cubic convolution kernel with the parameter a, and its derivative. */
static inline double oj_keys(double distance, double a) {
    double d = fabs(distance);
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

static inline double oj_keys_slope(double distance, double a) {
    double d = fabs(distance);
    double slope = d <= 1 ? (3 * (a + 2) * d - 2 * (a + 3)) * d : d < 2 ? a * (d - 2) * (3 * d - 4) : 0;
    return distance < 0 ? -slope : slope;
}

/* The largest second derivative of Keys' kernel, for a from -0.75 to -0.5. */
#define OJ_KEYS_CURVATURE 5.0

/* What Horner's rule loses on the kernel or its derivative: the outer piece has partial results up to 6. */
static inline double oj_keys_noise(const oj_rounding *how, double distance) {
    return how->u * (fabs(distance) < 1 ? 8 : 24);
}

/* The relative part of the noise is half of a flat sum of sixteen products. */
static inline oj_tap oj_cubic_tap(const oj_rounding *how, int64_t index, double distance, double radius,
                                  double a) {
    double weight = oj_keys(distance, a);
    double steepest = fabs(oj_keys_slope(distance, a)) + OJ_KEYS_CURVATURE * radius;
    return (oj_tap){index, weight, radius * steepest,
                    oj_keys_noise(how, distance) + 9 * how->u * fabs(weight)};
}

/* A tap's weight on its own, as in a gradient that is scattered. */
static inline oj_ball oj_tap_weight(const oj_tap *tap) {
    return oj_around(tap->weight, tap->drift + tap->noise);
}

/* weight * value. A kernel may skip a weight of zero, or multiply and so spread a NaN. */
static inline oj_ball oj_weigh(const oj_rounding *how, oj_ball weight, oj_ball value) {
    if (!how->in_range && !isfinite(value.v) && fabs(weight.v) <= weight.r) return oj_unspecified();
    return oj_mul(how, weight, value);
}

/* oj_mix where a value is not finite, or the sum may overflow. */
__attribute__((cold)) static inline oj_ball oj_mix_beyond_range(const oj_rounding *how, const oj_tap *taps,
                                                                const oj_ball *values, int64_t count) {
    double not_finite = 0, magnitude = 0;
    for (int64_t k = 0; k < count; k++) {
        oj_ball term = oj_weigh(how, oj_tap_weight(&taps[k]), values[k]);
        if (oj_is_unspecified(term)) return term;
        if (!isfinite(term.v)) not_finite += term.v;
        magnitude += oj_reach(term);
    }
    if (isnan(not_finite)) return oj_exact(NAN);
    /* The finite terms may overflow to the other infinity. */
    return not_finite == 0 ? oj_unspecified() : oj_regrouped(how, oj_exact(not_finite), magnitude);
}

/* What a tap adds to the radius of a mix, of whose values `pivot` is the middle one. */
static inline double oj_radius_of_tap(const oj_tap *tap, oj_ball value, double pivot) {
    return tap->drift * fabs(value.v - pivot) + tap->noise * fabs(value.v) +
           (fabs(tap->weight) + tap->drift + tap->noise) * value.r;
}

/* The sum of taps[k].weight * values[k], for count >= 1. */
__attribute__((always_inline)) static inline oj_ball oj_mix(const oj_rounding *how, const oj_tap *taps,
                                                            const oj_ball *values, int64_t count) {
    double sum = 0, magnitude = 0, radius = 2 * (double)count * how->tiny, pivot = values[count / 2].v;
#pragma GCC unroll 2
    for (int64_t k = 0; k < count; k++) {
        sum += taps[k].weight * values[k].v;
        magnitude += fabs(taps[k].weight * values[k].v);
        radius += oj_radius_of_tap(&taps[k], values[k], pivot);
    }
    /* Half the range, since another order of the axes may have larger partial sums. */
    if (!(2 * magnitude + radius <= how->huge)) return oj_mix_beyond_range(how, taps, values, count);
    return oj_around(sum, radius);
}

/* The same of two values that are far from an overflow, for a loop on vectors. */
static inline oj_ball oj_mix_two(const oj_rounding *how, oj_tap s, oj_ball a, oj_tap t, oj_ball b) {
    return oj_around(0 + s.weight * a.v + t.weight * b.v,
                     4 * how->tiny + oj_radius_of_tap(&s, a, b.v) + oj_radius_of_tap(&t, b, b.v));
}

/* The terms of a sum that ties may send to another element instead, added up by sign. */
typedef struct oj_tied {
    double positive, negative;
} oj_tied;

static inline void oj_tied_add(oj_tied *tied, double term) {
    *(term < 0 ? &tied->negative : &tied->positive) += term;
}

/* Puts `total`, which has all the tied terms, and whatever leaving some of them out can give. */
static inline void oj_put_tied(oj_ref *ref, int result, int64_t i, oj_ball total, oj_tied tied) {
    double spread = tied.positive - tied.negative, radius = total.r + ref->how->u * spread;
    if (spread == 0 || !isfinite(spread) || !oj_is_finite(total))
        oj_put(ref, result, i, isfinite(spread) ? total : oj_unspecified());
    else
        oj_put_between(ref, result, i, oj_around(total.v - tied.negative, radius),
                       oj_around(total.v - tied.positive, radius));
}

#endif
