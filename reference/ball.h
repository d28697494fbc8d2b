/* Ball arithmetic: a value computed in double, and what a correct kernel's rounding can add to it.
 * docs/oracle.md has the reasoning.
 *
 * A NaN or infinite value with radius 0 demands just that. An infinite radius means unspecified. */
#ifndef OJ_REFERENCE_BALL_H
#define OJ_REFERENCE_BALL_H

#include "base/arena.h"
#include "base/array.h"

#include <opjudge/backend.h>

#include <float.h>

/* For a function that is all one loop over balls. */
#define OJ_INNER_LOOP __attribute__((flatten))

typedef struct oj_ball {
    double v;
    double r;  /* the radius: every error adds to it in full */
    double s2; /* the square of the deviation, to which independent errors add; NaN if it overflowed */
    double e;  /* the error of one run that really rounds, which shows errors that are not independent */
} oj_ball;

/* Many balls, with an array for each part. */
typedef struct oj_planes {
    double *v, *r, *s2, *e;
} oj_planes;

/* Its balls are not initialized. */
oj_planes oj_planes_new(oj_arena *arena, int64_t count);

/* Over memory for `count` balls. */
OJ_INLINE_RULE oj_planes oj_planes_over(void *memory, int64_t count) {
    double *parts = (double *)memory;
    return (oj_planes){parts, parts + count, parts + 2 * count, parts + 3 * count};
}

OJ_INLINE_RULE oj_planes oj_planes_from(const oj_planes *planes, int64_t first) {
    return (oj_planes){planes->v + first, planes->r + first, planes->s2 + first, planes->e + first};
}

OJ_INLINE_RULE oj_ball oj_planes_at(const oj_planes *planes, int64_t i) {
    return (oj_ball){planes->v[i], planes->r[i], planes->s2[i], planes->e[i]};
}

OJ_INLINE_RULE void oj_planes_set(const oj_planes *planes, int64_t i, oj_ball ball) {
    planes->v[i] = ball.v;
    planes->r[i] = ball.r;
    planes->s2[i] = ball.s2;
    planes->e[i] = ball.e;
}

/* fmax and fmin, inlined: neither operand may be NaN. */
OJ_INLINE_RULE double oj_most(double a, double b) {
    return a > b ? a : b;
}

OJ_INLINE_RULE double oj_least(double a, double b) {
    return a < b ? a : b;
}

/* Drops the last bits of a double, to the nearest even or toward zero. */
OJ_INLINE_RULE double oj_round_bits(double v, int dropped, bool truncates) {
    uint64_t bits = oj_double_bits(v), unit = UINT64_C(1) << dropped;
    if (!truncates) bits += unit / 2 - 1 + (bits >> dropped & 1);
    return oj_bits_double(bits & ~(unit - 1));
}

/* Half of oj_ulp, for a floating dtype and a finite value. */
OJ_INLINE_RULE double oj_half_ulp(oj_dtype dtype, double v) {
    const oj_dtype_info *info = &oj_dtypes[dtype];
    double binade = oj_bits_double(oj_double_bits(v) & UINT64_C(0x7ff) << 52);
    double lowest = oj_bits_double((uint64_t)(info->min_exponent + 1023) << 52);
    return oj_most(binade, lowest) * oj_bits_double((uint64_t)(1023 - info->digits) << 52);
}

/* The error of the ball's run once it is rounded to a floating dtype, whose range it must not pass. */
OJ_INLINE_RULE double oj_run_error(oj_dtype dtype, oj_ball a) {
    if (dtype == OJ_F64) return a.e;
    double shift = copysign(oj_half_ulp(dtype, a.v + a.e) * 0x1p53, a.v + a.e); /* has that last place */
    return (a.v + a.e + shift) - shift - a.v;
}

enum { OJ_TF32_DIGITS = 11 };

/* The arithmetic of one step of the kernel that is being judged. */
typedef struct oj_rounding {
    oj_dtype storage;
    unsigned declared; /* enum oj_arithmetic */
    bool worst;        /* sums take their worst-case radius, not the typical one */
    bool integers;     /* the factors are small integers, whose sums and products are exact */
    bool in_range;     /* set for a loop in which nothing nears overflow, so that it runs on vectors */
    double u;          /* unit roundoff of the compute type; for f64 it covers the reference's too */
    double tiny, huge; /* the compute type's smallest normal number, and its largest */
    double factor_u;   /* what a factor of a matrix multiplication may lose before it is used */
    double sum_u, sum_huge;
    double part_u;        /* of the additions of a split sum's parts; else 0 */
    double sum_loss;      /* the most that a sum may lose of its terms' magnitude */
    double root_copies;   /* the root of how often a sum may hold each of its terms; else 1 */
    int sum_dropped_bits; /* of a double's, in an accumulator that is not plain f32 or f64 */
} oj_rounding;

oj_rounding oj_rounding_for(oj_dtype storage, unsigned declared, bool worst, bool integers);

OJ_INLINE_RULE oj_ball oj_exact(double v) {
    return (oj_ball){v};
}

/* Anything within `r` of `v`. Nothing is known of such an error, so it may be `r` in every element. */
OJ_INLINE_RULE oj_ball oj_around(double v, double r) {
    return (oj_ball){v, r, r * r, r};
}

/* `a` plus a number, without a rounding. */
OJ_INLINE_RULE oj_ball oj_shifted(oj_ball a, double by) {
    return (oj_ball){a.v + by, a.r, a.s2, a.e};
}

/* `a` times a number, without a rounding. */
OJ_INLINE_RULE oj_ball oj_times(oj_ball a, double by) {
    return (oj_ball){a.v * by, a.r * fabs(by), a.s2 * by * by, a.e * by};
}

OJ_INLINE_RULE oj_ball oj_unspecified(void) {
    return (oj_ball){0, INFINITY, INFINITY};
}

OJ_INLINE_RULE bool oj_is_unspecified(oj_ball a) {
    return a.r == INFINITY;
}

OJ_INLINE_RULE bool oj_is_finite(oj_ball a) {
    return isfinite(a.v) && isfinite(a.r);
}

/* An operand as a kernel sees it: a subnormal may be taken for zero. */
OJ_INLINE_RULE oj_ball oj_flushable(const oj_rounding *how, oj_ball a) {
    if (__builtin_expect(!(fabs(a.v) < how->tiny && a.r < fabs(a.v)), 1)) return a;
    return (oj_ball){a.v, fabs(a.v), a.v * a.v + DBL_MIN, -a.v};
}

OJ_INLINE_RULE oj_ball oj_operand(const oj_rounding *how, double v) {
    return oj_flushable(how, oj_exact(v));
}

/* An attribute, a count or a constant, which the kernel holds in its compute type. */
OJ_RULE oj_ball oj_const(const oj_rounding *how, double v);

/* `a` with the errors of `other` too, which are independent of its own. Infinities and NaN stay. */
OJ_INLINE_RULE oj_ball oj_disturbed(oj_ball a, oj_ball other) {
    if (!isfinite(a.v)) return a;
    return (oj_ball){a.v, isnan(other.r) ? INFINITY : a.r + other.r, a.s2 + other.s2, a.e + other.e};
}

/* Adds an error of which only a bound is known. */
OJ_INLINE_RULE oj_ball oj_widen(oj_ball a, double by) {
    return oj_disturbed(a, oj_around(0, by));
}

/* `a`, with errors no smaller than those of `other`. */
OJ_INLINE_RULE oj_ball oj_widen_to(oj_ball a, oj_ball other) {
    return (oj_ball){a.v, fmax(a.r, other.r), a.s2 >= other.s2 || isnan(a.s2) ? a.s2 : other.s2,
                     fabs(other.e) > fabs(a.e) ? other.e : a.e};
}

/* The result `v` of an operation that is not a finite ball within the compute type. Of the operands
 * only the values and the radii count. */
OJ_RULE oj_ball oj_beyond_range(double v, double a_value, double a_radius, double b_value, double b_radius,
                                bool multiplies);

/* `y`, the unrounded result of an operation on a and b, rounded once. One that underflows may be 0. */
OJ_INLINE_RULE oj_ball oj_rounded(const oj_rounding *how, oj_ball y, oj_ball a, oj_ball b, bool multiplies) {
    double reach = fabs(y.v) + y.r, step = how->u * reach + how->tiny;
    if (__builtin_expect(!(reach <= how->huge) && !how->in_range, 0))
        return oj_beyond_range(y.v, a.v, a.r, b.v, b.r, multiplies);
    if (reach == 0) return y;
    if (__builtin_expect(how->integers, 0) && y.r == 0 && reach <= 0x1p24 && y.v == (int32_t)y.v) return y;
    return (oj_ball){y.v, y.r + step, y.s2 + (step * step * (1.0 / 3) + DBL_MIN),
                     how->storage == OJ_F64 ? y.e : (float)(y.v + y.e) - y.v};
}

OJ_INLINE_RULE oj_ball oj_neg(oj_ball a) {
    return (oj_ball){-a.v, a.r, a.s2, -a.e};
}

OJ_INLINE_RULE oj_ball oj_abs(oj_ball a) {
    return signbit(a.v) ? oj_neg(a) : a;
}

OJ_INLINE_RULE oj_ball oj_add(const oj_rounding *how, oj_ball a, oj_ball b) {
    return oj_rounded(how, (oj_ball){a.v + b.v, a.r + b.r, a.s2 + b.s2, a.e + b.e}, a, b, false);
}

OJ_INLINE_RULE oj_ball oj_sub(const oj_rounding *how, oj_ball a, oj_ball b) {
    return oj_add(how, a, oj_neg(b));
}

/* The product of two finite balls, before it is rounded. */
OJ_INLINE_RULE oj_ball oj_unrounded_product(oj_ball a, oj_ball b) {
    return (oj_ball){a.v * b.v, fabs(a.v) * b.r + (fabs(b.v) + b.r) * a.r,
                     a.v * (a.v * b.s2) + b.v * (b.v * a.s2) + a.s2 * b.s2, a.v * b.e + (b.v + b.e) * a.e};
}

OJ_INLINE_RULE oj_ball oj_mul(const oj_rounding *how, oj_ball a, oj_ball b) {
    return oj_rounded(how, oj_unrounded_product(a, b), a, b, true);
}

/* The two factors of a square have the same error, so theirs do not add in quadrature. */
OJ_INLINE_RULE oj_ball oj_square(const oj_rounding *how, oj_ball a) {
    oj_ball y = oj_unrounded_product(a, a);
    y.s2 *= 2;
    return oj_rounded(how, y, a, a, true);
}

OJ_RULE oj_ball oj_in_tf32(const oj_rounding *how, oj_ball a);

/* A factor of a matrix multiplication or a convolution, where `tf32` applies. */
OJ_INLINE_RULE oj_ball oj_factor(const oj_rounding *how, oj_ball a) {
    return how->factor_u > 0 ? oj_in_tf32(how, a) : a;
}

OJ_INLINE_RULE oj_ball oj_product(const oj_rounding *how, oj_ball a, oj_ball b) {
    return oj_mul(how, oj_factor(how, a), oj_factor(how, b));
}

/* f(a), from a kernel whose f is good to `units` of u. `curvature` bounds |f''| on the ball; it may be 0 if
 * f only rises or only falls there. A value beyond the compute type is left for the judge to round. */
OJ_RULE oj_ball oj_smooth(const oj_rounding *how, double (*f)(double), oj_ball a, double curvature,
                          double units);

/* Adds what a hardware instruction is off by, under `approximate_functions`. */
OJ_INLINE_RULE oj_ball oj_approximate(const oj_rounding *how, oj_ball a, double by) {
    return (how->declared & OJ_APPROXIMATE_FUNCTIONS) && how->storage != OJ_F64 ? oj_widen(a, by) : a;
}

/* Each is good to a few units in the last place, as docs/oracle.md lists. */
OJ_RULE oj_ball oj_div(const oj_rounding *how, oj_ball a, oj_ball b);
OJ_RULE oj_ball oj_sqrt(const oj_rounding *how, oj_ball a);
OJ_RULE oj_ball oj_rsqrt(const oj_rounding *how, oj_ball a);
OJ_RULE oj_ball oj_exp(const oj_rounding *how, oj_ball a);
OJ_RULE oj_ball oj_exp2(const oj_rounding *how, oj_ball a);
OJ_RULE oj_ball oj_expm1(const oj_rounding *how, oj_ball a);
OJ_RULE oj_ball oj_log(const oj_rounding *how, oj_ball a);
OJ_RULE oj_ball oj_log2(const oj_rounding *how, oj_ball a);
OJ_RULE oj_ball oj_log1p(const oj_rounding *how, oj_ball a);
OJ_RULE oj_ball oj_softplus(const oj_rounding *how, oj_ball a);
OJ_RULE oj_ball oj_sin(const oj_rounding *how, oj_ball a);
OJ_RULE oj_ball oj_cos(const oj_rounding *how, oj_ball a);
OJ_RULE oj_ball oj_tanh(const oj_rounding *how, oj_ball a);
OJ_RULE oj_ball oj_sigmoid(const oj_rounding *how, oj_ball a);
OJ_RULE oj_ball oj_erf(const oj_rounding *how, oj_ball a);
OJ_RULE oj_ball oj_pow(const oj_rounding *how, oj_ball base, oj_ball exponent);

/* `a`, unless a usual regrouping of its formula has an intermediate of size `reach` that may overflow. */
OJ_INLINE_RULE oj_ball oj_regrouped(const oj_rounding *how, oj_ball a, double reach) {
    return reach > how->huge / 2 ? oj_unspecified() : a;
}

/* The largest magnitude in a finite ball; else 0, since what follows from such a one is settled elsewhere. */
OJ_INLINE_RULE double oj_reach(oj_ball a) {
    return oj_is_finite(a) ? fabs(a.v) + a.r : 0;
}

/* The smallest ball that holds both. */
OJ_RULE oj_ball oj_hull(oj_ball a, oj_ball b);

/* The variance of a rounding over u^2 v^2, averaged over a binade: 1 / (8 log 2). */
#define OJ_MEAN_ROUNDING_VARIANCE 0.18

/* `scaled`: the step is relative to the value. */
OJ_ALWAYS_INLINE oj_ball oj_stored_as(const oj_rounding *how, oj_ball a, bool scaled) {
    const oj_dtype storage = how->storage;
    double reach = fabs(a.v) + a.r;
    if (__builtin_expect(!(reach <= oj_dtypes[storage].highest) && !how->in_range, 0)) {
        if (!oj_is_finite(a)) return a;
        if (isinf(oj_round_to(storage, reach))) return oj_unspecified();
    }
    if (a.r == 0 && (!oj_is_floating(storage) || oj_run_error(storage, oj_exact(a.v)) == 0)) return a;
    double own = oj_half_ulp(storage, a.v), u = oj_half_ulp(storage, 1), s2 = own * own * (1.0 / 3);
    double step = scaled ? reach * u + oj_half_ulp(storage, 0) : oj_half_ulp(storage, reach);
    if (scaled) s2 = oj_most(s2, OJ_MEAN_ROUNDING_VARIANCE * (u * a.v) * (u * a.v));
    return (oj_ball){a.v, a.r + step, a.s2 + s2, oj_run_error(storage, a)};
}

/* A value that went through the storage type, as a saved `y` has. */
OJ_INLINE_RULE oj_ball oj_stored(const oj_rounding *how, oj_ball a) {
    return oj_stored_as(how, a, false);
}

/* The same where it may have been scaled first, so that its binade is not known. */
OJ_INLINE_RULE oj_ball oj_stored_scaled(const oj_rounding *how, oj_ball a) {
    return oj_stored_as(how, a, true);
}

OJ_INLINE_RULE bool oj_rounds_to_half(const oj_rounding *how) {
    return (how->declared & OJ_ROUNDS_STAGES) && oj_is_half(how->storage);
}

/* A stage of a usual regrouping in a half type. It may have any scale, and is no excuse to overflow. */
OJ_INLINE_RULE oj_ball oj_half_stage(const oj_rounding *how, oj_ball a) {
    if (!oj_rounds_to_half(how)) return a;
    oj_ball stored = oj_stored_scaled(how, a);
    return oj_is_unspecified(stored) ? a : stored;
}

/* Marks a point where a kernel that declares `rounds_stages` stores an intermediate tensor. */
OJ_INLINE_RULE oj_ball oj_stage(const oj_rounding *how, oj_ball a) {
    return how->declared & OJ_ROUNDS_STAGES ? oj_stored(how, a) : a;
}

#endif
