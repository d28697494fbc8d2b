/* The errors of a kernel's functions, as far as they need no branch. ball.c and vectors.c share them. */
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

#endif
