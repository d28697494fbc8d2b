#include "reference/activations.h"

#define ZERO oj_exact(0)
#define HALF oj_exact(0.5)
#define ONE oj_exact(1)

OJ_RULE static oj_ball gelu_argument(oj_ball x) {
    return oj_smaller(oj_larger(x, oj_exact(-OJ_GELU_FLAT)), oj_exact(OJ_GELU_FLAT));
}

/* 1 + c x^2 */
OJ_RULE static oj_ball one_plus_square(const oj_rounding *how, double c, oj_ball x) {
    return oj_add(how, ONE, oj_mul(how, oj_const(how, c), oj_square(how, x)));
}

OJ_RULE static oj_ball gelu_tanh(const oj_rounding *how, oj_ball x) {
    oj_ball u =
        oj_mul(how, oj_mul(how, oj_const(how, OJ_ROOT_2_OVER_PI), x), one_plus_square(how, OJ_GELU_CUBIC, x));
    return oj_as_tanh_of_gelu(how, oj_tanh(how, u));
}

OJ_RULE static oj_ball gelu_gate(const oj_rounding *how, oj_unary f, oj_ball x) {
    x = gelu_argument(x);
    return oj_mul(
        how, HALF,
        oj_add(how, ONE,
               f == OJ_GELU ? oj_erf(how, oj_mul(how, x, oj_const(how, M_SQRT1_2))) : gelu_tanh(how, x)));
}

/* Twice the derivative of gelu_gate, over sqrt(2 / pi). */
OJ_RULE static oj_ball gelu_density(const oj_rounding *how, oj_unary f, oj_ball x) {
    if (f == OJ_GELU) return oj_exp(how, oj_neg(oj_mul(how, HALF, oj_square(how, x))));
    oj_ball t = gelu_tanh(how, x);
    return oj_mul(how, oj_sub(how, ONE, oj_square(how, t)), one_plus_square(how, 3 * OJ_GELU_CUBIC, x));
}

OJ_RULE static oj_ball gelu_slope(const oj_rounding *how, oj_unary f, oj_ball x) {
    if (f == OJ_GELU_TANH && fabs(x.v * x.v * x.v) > how->huge) return oj_unspecified();
    x = gelu_argument(x);
    return oj_add(how, gelu_gate(how, f, x),
                  oj_mul(how, oj_mul(how, x, oj_const(how, OJ_ROOT_2_OVER_PI / 2)), gelu_density(how, f, x)));
}

/* x times a gate that rises from 0 to 1. */
OJ_RULE static oj_ball gated(const oj_rounding *how, oj_ball x, oj_ball gate) {
    return isinf(x.v) ? oj_exact(fmax(x.v, 0)) : oj_mul(how, x, gate);
}

/* `a`, unless it overflows before it is scaled down. */
OJ_RULE static oj_ball in_range(const oj_rounding *how, oj_ball a) {
    return oj_reach(a) > how->huge ? oj_unspecified() : a;
}

/* A continuous function of two pieces, which meet at 0. Each formula holds on the whole ball. */
OJ_RULE static oj_ball pieced(oj_ball x, oj_ball below, oj_ball above) {
    if (x.v - x.r >= 0) return above;
    if (!(x.v + x.r > 0)) return below;
    if (!oj_is_finite(below)) return oj_unspecified();
    oj_ball y = x.v > 0 ? oj_widen_to(above, below) : oj_widen_to(below, above);
    y.e = (x.v + x.e > 0 ? above.v + above.e : below.v + below.e) - y.v;
    y.r = fmax(fabs(above.v - y.v) + above.r, fabs(below.v - y.v) + below.r);
    return y;
}

OJ_RULE static oj_sides leaky_relu(const oj_rounding *how, oj_ball x, double slope) {
    if (slope != 0) return oj_just(pieced(x, oj_mul(how, x, oj_const(how, slope)), x));
    /* The limit is 0, but the definition's own product is 0 times infinity. */
    return x.v == -INFINITY ? oj_either(ZERO, oj_exact(NAN)) : oj_just(oj_larger(x, ZERO));
}

/* elu below 0, before its scale. */
OJ_RULE static oj_ball elu_tail(const oj_rounding *how, const double *k, oj_ball x) {
    oj_ball power = in_range(how, oj_exp(how, oj_mul(how, x, oj_const(how, k[OJ_ELU_INPUT_SCALE]))));
    return oj_mul(how, oj_const(how, k[OJ_ELU_ALPHA]), oj_sub(how, power, ONE));
}

OJ_RULE static oj_ball elu(const oj_rounding *how, const double *k, oj_ball x) {
    return oj_mul(how, oj_const(how, k[OJ_ELU_SCALE]), pieced(x, elu_tail(how, k, x), x));
}

/* Below 0 the slope is input_scale (y + alpha scale), from the y that forward stored. */
OJ_RULE static oj_sides elu_gradient(const oj_rounding *how, const double *k, oj_ball x, oj_ball g) {
    oj_ball scale = oj_const(how, k[OJ_ELU_SCALE]),
            y = oj_stored(how, oj_mul(how, scale, elu_tail(how, k, x)));
    oj_ball slope = oj_add(how, y, oj_mul(how, scale, oj_const(how, k[OJ_ELU_ALPHA])));
    oj_ball below = oj_mul(how, oj_mul(how, g, oj_const(how, k[OJ_ELU_INPUT_SCALE])), slope);
    double reach = fmax(oj_reach(g), 1) * fmax(oj_reach(slope), 1);
    for (int i = 0; i < OJ_UNARY_NUMBERS; i++) reach *= fmax(fabs(k[i]), 1);
    return oj_kinked(x, ZERO, oj_just(oj_regrouped(how, below, reach)), oj_just(oj_mul(how, g, scale)));
}

/* softplus, or its gradient: `linear` beyond the threshold, and `smooth` before it. */
OJ_RULE static oj_sides thresholded(const oj_rounding *how, const double *k, oj_ball t, oj_ball linear,
                                    oj_ball smooth) {
    oj_ball threshold = oj_const(how, k[OJ_SOFTPLUS_THRESHOLD]);
    if (oj_surely_above(t, threshold)) return oj_just(linear);
    if (oj_is_unspecified(t) || t.v + t.r > log(how->huge)) return oj_just(oj_unspecified());
    if (isnan(t.v) || oj_surely_above(threshold, t)) return oj_just(smooth);
    return t.v > threshold.v ? oj_either(linear, smooth) : oj_either(smooth, linear);
}

OJ_RULE static oj_sides softplus_value(const oj_rounding *how, const double *k, oj_ball x) {
    oj_ball beta = oj_const(how, k[OJ_SOFTPLUS_BETA]),
            t = k[OJ_SOFTPLUS_BETA] == 1 ? x : oj_stage(how, oj_mul(how, x, beta));
    return thresholded(how, k, t, x, oj_div(how, oj_stage(how, oj_softplus(how, t)), beta));
}

/* Kernels also take it as g exp(t) / (exp(t) + 1). */
OJ_RULE static oj_sides softplus_gradient(const oj_rounding *how, const double *k, oj_ball x, oj_ball g) {
    oj_ball t = k[OJ_SOFTPLUS_BETA] == 1 ? x : oj_mul(how, x, oj_const(how, k[OJ_SOFTPLUS_BETA]));
    return thresholded(how, k, t, g,
                       oj_regrouped(how, oj_mul(how, g, oj_sigmoid(how, t)), oj_reach(g) * exp(t.v)));
}

/* sigmoid(-x), from the exponential of -|x| that forward may have stored. */
OJ_RULE static oj_ball log_sigmoid_slope(const oj_rounding *how, oj_ball x) {
    oj_ball z = oj_stage(how, oj_exp(how, x.v < 0 ? x : oj_neg(x)));
    oj_ball share = oj_div(how, z, oj_add(how, ONE, z));
    return x.v < 0 ? oj_sub(how, ONE, share) : share;
}

OJ_RULE static oj_ball mish_gate(const oj_rounding *how, oj_ball x) {
    return oj_stage(how, oj_tanh(how, oj_stage(how, oj_softplus(how, x))));
}

/* Kernels also take the slope of softplus from its value s, as 1 - exp(-s). */
OJ_RULE static oj_ball mish_slope(const oj_rounding *how, oj_ball x) {
    x = oj_smaller(x, oj_exact(40)); /* from where the slope is 1 to well within its radius */
    oj_ball t = mish_gate(how, x), rise = oj_sigmoid(how, x);
    rise = oj_widen(rise, fmin(8 * how->u, 2 * rise.v));
    return oj_add(how, t, oj_mul(how, oj_mul(how, x, rise), oj_sub(how, ONE, oj_square(how, t))));
}

/* x / n + 1 / 2. Kernels also take it as (x + n / 2) / n, which has a division's error of the whole. */
OJ_RULE static oj_ball ramp(const oj_rounding *how, oj_ball x, double n) {
    oj_ball y = oj_add(how, oj_div(how, x, oj_exact(n)), HALF);
    return oj_widen(y, 5 * how->u * fabs(y.v));
}

OJ_RULE static oj_ball hardsigmoid(const oj_rounding *how, oj_ball x) {
    return oj_smaller(oj_larger(ramp(how, x, 6), ZERO), ONE);
}

/* A gradient that is 0 up to -3. */
OJ_RULE static oj_sides ramped(oj_ball x, oj_ball g, oj_ball middle, oj_sides above) {
    return oj_kinked(x, oj_exact(-3), oj_flat(g), oj_kinked(x, oj_exact(3), oj_just(middle), above));
}

OJ_RULE static oj_ball softsign_divisor(const oj_rounding *how, oj_ball x) {
    return isinf(x.v) ? oj_unspecified() : oj_stage(how, oj_add(how, ONE, oj_abs(x)));
}

/* g / d^2, in the two terms that differentiating x / d gives. */
OJ_RULE static oj_ball softsign_gradient(const oj_rounding *how, oj_ball x, oj_ball g) {
    if (!oj_is_finite(g)) return oj_unspecified();
    oj_ball d = softsign_divisor(how, x);
    oj_ball slope = oj_stage(how, oj_div(how, oj_stage(how, oj_div(how, oj_abs(x), d)), d));
    return oj_sub(how, oj_stage(how, oj_div(how, g, d)), oj_stage(how, oj_mul(how, g, slope)));
}

OJ_RULE oj_sides oj_activation(const oj_rounding *how, const oj_function *function, oj_ball x) {
    const double *k = function->numbers;
    switch (function->f) {
    case OJ_RELU: return oj_just(oj_larger(x, ZERO));
    case OJ_LEAKY_RELU: return leaky_relu(how, x, k[OJ_LEAKY_RELU_SLOPE]);
    case OJ_SIGMOID: return oj_just(oj_sigmoid(how, x));
    case OJ_TANH: return oj_just(oj_tanh(how, x));
    case OJ_GELU:
    case OJ_GELU_TANH: return oj_just(gated(how, x, gelu_gate(how, function->f, x)));
    case OJ_SILU: return oj_just(gated(how, x, oj_stage(how, oj_sigmoid(how, x))));
    case OJ_SOFTPLUS: return softplus_value(how, k, x);
    case OJ_LOG_SIGMOID: return oj_just(oj_neg(oj_softplus(how, oj_neg(x))));
    case OJ_MISH: return oj_just(gated(how, x, mish_gate(how, x)));
    case OJ_ELU: return oj_just(elu(how, k, x));
    case OJ_HARDSIGMOID: return oj_just(hardsigmoid(how, x));
    case OJ_HARDSWISH:
        return oj_just(
            oj_regrouped(how, gated(how, x, oj_stage(how, hardsigmoid(how, x))), isinf(x.v) ? 0 : 3 * x.v));
    default: return oj_just(oj_div(how, x, softsign_divisor(how, x)));
    }
}

/* The gradient of x times a gate. */
OJ_RULE static oj_ball gated_gradient(const oj_rounding *how, oj_unary f, oj_ball x, oj_ball g) {
    if (isinf(x.v)) return oj_mul(how, g, x.v > 0 ? ONE : ZERO);
    if (f == OJ_MISH) return oj_mul(how, g, mish_slope(how, x));
    if (f != OJ_SILU) return oj_mul(how, g, gelu_slope(how, f, x));
    oj_ball s = oj_sigmoid(how, x);
    return oj_mul(how, g, oj_mul(how, s, oj_add(how, ONE, oj_mul(how, x, oj_sub(how, ONE, s)))));
}

OJ_RULE static oj_ball sigmoid_gradient(const oj_rounding *how, oj_ball x, oj_ball g) {
    oj_ball y = oj_stored(how, oj_sigmoid(how, x));
    return oj_mul(how, oj_stage(how, oj_mul(how, g, oj_stage(how, oj_sub(how, ONE, y)))), y);
}

OJ_RULE static oj_ball tanh_gradient(const oj_rounding *how, oj_ball x, oj_ball g) {
    oj_ball y = oj_stored(how, oj_tanh(how, x));
    return oj_mul(how, g, oj_stage(how, oj_sub(how, ONE, oj_stage(how, oj_square(how, y)))));
}

OJ_RULE oj_sides oj_activation_gradient(const oj_rounding *how, const oj_function *function, oj_ball x,
                                        oj_ball g) {
    const double *k = function->numbers, slope = k[OJ_LEAKY_RELU_SLOPE];
    switch (function->f) {
    case OJ_RELU:
    case OJ_LEAKY_RELU:
        return oj_kinked(x, ZERO, slope == 0 ? oj_flat(g) : oj_just(oj_mul(how, g, oj_const(how, slope))),
                         oj_just(g));
    case OJ_SIGMOID: return oj_just(sigmoid_gradient(how, x, g));
    case OJ_TANH: return oj_just(tanh_gradient(how, x, g));
    case OJ_SOFTPLUS: return softplus_gradient(how, k, x, g);
    case OJ_LOG_SIGMOID: return oj_just(oj_mul(how, g, log_sigmoid_slope(how, x)));
    case OJ_ELU: return elu_gradient(how, k, x, g);
    case OJ_HARDSIGMOID: return ramped(x, g, oj_div(how, g, oj_exact(6)), oj_flat(g));
    case OJ_HARDSWISH: return ramped(x, g, oj_mul(how, g, ramp(how, x, 3)), oj_just(g));
    case OJ_SOFTSIGN: return oj_just(softsign_gradient(how, x, g));
    default: return oj_just(gated_gradient(how, function->f, x, g));
    }
}
