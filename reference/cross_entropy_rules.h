/* The loss is (1 - s) times the target's term plus s / C times the sum of all classes' terms. Frameworks
 * build it from log_softmax and the likelihood loss, so each of those pieces is a stage. l stands for the
 * log_softmax. */
#ifndef OJ_REFERENCE_CROSS_ENTROPY_RULES_H
#define OJ_REFERENCE_CROSS_ENTROPY_RULES_H

#include "ops/cross_entropy.h"
#include "reference/softmax_rules.h"

typedef struct oj_loss {
    oj_rounding how;
    oj_balls target, weight, upstream;
    bool has_weight;
    int64_t reduction, ignored, classes;
    double smoothing;
} oj_loss;

static inline oj_loss oj_loss_of(const oj_ref *ref) {
    const oj_problem *p = ref->p;
    oj_loss loss = {*ref->how, ref->in[OJ_LOSS_TARGET], ref->in[OJ_LOSS_WEIGHT]};
    if (oj_wants(ref, OJ_GRAD(OJ_LOSS_X))) loss.upstream = ref->upstream[0];
    loss.has_weight = p->in[OJ_LOSS_WEIGHT].present;
    loss.reduction = oj_int(p, OJ_LOSS_REDUCTION);
    loss.ignored = oj_int(p, OJ_LOSS_IGNORE_INDEX);
    loss.classes = oj_loss_lines(p).length;
    loss.smoothing = oj_float(p, OJ_LOSS_SMOOTHING);
    return loss;
}

OJ_INLINE_RULE bool oj_label_is_in_doubt(const oj_loss *loss, int64_t position) {
    return !oj_is_certain(oj_read(&loss->target, position));
}

/* The target, or -1 at an ignored position. */
OJ_INLINE_RULE int64_t oj_label_at(const oj_loss *loss, int64_t position) {
    int64_t target = oj_index_at(&loss->target, position);
    return target == loss->ignored ? -1 : target;
}

OJ_INLINE_RULE oj_ball oj_picked_share(const oj_loss *loss) {
    return oj_sub(&loss->how, oj_exact(1), oj_const(&loss->how, loss->smoothing));
}

OJ_INLINE_RULE oj_ball oj_spread_share(const oj_loss *loss) {
    const oj_rounding *how = &loss->how;
    return oj_div(how, oj_const(how, loss->smoothing), oj_const(how, (double)loss->classes));
}

OJ_INLINE_RULE oj_ball oj_times_class_weight(const oj_loss *loss, int64_t label, oj_ball a) {
    const oj_rounding *how = &loss->how;
    return loss->has_weight ? oj_stage(how, oj_mul(how, oj_get(how, &loss->weight, label), a)) : a;
}

/* ---- What the mean divides by. An ignored position has no term. ---- */

OJ_INLINE_RULE oj_ball oj_divisor_term(const oj_loss *loss, int64_t position) {
    const int64_t label = oj_label_at(loss, position);
    if (oj_label_is_in_doubt(loss, position)) return oj_unspecified();
    return label >= 0 && loss->has_weight ? oj_get(&loss->how, &loss->weight, label) : oj_exact(label >= 0);
}

OJ_INLINE_RULE oj_ball oj_divisor_from(const oj_rounding *how, const oj_sum *sum) {
    return oj_definite_stage(how, oj_sum_total(how, sum));
}

/* ---- The loss ---- */

typedef struct oj_loss_terms {
    oj_ball picked, spread; /* -weight[t] l[t], and -sum(weight l) */
} oj_loss_terms;

OJ_INLINE_RULE oj_ball oj_class_term(const oj_loss *loss, int64_t label, oj_ball l) {
    return oj_times_class_weight(loss, label, oj_stage(&loss->how, l));
}

/* Whether a position's terms depend on its logits. If not, this sets them. */
OJ_INLINE_RULE bool oj_needs_logits(const oj_loss *loss, int64_t position, oj_loss_terms *terms) {
    const bool in_doubt = oj_label_is_in_doubt(loss, position);
    terms->picked = terms->spread = in_doubt ? oj_unspecified() : oj_exact(0);
    return !in_doubt && oj_label_at(loss, position) >= 0;
}

/* `all` has the terms of all classes, under smoothing. */
OJ_INLINE_RULE oj_loss_terms oj_terms_of_position(const oj_loss *loss, int64_t label, oj_ball l,
                                                  const oj_sum *all) {
    return (oj_loss_terms){oj_neg(oj_class_term(loss, label, l)),
                           oj_neg(oj_stage(&loss->how, oj_sum_total(&loss->how, all)))};
}

/* Under smoothing a kernel may take the term's share first, and so not overflow. */
OJ_INLINE_RULE oj_ball oj_mean_term(const oj_loss *loss, oj_ball sum, oj_ball divisor) {
    const oj_ball mean = oj_div(&loss->how, oj_stage(&loss->how, sum), divisor);
    const bool overflows = isinf(mean.v) && isfinite(sum.v) && divisor.v != 0;
    return overflows && loss->smoothing > 0 ? oj_unspecified() : mean;
}

/* The positions' roundings average out, and the few that follow can then be taken at their worst. */
OJ_INLINE_RULE oj_loss_terms oj_reduced_terms(const oj_loss *loss, const oj_sum *picked, const oj_sum *spread,
                                              oj_ball divisor) {
    const oj_rounding *how = &loss->how;
    oj_loss_terms sums = {oj_tightened(how, oj_sum_total(how, picked), 1),
                          oj_tightened(how, oj_sum_total(how, spread), 1)};
    if (loss->reduction == OJ_LOSS_SUM) return sums;
    /* Term by term this is 0 / 0 plus an infinity, and as a whole just the infinity. */
    if (divisor.v == 0 && sums.spread.v != 0) divisor = oj_unspecified();
    return (oj_loss_terms){oj_mean_term(loss, sums.picked, divisor),
                           oj_mean_term(loss, sums.spread, divisor)};
}

/* Without a position there may be no class to divide by. */
OJ_INLINE_RULE oj_ball oj_loss_from(const oj_loss *loss, oj_loss_terms t) {
    const oj_rounding *how = &loss->how;
    if (!(loss->smoothing > 0) || loss->classes == 0) return t.picked;
    if (isinf(t.picked.v) && loss->smoothing == 1) return oj_unspecified();
    return oj_add(how, oj_stage(how, oj_mul(how, oj_picked_share(loss), oj_stage(how, t.picked))),
                  oj_stage(how, oj_mul(how, oj_spread_share(loss), oj_stage(how, t.spread))));
}

/* ---- grad.x = exp(l) sum(a) - a, where a is the gradient of -l ---- */

/* The gradient of a position's loss, times a term's share of it. */
OJ_INLINE_RULE oj_ball oj_upstream_share(const oj_loss *loss, int64_t position, oj_ball share,
                                         oj_ball divisor) {
    const oj_rounding *how = &loss->how;
    oj_ball g = oj_get(how, &loss->upstream, loss->reduction == OJ_LOSS_NONE ? position : 0);
    oj_ball part = loss->smoothing > 0 ? oj_stage(how, oj_mul(how, g, share)) : g;
    if (loss->reduction != OJ_LOSS_MEAN) return oj_shared(part, 1);
    if (divisor.v == 0) divisor = oj_unspecified();
    return oj_shared(
        oj_regrouped(how, oj_stage(how, oj_div(how, part, divisor)), oj_reach(oj_div(how, g, divisor))), 1);
}

typedef struct oj_position_gradient {
    int64_t label;
    oj_ball at_label, spread; /* a there, and elsewhere before its weight */
    oj_ball total;            /* under smoothing, the walk must set it by oj_total_of_classes */
} oj_position_gradient;

OJ_INLINE_RULE oj_position_gradient oj_gradient_of_position(const oj_loss *loss, int64_t position,
                                                            oj_ball divisor) {
    const oj_rounding *how = &loss->how;
    oj_position_gradient a = {oj_label_is_in_doubt(loss, position) ? -1 : oj_label_at(loss, position)};
    if (a.label < 0) return a;
    a.total = a.at_label = oj_times_class_weight(
        loss, a.label, oj_upstream_share(loss, position, oj_picked_share(loss), divisor));
    if (!(loss->smoothing > 0)) return a;
    a.spread = oj_upstream_share(loss, position, oj_spread_share(loss), divisor);
    /* An infinity times the weights' sum is not the sum of its products, where one is 0 or negative. */
    if (isinf(a.spread.v) && loss->has_weight) a.spread = oj_unspecified();
    a.at_label = oj_stage(how, oj_add(how, oj_times_class_weight(loss, a.label, a.spread), a.at_label));
    return a;
}

OJ_INLINE_RULE oj_ball oj_gradient_of_class(const oj_loss *loss, const oj_position_gradient *a, int64_t c) {
    if (c == a->label) return a->at_label;
    return a->label >= 0 && loss->smoothing > 0 ? oj_times_class_weight(loss, c, a->spread) : oj_exact(0);
}

/* Kernels add up the weights once, and multiply afterwards. */
OJ_INLINE_RULE double oj_reach_of_weight(const oj_loss *loss, int64_t c) {
    return oj_reach(oj_times_class_weight(loss, c, oj_exact(1)));
}

OJ_INLINE_RULE oj_ball oj_total_of_classes(const oj_rounding *how, const oj_sum *sum, double weights) {
    return oj_regrouped(how, oj_sum_total(how, sum), weights);
}

OJ_INLINE_RULE bool oj_has_gradient(const oj_loss *loss, int64_t position, const oj_logit_range *range) {
    return oj_has_softmax(range) && !oj_label_is_in_doubt(loss, position);
}

/* `p` is exp(l). */
OJ_INLINE_RULE oj_ball oj_logit_gradient(const oj_rounding *how, oj_ball p, oj_ball total, oj_ball a) {
    return oj_sub(how, oj_mul(how, p, total), a);
}

#endif
