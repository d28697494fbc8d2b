#include "reference/vector_functions.h"

#include "reference/activations.h"
#include "reference/approximation.h"
#include "reference/vector_loop.h"

/* Balls that reach further are left open. */
static const double MOST_EXPONENT = 80;

/* Adding it rounds to a whole number, which is then in the last bits. */
static const double WHOLE = 0x1.8p52;

/* exp(x) = scale (1 + rest), where scale is a power of two. */
typedef struct exponential {
    double scale, rest;
} exponential;

OJ_ALWAYS_INLINE exponential exponential_of(double x) {
    const double log_2_high = 0x1.62e42feep-1, log_2_low = 0x1.a39ef35793c76p-33;
    const double shifted = x * M_LOG2E + WHOLE, k = shifted - WHOLE, t = x - k * log_2_high - k * log_2_low;
    /* Taylor's series, in three parts that do not wait for one another. */
    const double t2 = t * t, t4 = t2 * t2;
    const double first = (1 + t * (1.0 / 2)) + t2 * (1.0 / 6 + t * (1.0 / 24));
    const double second = (1.0 / 120 + t * (1.0 / 720)) + t2 * (1.0 / 5040 + t * (1.0 / 40320));
    const double third = (1.0 / 362880 + t * (1.0 / 3628800)) + t2 * (1.0 / 39916800 + t * (1.0 / 479001600));
    return (exponential){oj_bits_double((oj_double_bits(shifted) + 1023) << 52),
                         t * (first + t4 * (second + t4 * third))};
}

OJ_ALWAYS_INLINE double plain_exp(double x) {
    const exponential y = exponential_of(x);
    return y.scale + y.scale * y.rest;
}

OJ_ALWAYS_INLINE double plain_tanh(double x) {
    const exponential y = exponential_of(-2 * fabs(x));
    const double less_one = (y.scale - 1) + y.scale * y.rest;
    return copysign(less_one / (less_one + 2), x);
}

OJ_ALWAYS_INLINE double plain_sigmoid(double x) {
    const double z = plain_exp(-fabs(x));
    return (x >= 0 ? 1 : z) / (1 + z);
}

/* Of a normal number, and good to 10^-8, since it only scales a radius. */
OJ_ALWAYS_INLINE double plain_log(double x) {
    const uint64_t bits = oj_double_bits(x), one = oj_double_bits(1), fraction = (UINT64_C(1) << 52) - 1;
    const double binade = oj_bits_double(oj_double_bits(WHOLE) + (bits >> 52)) - (WHOLE + 1023);
    const double m = oj_bits_double((bits & fraction) | one), t = (m - M_SQRT2) / (m + M_SQRT2), t2 = t * t;
    return (binade + 0.5) * M_LN2 +
           2 * t * (1 + t2 * (1.0 / 3 + t2 * (1.0 / 5 + t2 * (1.0 / 7 + t2 * (1.0 / 9)))));
}

/* What oj_smooth makes of the three values. */
OJ_ALWAYS_INLINE oj_ball through(const oj_rounding *how, oj_ball a, double low, double v, double high,
                                 double units) {
    return oj_approximated(how, oj_select(a.r == 0, oj_exact(v), oj_by_secants(a, low, v, high, 0)), units);
}

OJ_ALWAYS_INLINE oj_ball smooth(const oj_rounding *how, double (*f)(double), oj_ball a, double units) {
    return through(how, a, f(a.v - a.r), f(a.v), f(a.v + a.r), units);
}

OJ_ALWAYS_INLINE oj_ball in_reach(oj_ball a, oj_ball y) {
    return oj_open_if(oj_extent(a) > MOST_EXPONENT, y);
}

OJ_ALWAYS_INLINE oj_ball root_of(const oj_rounding *how, oj_ball a) {
    return oj_open_if(a.v < a.r, smooth(how, sqrt, a, OJ_SQRT_U));
}

OJ_ALWAYS_INLINE oj_ball exp_of(const oj_rounding *how, oj_ball a) {
    return in_reach(a, oj_select(a.r > OJ_NARROW_EXPONENT, smooth(how, plain_exp, a, oj_exp_units(a.v)),
                                 oj_narrow_exp(how, a, plain_exp(a.v))));
}

OJ_ALWAYS_INLINE oj_ball tanh_of(const oj_rounding *how, oj_ball a) {
    return in_reach(a, smooth(how, plain_tanh, a, OJ_TANH_U));
}

OJ_ALWAYS_INLINE oj_ball sigmoid_of(const oj_rounding *how, oj_ball a) {
    const double units = oj_sigmoid_units(a.v, 1 - plain_sigmoid(a.v));
    return in_reach(a, smooth(how, plain_sigmoid, a, units));
}

/* Defines NAME_on. An exact operand needs the function at one point, and not at three. */
#define FUNCTION(name, rule)                                                              \
    OJ_AS_RULE(name##_of_any, rule(how, a))                                               \
    OJ_AS_RULE(name##_of_exact, rule(how, oj_exact(a.v)))                                 \
    OJ_FOR_ALL(name, name##_of_any)                                                       \
    OJ_FOR_ALL(exact_##name, name##_of_exact)                                             \
    static oj_planes name##_on(oj_vectors *w, oj_planes a) {                              \
        return oj_vector_is_exact(a) ? exact_##name##_all(w, a, a) : name##_all(w, a, a); \
    }

FUNCTION(sqrt, root_of)
FUNCTION(exp, exp_of)
FUNCTION(tanh, tanh_of)
FUNCTION(sigmoid, sigmoid_of)

OJ_AS_RULE(declared_tanh, oj_as_declared_tanh(how, a))
OJ_AS_RULE(declared_sigmoid, oj_as_declared_sigmoid(how, a))
OJ_FOR_ALL(declared_tanh, declared_tanh)
OJ_FOR_ALL(declared_sigmoid, declared_sigmoid)

static bool is_declared(const oj_vectors *w) {
    return w->how->declared & (OJ_ABSOLUTE_ACTIVATIONS | OJ_APPROXIMATE_FUNCTIONS);
}

oj_planes oj_vector_sqrt(oj_vectors *w, oj_planes a) {
    return sqrt_on(w, a);
}

oj_planes oj_vector_exp(oj_vectors *w, oj_planes a) {
    return exp_on(w, a);
}

oj_planes oj_vector_tanh(oj_vectors *w, oj_planes a) {
    const oj_planes y = tanh_on(w, a);
    return is_declared(w) ? declared_tanh_all(w, y, y) : y;
}

oj_planes oj_vector_sigmoid(oj_vectors *w, oj_planes a) {
    const oj_planes y = sigmoid_on(w, a);
    return is_declared(w) ? declared_sigmoid_all(w, y, y) : y;
}

OJ_AS_RULE(of_gelu, oj_as_tanh_of_gelu(how, a))
OJ_FOR_ALL(of_gelu, of_gelu)

oj_planes oj_vector_tanh_of_gelu(oj_vectors *w, oj_planes a) {
    const oj_planes t = oj_vector_tanh(w, a);
    return of_gelu_all(w, t, t);
}

/* The second operand is no ball: it has erf at the middle and at the two ends. */
OJ_ALWAYS_INLINE oj_ball erf_from(const oj_rounding *how, oj_ball a, oj_ball values) {
    return oj_widen(through(how, a, values.s2, values.v, values.e, 0), OJ_ERF_ABSOLUTE_U * how->u);
}

OJ_FOR_ALL(erf, erf_from)

oj_planes oj_vector_erf(oj_vectors *w, oj_planes a) {
    const oj_planes values = oj_vector_new(w);
    for (int64_t k = 0; k < w->length; k++) {
        const double v = a.v[k], r = a.r[k];
        oj_planes_set(&values, k, (oj_ball){erf(v), 0, r > 0 ? erf(v - r) : 0, r > 0 ? erf(v + r) : 0});
    }
    return erf_all(w, a, values);
}

OJ_ALWAYS_INLINE double plain_power(double x, double exponent) {
    return x * (exponent > 1 ? x : 1) * (exponent > 2 ? x : 1);
}

OJ_ALWAYS_INLINE oj_ball power(const oj_rounding *how, oj_ball a, oj_ball exponent) {
    const double n = exponent.v, v = plain_power(a.v, n);
    const double moved = oj_most(fabs(plain_power(a.v - a.r, n) - v), fabs(plain_power(a.v + a.r, n) - v));
    const oj_ball y = oj_power_of(how, a, n, oj_around(v, moved), a.r > 0, v == 0 ? 0 : plain_log(fabs(v)));
    const double extent = oj_extent(a);
    /* It may be 0 and is not exactly so, or its cube may be subnormal. */
    return oj_open_if((extent > 0 ? fabs(a.v) - a.r : 1) < 0x1p-300, y);
}

OJ_FOR_ALL(power, power)

oj_planes oj_vector_pow(oj_vectors *w, oj_planes base, double exponent) {
    return power_all(w, base, oj_vector_of(w, oj_exact(exponent)));
}
