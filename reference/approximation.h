/* The errors of a kernel's functions, as far as they need no branch. ball.c shares them with the vectors. */
#ifndef OJ_REFERENCE_APPROXIMATION_H
#define OJ_REFERENCE_APPROXIMATION_H

#include "reference/ball.h"

/* The error of each function, in units of u. One unit in the last place is at most 2u, and the
 * counts of those are OpenCL's. A reciprocal root may be a root and a division. */
enum {
    OJ_DIV_U = 5,
    OJ_SQRT_U = 6,
    OJ_RSQRT_U = 8,
    OJ_EXP_U = 6,
    OJ_LOG_U = 6,
    OJ_SIN_U = 8,
    OJ_TANH_U = 10,
    OJ_POW_U = 32
};
enum { OJ_ERF_ABSOLUTE_U = 16, OJ_ACTIVATION_ABSOLUTE_U = 8 };

/* The errors of __tanhf, __logf, __log2f and __cosf in NVIDIA's CUDA C++ Programming Guide. The first is
 * relative, and the others are absolute. */
#define OJ_FAST_TANH 0x1p-11
#define OJ_FAST_LOG 3.6e-7
#define OJ_FAST_LOG2 0x1p-22
#define OJ_FAST_SIN 4.2e-7

/* `y`, with the errors of its arguments, from a function that is good to `units` of u. */
OJ_ALWAYS_INLINE oj_ball oj_approximated(const oj_rounding *how, oj_ball y, double units) {
    if (isnan(y.v) || isinf(y.v)) return oj_exact(y.v);
    y.s2 += DBL_MIN;
    return oj_widen(y, units * how->u * (fabs(y.v) + y.r) + how->tiny);
}

/* Of finite balls, of which b does not hold 0. */
OJ_ALWAYS_INLINE oj_ball oj_finite_quotient(const oj_rounding *how, oj_ball a, oj_ball b) {
    double v = a.v / b.v, least = fabs(b.v) - b.r;
    if (a.v == 0 && a.r == 0) return oj_exact(v);
    oj_ball y = oj_exact(v);
    if (a.r + b.r != 0)
        y = (oj_ball){v, (a.r + fabs(v) * b.r) / least, (a.s2 + v * (v * b.s2)) / least / least,
                      (a.e - v * b.e) / b.v};
    return oj_approximated(how, y, OJ_DIV_U);
}

/* f(a), from the finite values of f at the ends and the middle of a ball that has a radius. The deviation
 * takes the steeper of the secants to the ends, and the run the one between them. */
OJ_ALWAYS_INLINE oj_ball oj_by_secants(oj_ball a, double low, double v, double high, double curvature) {
    double moved = oj_most(fabs(high - v), fabs(low - v)) + curvature * a.r * a.r / 8;
    double share = oj_least(a.s2 / a.r / a.r, 1); /* 1 for a NaN */
    return (oj_ball){v, moved, moved * moved * share, (high - low) / 2 * (a.e / a.r)};
}

/* Argument reduction multiplies by a rounded log2(e) and rounds: 2u of the argument. */
OJ_INLINE_RULE double oj_exp_units(double x) {
    return OJ_EXP_U + 2 * oj_least(fabs(x), -log(DBL_MIN));
}

/* Up to this radius, an exponential is as good as straight. */
#define OJ_NARROW_EXPONENT 0x1p-10

/* Of such a ball, where v is exp(a.v). */
OJ_ALWAYS_INLINE oj_ball oj_narrow_exp(const oj_rounding *how, oj_ball a, double v) {
    /* Far below the compute type's range the deviation would be subnormal, and slow. */
    oj_ball y =
        v < how->tiny * how->u ? oj_exact(v) : (oj_ball){v, v * a.r * (1 + a.r), v * v * a.s2, v * a.e};
    return oj_approximated(how, y, oj_exp_units(a.v));
}

OJ_INLINE_RULE oj_ball oj_as_activation(const oj_rounding *how, oj_ball y) {
    return oj_widen(y, how->declared & OJ_ABSOLUTE_ACTIVATIONS ? OJ_ACTIVATION_ABSOLUTE_U * how->u : 0);
}

/* What declarations add to a tanh. */
OJ_INLINE_RULE oj_ball oj_as_declared_tanh(const oj_rounding *how, oj_ball y) {
    y = oj_as_activation(how, y);
    return oj_approximate(how, y, OJ_FAST_TANH * oj_reach(y));
}

/* 1 / (1 + exp(-x)): the exponential's error counts by its share of the denominator. */
OJ_INLINE_RULE double oj_sigmoid_units(double x, double share) {
    return OJ_DIV_U + 1 + oj_exp_units(x) * share;
}

/* With the hardware's tanh, a sigmoid is (1 + tanh(x / 2)) / 2. */
OJ_INLINE_RULE oj_ball oj_as_declared_sigmoid(const oj_rounding *how, oj_ball y) {
    y = oj_as_activation(how, y);
    return oj_approximate(how, y, OJ_FAST_TANH * (fabs(y.v - 0.5) + y.r));
}

/* `y` holds the power at all corners, and its error `follows` that of the base or is unknown. */
OJ_ALWAYS_INLINE oj_ball oj_power_of(const oj_rounding *how, oj_ball base, double exponent, oj_ball y,
                                     bool follows, double log_of_y) {
    if (follows) {
        y.s2 *= oj_least(base.s2 / base.r / base.r, 1);
        y.e = exponent * y.v * (base.e / base.v);
    }
    y = oj_approximated(how, y, OJ_POW_U + 2 * fabs(log_of_y));
    return isfinite(exponent)
               ? oj_approximate(how, y, oj_reach(y) * oj_least(OJ_FAST_LOG2 * fabs(exponent), 1))
               : y;
}

#endif
