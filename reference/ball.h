/* Ball arithmetic: a value computed in double, and a radius that covers what a correct kernel's
 * rounding can add to it. docs/oracle.md has the reasoning.
 *
 * A NaN or infinite value with radius 0 demands just that. An infinite radius means unspecified. */
#ifndef OJ_REFERENCE_BALL_H
#define OJ_REFERENCE_BALL_H

#include "base/array.h"

#include <opjudge/backend.h>

typedef struct oj_ball {
    double v, r;
} oj_ball;

/* The arithmetic of the kernel that is being judged. */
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

/* In force on this thread while a reference runs, so that formulas need not carry it. */
extern _Thread_local oj_rounding oj_now __attribute__((tls_model("initial-exec")));

static inline oj_ball oj_exact(double v) {
    return (oj_ball){v, 0};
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
static inline oj_ball oj_operand(double v) {
    return (oj_ball){v, fabs(v) < oj_now.tiny ? fabs(v) : 0};
}

static inline oj_ball oj_get(const oj_array *array, int64_t i) {
    return oj_operand(oj_at(array, i));
}

/* An attribute, a count or a constant, which the kernel holds in its compute type. */
oj_ball oj_const(double v);

/* Adds to the radius. Infinities and NaN stay what they are. */
static inline oj_ball oj_widen(oj_ball a, double by) {
    return isfinite(a.v) ? (oj_ball){a.v, isnan(by) ? INFINITY : a.r + by} : a;
}

/* The result `v` of an operation on a and b that is not a finite ball within the compute type. */
oj_ball oj_beyond_range(double v, oj_ball a, oj_ball b, bool multiplies);

/* `v` with the operands' propagated radius `r`, rounded once. A result that underflows may be 0. */
static inline oj_ball oj_rounded(double v, double r, oj_ball a, oj_ball b, bool multiplies) {
    double reach = fabs(v) + r;
    if (__builtin_expect(!(reach <= oj_now.huge), 0)) return oj_beyond_range(v, a, b, multiplies);
    if (__builtin_expect(oj_now.integers, 0) && r == 0 && reach <= 0x1p24 && v == (int32_t)v)
        return oj_exact(v);
    return (oj_ball){v, r + oj_now.u * reach + (reach > 0 ? oj_now.tiny : 0)};
}

static inline oj_ball oj_neg(oj_ball a) {
    return (oj_ball){-a.v, a.r};
}

static inline oj_ball oj_abs(oj_ball a) {
    return (oj_ball){fabs(a.v), a.r};
}

static inline oj_ball oj_add(oj_ball a, oj_ball b) {
    return oj_rounded(a.v + b.v, a.r + b.r, a, b, false);
}

static inline oj_ball oj_sub(oj_ball a, oj_ball b) {
    return oj_add(a, oj_neg(b));
}

static inline oj_ball oj_mul(oj_ball a, oj_ball b) {
    return oj_rounded(a.v * b.v, fabs(a.v) * b.r + (fabs(b.v) + b.r) * a.r, a, b, true);
}

/* A product inside a matrix multiplication or a convolution, where `tf32` applies. */
static inline oj_ball oj_product(oj_ball a, oj_ball b) {
    oj_ball product = oj_mul(a, b);
    if (oj_now.product_u == 0 || product.r == 0) return product;
    return oj_widen(product, oj_now.product_u * (fabs(product.v) + product.r));
}

/* Each is good to a few units in the last place, as docs/oracle.md lists. */
oj_ball oj_div(oj_ball a, oj_ball b);
oj_ball oj_sqrt(oj_ball a);
oj_ball oj_rsqrt(oj_ball a);
oj_ball oj_exp(oj_ball a);
oj_ball oj_log(oj_ball a);
oj_ball oj_tanh(oj_ball a);
oj_ball oj_sigmoid(oj_ball a);
oj_ball oj_erf(oj_ball a);
oj_ball oj_pow(oj_ball base, oj_ball exponent);

/* `a`, unless a usual regrouping of its formula has an intermediate of size `reach` that may overflow. */
static inline oj_ball oj_regrouped(oj_ball a, double reach) {
    return reach > oj_now.huge / 2 ? oj_unspecified() : a;
}

/* The largest magnitude in a finite ball; else 0, since what follows from such a one is settled elsewhere. */
static inline double oj_reach(oj_ball a) {
    return oj_is_finite(a) ? fabs(a.v) + a.r : 0;
}

/* The smallest ball that holds both. */
oj_ball oj_hull(oj_ball a, oj_ball b);

/* A value that went through the storage type, as a saved `y` has. */
oj_ball oj_stored(oj_ball a);

/* Marks a point where a kernel that declares `rounds_stages` stores an intermediate tensor. */
static inline oj_ball oj_stage(oj_ball a) {
    return oj_now.declared & OJ_ROUNDS_STAGES ? oj_stored(a) : a;
}

#endif
