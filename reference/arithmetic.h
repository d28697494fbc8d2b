/* The rules of the binary operators, on floating dtypes. */
#ifndef OJ_REFERENCE_ARITHMETIC_H
#define OJ_REFERENCE_ARITHMETIC_H

#include "ops/binary.h"
#include "reference/pointwise.h"

typedef struct oj_operation {
    oj_binary f;
    double factor; /* of b */
} oj_operation;

static inline oj_operation oj_operation_of(const oj_problem *p) {
    return (oj_operation){(oj_binary)p->op->tag, oj_factor_of_b(p)};
}

/* Carries errors through a step whose one rounding is the result's own. */
OJ_INLINE_RULE oj_rounding oj_unrounded(const oj_rounding *how) {
    return how->storage == OJ_F64
               ? *how
               : (oj_rounding){.storage = OJ_F64, .in_range = how->in_range, .huge = DBL_MAX};
}

/* Double has more than twice the digits of f32, so the judge's second rounding changes nothing. In f64 the
 * radius is what the double lost, which is too little to reach a neighbour but matters to a later step. */
OJ_INLINE_RULE oj_ball oj_last_sum(const oj_rounding *how, oj_ball a, oj_ball b) {
    const oj_rounding last = oj_unrounded(how);
    if (a.r + b.r > 0) return oj_add(&last, a, b);
    double v = a.v + b.v, of_b = v - a.v, lost = fabs((a.v - (v - of_b)) + (b.v - of_b));
    return oj_around(v, how->storage == OJ_F64 && isfinite(lost) ? lost : 0);
}

OJ_INLINE_RULE oj_ball oj_last_product(const oj_rounding *how, oj_ball a, oj_ball b) {
    const oj_rounding last = oj_unrounded(how);
    if (a.r > 0 && a.r == b.r && a.v == b.v) return oj_square(&last, a);
    if (a.r + b.r > 0) return oj_mul(&last, a, b);
    double v = a.v * b.v;
    return oj_around(v, how->storage == OJ_F64 && isfinite(v) ? fabs(fma(a.v, b.v, -v)) : 0);
}

/* A framework may hold the factor in the storage type. */
OJ_INLINE_RULE oj_ball oj_times_factor(const oj_rounding *how, double factor, oj_ball b) {
    if (fabs(factor) == 1) return factor > 0 ? b : oj_neg(b);
    return oj_mul(how, oj_stage(how, oj_const(how, factor)), b);
}

/* a and b are as oj_read gives them. */
OJ_INLINE_RULE oj_ball oj_binary_value(const oj_rounding *how, oj_operation op, oj_ball a, oj_ball b) {
    if (op.f == OJ_MUL) return oj_last_product(how, a, b);
    if (op.f <= OJ_SUB && fabs(op.factor) == 1)
        return oj_last_sum(how, a, oj_times_factor(how, op.factor, b));
    a = oj_flushable(how, a);
    b = oj_flushable(how, b);
    switch (op.f) {
    case OJ_DIV: return oj_div(how, a, b);
    case OJ_POW: return oj_pow(how, a, b);
    case OJ_MAXIMUM: return oj_larger(a, b);
    case OJ_MINIMUM: return oj_smaller(a, b);
    default: return oj_add(how, a, oj_stage(how, oj_times_factor(how, op.factor, b)));
    }
}

/* A quotient or a power that a gradient goes on to scale. It may overflow though the gradient would not;
 * only a pole, where `x` is 0, gives a certain infinity. */
OJ_INLINE_RULE oj_ball oj_slope_factor(const oj_rounding *how, oj_ball f, oj_ball x) {
    bool overflows = fabs(f.v) + f.r > how->huge && (x.v != 0 || x.r != 0);
    return overflows ? oj_unspecified() : f;
}

/* -a / b^2, without the square, which would overflow first. */
OJ_INLINE_RULE oj_ball oj_slope_by_divisor(const oj_rounding *how, oj_ball a, oj_ball b) {
    oj_ball quotient = oj_stage(how, oj_slope_factor(how, oj_div(how, a, b), b));
    return oj_neg(oj_stage(how, oj_slope_factor(how, oj_div(how, quotient, b), b)));
}

/* b a^(b - 1). Where b - 1 needs no rounding it stays whole, as a negative base requires. */
OJ_INLINE_RULE oj_ball oj_slope_by_base(const oj_rounding *how, oj_ball a, oj_ball b) {
    if (b.v == 0 && b.r == 0) return oj_exact(0);
    oj_dtype held = how->declared & OJ_ROUNDS_STAGES ? how->storage : oj_compute_dtype(how->storage);
    double less = b.v - 1;
    bool exact = b.r == 0 && oj_round_to(held, less) == less && less + 1 == b.v && b.v - less == 1;
    oj_ball exponent = exact ? oj_exact(less) : oj_stage(how, oj_sub(how, b, oj_exact(1)));
    return oj_mul(how, b, oj_stage(how, oj_slope_factor(how, oj_pow(how, a, exponent), a)));
}

/* a^b log a, from the y that forward stored. */
OJ_INLINE_RULE oj_ball oj_slope_by_exponent(const oj_rounding *how, oj_ball a, oj_ball b) {
    if (a.v < 0) return oj_unspecified();
    if (a.v == 0 && a.r == 0 && b.v - b.r >= 0) return oj_exact(0);
    return oj_mul(how, oj_stored(how, oj_slope_factor(how, oj_pow(how, a, b), a)),
                  oj_stage(how, oj_log(how, a)));
}

OJ_INLINE_RULE oj_ball oj_smooth_term(const oj_rounding *how, oj_binary f, bool of_a, oj_ball g, oj_ball a,
                                      oj_ball b) {
    if (f == OJ_MUL) return oj_mul(how, g, of_a ? b : a);
    if (f == OJ_DIV) {
        if (isnan(a.v) || isnan(b.v)) return oj_unspecified();
        return of_a ? oj_div(how, g, b) : oj_mul(how, g, oj_slope_by_divisor(how, a, b));
    }
    if (!oj_is_finite(a) || !oj_is_finite(b)) return oj_unspecified();
    return oj_mul(how, g,
                  oj_stage(how, of_a ? oj_slope_by_base(how, a, b) : oj_slope_by_exponent(how, a, b)));
}

/* What one element of y adds to the gradient of `input`. */
OJ_INLINE_RULE oj_sides oj_binary_term(const oj_rounding *how, oj_operation op, const oj_balls *in,
                                       const oj_balls *upstream, int input, const oj_elements *at) {
    bool of_a = input == OJ_BINARY_A;
    oj_ball g = oj_get(how, upstream, at->y);
    if (op.f <= OJ_SUB) return oj_just(of_a ? g : oj_times_factor(how, op.factor, g));
    oj_ball a = oj_get(how, &in[OJ_BINARY_A], at->in[OJ_BINARY_A]),
            b = oj_get(how, &in[OJ_BINARY_B], at->in[OJ_BINARY_B]);
    if (op.f < OJ_MAXIMUM) return oj_just(oj_smooth_term(how, op.f, of_a, g, a, b));
    if (isnan(a.v) || isnan(b.v)) return oj_just(oj_unspecified());
    return of_a == (op.f == OJ_MAXIMUM) ? oj_kinked(a, b, oj_flat(g), oj_just(g))
                                        : oj_kinked(b, a, oj_flat(g), oj_just(g));
}

#endif
