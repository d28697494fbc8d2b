/* A thread takes 16 bytes of each tensor. The function is a run-time argument: these kernels wait for
 * memory, and the branch is uniform. */
#include "cuda/common.cuh"

extern "C" {
#include "ops/unary.h"
}

namespace {

/* 2 sqrt(2 / pi), and the cubic term's share: tanh(u) = 2 sigmoid(2u) - 1 spares the tanh form a tanh. */
constexpr double GELU_LINEAR = M_2_SQRTPI * M_SQRT2, GELU_CUBIC = 0.044715 * GELU_LINEAR;

/* The quick division is good to 2 units in the last place, and gives 0 where the result is subnormal. */
OJ_DEVICE float sigmoid(float x) {
    return __fdividef(1, 1 + expf(-x));
}

OJ_DEVICE double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

/* Keeps an infinity, or an overflowing square, from meeting a gate of 0. Every gate is flat by then. */
template <class R> OJ_DEVICE R above_floor(R x) {
    return x < -1000 ? -1000 : x;
}

template <class R> OJ_DEVICE R normal_cdf(R x) {
    return erf(x * R(M_SQRT1_2)) * R(0.5) + R(0.5);
}

template <class R> OJ_DEVICE R gelu_logit(R x) {
    return x * (x * x * R(GELU_CUBIC) + R(GELU_LINEAR));
}

/* The slope of x sigmoid(u), given u and x u'. */
template <class R> OJ_DEVICE R gated_slope(R u, R x_du) {
    R s = sigmoid(u);
    return s * (x_du * (1 - s) + 1);
}

template <class R> OJ_DEVICE R value(oj_unary f, R x, R negative_slope) {
    switch (f) {
    case OJ_RELU: return x < 0 ? 0 : x;
    case OJ_LEAKY_RELU: return x > 0 ? x : x * negative_slope;
    case OJ_SIGMOID: return sigmoid(x);
    case OJ_TANH: return tanh(x);
    case OJ_GELU: return above_floor(x) * normal_cdf(x);
    case OJ_GELU_TANH: return above_floor(x) * sigmoid(gelu_logit(x));
    case OJ_SILU: return above_floor(x) * sigmoid(x);
    default: return floor(x);
    }
}

/* `kept` is y for sigmoid and tanh, and x for the others. */
template <class R> OJ_DEVICE R gradient(oj_unary f, R kept, R g, R negative_slope) {
    R x = fmin(fmax(kept, R(-1000)), R(1000));
    switch (f) {
    case OJ_RELU: return kept > 0 ? g : 0;
    case OJ_LEAKY_RELU: return kept > 0 ? g : g * negative_slope;
    case OJ_SIGMOID: return g * (1 - kept) * kept;
    case OJ_TANH: return g * (1 - kept * kept);
    case OJ_GELU: return g * (normal_cdf(x) + x * R(GELU_LINEAR / 4) * exp(x * x * R(-0.5)));
    case OJ_GELU_TANH:
        return g * gated_slope(gelu_logit(x), x * (x * x * R(3 * GELU_CUBIC) + R(GELU_LINEAR)));
    default: return g * gated_slope(x, x);
    }
}

/* Calls body(f) with f as a constant, so that a pack branches once. */
template <class Body> OJ_DEVICE void specialized(oj_unary f, Body body) {
#pragma unroll
    for (int each = OJ_RELU; each <= OJ_FLOOR; each++)
        if (f == each) body((oj_unary)each);
}

template <class T, bool backward>
__global__ void map(T *to, const T *from, const T *upstream, int64_t count, oj_unary function,
                    oj_compute<T> negative_slope) {
    constexpr int N = oj_lanes<T>;
    OJ_GRID_LOOP(pack, (count + N - 1) / N) {
        int64_t i = pack * N;
        auto x = oj_load_some<N>(from + i, count - i),
             g = backward ? oj_load_some<N>(upstream + i, count - i) : x;
        specialized(function, [&](oj_unary f) {
#pragma unroll
            for (int k = 0; k < N; k++)
                x.at[k] = backward ? gradient(f, x.at[k], g.at[k], negative_slope)
                                   : value(f, x.at[k], negative_slope);
        });
        oj_store_some<N>(to + i, count - i, x);
    }
}

template <class T, bool backward> oj_status phase(const oj_args *args) {
    const oj_problem *p = args->p;
    auto negative_slope = (oj_compute<T>)oj_negative_slope(p);
    /* Without a slope, leaky_relu is relu: -inf must not be multiplied by 0. */
    oj_unary f = p->op->tag == OJ_LEAKY_RELU && negative_slope == 0 ? OJ_RELU : oj_unary_of(p);
    void *to = backward ? args->grad[OJ_UNARY_X] : args->out[0];
    if (backward && f == OJ_FLOOR) return oj_cuda_zero(args, to, oj_bytes(p->out));
    const void *from = backward && oj_unary_keeps_y(p) ? args->out[0] : args->in[OJ_UNARY_X];
    int64_t count = oj_count(p->out);
    return oj_launch(args->call, map<T, backward>, oj_grid_for(oj_ceil_div(count, oj_lanes<T>)), (T *)to,
                     (const T *)from, (const T *)args->grad_y, count, f, negative_slope);
}

constexpr oj_kernel kernel(const char *op) {
    return {op, OJ_STORED_TYPES(phase, false), OJ_STORED_TYPES(phase, true), nullptr, OJ_AS_STORED};
}

} // namespace

extern "C" const oj_kernel oj_cuda_unary[] = {
    kernel("relu"), kernel("leaky_relu"), kernel("sigmoid"), kernel("tanh"),
    kernel("gelu"), kernel("silu"),       kernel("floor"),   {}};
