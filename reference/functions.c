/* The elementary functions and the staircases. activations.c has the rest. */
#include "reference/functions.h"

#include "reference/activations.h"

#define ZERO oj_exact(0)
#define ONE oj_exact(1)

OJ_RULE static double sign(double x) {
    return (x > 0) - (x < 0);
}

/* A bound of clamp as the kernel holds it. */
OJ_RULE static oj_ball bound(const oj_rounding *how, const oj_function *function, int which) {
    return oj_exact(oj_round_to(oj_compute_dtype(how->storage), function->numbers[which]));
}

/* A framework may store the root before it divides. */
OJ_RULE static oj_ball staged_rsqrt(const oj_rounding *how, oj_ball x) {
    oj_ball y = oj_rsqrt(how, x);
    bool staged = oj_is_half(how->storage) && (how->declared & OJ_ROUNDS_STAGES) && oj_is_finite(y);
    return staged ? oj_div(how, ONE, oj_stored(how, oj_sqrt(how, x))) : y;
}

OJ_RULE static oj_ball elementary(const oj_rounding *how, oj_unary f, oj_ball x) {
    switch (f) {
    case OJ_EXP: return oj_exp(how, x);
    case OJ_EXP2: return oj_exp2(how, x);
    case OJ_EXPM1: return oj_expm1(how, x);
    case OJ_LOG: return oj_log(how, x);
    case OJ_LOG2: return oj_log2(how, x);
    case OJ_LOG1P: return oj_log1p(how, x);
    case OJ_SQRT: return oj_sqrt(how, x);
    case OJ_RSQRT: return staged_rsqrt(how, x);
    case OJ_RECIPROCAL: return oj_div(how, ONE, x);
    case OJ_SIN: return oj_sin(how, x);
    case OJ_COS: return oj_cos(how, x);
    default: return oj_erf(how, x);
    }
}

OJ_RULE static bool is_elementary(oj_unary f) {
    return f >= OJ_EXP && f <= OJ_ERF;
}

/* Only a function that computes may take a subnormal for zero. */
OJ_RULE oj_sides oj_unary_value(const oj_rounding *how, const oj_function *function, oj_ball x) {
    oj_ball operand = oj_flushable(how, x);
    if (oj_is_unspecified(x)) return oj_just(x);
    switch (function->f) {
    case OJ_FLOOR: return oj_staircase(floor, x);
    case OJ_CEIL: return oj_staircase(ceil, x);
    case OJ_TRUNC: return oj_staircase(trunc, x);
    case OJ_ROUND: return oj_staircase(rint, x);
    case OJ_SIGN: return isnan(x.v) ? oj_either(ZERO, x) : oj_staircase(sign, operand);
    case OJ_NEG: return oj_just(oj_neg(x));
    case OJ_ABS: return oj_just(oj_abs(x));
    case OJ_CLAMP:
        return oj_just(oj_smaller(oj_larger(operand, bound(how, function, OJ_CLAMP_MIN)),
                                  bound(how, function, OJ_CLAMP_MAX)));
    default:
        return is_elementary(function->f) ? oj_just(elementary(how, function->f, operand))
                                          : oj_activation(how, function, operand);
    }
}

OJ_RULE static oj_ball staged_product(const oj_rounding *how, oj_ball a, oj_ball b) {
    return oj_stage(how, oj_mul(how, a, b));
}

/* Of a function whose backward is given y. */
OJ_RULE static oj_ball gradient_from_y(const oj_rounding *how, oj_unary f, oj_ball y, oj_ball g) {
    switch (f) {
    case OJ_EXP: return oj_mul(how, g, y);
    case OJ_EXP2: return oj_mul(how, staged_product(how, g, y), oj_stage(how, oj_const(how, M_LN2)));
    case OJ_EXPM1:
        return oj_widen_to(oj_mul(how, g, oj_stage(how, oj_add(how, y, ONE))),
                           oj_add(how, staged_product(how, g, y), g));
    case OJ_SQRT: return oj_div(how, g, oj_mul(how, oj_exact(2), y));
    case OJ_RSQRT:
        return oj_mul(how, staged_product(how, g, oj_exact(-0.5)),
                      staged_product(how, oj_stage(how, oj_square(how, y)), y));
    default: return oj_mul(how, oj_neg(g), oj_stage(how, oj_square(how, y)));
    }
}

OJ_RULE static oj_ball erf_slope(const oj_rounding *how, oj_ball x) {
    x = oj_smaller(oj_abs(x),
                   oj_exact(30)); /* from where the slope underflows, before the square overflows */
    oj_ball bell = oj_stage(how, oj_exp(how, oj_neg(oj_stage(how, oj_square(how, x)))));
    return staged_product(how, oj_stage(how, oj_const(how, M_2_SQRTPI)), bell);
}

OJ_RULE static oj_ball elementary_gradient(const oj_rounding *how, oj_unary f, oj_ball x, oj_ball g) {
    oj_ball y = elementary(how, f, x);
    if (isnan(y.v) || oj_is_unspecified(y)) return oj_unspecified();
    switch (f) {
    case OJ_LOG: return oj_div(how, g, x);
    case OJ_LOG2: return oj_div(how, g, staged_product(how, x, oj_stage(how, oj_const(how, M_LN2))));
    case OJ_LOG1P: return oj_div(how, g, oj_stage(how, oj_add(how, x, ONE)));
    case OJ_SIN: return oj_mul(how, g, oj_stage(how, oj_cos(how, x)));
    case OJ_COS: return oj_mul(how, oj_neg(g), oj_stage(how, oj_sin(how, x)));
    case OJ_ERF: return oj_mul(how, g, erf_slope(how, x));
    default: return gradient_from_y(how, f, oj_stored(how, y), g);
    }
}

/* A kernel may compare x with the bounds in the storage type. */
OJ_RULE static oj_sides clamp_gradient(const oj_rounding *how, const oj_function *function, oj_ball x,
                                       oj_ball g) {
    oj_ball low = bound(how, function, OJ_CLAMP_MIN), high = bound(how, function, OJ_CLAMP_MAX);
    if (fabs(low.v) <= oj_dtypes[how->storage].highest) low = oj_stored(how, low);
    if (fabs(high.v) <= oj_dtypes[how->storage].highest) high = oj_stored(how, high);
    return oj_kinked(x, low, oj_flat(g), oj_kinked(x, high, oj_just(g), oj_flat(g)));
}

OJ_RULE oj_sides oj_unary_gradient(const oj_rounding *how, const oj_function *function, oj_ball x,
                                   oj_ball g) {
    oj_unary f = function->f;
    if (f == OJ_NEG) return oj_just(oj_neg(g));
    if (isnan(x.v) || oj_is_unspecified(x)) return oj_just(oj_unspecified());
    if (oj_is_staircase(f)) return oj_flat(g);
    if (f == OJ_ABS) return oj_kinked(x, ZERO, oj_just(oj_neg(g)), oj_just(g));
    if (f == OJ_CLAMP) return clamp_gradient(how, function, x, g);
    return is_elementary(f) ? oj_just(elementary_gradient(how, f, x, g))
                            : oj_activation_gradient(how, function, x, g);
}
