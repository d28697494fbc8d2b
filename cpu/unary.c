/* One loop for each function and direction, over pieces that the threads share out. */
#include "ops/unary.h"
#include "cpu/family.h"
#include "cpu/stream.h"

enum { PIECE = 8192 };

/* 2 sqrt(2 / pi), and the cubic term's share: tanh(u) = 2 sigmoid(2u) - 1 spares the tanh form a tanh. */
static const real GELU_LINEAR = M_2_SQRTPI * M_SQRT2, GELU_CUBIC = 0.044715 * M_2_SQRTPI * M_SQRT2;

OJ_INLINE vreal sigmoid(vreal x) {
    return 1 / (1 + v_exp(-x));
}

/* Keeps an infinity, or an overflowing square, from meeting a gate of 0. Every gate is flat by then. */
OJ_INLINE vreal above_floor(vreal x) {
    return v_max(v_set(-1000), x);
}

OJ_INLINE vreal bounded(vreal x) {
    return v_min(v_set(1000), above_floor(x));
}

OJ_INLINE vreal bell(vreal x) {
    return v_exp(x * x * (real)-0.5);
}

#if OJ_REAL_BITS == 32
/* Abramowitz and Stegun's 7.1.26, good to 1.5e-7 in erf. It shares its exponential with the gradient. */
OJ_INLINE vreal normal_cdf(vreal x) {
    static const real series[] = {1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F};
    vreal t = 1 / v_fma(v_abs(x), v_set((real)(0.3275911 * M_SQRT1_2)), v_set(1)), sum = v_set(series[0] / 2);
#pragma GCC unroll 4
    for (int k = 1; k < OJ_LENGTH(series); k++) sum = v_fma(sum, t, v_set(series[k] / 2));
    vreal tail = sum * t * bell(x);
    return v_select(x < 0, tail, 1 - tail);
}
#else
OJ_INLINE vreal normal_cdf(vreal x) {
    return v_fma(v_erf(x * M_SQRT1_2), v_set(0.5), v_set(0.5));
}
#endif

OJ_INLINE vreal gelu_logit(vreal x) {
    return x * v_fma(x * x, v_set(GELU_CUBIC), v_set(GELU_LINEAR));
}

OJ_INLINE vreal value(oj_unary f, vreal x, real negative_slope) {
    switch (f) {
    case OJ_RELU: return v_max(v_set(0), x);
    case OJ_LEAKY_RELU: return v_select(x > 0, x, x * negative_slope);
    case OJ_SIGMOID: return sigmoid(x);
    case OJ_TANH: return v_tanh(x);
    case OJ_GELU: return above_floor(x) * normal_cdf(x);
    case OJ_GELU_TANH: return above_floor(x) / (1 + v_exp(-gelu_logit(x)));
    case OJ_SILU: return above_floor(x) / (1 + v_exp(-x));
    default: return v_floor(x);
    }
}

/* The slope of x sigmoid(u), given u and x u'. */
OJ_INLINE vreal gated_slope(vreal u, vreal x_du) {
    vreal s = sigmoid(u);
    return s * v_fma(x_du, 1 - s, v_set(1));
}

/* `kept` is y for sigmoid and tanh, and x for the others. */
OJ_INLINE vreal gradient(oj_unary f, vreal kept, vreal g, real negative_slope) {
    vreal x = bounded(kept);
    switch (f) {
    case OJ_RELU: return v_keep(kept > 0, g);
    case OJ_LEAKY_RELU: return v_select(kept > 0, g, g * negative_slope);
    case OJ_SIGMOID: return g * (1 - kept) * kept;
    case OJ_TANH: return g * v_fma(-kept, kept, v_set(1));
    case OJ_GELU: return g * v_fma(x * (real)(M_2_SQRTPI * M_SQRT1_2 / 2), bell(x), normal_cdf(x));
    case OJ_GELU_TANH:
        return g * gated_slope(gelu_logit(x), x * v_fma(x * x, v_set(3 * GELU_CUBIC), v_set(GELU_LINEAR)));
    case OJ_SILU: return g * gated_slope(x, x);
    default: return v_set(0);
    }
}

/* Forward where `g` is null. */
typedef struct piece {
    real *to;
    const real *from, *g;
    int64_t count;
    real negative_slope;
    bool streams;
} piece;

OJ_INLINE vreal load(const real *from, int64_t lanes) {
    v_look_ahead(from);
    return v_load_part(from, lanes);
}

OJ_INLINE void map(oj_unary f, piece s) {
    if (s.g) {
        V_WRITE(s.to, s.count, s.streams, i, n,
                gradient(f, load(s.from + i, n), load(s.g + i, n), s.negative_slope));
    } else {
        V_WRITE(s.to, s.count, s.streams, i, n, value(f, load(s.from + i, n), s.negative_slope));
    }
}

static void OJ_TYPED(map_piece)(oj_unary f, piece s) {
    switch (f) {
    case OJ_RELU: map(OJ_RELU, s); break;
    case OJ_LEAKY_RELU: map(OJ_LEAKY_RELU, s); break;
    case OJ_SIGMOID: map(OJ_SIGMOID, s); break;
    case OJ_TANH: map(OJ_TANH, s); break;
    case OJ_GELU: map(OJ_GELU, s); break;
    case OJ_GELU_TANH: map(OJ_GELU_TANH, s); break;
    case OJ_SILU: map(OJ_SILU, s); break;
    case OJ_FLOOR: map(OJ_FLOOR, s); break;
    }
    if (s.streams) v_finish_streams();
}

/* Of one element, in elements read or written. */
static int cost_of(oj_unary f) {
    return f == OJ_RELU || f == OJ_LEAKY_RELU || f == OJ_FLOOR ? 2 : 6;
}

static oj_status map_all(const oj_problem *p, real *to, const real *from, const real *g) {
    const int64_t count = oj_count(&p->out[0]);
    const real negative_slope = (real)oj_negative_slope(p);
    /* Without a slope, leaky_relu is relu: -inf must not be multiplied by 0. */
    const oj_unary f = p->op->tag == OJ_LEAKY_RELU && negative_slope == 0 ? OJ_RELU : oj_unary_of(p);
    const bool streams = oj_should_stream((size_t)count * sizeof(real));
    OJ_PARALLEL_FOR(count * cost_of(f))
    for (int64_t i = 0; i < count; i += PIECE) {
        piece s = {to + i, from + i, g ? g + i : NULL, oj_min(PIECE, count - i), negative_slope, streams};
        OJ_TYPED(map_piece)(f, s);
    }
    return OJ_OK;
}

static oj_status OJ_TYPED(forward)(const oj_args *args) {
    return map_all(args->p, args->out[0], args->in[OJ_UNARY_X], NULL);
}

static oj_status OJ_TYPED(backward)(const oj_args *args) {
    const oj_problem *p = args->p;
    /* floor keeps nothing and reads nothing. */
    const real *kept = p->op->tag == OJ_FLOOR ? args->grad_y
                       : oj_unary_keeps_y(p)  ? args->out[0]
                                              : args->in[OJ_UNARY_X];
    return map_all(p, args->grad[OJ_UNARY_X], kept, args->grad_y);
}

#define KERNEL(op) \
    { op, OJ_TYPED(forward), OJ_TYPED(backward) }

OJ_CPU_KERNELS(unary) = {KERNEL("relu"), KERNEL("leaky_relu"), KERNEL("sigmoid"), KERNEL("tanh"),
                         KERNEL("gelu"), KERNEL("silu"),       KERNEL("floor"),   {0}};
