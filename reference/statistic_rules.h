/* var, logsumexp and vector_norm of a group of `count` elements, and the gradient of each element x. */
#ifndef OJ_REFERENCE_STATISTIC_RULES_H
#define OJ_REFERENCE_STATISTIC_RULES_H

#include "reference/peak.h"
#include "reference/softmax_rules.h"
#include "reference/totals.h"
#include "reference/variance.h"

/* What the gradients of a group's elements share. */
typedef struct oj_slope {
    oj_ball centre;   /* the mean, or y */
    oj_ball upstream; /* grad.y */
    oj_ball divisor, scale;
} oj_slope;

/* ---- var ---- */

OJ_INLINE_RULE oj_ball oj_mean_for_variance(const oj_rounding *how, const oj_mean_tally *tally,
                                            int64_t count) {
    return oj_regrouped(how, oj_mean_of(how, &tally->sum, count), (double)count * tally->largest);
}

/* The squares are taken around the true mean. */
OJ_INLINE_RULE void oj_add_deviation(const oj_rounding *how, oj_variance_tally *tally, oj_ball x,
                                     double mean) {
    oj_ball deviation = oj_sub(how, x, oj_exact(mean));
    oj_add_to_variance(how, tally, deviation.v, oj_square(how, deviation));
}

/* An error d in a kernel's mean adds d^2 to each square. Infinities make the variance NaN. */
OJ_INLINE_RULE oj_ball oj_variance_from(const oj_rounding *how, oj_ball mean, const oj_variance_tally *tally,
                                        int64_t count, double freedom) {
    const double n = (double)count;
    if (oj_is_unspecified(mean)) return mean;
    if (!isfinite(mean.v) || (count == 1 && freedom == 0)) return oj_exact(NAN);
    oj_ball total = oj_sum_total(how, &tally->squares);
    total = oj_widen(
        total, n * (oj_welford_error(how, mean.v, sqrt(total.v / n), tally->drift, n) + mean.r * mean.r));
    return oj_div(how, oj_regrouped(how, total, oj_reach(total)), oj_const(how, freedom));
}

OJ_INLINE_RULE oj_slope oj_slope_of_variance(const oj_rounding *how, oj_ball mean, oj_ball upstream,
                                             double freedom) {
    const oj_ball divisor = oj_const(how, freedom);
    return (oj_slope){oj_stage(how, mean), upstream, divisor,
                      oj_stage(how, oj_mul(how, upstream, oj_div(how, oj_exact(2), divisor)))};
}

OJ_INLINE_RULE oj_ball oj_gradient_of_variance(const oj_rounding *how, const oj_slope *s, oj_ball x) {
    if (!(s->divisor.v > 0 && isfinite(s->centre.v))) return oj_unspecified();
    oj_ball deviation = oj_stage(how, oj_sub(how, x, s->centre));
    return oj_regrouped(how, oj_mul(how, deviation, s->scale),
                        2 * oj_reach(deviation) * oj_reach(s->upstream));
}

/* ---- logsumexp ---- */

/* Any shift gives the same value, so the maximum's radius does not count. */
OJ_INLINE_RULE oj_ball oj_term_of_logsumexp(const oj_rounding *how, oj_ball x, double largest) {
    return oj_power_of_logit(how, oj_stage(how, oj_sub(how, x, oj_exact(largest))));
}

/* A kernel may fold the shift into a constant, which rounds it. */
OJ_INLINE_RULE oj_ball oj_logsumexp_from(const oj_rounding *how, oj_ball largest,
                                         const oj_power_tally *tally) {
    if (!oj_is_finite(largest)) return largest;
    const oj_ball logarithm = oj_stage(how, oj_log(how, oj_total_of_powers(how, tally)));
    return oj_widen(oj_add(how, logarithm, oj_exact(largest.v)), 3 * how->u * fabs(largest.v));
}

/* The error of y is the same in every share, and a later sum of those adds it up in full. `common` is as in
 * oj_shared. */
OJ_INLINE_RULE oj_slope oj_slope_of_logsumexp(const oj_rounding *how, oj_ball y, oj_ball upstream,
                                              double common) {
    return (oj_slope){oj_shared(oj_stored(how, y), common), upstream};
}

OJ_INLINE_RULE oj_ball oj_gradient_of_logsumexp(const oj_rounding *how, const oj_slope *s, oj_ball x) {
    if (!isfinite(s->centre.v)) return oj_unspecified();
    return oj_mul(how, oj_stage(how, oj_exp(how, oj_stage(how, oj_sub(how, x, s->centre)))), s->upstream);
}

/* ---- vector_norm, of a finite order ---- */

/* Of a ball that stands for no negative number, though it may reach below 0. */
OJ_INLINE_RULE oj_ball oj_power_of_size(const oj_rounding *how, oj_ball size, double exponent) {
    if (exponent == 0 || exponent == 1) return exponent == 0 ? oj_exact(1) : size;
    if (exponent == 2) return oj_square(how, size);
    const bool from_zero = exponent > 0 && oj_is_finite(size) && size.r > size.v;
    if (from_zero) size = oj_exact(size.v + size.r);
    const oj_ball power = exponent == 0.5 ? oj_sqrt(how, size) : oj_pow(how, size, oj_const(how, exponent));
    return from_zero ? oj_hull(oj_exact(0), power) : power;
}

OJ_INLINE_RULE bool oj_may_be_zero(oj_ball x) {
    return fabs(x.v) <= x.r;
}

OJ_INLINE_RULE oj_ball oj_norm_term(const oj_rounding *how, oj_ball x, double ord) {
    if (ord != 0) return oj_power_of_size(how, oj_abs(x), ord);
    return x.r > 0 && oj_may_be_zero(x) ? oj_around(0.5, 0.5) : oj_exact(x.v != 0);
}

OJ_INLINE_RULE oj_ball oj_norm_from(const oj_rounding *how, const oj_sum *sum, double ord) {
    return oj_power_of_size(how, oj_sum_total(how, sum), ord == 0 ? 1 : 1 / ord);
}

/* sign(x) |x|^(ord - 1), which a kernel may take as x |x|^(ord - 2). */
OJ_INLINE_RULE oj_ball oj_norm_slope(const oj_rounding *how, oj_ball x, double ord) {
    oj_ball size = oj_stage(how, oj_power_of_size(how, oj_abs(x), ord - 1));
    if (ord > 2)
        size = oj_widen_to(
            size,
            oj_stage(how, oj_mul(how, oj_abs(x), oj_stage(how, oj_power_of_size(how, oj_abs(x), ord - 2)))));
    if (ord != 2 && oj_may_be_zero(x)) return oj_hull(size, oj_neg(size));
    return x.v < 0 ? oj_neg(size) : size;
}

/* A quotient that a kernel holds on its way, and that may overflow though the result does not. */
OJ_INLINE_RULE oj_ball oj_held_quotient(const oj_rounding *how, oj_ball a, oj_ball b) {
    const oj_ball quotient = oj_stage(how, oj_div(how, a, b));
    return fabs(quotient.v) + quotient.r > how->huge ? oj_unspecified() : quotient;
}

OJ_INLINE_RULE oj_slope oj_slope_of_norm(const oj_rounding *how, oj_ball norm, oj_ball upstream, double ord) {
    const oj_ball y = ord == 0 || ord == 1 ? oj_exact(1) : oj_stored(how, norm);
    const oj_ball divisor = oj_stage(how, oj_power_of_size(how, y, ord - 1));
    return (oj_slope){y, upstream, divisor,
                      oj_regrouped(how, oj_held_quotient(how, upstream, divisor), oj_reach(divisor))};
}

/* slope g / y^(ord - 1), whichever of the two a kernel divides. */
OJ_INLINE_RULE oj_ball oj_gradient_of_norm(const oj_rounding *how, const oj_slope *s, oj_ball x, double ord) {
    if (!isfinite(x.v) || !isfinite(s->centre.v) || !isfinite(s->upstream.v)) return oj_unspecified();
    if (ord == 0 || (x.v == 0 && x.r == 0) || (s->centre.v == 0 && s->centre.r == 0)) return oj_exact(0);
    const oj_ball slope = oj_norm_slope(how, x, ord);
    return oj_widen_to(oj_mul(how, slope, s->scale),
                       oj_mul(how, oj_held_quotient(how, slope, s->divisor), s->upstream));
}

#endif
