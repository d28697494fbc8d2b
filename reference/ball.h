/* Ball arithmetic: a value computed in double, and a radius that covers what a correct kernel's
 * rounding can add to it. docs/oracle.md has the reasoning.
 *
 * A NaN or infinite value with radius 0 demands just that. An infinite radius means unspecified. */
#ifndef OJ_REFERENCE_BALL_H
#define OJ_REFERENCE_BALL_H

#include "base/arena.h"
#include "base/array.h"

#include <opjudge/backend.h>

typedef struct oj_ball {
    double v, r;
} oj_ball;

/* Many balls, with an array for each part. */
typedef struct oj_planes {
    double *v, *r;
} oj_planes;

/* Its balls are not initialized. */
oj_planes oj_planes_new(oj_arena *arena, int64_t count);

static inline oj_planes oj_planes_from(const oj_planes *planes, int64_t first) {
    return (oj_planes){planes->v + first, planes->r + first};
}

static inline oj_ball oj_planes_at(const oj_planes *planes, int64_t i) {
    return (oj_ball){planes->v[i], planes->r[i]};
}

static inline void oj_planes_set(const oj_planes *planes, int64_t i, oj_ball ball) {
    planes->v[i] = ball.v;
    planes->r[i] = ball.r;
}

/* The arithmetic of one step of the kernel that is being judged. */
typedef struct oj_rounding {
    oj_dtype storage;
    unsigned declared; /* enum oj_arithmetic */
    bool worst;        /* sums take their worst-case radius, not the typical one */
    bool integers;     /* the factors are small integers, whose sums and products are exact */
    double u;          /* unit roundoff of the compute type; for f64 it covers the reference's too */
    double tiny, huge; /* the compute type's smallest normal number, and its largest */
    double product_u;  /* what a product of a matrix multiplication may lose before it is rounded */
    double sum_u, sum_huge;
    int sum_dropped_bits; /* of a double's, in an accumulator that is not plain f32 or f64 */
} oj_rounding;

oj_rounding oj_rounding_for(oj_dtype storage, unsigned declared, bool worst, bool integers);

static inline oj_ball oj_exact(double v) {
    return (oj_ball){v, 0};
}

/* Anything within `r` of `v`. */
static inline oj_ball oj_around(double v, double r) {
    return (oj_ball){v, r};
}

/* `a` plus a number, without a rounding. */
static inline oj_ball oj_shifted(oj_ball a, double by) {
    return (oj_ball){a.v + by, a.r};
}

static inline oj_ball oj_unspecified(void) {
    return (oj_ball){0, INFINITY};
}

static inline bool oj_is_unspecified(oj_ball a) {
    return a.r == INFINITY;
}

static inline bool oj_is_finite(oj_ball a) {
    return isfinite(a.v) && isfinite(a.r);
}

/* An operand as a kernel sees it: a subnormal may be taken for zero. */
static inline oj_ball oj_flushable(const oj_rounding *how, oj_ball a) {
    return (oj_ball){a.v, fabs(a.v) < how->tiny && a.r < fabs(a.v) ? fabs(a.v) : a.r};
}

static inline oj_ball oj_operand(const oj_rounding *how, double v) {
    return oj_flushable(how, oj_exact(v));
}

/* An attribute, a count or a constant, which the kernel holds in its compute type. */
oj_ball oj_const(const oj_rounding *how, double v);

/* Adds to the radius. Infinities and NaN stay what they are. */
static inline oj_ball oj_widen(oj_ball a, double by) {
    return isfinite(a.v) ? (oj_ball){a.v, isnan(by) ? INFINITY : a.r + by} : a;
}

/* `a`, with a radius no smaller than that of `other`. */
static inline oj_ball oj_widen_to(oj_ball a, oj_ball other) {
    return (oj_ball){a.v, fmax(a.r, other.r)};
}

/* The result `v` of an operation on a and b that is not a finite ball within the compute type. */
oj_ball oj_beyond_range(double v, oj_ball a, oj_ball b, bool multiplies);

/* `v` with the operands' propagated radius `r`, rounded once. A result that underflows may be 0. */
static inline oj_ball oj_rounded(const oj_rounding *how, double v, double r, oj_ball a, oj_ball b,
                                 bool multiplies) {
    double reach = fabs(v) + r;
    if (__builtin_expect(!(reach <= how->huge), 0)) return oj_beyond_range(v, a, b, multiplies);
    if (__builtin_expect(how->integers, 0) && r == 0 && reach <= 0x1p24 && v == (int32_t)v)
        return oj_exact(v);
    return (oj_ball){v, r + how->u * reach + (reach > 0 ? how->tiny : 0)};
}

static inline oj_ball oj_neg(oj_ball a) {
    return (oj_ball){-a.v, a.r};
}

static inline oj_ball oj_abs(oj_ball a) {
    return (oj_ball){fabs(a.v), a.r};
}

static inline oj_ball oj_add(const oj_rounding *how, oj_ball a, oj_ball b) {
    return oj_rounded(how, a.v + b.v, a.r + b.r, a, b, false);
}

static inline oj_ball oj_sub(const oj_rounding *how, oj_ball a, oj_ball b) {
    return oj_add(how, a, oj_neg(b));
}

static inline oj_ball oj_mul(const oj_rounding *how, oj_ball a, oj_ball b) {
    return oj_rounded(how, a.v * b.v, fabs(a.v) * b.r + (fabs(b.v) + b.r) * a.r, a, b, true);
}

/* A product inside a matrix multiplication or a convolution, where `tf32` applies. */
static inline oj_ball oj_product(const oj_rounding *how, oj_ball a, oj_ball b) {
    oj_ball product = oj_mul(how, a, b);
    if (how->product_u == 0 || product.r == 0) return product;
    return oj_widen(product, how->product_u * (fabs(product.v) + product.r));
}

/* Each is good to a few units in the last place, as docs/oracle.md lists. */
oj_ball oj_div(const oj_rounding *how, oj_ball a, oj_ball b);
oj_ball oj_sqrt(const oj_rounding *how, oj_ball a);
oj_ball oj_rsqrt(const oj_rounding *how, oj_ball a);
oj_ball oj_exp(const oj_rounding *how, oj_ball a);
oj_ball oj_log(const oj_rounding *how, oj_ball a);
oj_ball oj_tanh(const oj_rounding *how, oj_ball a);
oj_ball oj_sigmoid(const oj_rounding *how, oj_ball a);
oj_ball oj_erf(const oj_rounding *how, oj_ball a);
oj_ball oj_pow(const oj_rounding *how, oj_ball base, oj_ball exponent);

/* `a`, unless a usual regrouping of its formula has an intermediate of size `reach` that may overflow. */
static inline oj_ball oj_regrouped(const oj_rounding *how, oj_ball a, double reach) {
    return reach > how->huge / 2 ? oj_unspecified() : a;
}

/* The largest magnitude in a finite ball; else 0, since what follows from such a one is settled elsewhere. */
static inline double oj_reach(oj_ball a) {
    return oj_is_finite(a) ? fabs(a.v) + a.r : 0;
}

/* The smallest ball that holds both. */
oj_ball oj_hull(oj_ball a, oj_ball b);

/* A value that went through the storage type, as a saved `y` has. */
oj_ball oj_stored(const oj_rounding *how, oj_ball a);

/* Marks a point where a kernel that declares `rounds_stages` stores an intermediate tensor. */
static inline oj_ball oj_stage(const oj_rounding *how, oj_ball a) {
    return how->declared & OJ_ROUNDS_STAGES ? oj_stored(how, a) : a;
}

#endif
