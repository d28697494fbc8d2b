#include "ops/unary.h"
#include "reference/reference.h"

static const oj_ball ZERO = {0, 0}, HALF = {0.5, 0}, ONE = {1, 0};
static const double GELU_CUBIC = 0.044715, ROOT_2_OVER_PI = M_2_SQRTPI * M_SQRT1_2;

/* Beyond +-10 both forms of GELU's P are flat to well within their radius, even in f64. */
static oj_ball gelu_argument(oj_ball x) {
    return fabs(x.v) > 10 ? oj_exact(copysign(10, x.v)) : x;
}

/* 1 + c x^2 */
static oj_ball one_plus_square(double c, oj_ball x) {
    return oj_add(ONE, oj_mul(oj_const(c), oj_mul(x, x)));
}

/* Kernels also take (1 + tanh u) / 2 as sigmoid(2u). Near 0 that has 9u of 1/2, where tanh has none. */
static oj_ball gelu_tanh(oj_ball x) {
    oj_ball t = oj_tanh(oj_mul(oj_mul(oj_const(ROOT_2_OVER_PI), x), one_plus_square(GELU_CUBIC, x)));
    return oj_widen(t, 9 * oj_now.u * (1 - t.v * t.v));
}

static oj_ball gelu_gate(oj_unary f, oj_ball x) {
    x = gelu_argument(x);
    return oj_mul(HALF, oj_add(ONE, f == OJ_GELU ? oj_erf(oj_mul(x, oj_const(M_SQRT1_2))) : gelu_tanh(x)));
}

/* Twice the derivative of gelu_gate, over sqrt(2 / pi). */
static oj_ball gelu_density(oj_unary f, oj_ball x) {
    if (f == OJ_GELU) return oj_exp(oj_neg(oj_mul(HALF, oj_mul(x, x))));
    oj_ball t = gelu_tanh(x);
    return oj_mul(oj_sub(ONE, oj_mul(t, t)), one_plus_square(3 * GELU_CUBIC, x));
}

static oj_ball gelu_slope(oj_unary f, oj_ball x) {
    if (f == OJ_GELU_TANH && fabs(x.v * x.v * x.v) > oj_now.huge) return oj_unspecified();
    x = gelu_argument(x);
    return oj_add(gelu_gate(f, x), oj_mul(oj_mul(x, oj_const(ROOT_2_OVER_PI / 2)), gelu_density(f, x)));
}

/* x times a gate that rises from 0 to 1. */
static oj_ball gated(oj_ball x, oj_ball gate) {
    return isinf(x.v) ? oj_exact(fmax(x.v, 0)) : oj_mul(x, gate);
}

static oj_ball value(oj_unary f, oj_ball x, double negative_slope) {
    switch (f) {
    case OJ_RELU:
    case OJ_LEAKY_RELU:
        if (!(x.v < 0)) return x;
        return negative_slope == 0 ? ZERO : oj_mul(x, oj_const(negative_slope));
    case OJ_SIGMOID: return oj_sigmoid(x);
    case OJ_TANH: return oj_tanh(x);
    case OJ_GELU:
    case OJ_GELU_TANH: return gated(x, gelu_gate(f, x));
    case OJ_SILU: return gated(x, oj_stage(oj_sigmoid(x)));
    default: return oj_exact(floor(x.v));
    }
}

/* The smooth functions' gradient, for an upstream gradient g. */
static oj_ball gradient(oj_unary f, oj_ball x, oj_ball g) {
    if (f == OJ_SIGMOID) {
        oj_ball y = oj_stored(oj_sigmoid(x));
        return oj_mul(oj_stage(oj_mul(g, oj_stage(oj_sub(ONE, y)))), y);
    }
    if (f == OJ_TANH) {
        oj_ball y = oj_stored(oj_tanh(x));
        return oj_mul(g, oj_stage(oj_sub(ONE, oj_stage(oj_mul(y, y)))));
    }
    if (isinf(x.v)) return oj_mul(g, x.v > 0 ? ONE : ZERO);
    if (f != OJ_SILU) return oj_mul(g, gelu_slope(f, x));
    oj_ball s = oj_sigmoid(x);
    return oj_mul(g, oj_mul(s, oj_add(ONE, oj_mul(x, oj_sub(ONE, s)))));
}

/* Where the slope is 0, a kernel may select 0 or multiply by it: these differ if g is not finite. */
static void put_flat(oj_ref *ref, int64_t i, oj_ball g) {
    oj_put_any(ref, OJ_GRAD(OJ_UNARY_X), i, (oj_ball[]){ZERO, oj_mul(g, ZERO)}, 2);
}

static void put_rectified(oj_ref *ref, int64_t i, oj_ball x, oj_ball g, double negative_slope) {
    const int result = OJ_GRAD(OJ_UNARY_X);
    oj_ball below = oj_mul(g, oj_const(negative_slope));
    if (x.v - x.r > 0)
        oj_put(ref, result, i, g);
    else if (x.v + x.r >= 0)
        oj_put_between(ref, result, i, below, isfinite(g.v) ? g : oj_unspecified());
    else if (negative_slope == 0)
        put_flat(ref, i, g);
    else
        oj_put(ref, result, i, below);
}

static int64_t elements(const oj_problem *p) {
    return oj_count(&p->out[0]);
}

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    oj_unary f = oj_unary_of(ref->p);
    double negative_slope = oj_negative_slope(ref->p);
    for (int64_t i = begin; i < end; i++) {
        oj_ball x = oj_get(&ref->in[OJ_UNARY_X], i);
        /* The limit is 0, but the definition's own product is 0 times infinity. */
        if (f == OJ_LEAKY_RELU && negative_slope == 0 && x.v == -INFINITY)
            oj_put_any(ref, 0, i, (oj_ball[]){ZERO, oj_exact(NAN)}, 2);
        else
            oj_put(ref, 0, i, value(f, x, negative_slope));
    }
}

static void backward(oj_ref *ref, int64_t begin, int64_t end) {
    oj_unary f = oj_unary_of(ref->p);
    double negative_slope = oj_negative_slope(ref->p);
    for (int64_t i = begin; i < end; i++) {
        oj_ball x = oj_get(&ref->in[OJ_UNARY_X], i), g = oj_get(ref->upstream, i);
        if (isnan(x.v))
            oj_put(ref, OJ_GRAD(OJ_UNARY_X), i, oj_unspecified());
        else if (f == OJ_RELU || f == OJ_LEAKY_RELU)
            put_rectified(ref, i, x, g, negative_slope);
        else if (f == OJ_FLOOR)
            put_flat(ref, i, g);
        else
            oj_put(ref, OJ_GRAD(OJ_UNARY_X), i, gradient(f, x, g));
    }
}

#define PASSES                                      \
    {                                               \
        {OJ_FORWARD_RESULTS, elements, forward}, {  \
            OJ_BACKWARD_RESULTS, elements, backward \
        }                                           \
    }

const oj_reference oj_references_unary[] = {
    {"relu", PASSES}, {"leaky_relu", PASSES}, {"sigmoid", PASSES}, {"tanh", PASSES},
    {"gelu", PASSES}, {"silu", PASSES},       {"floor", PASSES},   {0},
};
