/* The softmax of one line of logits, which softmax, log_softmax and cross_entropy are made of. A line is
 * walked for its largest logit, for the sum of its powers, and if it is inexact, for its errors. */
#ifndef OJ_REFERENCE_SOFTMAX_RULES_H
#define OJ_REFERENCE_SOFTMAX_RULES_H

#include "reference/deviation.h"
#include "reference/logit_errors.h"

/* Many kernels fold the maximum into one constant, as x - (m + log(sum)) and exp2(c x - c m) do, which
 * costs a rounding of m. That is allowed for up to this size of m. Far beyond it the fold swallows the
 * logarithm, and a formula that gives log_softmax([1e10, 1e10]) = 0 is not the stable one. */
enum { OJ_FOLDED_MAXIMUM = 4096 };

/* A one-pass kernel multiplies its sum by an exponential at each new maximum: this many u each time. */
enum { OJ_RESCALING_U = 7 };

/* It starts as {0}. A NaN is the largest. */
typedef struct oj_logit_range {
    double largest, widest;
    bool has_any;
} oj_logit_range;

OJ_INLINE_RULE void oj_add_to_range(oj_logit_range *range, oj_ball x) {
    if (!range->has_any || x.v > range->largest || isnan(x.v)) range->largest = x.v;
    range->widest = oj_most(range->widest, x.r);
    range->has_any = true;
}

OJ_INLINE_RULE bool oj_has_softmax(const oj_logit_range *range) {
    return range->has_any && isfinite(range->largest) && isfinite(range->widest);
}

/* Each result of a line that has none. */
OJ_INLINE_RULE oj_ball oj_no_softmax(const oj_logit_range *range) {
    return isfinite(range->widest) ? oj_exact(NAN) : oj_unspecified();
}

/* A logit's value less the largest. Its errors come in later. */
OJ_INLINE_RULE oj_ball oj_shifted_logit(const oj_rounding *how, double largest, double x) {
    oj_ball maximum = oj_around(largest, how->u * oj_least(fabs(largest), OJ_FOLDED_MAXIMUM));
    return oj_sub(how, oj_operand(how, x), maximum);
}

/* It is a stage, before it is summed or after. x - m overflows only downward. */
OJ_INLINE_RULE oj_ball oj_power_of_logit(const oj_rounding *how, oj_ball shifted) {
    return oj_is_unspecified(shifted) ? oj_exact(0) : oj_stage(how, oj_exp(how, shifted));
}

/* It starts as {0}. */
typedef struct oj_power_tally {
    oj_sum sum;
    double record, rescaled; /* the largest power so far, and the sums before each new one */
} oj_power_tally;

OJ_INLINE_RULE void oj_add_power(const oj_rounding *how, oj_power_tally *tally, oj_ball power) {
    if (power.v > tally->record) {
        tally->record = power.v;
        tally->rescaled += tally->sum.value;
    }
    oj_sum_add(how, &tally->sum, power);
}

/* The sum is a stage where it fits: many classes in f16 are no excuse to overflow. */
OJ_INLINE_RULE oj_ball oj_total_of_powers(const oj_rounding *how, const oj_power_tally *tally) {
    oj_ball total = oj_widen(oj_sum_total(how, &tally->sum), OJ_RESCALING_U * how->u * tally->rescaled);
    oj_ball stored = oj_stage(how, total);
    return oj_is_unspecified(stored) ? total : stored;
}

/* What the walks find. */
typedef struct oj_line_of_logits {
    oj_logit_range range;
    double sum;
    oj_ball scale;          /* the sum's reciprocal, or its logarithm */
    oj_logit_errors errors; /* where the range is wide */
} oj_line_of_logits;

OJ_INLINE_RULE void oj_scale_line(const oj_rounding *how, bool logarithmic, const oj_power_tally *tally,
                                  oj_line_of_logits *line) {
    const oj_ball sum = oj_total_of_powers(how, tally);
    line->sum = sum.v;
    line->scale = logarithmic ? oj_stage(how, oj_log(how, sum)) : oj_div(how, oj_exact(1), sum);
    line->errors.log_sum = line->range.largest + (logarithmic ? line->scale.v : log(sum.v));
}

OJ_INLINE_RULE double oj_probability_in(const oj_line_of_logits *line, bool logarithmic, double power) {
    return logarithmic ? power / line->sum : power * line->scale.v;
}

/* `y`, with the errors of the logits. No probability leaves [0, 1] by more than its roundings. */
OJ_INLINE_RULE oj_ball oj_with_logit_errors(const oj_line_of_logits *line, bool logarithmic, oj_ball y,
                                            oj_ball x, double power) {
    const double p = oj_probability_in(line, logarithmic, power);
    if (logarithmic) return oj_disturbed(y, oj_log_probability_errors(&line->errors, x, p));
    return oj_within(oj_disturbed(y, oj_probability_errors(&line->errors, x, p, true)), 0, 1, y.r);
}

/* Without them, from the shifted logit for a logarithm, and else from its power. */
OJ_INLINE_RULE oj_ball oj_scaled_logit(const oj_rounding *how, const oj_line_of_logits *line,
                                       bool logarithmic, oj_ball a) {
    return logarithmic ? oj_sub(how, a, line->scale) : oj_mul(how, a, line->scale);
}

/* ---- Both gradients are t - p sum(t), where p is the probability, and t is g y for softmax and g for
 * log_softmax. This form rounds no less than y (g - sum(g y)), so it covers that too, unless the difference
 * overflows. y was stored. ---- */

OJ_INLINE_RULE oj_ball oj_softmax_term(const oj_rounding *how, bool logarithmic, oj_ball g, oj_ball y) {
    return logarithmic ? g : oj_stage(how, oj_mul(how, g, y));
}

OJ_INLINE_RULE oj_ball oj_total_of_softmax_terms(const oj_rounding *how, const oj_logit_range *range,
                                                 const oj_sum *sum) {
    return oj_has_softmax(range) ? oj_shared_sum(sum, oj_half_stage(how, oj_sum_total(how, sum)))
                                 : oj_unspecified();
}

OJ_INLINE_RULE oj_ball oj_softmax_gradient(const oj_rounding *how, bool logarithmic, oj_ball g, oj_ball t,
                                           oj_ball p, oj_ball total) {
    return oj_regrouped(how, oj_sub(how, t, oj_half_stage(how, oj_mul(how, p, total))),
                        logarithmic ? 0 : oj_reach(g) + oj_reach(total));
}

#endif
