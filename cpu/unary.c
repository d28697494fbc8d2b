/* Loops over pieces that the threads share out. The commonest functions have a loop each. The others share
 * one that branches for each vector, which costs little beside memory and keeps the build short. */
#include "ops/unary.h"
#include "cpu/elementwise.h"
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

/* log(1 + exp(x)) */
OJ_INLINE vreal softplus(vreal x) {
    return v_max(v_set(0), x) + v_log1p(v_exp(-v_abs(x)));
}

OJ_INLINE vreal ramp(vreal x) {
    return v_min(v_set(6), v_max(v_set(0), x + 3)) / 6;
}

OJ_INLINE vreal sign(vreal x) {
    return v_keep(x > 0, v_set(1)) - v_keep(x < 0, v_set(1));
}

OJ_INLINE vreal value(oj_unary f, vreal x, const real *k) {
    switch (f) {
    case OJ_RELU: return v_max(v_set(0), x);
    case OJ_LEAKY_RELU: return v_select(x > 0, x, x * k[OJ_LEAKY_RELU_SLOPE]);
    case OJ_SIGMOID: return sigmoid(x);
    case OJ_TANH: return v_tanh(x);
    case OJ_GELU: return above_floor(x) * normal_cdf(x);
    case OJ_GELU_TANH: return above_floor(x) / (1 + v_exp(-gelu_logit(x)));
    case OJ_SILU: return above_floor(x) / (1 + v_exp(-x));
    case OJ_FLOOR: return v_floor(x);
    case OJ_CEIL: return -v_floor(-x);
    case OJ_TRUNC: return v_copysign(v_floor(v_abs(x)), x);
    case OJ_ROUND: return v_round(x);
    case OJ_SIGN: return sign(x);
    case OJ_NEG: return -x;
    case OJ_ABS: return v_abs(x);
    case OJ_CLAMP: return v_min(v_set(k[OJ_CLAMP_MAX]), v_max(v_set(k[OJ_CLAMP_MIN]), x));
    case OJ_EXP: return v_exp(x);
    case OJ_EXP2: return v_exp2(x);
    case OJ_EXPM1: return v_expm1(x);
    case OJ_LOG: return v_log(x);
    case OJ_LOG2: return v_log2(x);
    case OJ_LOG1P: return v_log1p(x);
    case OJ_SQRT: return v_sqrt(x);
    case OJ_RSQRT: return 1 / v_sqrt(x);
    case OJ_RECIPROCAL: return 1 / x;
    case OJ_SIN: return v_sin(x);
    case OJ_COS: return v_cos(x);
    case OJ_ERF: return v_erf(x);
    case OJ_SOFTPLUS: {
        vreal t = x * k[OJ_SOFTPLUS_BETA];
        return v_select(t > k[OJ_SOFTPLUS_THRESHOLD], x, softplus(t) / k[OJ_SOFTPLUS_BETA]);
    }
    case OJ_LOG_SIGMOID: return -softplus(-x);
    case OJ_MISH: return above_floor(x) * v_tanh(softplus(x));
    case OJ_ELU:
        return k[OJ_ELU_SCALE] * v_select(x > 0, x, k[OJ_ELU_ALPHA] * v_expm1(x * k[OJ_ELU_INPUT_SCALE]));
    case OJ_HARDSIGMOID: return ramp(x);
    case OJ_HARDSWISH: return above_floor(x) * ramp(x);
    default: return x / (1 + v_abs(x));
    }
}

/* The slope of x sigmoid(u), given u and x u'. */
OJ_INLINE vreal gated_slope(vreal u, vreal x_du) {
    vreal s = sigmoid(u);
    return s * v_fma(x_du, 1 - s, v_set(1));
}

OJ_INLINE vreal mish_slope(vreal x) {
    vreal t = v_tanh(softplus(x));
    return v_fma(x * sigmoid(x), v_fma(-t, t, v_set(1)), t);
}

/* `kept` is y where oj_unary_keeps_y, and else x. */
OJ_INLINE vreal gradient(oj_unary f, vreal kept, vreal g, const real *k) {
    vreal x = bounded(kept);
    switch (f) {
    case OJ_RELU: return v_keep(kept > 0, g);
    case OJ_LEAKY_RELU: return v_select(kept > 0, g, g * k[OJ_LEAKY_RELU_SLOPE]);
    case OJ_SIGMOID: return g * (1 - kept) * kept;
    case OJ_TANH: return g * v_fma(-kept, kept, v_set(1));
    case OJ_GELU: return g * v_fma(x * (real)(M_2_SQRTPI * M_SQRT1_2 / 2), bell(x), normal_cdf(x));
    case OJ_GELU_TANH:
        return g * gated_slope(gelu_logit(x), x * v_fma(x * x, v_set(3 * GELU_CUBIC), v_set(GELU_LINEAR)));
    case OJ_SILU: return g * gated_slope(x, x);
    case OJ_NEG: return -g;
    case OJ_ABS: return g * sign(kept);
    case OJ_CLAMP: return v_keep((kept >= k[OJ_CLAMP_MIN]) & (kept <= k[OJ_CLAMP_MAX]), g);
    case OJ_EXP: return g * kept;
    case OJ_EXP2: return g * kept * (real)M_LN2;
    case OJ_EXPM1: return g * (kept + 1);
    case OJ_LOG: return g / kept;
    case OJ_LOG2: return g / (kept * (real)M_LN2);
    case OJ_LOG1P: return g / (kept + 1);
    case OJ_SQRT: return g / (2 * kept);
    case OJ_RSQRT: return g * (real)-0.5 * (kept * kept * kept);
    case OJ_RECIPROCAL: return -g * (kept * kept);
    case OJ_SIN: return g * v_cos(kept);
    case OJ_COS: return -g * v_sin(kept);
    case OJ_ERF: return g * ((real)M_2_SQRTPI * v_exp(-x * x));
    case OJ_SOFTPLUS: {
        vreal t = kept * k[OJ_SOFTPLUS_BETA];
        return v_select(t > k[OJ_SOFTPLUS_THRESHOLD], g, g * sigmoid(t));
    }
    case OJ_LOG_SIGMOID: return g * sigmoid(-x);
    case OJ_MISH: return g * mish_slope(x);
    case OJ_ELU: {
        const real inner = k[OJ_ELU_INPUT_SCALE];
        return g * k[OJ_ELU_SCALE] *
               v_select(kept > 0, v_set(1), k[OJ_ELU_ALPHA] * inner * v_exp(kept * inner));
    }
    case OJ_HARDSIGMOID: return v_keep(v_abs(x) < 3, g / 6);
    case OJ_HARDSWISH: return v_select(x >= 3, g, v_keep(x > -3, g * (x / 3 + (real)0.5)));
    case OJ_SOFTSIGN: return g / (1 + v_abs(kept)) / (1 + v_abs(kept));
    default: return v_set(0);
    }
}

/* Forward where `g` is null. */
typedef struct piece {
    real *to;
    const real *from, *g;
    int64_t count;
    bool streams;
    real numbers[OJ_UNARY_NUMBERS];
} piece;

OJ_INLINE vreal load(const real *from, int64_t lanes) {
    v_look_ahead(from);
    return v_load_part(from, lanes);
}

OJ_INLINE void map(oj_unary f, piece s) {
    if (s.g) {
        V_WRITE(s.to, s.count, s.streams, i, n,
                gradient(f, load(s.from + i, n), load(s.g + i, n), s.numbers));
    } else {
        V_WRITE(s.to, s.count, s.streams, i, n, value(f, load(s.from + i, n), s.numbers));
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
    default: map(f, s); break;
    }
    if (s.streams) v_finish_streams();
}

/* Of one element, in elements read or written. */
static int cost_of(oj_unary f) {
    return f == OJ_RELU || f == OJ_LEAKY_RELU || (f >= OJ_FLOOR && f <= OJ_CLAMP) ? 2 : 6;
}

static oj_status map_all(const oj_problem *p, real *to, const real *from, const real *g) {
    const int64_t count = oj_count(&p->out[0]);
    const oj_function function = oj_function_of(p);
    const bool streams = oj_should_stream((size_t)count * sizeof(real));
    /* Without a slope, leaky_relu is relu: -inf must not be multiplied by 0. */
    const oj_unary f = function.f == OJ_LEAKY_RELU && (real)function.numbers[OJ_LEAKY_RELU_SLOPE] == 0
                           ? OJ_RELU
                           : function.f;
    OJ_PARALLEL_FOR(count * cost_of(f))
    for (int64_t i = 0; i < count; i += PIECE) {
        piece s = {to + i, from + i, g ? g + i : NULL, oj_min(PIECE, count - i), streams};
        for (int k = 0; k < OJ_UNARY_NUMBERS; k++) s.numbers[k] = (real)function.numbers[k];
        OJ_TYPED(map_piece)(f, s);
    }
    return OJ_OK;
}

static oj_status OJ_TYPED(forward)(const oj_args *args) {
    return map_all(args->p, args->out[0], args->in[OJ_UNARY_X], NULL);
}

static oj_status OJ_TYPED(backward)(const oj_args *args) {
    const real *kept = oj_unary_keeps_y(args->p) ? args->out[0] : args->in[OJ_UNARY_X];
    /* A function that keeps neither uses neither. */
    return map_all(args->p, args->grad[OJ_UNARY_X], kept ? kept : args->grad_y, args->grad_y);
}

#define KERNEL(op) \
    { op, OJ_TYPED(forward), OJ_TYPED(backward), .integers = oj_cpu_integers }

OJ_CPU_KERNELS(unary) = {OJ_EACH_UNARY(KERNEL), {0}};
