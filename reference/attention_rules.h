/* The rules of attention, for a score, a query or an element. With the weights P = softmax(scale q k' + mask)
 * and the upstream gradient g:
 *
 *     y = P v        dP = g v'        dS = P (dP - sum(P dP))
 *     grad q = scale dS k        grad k = scale dS' q        grad v = P' g        grad mask = dS
 *
 * With a soft cap, the dS in the gradients of q and k is multiplied by the cap's slope.
 *
 * A weight is exactly 0, with no radius, just where its key is hidden. */
#ifndef OJ_REFERENCE_ATTENTION_RULES_H
#define OJ_REFERENCE_ATTENTION_RULES_H

#include "ops/attention.h"
#include "reference/deviation.h"
#include "reference/logit_errors.h"
#include "reference/product_sum.h"

enum { Q = OJ_ATTENTION_Q, K = OJ_ATTENTION_K, V = OJ_ATTENTION_V, MASK = OJ_ATTENTION_MASK };

/* Where the scale and all operands are tame, nothing nears overflow, so keys outside the band change nothing.
 * Backward multiplies up to three tensors and the scale, and sums twice. */
OJ_INLINE_RULE bool oj_is_tame_ball(oj_ball a) {
    return fabs(a.v) + a.r <= 0x1p24;
}

/* If the operands are tame. */
OJ_INLINE_RULE bool oj_may_skip_keys(const oj_attention *at) {
    bool has_band = at->band.lowest > 1 - at->queries || at->band.highest < at->keys - 1;
    return has_band && !at->shapes[MASK].present && oj_is_tame_ball(oj_exact(at->scale));
}

OJ_INLINE_RULE bool oj_is_hidden(oj_ball weight) {
    return fabs(weight.v) + weight.r == 0;
}

/* As a factor of a row. */
OJ_INLINE_RULE oj_ball oj_unless_hidden(oj_ball weight) {
    return oj_is_hidden(weight) ? oj_absent() : weight;
}

/* A kernel may multiply each factor by the rounded root of the scale, which is 3 more roundings.
 * Or it may scale the other factors, of which `largest` is the largest, or the sum of all `terms`.
 * With a scale of 0, BLAS does not read the factors. */
OJ_INLINE_RULE oj_ball oj_with_scale(const oj_rounding *how, oj_ball scale, oj_ball factor, double largest,
                                     double terms) {
    if (!how->in_range) {
        if (fabs(scale.v) < 1) factor = oj_regrouped(how, factor, oj_reach(factor) * largest * terms);
        if (fabs(scale.v) > 1) factor = oj_regrouped(how, factor, fabs(scale.v) * largest);
        if (scale.v == 0 && scale.r == 0) return oj_is_finite(factor) ? oj_exact(0) : oj_unspecified();
    }
    oj_ball product = oj_mul(how, factor, scale);
    return oj_widen(product, 3 * how->u * fabs(product.v));
}

/* A half-precision kernel may scale q, k or both before their product, and round them. It may fold log2(e)
 * in, so this is a rounding even for a scale of 1. */
OJ_INLINE_RULE oj_ball oj_prescaled(const oj_rounding *how, oj_ball factor, double by) {
    if (!oj_rounds_to_half(how) || !oj_is_finite(factor)) return factor;
    return oj_disturbed(factor, oj_times(oj_half_stage(how, oj_exact(factor.v * by)), 1 / by));
}

/* A fused kernel stores a weight before it is normalized, and a score's gradient before or after it
 * is scaled. So the rounding is known only relative to the value, not by its binade. */
OJ_INLINE_RULE oj_ball oj_staged(const oj_rounding *how, oj_ball a) {
    return oj_rounds_to_half(how) ? oj_stored_scaled(how, a) : a;
}

/* ---- The scores ---- */

/* An element of q as a factor of k, with the roundings of both. */
OJ_INLINE_RULE oj_ball oj_query_factor(const oj_rounding *how, oj_ball scale, oj_ball q, double largest_k,
                                       int64_t depth) {
    oj_ball factor = oj_with_scale(how, scale, q, largest_k, (double)depth);
    return oj_unless_hidden(oj_prescaled(how, oj_prescaled(how, factor, M_LOG2E), M_SQRT2 * M_LOG2E));
}

/* The capped score is the cap times this. */
OJ_INLINE_RULE oj_ball oj_cap_tanh(const oj_rounding *how, oj_ball score, oj_ball cap) {
    return oj_tanh(how, oj_div(how, score, cap));
}

/* A hidden score can be replaced by -inf, or have -inf added. The band hides after the mask, since a kernel
 * need not read the mask outside it. */
OJ_INLINE_RULE oj_ball oj_hidden_score(oj_ball score) {
    return oj_is_finite(score) || score.v == -INFINITY ? oj_exact(-INFINITY) : oj_unspecified();
}

OJ_INLINE_RULE oj_ball oj_masked_score(const oj_rounding *how, oj_ball score, oj_dtype dtype, oj_ball entry) {
    if (dtype != OJ_BOOL) return entry.v == -INFINITY ? oj_hidden_score(score) : oj_add(how, score, entry);
    return entry.r > 0 ? oj_unspecified() : entry.v == 0 ? oj_hidden_score(score) : score;
}

/* ---- The weights ---- */

typedef struct oj_score_range {
    double top;
    int unspecified, poisoned;
} oj_score_range;

OJ_INLINE_RULE oj_score_range oj_range_of_score(oj_ball score) {
    return (oj_score_range){isnan(score.v) ? -INFINITY : score.v, oj_is_unspecified(score),
                            !(score.v < INFINITY)};
}

OJ_INLINE_RULE oj_score_range oj_range_of_both(oj_score_range a, oj_score_range b) {
    return (oj_score_range){oj_most(b.top, a.top), a.unspecified | b.unspecified, a.poisoned | b.poisoned};
}

/* Without one, all of a query's weights are oj_lost_weight, and its scores count as hidden. */
OJ_INLINE_RULE bool oj_has_softmax(oj_score_range range) {
    return !range.unspecified && !range.poisoned && range.top > -INFINITY;
}

OJ_INLINE_RULE oj_ball oj_lost_weight(oj_score_range range) {
    return range.unspecified ? oj_unspecified() : oj_exact(range.poisoned ? NAN : 0);
}

/* A score of +inf gives +inf or NaN, by how the largest is taken out. */
OJ_INLINE_RULE oj_ball oj_lost_lse(oj_score_range range) {
    if (range.unspecified || range.top == INFINITY) return oj_unspecified();
    return oj_exact(range.poisoned ? NAN : -INFINITY);
}

/* Any shift cancels, so `top` has no radius. Not oj_sub: a difference that overflows gives 0. */
OJ_INLINE_RULE oj_ball oj_lowered_score(const oj_rounding *how, oj_ball score, double top) {
    return oj_tightened(how, oj_shifted(score, -top), 1);
}

/* The weight of a lowered score, before it is normalized. The score's own errors are not in it. */
OJ_INLINE_RULE oj_ball oj_raw_weight(const oj_rounding *how, double score) {
    return oj_exp(how, oj_widen(oj_exact(score), how->u * fabs(score)));
}

OJ_INLINE_RULE oj_ball oj_normalized_weight(const oj_rounding *how, oj_ball raw, oj_ball reciprocal) {
    return oj_is_hidden(raw) ? raw : oj_mul(how, raw, reciprocal);
}

/* The products of a query with itself and with the one half the length away, and of that with itself. */
typedef struct oj_query_pair {
    double own, both, other;
} oj_query_pair;

/* Over the elements from `first` on, `step` apart. `start` is where the matrix lies in q. */
OJ_INLINE_RULE oj_query_pair oj_pair_query(const oj_rounding *how, const oj_balls *q, int64_t start,
                                           int64_t queries, int64_t depth, int64_t query, int first,
                                           int step) {
    oj_query_pair pair = {0};
    if (!oj_rounds_to_half(how) || queries < 2) return pair;
    const int64_t own = start + query * depth, other = start + (query + queries / 2) % queries * depth;
    for (int64_t e = first; e < depth; e += step) {
        const double a = oj_value_at(q, own + e), b = oj_value_at(q, other + e);
        pair = (oj_query_pair){pair.own + a * a, pair.both + a * b, pair.other + b * b};
    }
    return pair;
}

/* Their cosine, whose mean over the queries is the share of a key's error that they all have. */
OJ_INLINE_RULE double oj_likeness_of(oj_query_pair pair) {
    const double cosine = pair.both / sqrt(pair.own * pair.other);
    return isfinite(cosine) ? cosine : 0;
}

/* In a trained model the queries are alike, and all favour one key. That key's rounding is then one draw that
 * moves every row, and the run's may be 0 by luck. So the run lowers a score by 3 of the deviations that it
 * has from its key, times the queries' likeness and the `share` of the squared weights that the key has. That
 * raises the other weights, as oj_with_gain does, so the two do not cancel. */
OJ_INLINE_RULE double oj_error_of_heavy_key(oj_ball score, double share, double likeness) {
    const double error = -3 * likeness * share * sqrt(score.s2 / 2);
    return fabs(error) < INFINITY ? error : 0;
}

/* What a weight's square is multiplied by to give that share. */
OJ_INLINE_RULE double oj_heaviness_of(const oj_sum *raw) {
    return raw->value * raw->value / raw->squares;
}

/* What a query's weights have in common. */
typedef struct oj_query_softmax {
    oj_logit_errors errors; /* of the lowered scores */
    double exponent_error;  /* relative, of a weight that is found again from lse */
    oj_ball lse;
    double gain; /* see oj_gain_of_even_weights */
} oj_query_softmax;

/* Raw weights that lie within a step of the largest all round up to 1, and their sum is too large by their
 * mean distance from it. Farther apart they round either way. The gain takes the sign with which the run
 * rounds the even weight of `keys` keys, so that the two do not cancel. */
OJ_INLINE_RULE double oj_gain_of_even_weights(const oj_rounding *how, const oj_sum *raw, int64_t keys) {
    if (!oj_rounds_to_half(how)) return 0;
    const double distance = 1 - raw->value / (double)raw->terms.count, half = oj_half_ulp(how->storage, 0.5);
    return copysign(distance > half ? half * half / distance : distance,
                    oj_run_error(how->storage, oj_exact(1 / (double)keys)));
}

/* `total` is that of the `raw` weights. */
OJ_INLINE_RULE oj_query_softmax oj_query_softmax_of(const oj_rounding *how, double top, const oj_sum *raw,
                                                    oj_ball total, oj_logit_errors errors, int64_t keys) {
    double reach = fabs(top) + log(fmax(total.v, 1));
    /* A kernel may work in base 2, and convert at the end. It may sum the weights as it stored them. */
    oj_ball lse =
        oj_widen(oj_add(how, oj_exact(top), oj_log(how, oj_half_stage(how, total))), 4 * how->u * reach);
    /* All scores have the errors of one q. */
    oj_ball shift = {0, errors.shift.r, errors.deviation * errors.deviation, errors.shift.e};
    return (oj_query_softmax){errors, expm1(fmin(8 * how->u * reach, 1)), oj_disturbed(lse, shift),
                              oj_gain_of_even_weights(how, raw, keys)};
}

/* y is a mean of the rows of v. So a score's error draws it toward that key's row, and never beyond, but for
 * this share of the rows. */
OJ_INLINE_RULE double oj_rounding_of_mean(const oj_rounding *how, int64_t keys) {
    return 16 * how->u * sqrt((double)keys) + (oj_rounds_to_half(how) ? oj_ulp(how->storage, 1) : 0);
}

/* The errors by which a lowered score pulls, or oj_absent. */
OJ_INLINE_RULE oj_ball oj_pull_of_score(const oj_query_softmax *softmax, oj_ball score, double weight) {
    const oj_ball errors = oj_own_errors(&softmax->errors, score, weight);
    return score.v > -INFINITY ? errors : oj_absent();
}

/* ---- Backward ---- */

/* Backward may find a weight again as exp(score - saved log(sum(exp(scores)))). That costs a logarithm and
 * two roundings in the exponent, and the score need not have the errors that it had. The sum may be that of
 * the weights as they were stored. */
OJ_INLINE_RULE oj_ball oj_recomputed_weight(const oj_rounding *how, const oj_query_softmax *softmax,
                                            oj_ball score, oj_ball weight) {
    const oj_ball errors = oj_probability_errors(&softmax->errors, score, weight.v, false);
    if (!oj_is_finite(weight)) return oj_unspecified();
    weight = oj_rarely_staged(how, oj_widen(weight, weight.v * softmax->exponent_error));
    return oj_disturbed(oj_staged(how, oj_disturbed(weight, errors)),
                        (oj_ball){.e = weight.v * softmax->gain});
}

/* sum(P dP) equals sum(g y), and fused kernels take the second, from the saved y. This is a term of it. */
OJ_INLINE_RULE oj_ball oj_term_by_result(const oj_rounding *how, oj_ball upstream, oj_ball y) {
    return oj_mul(how, upstream, oj_stored(how, y));
}

/* The elements of y share the weights' errors, which only the first form adds up rightly. */
OJ_INLINE_RULE oj_ball oj_mean_weight_grad(oj_ball by_weights, oj_ball by_results) {
    if (!oj_is_finite(by_weights) || !oj_is_finite(by_results)) return oj_unspecified();
    return (oj_ball){by_weights.v, fmax(by_weights.r, by_results.r), by_weights.s2 + by_results.s2,
                     by_results.e};
}

/* dS. `weight_grad` is dP as a half stage. */
OJ_INLINE_RULE oj_ball oj_score_grad(const oj_rounding *how, oj_ball weight, oj_ball weight_grad,
                                     oj_ball mean) {
    return oj_staged(how, oj_mul(how, weight, oj_sub(how, weight_grad, mean)));
}

OJ_INLINE_RULE oj_ball oj_through_cap(const oj_rounding *how, oj_ball grad, oj_ball cap_tanh) {
    if (!oj_is_finite(cap_tanh)) return oj_unspecified();
    return oj_staged(how, oj_mul(how, grad, oj_sub(how, oj_exact(1), oj_mul(how, cap_tanh, cap_tanh))));
}

/* dS as a factor of k or q, which may be the prescaled copy. `largest` is of both. */
OJ_INLINE_RULE oj_ball oj_grad_factor(const oj_rounding *how, oj_ball scale, oj_ball grad, double largest,
                                      double terms) {
    oj_ball factor = oj_prescaled(how, oj_with_scale(how, scale, grad, largest, terms), M_LOG2E);
    return oj_is_hidden(grad) ? oj_absent() : oj_unless_hidden(factor);
}

/* A query's dS all have the one error of sum(P dP), which so moves its gradient along P k. `mixed` is an
 * element of that. */
OJ_INLINE_RULE double oj_variance_of_mean(double variance, double scale, double mixed) {
    return variance * (scale * mixed) * (scale * mixed);
}

/* A key that is scaled and rounded has one error for all queries. As far as they point one way, it changes
 * all of the key's weights by one factor, and so its rows of the gradients. Likewise all weights of a query
 * have the error of its log-sum-exp. These are the deviations of the two relative errors. */
typedef struct oj_key_gain {
    double own, common; /* the second is the same in all rows */
} oj_key_gain;

/* That way is the mean of the queries, each turned by this sign: the queries that attend to one key are
 * alike, though others point the opposite way. `along` is a query's product with the sum of all and the
 * first. */
OJ_INLINE_RULE double oj_turn_of_query(double along) {
    return along < 0 ? -1 : 1;
}

/* Of a key's products with the scaled mean. It starts as {0}. */
typedef struct oj_key_tally {
    double value, squares, variance;
    oj_rhythm elements;
} oj_key_tally;

OJ_INLINE_RULE void oj_add_to_key(const oj_rounding *how, oj_key_tally *tally, double element, double mean) {
    const double term = element * mean;
    tally->value += term;
    tally->squares += term * term;
    tally->variance += oj_prescaled(how, oj_exact(term), M_LOG2E).s2;
    oj_rhythm_add(&tally->elements, oj_exact(element));
}

/* Equal elements have one error, which adds up as their terms do. */
OJ_INLINE_RULE double oj_own_gain(const oj_key_tally *tally) {
    const double more = oj_most(tally->value * tally->value / tally->squares - 1, 0);
    return sqrt(tally->variance * (1 + oj_regularity_of(&tally->elements).equal * more));
}

/* `shifts` is the sum of the variances of the queries' log-sum-exps, half of which is the keys'. `aligned` is
 * the square of the queries' mean, and `squares` the sum of theirs. */
OJ_INLINE_RULE double oj_common_gain(double shifts, double aligned, double squares) {
    return sqrt(shifts / 2 * aligned / squares);
}

OJ_INLINE_RULE oj_key_gain oj_larger_gain(oj_key_gain a, oj_key_gain b) {
    return (oj_key_gain){fmax(a.own, b.own), fmax(a.common, b.common)};
}

/* The run takes a row's own error at one deviation, up and down by turns, and the common one at 2. Queries
 * that differ change a key's weights by different factors, so an element in which they cancel keeps an error
 * by the `size` of its row, the root mean square. */
OJ_INLINE_RULE oj_ball oj_with_gain(oj_ball total, oj_key_gain gain, int64_t row, double size) {
    double apart = fmin(oj_most(size, fabs(total.v)) * gain.own, total.r);
    double own = fmin(fabs(total.v) * gain.own, total.r);
    double common = fmin(fabs(total.v) * gain.common, total.r / 2);
    double away_from_zero = 2 * common + (row % 2 ? own : -own);
    return oj_disturbed(
        total, (oj_ball){0, 0, apart * apart + common * common, away_from_zero * copysign(1, total.v)});
}

#endif
