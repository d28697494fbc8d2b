#include "reference/ball.h"

#include <float.h>

/* The error of each function, in units of u. One unit in the last place is at most 2u, and the
 * counts of those are OpenCL's. A reciprocal root may be a root and a division. */
enum { DIV_U = 5, SQRT_U = 6, RSQRT_U = 8, EXP_U = 6, LOG_U = 6, TANH_U = 10, POW_U = 32 };
enum { ERF_ABSOLUTE_U = 16, ACTIVATION_ABSOLUTE_U = 8 };

oj_rounding oj_rounding_for(oj_dtype storage, unsigned declared, bool worst, bool integers) {
    bool wide = storage == OJ_F64, truncates = declared & OJ_TRUNCATES;
    oj_rounding now = {.storage = storage,
                       .declared = declared,
                       .worst = worst,
                       .integers = integers,
                       .u = wide ? 0x1p-52 : 0x1p-24,
                       .tiny = wide ? DBL_MIN : FLT_MIN,
                       .huge = wide ? DBL_MAX : FLT_MAX};
    /* Two factors with 11 significant bits each. The half types fit in TF32 as they are. */
    if ((declared & OJ_TF32) && storage == OJ_F32)
        now.product_u = (truncates ? 0x1p-9 : 0x1p-10) * (1 + 0x1p-10);
    now.sum_u = now.u;
    now.sum_huge = now.huge;
    if ((declared & OJ_HALF_ACCUMULATOR) && oj_is_half(storage)) {
        now.sum_u = ldexp(1, -oj_dtypes[storage].digits);
        now.sum_huge = oj_dtypes[storage].highest;
        now.sum_dropped_bits = DBL_MANT_DIG - oj_dtypes[storage].digits;
    } else if (truncates && !wide) {
        now.sum_dropped_bits = DBL_MANT_DIG - FLT_MANT_DIG;
    }
    if (truncates) now.sum_u *= 2;
    return now;
}

oj_planes oj_planes_new(oj_arena *arena, int64_t count) {
    double *parts = oj_alloc_uninitialized(arena, (size_t)count * sizeof(oj_ball));
    return (oj_planes){parts, parts + count};
}

oj_ball oj_const(const oj_rounding *how, double v) {
    double held = oj_round_to(oj_compute_dtype(how->storage), v);
    if (isfinite(v) && !isfinite(held)) return oj_unspecified();
    return oj_widen(oj_operand(how, v), fabs(v - held));
}

static bool may_be_zero(oj_ball a) {
    return a.r > 0 && fabs(a.v) <= a.r;
}

oj_ball oj_beyond_range(double v, oj_ball a, oj_ball b, bool multiplies) {
    if (oj_is_unspecified(a) || oj_is_unspecified(b)) return oj_unspecified();
    if (isnan(a.v) || isnan(b.v)) return oj_exact(NAN);
    if (isfinite(a.v) && isfinite(b.v)) return oj_unspecified(); /* an overflow of the definition's own */
    if (multiplies && (may_be_zero(a) || may_be_zero(b))) return oj_unspecified();
    return oj_exact(v);
}

/* A function's value `v`, which the argument's radius moves by `moved` and the kernel's
 * approximation by `units` of u. A value beyond the compute type is left for the judge to round. */
static oj_ball approximated(const oj_rounding *how, double v, double moved, double units) {
    if (isnan(v) || isinf(v)) return oj_exact(v);
    return oj_widen(oj_exact(v), moved + units * how->u * (fabs(v) + moved) + how->tiny);
}

oj_ball oj_div(const oj_rounding *how, oj_ball a, oj_ball b) {
    if (isnan(a.v) || isnan(b.v)) return oj_exact(NAN);
    if (oj_is_unspecified(a) || oj_is_unspecified(b) || may_be_zero(b)) return oj_unspecified();
    double v = a.v / b.v;
    if (b.v == 0) return may_be_zero(a) ? oj_unspecified() : oj_exact(v);
    if (isinf(a.v) || isinf(b.v) || (a.v == 0 && a.r == 0)) return oj_exact(v);
    return approximated(how, v, (a.r + fabs(v) * b.r) / (fabs(b.v) - b.r), DIV_U);
}

/* An increasing or decreasing function: the ball's ends bound its value. */
static oj_ball monotonic(const oj_rounding *how, double (*f)(double), oj_ball a, double units) {
    if (oj_is_unspecified(a)) return a;
    double v = f(a.v);
    if (a.r == 0) return approximated(how, v, 0, isinf(a.v) ? 0 : units);
    double low = f(a.v - a.r), high = f(a.v + a.r);
    if (!isfinite(low) || !isfinite(high))
        return isnan(low) && isnan(high) ? oj_exact(NAN) : oj_unspecified();
    return approximated(how, v, fmax(fabs(high - v), fabs(low - v)), units);
}

static double reciprocal_root(double x) {
    return 1 / sqrt(x);
}

static double logistic(double x) {
    return x >= 0 ? 1 / (1 + exp(-x)) : exp(x) / (1 + exp(x));
}

oj_ball oj_sqrt(const oj_rounding *how, oj_ball a) {
    return monotonic(how, sqrt, a, SQRT_U);
}

oj_ball oj_rsqrt(const oj_rounding *how, oj_ball a) {
    return monotonic(how, reciprocal_root, a, RSQRT_U);
}

/* Argument reduction multiplies by a rounded log2(e) and rounds: 2u of the argument. */
static double exp_units(double x) {
    return EXP_U + 2 * fmin(fabs(x), -log(DBL_MIN));
}

oj_ball oj_exp(const oj_rounding *how, oj_ball a) {
    if (a.r > 0x1p-10) return monotonic(how, exp, a, exp_units(a.v));
    double v = exp(a.v);
    return a.v == -INFINITY ? oj_exact(0) : approximated(how, v, v * a.r * (1 + a.r), exp_units(a.v));
}

oj_ball oj_log(const oj_rounding *how, oj_ball a) {
    return monotonic(how, log, a, LOG_U);
}

static oj_ball activation(const oj_rounding *how, oj_ball a) {
    return oj_widen(a, how->declared & OJ_ABSOLUTE_ACTIVATIONS ? ACTIVATION_ABSOLUTE_U * how->u : 0);
}

oj_ball oj_tanh(const oj_rounding *how, oj_ball a) {
    return activation(how, monotonic(how, tanh, a, TANH_U));
}

/* 1 / (1 + exp(-x)): the exponential's error counts by its share of the denominator. */
oj_ball oj_sigmoid(const oj_rounding *how, oj_ball a) {
    return activation(how, monotonic(how, logistic, a, DIV_U + 1 + exp_units(a.v) * logistic(-a.v)));
}

oj_ball oj_erf(const oj_rounding *how, oj_ball a) {
    return oj_widen(monotonic(how, erf, a, 0), isinf(a.v) ? 0 : ERF_ABSOLUTE_U * how->u);
}

/* Whether a power is not continuous between the balls' corners: a negative base has a value only at whole
 * exponents, 0 is a pole, and 1^NaN and NaN^0 are 1. */
static bool power_jumps(oj_ball base, oj_ball exponent) {
    if (exponent.r > 0 && (isnan(base.v) ? may_be_zero(exponent) : signbit(base.v - base.r) != 0))
        return true;
    if (may_be_zero(base) && exponent.v - exponent.r < 0) return true;
    return !isfinite(exponent.v) && may_be_zero(oj_around(fabs(base.v) - 1, base.r));
}

oj_ball oj_pow(const oj_rounding *how, oj_ball base, oj_ball exponent) {
    if (oj_is_unspecified(base) || oj_is_unspecified(exponent) || power_jumps(base, exponent))
        return oj_unspecified();
    double v = pow(base.v, exponent.v), moved = may_be_zero(base) && exponent.v > 0 ? fabs(v) : 0;
    for (int corner = 0; corner < 4 && base.r + exponent.r > 0; corner++) {
        double other = pow(base.v + (corner & 1 ? base.r : -base.r),
                           exponent.v + (corner & 2 ? exponent.r : -exponent.r));
        if (other == v || (isnan(other) && isnan(v))) continue;
        if (!isfinite(other) || !isfinite(v)) return oj_unspecified();
        moved = fmax(moved, fabs(other - v));
    }
    return approximated(how, v, moved, POW_U + (v == 0 ? 0 : 2 * fabs(log(fabs(v)))));
}

oj_ball oj_hull(oj_ball a, oj_ball b) {
    if (!oj_is_finite(a) || !oj_is_finite(b)) {
        bool same = a.r == 0 && b.r == 0 && (a.v == b.v || (isnan(a.v) && isnan(b.v)));
        return same ? a : oj_unspecified();
    }
    double low = fmin(a.v - a.r, b.v - b.r), high = fmax(a.v + a.r, b.v + b.r), middle = low / 2 + high / 2;
    double r = fmax(high - middle, middle - low);
    return oj_around(middle, middle - r > low || middle + r < high ? nextafter(r, INFINITY) : r);
}

oj_ball oj_stored(const oj_rounding *how, oj_ball a) {
    if (!oj_is_finite(a) || (a.r == 0 && oj_round_to(how->storage, a.v) == a.v)) return a;
    double reach = fabs(a.v) + a.r;
    if (isinf(oj_round_to(how->storage, reach))) return oj_unspecified();
    return oj_widen(a, oj_ulp(how->storage, reach) / 2);
}
