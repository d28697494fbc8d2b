/* What batch_norm, layer_norm, rms_norm and group_norm share: they differ only in which elements have
 * their statistics in common. z stands for (x - mean) rstd, and rstd for 1 / sqrt(variance + eps). */
#ifndef OJ_REFERENCE_NORMALIZE_RULES_H
#define OJ_REFERENCE_NORMALIZE_RULES_H

#include "ops/batch_norm.h"
#include "reference/deviation.h"
#include "reference/variance.h"

/* Kernels expand x - mean, as in x a + b and in sum(h x) - mean sum(h). The parts then round by their
 * own size and not by their difference's: this many u of |x| + |mean|. */
enum { OJ_EXPANSION_U = 2 };

/* The slope of grad.x in x has the factor rstd^2, so it is subnormal where x nears the root of the largest
 * number. Each of its roundings then loses u of the smallest normal number. */
enum { OJ_SUBNORMAL_SLOPE_U = 4 };

/* ---- Statistics ---- */

typedef struct oj_statistics {
    oj_ball mean, variance, rstd;
    bool centered; /* false: the mean is 0 by definition */
    bool fixed;    /* they do not depend on x */
    float equal;   /* the share of the pairs of elements that are equal */
} oj_statistics;

/* See oj_shared. */
typedef struct oj_common_shares {
    double mean, rstd;
} oj_common_shares;

/* The statistics are stages, unless the call has f32 parameters, whose type they then take. */
static inline oj_rounding oj_rounding_of_statistics(const oj_ref *ref) {
    oj_rounding how = *ref->how;
    for (int input = OJ_NORM_WEIGHT; input < ref->p->op->input_count; input++)
        if (ref->p->in[input].present && ref->p->in[input].dtype != ref->p->dtype)
            how.declared &= ~OJ_ROUNDS_STAGES;
    return how;
}

OJ_INLINE_RULE oj_ball oj_norm_mean(const oj_rounding *how, const oj_mean_tally *tally, double n) {
    oj_ball count = oj_const(how, n);
    return oj_regrouped(how, oj_div(how, oj_sum_total(how, &tally->sum), count), count.v * tally->largest);
}

OJ_INLINE_RULE oj_ball oj_deviation_from(const oj_rounding *how, oj_ball x, oj_ball mean) {
    oj_ball deviation = oj_sub(how, x, mean);
    return mean.v != 0 ? oj_half_stage(how, deviation) : deviation;
}

/* A term of the variance, which is taken around the true mean. */
OJ_INLINE_RULE oj_ball oj_squared_deviation(const oj_rounding *how, oj_ball deviation) {
    return oj_half_stage(how, oj_square(how, deviation));
}

/* A decomposed norm stores the variance, and again with eps, which moves it by no more than eps. Some
 * store the root too, before they take its reciprocal. */
OJ_INLINE_RULE oj_ball oj_rstd_of(const oj_rounding *how, oj_ball variance, double eps) {
    oj_ball sum = oj_add(how, variance, oj_const(how, eps)), stored = oj_half_stage(how, sum);
    if (oj_is_finite(sum) && stored.r - sum.r > fabs(eps)) stored = oj_widen(sum, fabs(eps));
    return oj_rarely_staged(how, oj_rsqrt(how, stored));
}

/* Whether an infinite factor ends as an infinity or as NaN depends on how the products are grouped. */
OJ_INLINE_RULE oj_ball oj_norm_factor(oj_ball a) {
    return isinf(a.v) ? oj_unspecified() : a;
}

OJ_INLINE_RULE oj_statistics oj_fixed_statistics(const oj_rounding *how, oj_ball mean, oj_ball variance,
                                                 double eps) {
    oj_ball rstd = oj_stage(how, oj_norm_factor(oj_rstd_of(how, variance, eps)));
    return (oj_statistics){oj_stage(how, mean), variance, oj_shared(rstd, 1), true, true};
}

/* An error d in the mean adds d^2 to the variance, as the first-order term cancels. It never lowers
 * the variance, so a constant row with a large mean still has a bounded rstd, unless the
 * square of the deviations' sum, which corrects for d, overflows. */
OJ_INLINE_RULE oj_statistics oj_measured_statistics(const oj_rounding *how, oj_ball mean,
                                                    const oj_variance_tally *tally, double n, bool centered,
                                                    double eps, oj_common_shares common) {
    oj_ball count = oj_const(how, n), variance = oj_div(how, oj_sum_total(how, &tally->squares), count);
    variance = oj_widen(variance, oj_welford_error(how, mean.v, sqrt(variance.v), tally->drift, count.v));
    if (oj_is_unspecified(mean)) variance = mean;
    double off = oj_tightened(how, mean, 1).r;
    if (isfinite(variance.v)) variance = oj_regrouped(how, variance, off * off * count.v * count.v);
    /* The radii of inexact elements add up in full, and would soon let the variance be 0. */
    if (variance.r > variance.v / 16) variance = oj_tightened(how, variance, 2);
    oj_ball rstd = oj_rstd_of(how, oj_half_stage(how, variance), eps);
    oj_ball stored = oj_definite_stage(how, mean);
    /* A decomposed norm takes the deviations from the stored mean. */
    double excess =
        off + (oj_is_finite(stored)
                   ? oj_least(stored.r - mean.r, fabs(oj_round_to(how->storage, mean.v) - mean.v) + off)
                   : 0);
    if (rstd.v > 0) rstd = oj_widen(rstd, fabs(rstd.v - 1 / sqrt(variance.v + eps + excess * excess)));
    return (oj_statistics){oj_shared(stored, common.mean),
                           oj_widen(variance, off * off),
                           oj_shared(oj_stage(how, rstd), common.rstd),
                           centered,
                           false,
                           (float)oj_regularity_of(&tally->squares.terms).equal};
}

/* ---- y ---- */

/* A weight or a bias. */
typedef struct oj_parameter {
    oj_ball at;
    bool present;
} oj_parameter;

OJ_INLINE_RULE oj_parameter oj_no_weight(void) {
    return (oj_parameter){oj_exact(1), false};
}

OJ_INLINE_RULE oj_parameter oj_weight_from(oj_ball weight) {
    return (oj_parameter){oj_norm_factor(weight), true};
}

/* In x a + b the bias is rounded once more, as a part of b. */
OJ_INLINE_RULE oj_parameter oj_bias_from(const oj_rounding *how, oj_ball bias) {
    return (oj_parameter){oj_widen(bias, how->u * fabs(bias.v)), true};
}

OJ_INLINE_RULE oj_ball oj_standardized(const oj_rounding *how, oj_ball x, oj_ball mean, oj_ball rstd) {
    double expansion = OJ_EXPANSION_U * how->u * (fabs(x.v) + fabs(mean.v));
    return oj_mul(how, oj_widen(oj_deviation_from(how, x, mean), expansion), rstd);
}

/* What a factor can grow by where it meets x and the mean, or does not. */
OJ_INLINE_RULE double oj_leverage(oj_ball x, oj_ball mean) {
    return oj_most(1, oj_reach(x) + oj_reach(mean));
}

/* Kernels fold rstd and the weight into one factor. It may underflow, and then loses what it multiplies. */
OJ_INLINE_RULE oj_ball oj_folded(const oj_rounding *how, oj_ball result, oj_ball rstd, oj_ball weight,
                                 double operand) {
    const double smaller = oj_least(fabs(rstd.v), fabs(weight.v));
    if ((fabs(rstd.v * weight.v) < 2 * how->tiny ? smaller : 0) == 0) return result;
    return !how->in_range && isinf(result.v) ? oj_unspecified() : oj_widen(result, 2 * how->tiny * operand);
}

OJ_INLINE_RULE oj_ball oj_normalized(const oj_rounding *how, const oj_statistics *s, oj_ball x,
                                     oj_parameter weight, oj_parameter bias) {
    oj_ball y = oj_standardized(how, x, s->mean, s->rstd);
    if (weight.present) y = oj_mul(how, oj_stage(how, y), weight.at);
    if (bias.present) y = oj_add(how, oj_stage(how, y), bias.at);
    double slope = oj_reach(s->rstd) * oj_reach(weight.at), operand = oj_leverage(x, s->mean);
    return oj_regrouped(how, oj_folded(how, y, s->rstd, weight.at, operand), slope * operand);
}

/* ---- The sums of h and of h z, where h is grad.y, or that times the weight ---- */

/* It starts as {0}. */
typedef struct oj_projection {
    oj_sum plain, along;
    oj_ball common; /* errors of `along`, from the statistics */
    bool no_rstd;   /* one is unspecified */
    double reach;   /* of the sums that kernels take before they multiply by rstd or the weight */
} oj_projection;

/* Of h and of h (x - mean), over elements with common statistics. */
typedef struct oj_unrounded_sums {
    oj_ball plain, deviations;
} oj_unrounded_sums;

OJ_INLINE_RULE oj_ball oj_unrounded_sum(oj_ball a, oj_ball b) {
    return (oj_ball){a.v + b.v, a.r + b.r, a.s2 + b.s2, a.e + b.e};
}

OJ_INLINE_RULE oj_unrounded_sums oj_both_unrounded(oj_unrounded_sums a, oj_unrounded_sums b) {
    return (oj_unrounded_sums){oj_unrounded_sum(a.plain, b.plain),
                               oj_unrounded_sum(a.deviations, b.deviations)};
}

OJ_INLINE_RULE oj_ball oj_weighted_gradient(const oj_rounding *how, oj_ball g, oj_parameter weight) {
    return weight.present ? oj_stage(how, oj_mul(how, g, weight.at)) : g;
}

/* What one element adds. */
typedef struct oj_projected {
    oj_unrounded_sums unrounded;
    oj_ball along;
    double reach;
} oj_projected;

/* A weight that is applied by a broadcast of its own has the terms of its gradient stored before their sum.
 */
OJ_INLINE_RULE oj_projected oj_projected_of(const oj_rounding *how, double mean, double rstd, oj_ball x,
                                            oj_ball g, oj_parameter weight, bool for_input) {
    oj_ball h = oj_weighted_gradient(how, g, weight), factor = oj_norm_factor(h);
    oj_ball z = oj_standardized(how, x, oj_exact(mean), oj_exact(rstd));
    return (oj_projected){{h, oj_unrounded_product(h, oj_shifted(x, -mean))},
                          for_input ? oj_half_stage(how, oj_mul(how, factor, z))
                                    : oj_stage(how, oj_mul(how, factor, oj_stage(how, z))),
                          oj_most(oj_reach(h), oj_reach(g)) * oj_leverage(x, oj_exact(mean))};
}

/* The errors of the mean and of rstd are the same in every term, so they scale the sums, in which signs
 * cancel, and not the terms' magnitudes. The mean's counts twice: where h has one sign, the sums of the
 * expanded form lose as much as the mean's own sum did. */
OJ_INLINE_RULE oj_ball oj_errors_of_statistics(const oj_statistics *s, oj_unrounded_sums sums) {
    if (s->rstd.v == 0) return oj_exact(0);
    oj_ball errors = oj_unrounded_product(oj_shifted(s->mean, -s->mean.v), sums.plain);
    errors = oj_disturbed(oj_exact(0), oj_times(errors, -2 * (s->rstd.v + s->rstd.r)));
    return oj_disturbed(errors, oj_unrounded_product(oj_shifted(s->rstd, -s->rstd.v), sums.deviations));
}

/* After the last element with these statistics. */
OJ_INLINE_RULE void oj_end_population(oj_projection *projection, const oj_statistics *s,
                                      oj_unrounded_sums sums) {
    projection->no_rstd |= oj_is_unspecified(s->rstd);
    projection->common = oj_disturbed(projection->common, oj_errors_of_statistics(s, sums));
}

OJ_INLINE_RULE oj_ball oj_total_along(const oj_rounding *how, const oj_projection *projection) {
    if (projection->no_rstd) return oj_unspecified();
    return oj_regrouped(how, oj_disturbed(oj_sum_total(how, &projection->along), projection->common),
                        projection->reach);
}

/* instance_norm is usually batch_norm of one item, with a copy of the parameters for each. Such a kernel
 * stores each item's two sums before it adds them up. */
static inline bool oj_stores_items(const oj_ref *ref) {
    return ref->p->op->tag == OJ_INSTANCE_NORM && oj_rounds_to_half(ref->how);
}

/* ---- grad.x ---- */

/* mean(h) and mean(h z), which come from the statistics' dependence on x. */
typedef struct oj_gradient_means {
    oj_ball plain, along;
} oj_gradient_means;

/* A decomposed backward stores the sum, and `stages` multiples of it on the way to the mean. */
OJ_INLINE_RULE oj_ball oj_staged_mean(const oj_rounding *how, const oj_sum *sum, oj_ball total, oj_ball count,
                                      int stages) {
    oj_ball mean = oj_div(how, oj_half_stage(how, total), count);
    for (int i = 0; i < stages; i++) mean = oj_half_stage(how, mean);
    return oj_shared_sum(sum, mean);
}

/* A decomposed backward does not take mean(h), but the mean of h - z mean(h z), whose terms it has stored:
 * the first twice more and the second four times. The mean of |z| is at most 1. Where x is `equal`, the same
 * number is taken from each h, and those of one binade, a quarter of all pairs, then round alike. */
OJ_INLINE_RULE oj_ball oj_with_stored_terms(const oj_rounding *how, oj_ball plain, const oj_sum *h,
                                            oj_ball along, double count, double equal) {
    if (!oj_rounds_to_half(how) || !oj_is_finite(along) || !oj_is_finite(plain)) return plain;
    double reach = 2 * h->terms.magnitude / count + 4 * fabs(along.v);
    double size = h->terms.magnitude / count;
    double root = sqrt((2 * h->squares / count + 4 * along.v * along.v) / count + equal / 4 * size * size);
    return oj_disturbed(
        plain, (oj_ball){0, oj_half_ulp(how->storage, 1) * reach, oj_half_stage(how, oj_exact(root)).s2});
}

/* Fixed statistics have an empty projection. */
OJ_INLINE_RULE oj_gradient_means oj_gradient_means_of(const oj_rounding *how, const oj_statistics *s,
                                                      const oj_projection *projection, double n) {
    oj_ball count = oj_const(how, n), plain = oj_exact(0), along = oj_unspecified();
    if (s->centered)
        plain = oj_staged_mean(how, &projection->plain, oj_sum_total(how, &projection->plain), count, 1);
    if (isfinite(s->variance.v))
        along = oj_staged_mean(how, &projection->along, oj_total_along(how, projection), count, 3);
    if (s->centered && !s->fixed)
        plain = oj_with_stored_terms(how, plain, &projection->plain, along, count.v, s->equal);
    return (oj_gradient_means){plain, along};
}

/* With h = grad.y weight: grad.x = rstd (h - mean(h) - z mean(h z)). Kernels multiply it out, to
 * g (weight rstd) + x slope + offset. */
OJ_INLINE_RULE oj_ball oj_input_gradient(const oj_rounding *how, const oj_statistics *s,
                                         const oj_gradient_means *means, oj_ball x, oj_ball g,
                                         oj_parameter weight) {
    oj_ball h = oj_weighted_gradient(how, g, weight);
    double rstd = oj_reach(s->rstd), lost = 0;
    double parts = (oj_reach(weight.at) + oj_reach(h) + oj_reach(means->plain)) * rstd;
    if (!s->fixed) {
        oj_ball z = oj_standardized(how, x, s->mean, s->rstd);
        parts += oj_reach(means->along) * rstd * rstd * oj_leverage(x, s->mean);
        lost = how->tiny * oj_leverage(x, s->mean) * OJ_SUBNORMAL_SLOPE_U * how->u;
        h = oj_sub(how, oj_half_stage(how, h), oj_stage(how, oj_mul(how, z, means->along)));
        if (s->centered) h = oj_sub(how, oj_half_stage(how, h), means->plain);
    }
    h = oj_folded(how, oj_mul(how, h, s->rstd), s->rstd, weight.at, oj_reach(g));
    return oj_regrouped(how, oj_widen(h, lost), parts);
}

#endif
