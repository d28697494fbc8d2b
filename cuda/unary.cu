/* The function and the dtype are run-time arguments: these kernels wait for memory, and the branches are
 * uniform. */
#include "cuda/elementwise.cuh"
#include "cuda/flat.cuh"
#include "cuda/logits.cuh"

extern "C" {
#include "ops/unary.h"
}

namespace {

/* 2 sqrt(2 / pi), and the cubic term's share: tanh(u) = 2 sigmoid(2u) - 1 spares the tanh form a tanh. */
constexpr double GELU_LINEAR = M_2_SQRTPI * M_SQRT2, GELU_CUBIC = 0.044715 * GELU_LINEAR;

/* The quick division is good to 2 units in the last place, and gives 0 where the result is subnormal. */
OJ_DEVICE float sigmoid(float x) {
    return __fdividef(1, 1 + oj_quick_exp(-x));
}

OJ_DEVICE double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

/* Keeps an infinity, or an overflowing square, from meeting a gate of 0. Every gate is flat by then, and
 * passes on a NaN. */
template <class R> OJ_DEVICE R above_floor(R x) {
    return fmax(x, R(-1000));
}

/* The tail is 2^(t P(t) - 1), at half the instructions of erf. P is a weighted minimax fit on [0, 6.5], which
 * leaves the tail within 2e-8 of its value, and it goes on falling beyond. */
OJ_DEVICE float normal_cdf(float x) {
    constexpr float P[] = {-2.27791475e-06F, 3.32015443e-05F, -0.000159388044F, -0.000194983979F,
                           0.00712985266F,   -0.0525351427F,  -0.459197849F,    -1.15110612F};
    float t = fabsf(x), sum = P[0];
    OJ_UNROLLED (i, 7) sum = sum * t + P[i + 1];
    float tail = oj_exp2(sum * t - 1);
    return x < 0 ? tail : 1 - tail;
}

OJ_DEVICE double normal_cdf(double x) {
    return erf(x * M_SQRT1_2) * 0.5 + 0.5;
}

template <class R> OJ_DEVICE R gelu_logit(R x) {
    return x * (x * x * R(GELU_CUBIC) + R(GELU_LINEAR));
}

/* The slope of x sigmoid(u), given u and x u'. */
template <class R> OJ_DEVICE R gated_slope(R u, R x_du) {
    R s = sigmoid(u);
    return s * (x_du * (1 - s) + 1);
}

template <class R> OJ_DEVICE R bounded(R x) {
    return fmin(fmax(x, R(-1000)), R(1000));
}

/* log(1 + exp(x)) */
template <class R> OJ_DEVICE R softplus(R x) {
    return fmax(x, R(0)) + log1p(exp(-fabs(x)));
}

template <class R> OJ_DEVICE R ramp(R x) {
    return x <= -3 ? 0 : x >= 3 ? 1 : (x + 3) * R(1.0 / 6);
}

template <class R> OJ_DEVICE R sign(R x) {
    return R((x > 0) - (x < 0));
}

template <class R> struct function {
    oj_unary f;
    R k[OJ_UNARY_NUMBERS];
};

template <class R> OJ_DEVICE R value(oj_unary f, R x, const R *k) {
    switch (f) {
    case OJ_RELU: return x < 0 ? 0 : x;
    case OJ_LEAKY_RELU: return x > 0 ? x : x * k[OJ_LEAKY_RELU_SLOPE];
    case OJ_SIGMOID: return sigmoid(x);
    case OJ_TANH: return tanh(x);
    case OJ_GELU: return above_floor(x) * normal_cdf(x);
    case OJ_GELU_TANH: return above_floor(x) * sigmoid(gelu_logit(x));
    case OJ_SILU: return above_floor(x) * sigmoid(x);
    case OJ_FLOOR: return floor(x);
    case OJ_CEIL: return ceil(x);
    case OJ_TRUNC: return trunc(x);
    case OJ_ROUND: return rint(x);
    case OJ_SIGN: return sign(x);
    case OJ_NEG: return -x;
    case OJ_ABS: return fabs(x);
    case OJ_CLAMP: return x != x ? x : fmin(fmax(x, k[OJ_CLAMP_MIN]), k[OJ_CLAMP_MAX]);
    case OJ_EXP: return exp(x);
    case OJ_EXP2: return exp2(x);
    case OJ_EXPM1: return expm1(x);
    case OJ_LOG: return log(x);
    case OJ_LOG2: return log2(x);
    case OJ_LOG1P: return log1p(x);
    case OJ_SQRT: return sqrt(x);
    case OJ_RSQRT: return rsqrt(x);
    case OJ_RECIPROCAL: return 1 / x;
    case OJ_SIN: return sin(x);
    case OJ_COS: return cos(x);
    case OJ_ERF: return erf(x);
    case OJ_SOFTPLUS: {
        R t = x * k[OJ_SOFTPLUS_BETA];
        return t > k[OJ_SOFTPLUS_THRESHOLD] ? x : oj_quick_quotient(softplus(t), k[OJ_SOFTPLUS_BETA]);
    }
    case OJ_LOG_SIGMOID: return -softplus(-x);
    case OJ_MISH: return above_floor(x) * tanh(softplus(x));
    case OJ_ELU: return k[OJ_ELU_SCALE] * (x > 0 ? x : k[OJ_ELU_ALPHA] * expm1(x * k[OJ_ELU_INPUT_SCALE]));
    case OJ_HARDSIGMOID: return ramp(x);
    case OJ_HARDSWISH: return above_floor(x) * ramp(x);
    default: return oj_quick_quotient(x, 1 + fabs(x));
    }
}

/* `kept` is y where oj_unary_keeps_y, and else x. */
template <class R> OJ_DEVICE R gradient(oj_unary f, R kept, R g, const R *k) {
    R x = bounded(kept);
    switch (f) {
    case OJ_RELU: return kept > 0 ? g : 0;
    case OJ_LEAKY_RELU: return kept > 0 ? g : g * k[OJ_LEAKY_RELU_SLOPE];
    case OJ_SIGMOID: return g * (1 - kept) * kept;
    case OJ_TANH: return g * (1 - kept * kept);
    case OJ_GELU: return g * (normal_cdf(x) + x * R(GELU_LINEAR / 4) * oj_quick_exp(x * x * R(-0.5)));
    case OJ_GELU_TANH:
        return g * gated_slope(gelu_logit(x), x * (x * x * R(3 * GELU_CUBIC) + R(GELU_LINEAR)));
    case OJ_SILU: return g * gated_slope(x, x);
    case OJ_NEG: return -g;
    case OJ_ABS: return g * sign(kept);
    case OJ_CLAMP: return kept >= k[OJ_CLAMP_MIN] && kept <= k[OJ_CLAMP_MAX] ? g : 0;
    case OJ_EXP: return g * kept;
    case OJ_EXP2: return g * kept * R(M_LN2);
    case OJ_EXPM1: return g * (kept + 1);
    case OJ_LOG: return oj_quick_quotient(g, kept);
    case OJ_LOG2: return oj_quick_quotient(g, kept * R(M_LN2));
    case OJ_LOG1P: return oj_quick_quotient(g, kept + 1);
    case OJ_SQRT: return oj_quick_quotient(g, 2 * kept);
    case OJ_RSQRT: return g * R(-0.5) * (kept * kept * kept);
    case OJ_RECIPROCAL: return -g * (kept * kept);
    case OJ_SIN: return g * cos(kept);
    case OJ_COS: return -g * sin(kept);
    case OJ_ERF: return g * (R(M_2_SQRTPI) * exp(-x * x));
    case OJ_SOFTPLUS: {
        R t = kept * k[OJ_SOFTPLUS_BETA];
        return t > k[OJ_SOFTPLUS_THRESHOLD] ? g : g * sigmoid(t);
    }
    case OJ_LOG_SIGMOID: return g * sigmoid(-x);
    case OJ_MISH: {
        R t = tanh(softplus(x));
        return g * (t + x * sigmoid(x) * (1 - t * t));
    }
    case OJ_ELU: {
        R inner = k[OJ_ELU_INPUT_SCALE];
        return g * k[OJ_ELU_SCALE] * (kept > 0 ? 1 : k[OJ_ELU_ALPHA] * inner * exp(kept * inner));
    }
    case OJ_HARDSIGMOID: return fabs(x) < 3 ? g * R(1.0 / 6) : 0;
    case OJ_HARDSWISH: return x >= 3 ? g : x > -3 ? g * (x * R(1.0 / 3) + R(0.5)) : 0;
    case OJ_SOFTSIGN: return oj_quick_quotient(oj_quick_quotient(g, 1 + fabs(kept)), 1 + fabs(kept));
    default: return 0;
    }
}

template <class R, bool backward> OJ_DEVICE R either(oj_unary f, R kept, R g, const R *k) {
    return backward ? gradient(f, kept, g, k) : value(f, kept, k);
}

/* In f64 memory hides a call for each element, and so all of them share one copy of every function. */
template <bool backward>
__device__ __noinline__ double any_function(function<double> each, double kept, double g) {
    return either<double, backward>(each.f, kept, g, each.k);
}

/* Calls `body` with f as a constant, by bisection of [first, last]. */
template <int first, int last, class Body> OJ_DEVICE void specialized(oj_unary f, Body body) {
    constexpr int middle = (first + last) / 2;
    if constexpr (first == last)
        body(std::integral_constant<oj_unary, (oj_unary)first>());
    else if (f <= middle)
        specialized<first, middle>(f, body);
    else
        specialized<middle + 1, last>(f, body);
}

/* In a half type the values of these outlast their memory traffic. They get twice the positions for each
 * thread's branches and addresses. */
constexpr __host__ __device__ bool is_costly(oj_unary f) {
    return f == OJ_TANH || (f >= OJ_EXPM1 && f <= OJ_ELU);
}

template <class R, bool backward, int HELD>
__global__ void map(void *to, const void *from, const void *upstream, oj_dtype dtype, function<R> each,
                    oj_flat<HELD> flat) {
    oj_pack<R, HELD> in[1 + backward], &x = in[0], &g = in[backward];
    if constexpr (backward)
        flat.load(in, {from, upstream}, dtype);
    else
        flat.load(in, {from}, dtype);
    if constexpr (std::is_same_v<R, double>) {
        OJ_UNROLLED (i, HELD) x.at[i] = any_function<backward>(each, x.at[i], g.at[i]);
    } else {
        specialized<OJ_RELU, OJ_SOFTSIGN>(each.f, [&](auto known) {
            constexpr oj_unary f = decltype(known)::value;
            if constexpr (backward || is_costly(f) == (HELD > OJ_FLAT_HELD))
                OJ_UNROLLED (i, HELD) x.at[i] = either<R, backward>(f, x.at[i], g.at[i], each.k);
        });
    }
    flat.store(to, dtype, x);
}

template <class R, bool backward, int HELD>
oj_status launch(const oj_args *args, void *to, const void *from, function<R> each) {
    oj_flat<HELD> flat(oj_count(args->p->out), to, from, args->grad_y);
    return oj_launch(args->call, map<R, backward, HELD>, flat.grid(), to, from, args->grad_y, args->p->dtype,
                     each, flat);
}

template <class R, bool backward> oj_status phase(const oj_args *args) {
    const oj_problem *p = args->p;
    const oj_function given = oj_function_of(p);
    function<R> each = {given.f};
    for (int i = 0; i < OJ_UNARY_NUMBERS; i++) each.k[i] = (R)given.numbers[i];
    /* Without a slope, leaky_relu is relu: -inf must not be multiplied by 0. */
    if (each.f == OJ_LEAKY_RELU && each.k[OJ_LEAKY_RELU_SLOPE] == 0) each.f = OJ_RELU;
    void *to = backward ? args->grad[OJ_UNARY_X] : args->out[0];
    if (backward && oj_is_staircase(each.f)) return oj_cuda_zero(args, to, oj_bytes(p->out));
    const void *from = backward && oj_unary_keeps_y(p) ? args->out[0] : args->in[OJ_UNARY_X];
    if (!from) from = args->grad_y; /* a function that keeps neither uses neither */
    if constexpr (!backward && std::is_same_v<R, float>)
        if (is_costly(each.f)) return launch<R, backward, 2 * OJ_FLAT_HELD>(args, to, from, each);
    return launch<R, backward, OJ_FLAT_HELD>(args, to, from, each);
}

constexpr oj_kernel kernel(const char *op) {
    return oj_with_integers(
        {op, OJ_WIDENED_TYPES(phase, false), OJ_WIDENED_TYPES(phase, true), nullptr, OJ_AS_STORED});
}

} // namespace

extern "C" const oj_kernel oj_cuda_unary[] = {OJ_EACH_UNARY(kernel), {}};
