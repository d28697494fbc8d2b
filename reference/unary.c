#include "ops/unary.h"
#include "reference/reference.h"

#define ZERO oj_exact(0)
#define HALF oj_exact(0.5)
#define ONE oj_exact(1)

static const double GELU_CUBIC = 0.044715, ROOT_2_OVER_PI = M_2_SQRTPI * M_SQRT1_2;

/* Beyond +-10 both forms of GELU's P are flat to well within their radius, even in f64. */
static oj_ball gelu_argument(oj_ball x) {
    return fabs(x.v) > 10 ? oj_exact(copysign(10, x.v)) : x;
}

/* 1 + c x^2 */
static oj_ball one_plus_square(const oj_rounding *how, double c, oj_ball x) {
    return oj_add(how, ONE, oj_mul(how, oj_const(how, c), oj_mul(how, x, x)));
}

/* Kernels also take (1 + tanh u) / 2 as sigmoid(2u). Near 0 that has 9u of 1/2, where tanh has none. */
static oj_ball gelu_tanh(const oj_rounding *how, oj_ball x) {
    oj_ball t = oj_tanh(
        how, oj_mul(how, oj_mul(how, oj_const(how, ROOT_2_OVER_PI), x), one_plus_square(how, GELU_CUBIC, x)));
    return oj_widen(t, 9 * how->u * (1 - t.v * t.v));
}

static oj_ball gelu_gate(const oj_rounding *how, oj_unary f, oj_ball x) {
    x = gelu_argument(x);
    return oj_mul(
        how, HALF,
        oj_add(how, ONE,
               f == OJ_GELU ? oj_erf(how, oj_mul(how, x, oj_const(how, M_SQRT1_2))) : gelu_tanh(how, x)));
}

/* Twice the derivative of gelu_gate, over sqrt(2 / pi). */
static oj_ball gelu_density(const oj_rounding *how, oj_unary f, oj_ball x) {
    if (f == OJ_GELU) return oj_exp(how, oj_neg(oj_mul(how, HALF, oj_mul(how, x, x))));
    oj_ball t = gelu_tanh(how, x);
    return oj_mul(how, oj_sub(how, ONE, oj_mul(how, t, t)), one_plus_square(how, 3 * GELU_CUBIC, x));
}

static oj_ball gelu_slope(const oj_rounding *how, oj_unary f, oj_ball x) {
    if (f == OJ_GELU_TANH && fabs(x.v * x.v * x.v) > how->huge) return oj_unspecified();
    x = gelu_argument(x);
    return oj_add(how, gelu_gate(how, f, x),
                  oj_mul(how, oj_mul(how, x, oj_const(how, ROOT_2_OVER_PI / 2)), gelu_density(how, f, x)));
}

/* x times a gate that rises from 0 to 1. */
static oj_ball gated(const oj_rounding *how, oj_ball x, oj_ball gate) {
    return isinf(x.v) ? oj_exact(fmax(x.v, 0)) : oj_mul(how, x, gate);
}

static oj_ball value(const oj_rounding *how, oj_unary f, oj_ball x, double negative_slope) {
    switch (f) {
    case OJ_RELU:
    case OJ_LEAKY_RELU:
        if (!(x.v < 0)) return x;
        return negative_slope == 0 ? ZERO : oj_mul(how, x, oj_const(how, negative_slope));
    case OJ_SIGMOID: return oj_sigmoid(how, x);
    case OJ_TANH: return oj_tanh(how, x);
    case OJ_GELU:
    case OJ_GELU_TANH: return gated(how, x, gelu_gate(how, f, x));
    case OJ_SILU: return gated(how, x, oj_stage(how, oj_sigmoid(how, x)));
    default: return oj_exact(floor(x.v));
    }
}

/* The smooth functions' gradient, for an upstream gradient g. */
static oj_ball gradient(const oj_rounding *how, oj_unary f, oj_ball x, oj_ball g) {
    if (f == OJ_SIGMOID) {
        oj_ball y = oj_stored(how, oj_sigmoid(how, x));
        return oj_mul(how, oj_stage(how, oj_mul(how, g, oj_stage(how, oj_sub(how, ONE, y)))), y);
    }
    if (f == OJ_TANH) {
        oj_ball y = oj_stored(how, oj_tanh(how, x));
        return oj_mul(how, g, oj_stage(how, oj_sub(how, ONE, oj_stage(how, oj_mul(how, y, y)))));
    }
    if (isinf(x.v)) return oj_mul(how, g, x.v > 0 ? ONE : ZERO);
    if (f != OJ_SILU) return oj_mul(how, g, gelu_slope(how, f, x));
    oj_ball s = oj_sigmoid(how, x);
    return oj_mul(how, g, oj_mul(how, s, oj_add(how, ONE, oj_mul(how, x, oj_sub(how, ONE, s)))));
}

/* Where the slope is 0, a kernel may select 0 or multiply by it: these differ if g is not finite. */
static void put_flat(oj_ref *ref, int64_t i, oj_ball g) {
    oj_put_any(ref, OJ_GRAD(OJ_UNARY_X), i, (oj_ball[]){ZERO, oj_mul(ref->how, g, ZERO)}, 2);
}

static void put_rectified(oj_ref *ref, int64_t i, oj_ball x, oj_ball g, double negative_slope) {
    const int result = OJ_GRAD(OJ_UNARY_X);
    oj_ball below = oj_mul(ref->how, g, oj_const(ref->how, negative_slope));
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
        oj_ball x = oj_get(ref->how, &ref->in[OJ_UNARY_X], i);
        /* The limit is 0, but the definition's own product is 0 times infinity. */
        if (f == OJ_LEAKY_RELU && negative_slope == 0 && x.v == -INFINITY)
            oj_put_any(ref, 0, i, (oj_ball[]){ZERO, oj_exact(NAN)}, 2);
        else
            oj_put(ref, 0, i, value(ref->how, f, x, negative_slope));
    }
}

static void backward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_rounding *how = ref->how;
    oj_unary f = oj_unary_of(ref->p);
    double negative_slope = oj_negative_slope(ref->p);
    for (int64_t i = begin; i < end; i++) {
        oj_ball x = oj_get(how, &ref->in[OJ_UNARY_X], i), g = oj_get(how, ref->upstream, i);
        if (isnan(x.v))
            oj_put(ref, OJ_GRAD(OJ_UNARY_X), i, oj_unspecified());
        else if (f == OJ_RELU || f == OJ_LEAKY_RELU)
            put_rectified(ref, i, x, g, negative_slope);
        else if (f == OJ_FLOOR)
            put_flat(ref, i, g);
        else
            oj_put(ref, OJ_GRAD(OJ_UNARY_X), i, gradient(how, f, x, g));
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
