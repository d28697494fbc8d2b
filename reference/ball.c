#include "reference/approximation.h"

OJ_RULE oj_ball oj_const(const oj_rounding *how, double v) {
    double held = oj_round_to(oj_compute_dtype(how->storage), v);
    if (isfinite(v) && !isfinite(held)) return oj_unspecified();
    return oj_widen(oj_operand(how, v), fabs(v - held));
}

OJ_RULE static bool may_be_zero(oj_ball a) {
    return a.r > 0 && fabs(a.v) <= a.r;
}

OJ_RULE oj_ball oj_beyond_range(double v, double a_value, double a_radius, double b_value, double b_radius,
                                bool multiplies) {
    oj_ball a = {a_value, a_radius}, b = {b_value, b_radius};
    if (oj_is_unspecified(a) || oj_is_unspecified(b)) return oj_unspecified();
    if (isnan(a.v) || isnan(b.v)) return oj_exact(NAN);
    if (isfinite(a.v) && isfinite(b.v)) return oj_unspecified(); /* an overflow of the definition's own */
    if (multiplies && (may_be_zero(a) || may_be_zero(b))) return oj_unspecified();
    return oj_exact(v);
}

OJ_RULE oj_ball oj_in_tf32(const oj_rounding *how, oj_ball a) {
    if (!oj_is_finite(a)) return a;
    double held = oj_round_bits(a.v + a.e, DBL_MANT_DIG - OJ_TF32_DIGITS, how->declared & OJ_TRUNCATES);
    if (how->integers && a.r == 0 && held == a.v) return a;
    double step = how->factor_u * oj_reach(a);
    if (oj_reach(a) + step > how->huge) return oj_unspecified(); /* it may round to an infinity */
    return (oj_ball){a.v, a.r + step, a.s2 + step * step / 3, held - a.v};
}

OJ_RULE oj_ball oj_div(const oj_rounding *how, oj_ball a, oj_ball b) {
    if (isnan(a.v) || isnan(b.v)) return oj_exact(NAN);
    if (oj_is_unspecified(a) || oj_is_unspecified(b) || may_be_zero(b)) return oj_unspecified();
    if (b.v == 0) return may_be_zero(a) ? oj_unspecified() : oj_exact(a.v / b.v);
    return isinf(a.v) || isinf(b.v) ? oj_exact(a.v / b.v) : oj_finite_quotient(how, a, b);
}

OJ_RULE oj_ball oj_smooth(const oj_rounding *how, double (*f)(double), oj_ball a, double curvature,
                          double units) {
    if (oj_is_unspecified(a)) return a;
    double v = f(a.v);
    if (a.r == 0) return oj_approximated(how, oj_exact(v), isinf(a.v) ? 0 : units);
    double low = f(a.v - a.r), high = f(a.v + a.r);
    if (!isfinite(low) || !isfinite(high))
        return isnan(low) && isnan(high) ? oj_exact(NAN) : oj_unspecified();
    return oj_approximated(how, oj_by_secants(a, low, v, high, curvature), units);
}

OJ_RULE static double reciprocal_root(double x) {
    return 1 / sqrt(x);
}

OJ_RULE static double logistic(double x) {
    return x >= 0 ? 1 / (1 + exp(-x)) : exp(x) / (1 + exp(x));
}

OJ_RULE oj_ball oj_sqrt(const oj_rounding *how, oj_ball a) {
    return oj_smooth(how, sqrt, a, 0, OJ_SQRT_U);
}

OJ_RULE oj_ball oj_rsqrt(const oj_rounding *how, oj_ball a) {
    return oj_smooth(how, reciprocal_root, a, 0, OJ_RSQRT_U);
}

OJ_RULE oj_ball oj_exp(const oj_rounding *how, oj_ball a) {
    if (a.r > OJ_NARROW_EXPONENT) return oj_smooth(how, exp, a, 0, oj_exp_units(a.v));
    return a.v == -INFINITY ? oj_exact(0) : oj_narrow_exp(how, a, exp(a.v));
}

OJ_RULE oj_ball oj_log(const oj_rounding *how, oj_ball a) {
    return oj_approximate(how, oj_smooth(how, log, a, 0, OJ_LOG_U), OJ_FAST_LOG);
}

OJ_RULE oj_ball oj_exp2(const oj_rounding *how, oj_ball a) {
    return a.v == -INFINITY ? oj_exact(0) : oj_smooth(how, exp2, a, 0, oj_exp_units(a.v * M_LN2));
}

OJ_RULE oj_ball oj_expm1(const oj_rounding *how, oj_ball a) {
    return oj_smooth(how, expm1, a, 0, oj_exp_units(fmax(a.v, 0)));
}

/* It may be the natural logarithm times a rounded constant. */
OJ_RULE oj_ball oj_log2(const oj_rounding *how, oj_ball a) {
    return oj_approximate(how, oj_smooth(how, log2, a, 0, OJ_LOG_U + 2), OJ_FAST_LOG2);
}

OJ_RULE oj_ball oj_log1p(const oj_rounding *how, oj_ball a) {
    return oj_smooth(how, log1p, a, 0, OJ_LOG_U);
}

OJ_RULE static double softplus(double x) {
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

/* log(1 + exp(x)), in which the sum loses up to u, or else all of a smaller exponential. */
OJ_RULE oj_ball oj_softplus(const oj_rounding *how, oj_ball a) {
    oj_ball y = oj_smooth(how, softplus, a, 0, OJ_LOG_U + oj_exp_units(fmin(a.v, 1)));
    return oj_approximate(how, oj_widen(y, fmin(how->u, 2 * oj_reach(y))), OJ_FAST_LOG);
}

/* The hardware's sine and cosine round the argument as they scale it. */
OJ_RULE static oj_ball wave(const oj_rounding *how, double (*f)(double), oj_ball a) {
    if (isfinite(a.r) && a.r > 2) return oj_around(0, 1 + OJ_SIN_U * how->u);
    return oj_approximate(how, oj_smooth(how, f, a, 1, OJ_SIN_U), OJ_FAST_SIN + 2 * how->u * oj_reach(a));
}

OJ_RULE oj_ball oj_sin(const oj_rounding *how, oj_ball a) {
    return wave(how, sin, a);
}

OJ_RULE oj_ball oj_cos(const oj_rounding *how, oj_ball a) {
    return wave(how, cos, a);
}

OJ_RULE oj_ball oj_tanh(const oj_rounding *how, oj_ball a) {
    return oj_as_declared_tanh(how, oj_smooth(how, tanh, a, 0, OJ_TANH_U));
}

OJ_RULE oj_ball oj_sigmoid(const oj_rounding *how, oj_ball a) {
    return oj_as_declared_sigmoid(how, oj_smooth(how, logistic, a, 0, oj_sigmoid_units(a.v, logistic(-a.v))));
}

OJ_RULE oj_ball oj_erf(const oj_rounding *how, oj_ball a) {
    return oj_widen(oj_smooth(how, erf, a, 0, 0), isinf(a.v) ? 0 : OJ_ERF_ABSOLUTE_U * how->u);
}

/* Whether a power is not continuous between the balls' corners: a negative base has a value only at whole
 * exponents, 0 is a pole, and 1^NaN and NaN^0 are 1. */
OJ_RULE static bool power_jumps(oj_ball base, oj_ball exponent) {
    if (exponent.r > 0 && (isnan(base.v) ? may_be_zero(exponent) : signbit(base.v - base.r) != 0))
        return true;
    if (may_be_zero(base) && exponent.v - exponent.r < 0) return true;
    return !isfinite(exponent.v) && may_be_zero(oj_around(fabs(base.v) - 1, base.r));
}

/* A square, as in every norm, is far quicker by itself. */
OJ_RULE static double power(double base, double exponent) {
    return exponent == 2 ? base * base : pow(base, exponent);
}

OJ_RULE oj_ball oj_pow(const oj_rounding *how, oj_ball base, oj_ball exponent) {
    if (oj_is_unspecified(base) || oj_is_unspecified(exponent) || power_jumps(base, exponent))
        return oj_unspecified();
    double v = power(base.v, exponent.v), moved = may_be_zero(base) && exponent.v > 0 ? fabs(v) : 0;
    for (int corner = 0; corner < (exponent.r > 0 ? 4 : 2) && base.r + exponent.r > 0; corner++) {
        double other = power(base.v + (corner & 1 ? base.r : -base.r),
                             exponent.v + (corner & 2 ? exponent.r : -exponent.r));
        if (other == v || (isnan(other) && isnan(v))) continue;
        if (!isfinite(other) || !isfinite(v)) return oj_unspecified();
        moved = fmax(moved, fabs(other - v));
    }
    const bool follows = exponent.r == 0 && base.r > 0 && !may_be_zero(base);
    return oj_power_of(how, base, exponent.v, oj_around(v, moved), follows, v == 0 ? 0 : log(fabs(v)));
}

OJ_RULE oj_ball oj_hull(oj_ball a, oj_ball b) {
    if (!oj_is_finite(a) || !oj_is_finite(b)) {
        bool same = a.r == 0 && b.r == 0 && (a.v == b.v || (isnan(a.v) && isnan(b.v)));
        return same ? a : oj_unspecified();
    }
    double low = fmin(a.v - a.r, b.v - b.r), high = fmax(a.v + a.r, b.v + b.r), middle = low / 2 + high / 2;
    double r = fmax(high - middle, middle - low);
    return oj_around(middle, middle - r > low || middle + r < high ? nextafter(r, INFINITY) : r);
}
