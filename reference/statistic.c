/* A slice is an element of y, with the group of elements of x that go into it. */
#include "ops/statistic.h"
#include "reference/group.h"
#include "reference/statistic_rules.h"

enum { GRAD_X = OJ_GRAD(OJ_REDUCE_X) };

static oj_ball next_of(const oj_ref *ref, oj_group *g) {
    return oj_get(ref->how, g->x, oj_next_member(g));
}

static oj_ball upstream_of(const oj_ref *ref, const oj_group *g) {
    return oj_get(ref->how, ref->upstream, g->slice);
}

/* ---- var ---- */

static oj_ball mean_of(const oj_ref *ref, oj_group *g) {
    oj_mean_tally tally = {0};
    for (int64_t k = 0; k < g->at.count; k++) oj_add_to_mean(ref->how, &tally, next_of(ref, g));
    return oj_mean_for_variance(ref->how, &tally, g->at.count);
}

OJ_FOR_GROUP(var_forward, ref, g) {
    const oj_ball mean = mean_of(ref, g);
    oj_variance_tally tally = {0};
    for (int64_t k = 0; k < g->at.count; k++) oj_add_deviation(ref->how, &tally, next_of(ref, g), mean.v);
    oj_put(ref, 0, g->slice,
           oj_variance_from(ref->how, mean, &tally, g->at.count, oj_degrees_of_freedom(ref->p)));
}

OJ_FOR_GROUP(var_backward, ref, g) {
    const oj_rounding *how = ref->how;
    const oj_slope slope =
        oj_slope_of_variance(how, mean_of(ref, g), upstream_of(ref, g), oj_degrees_of_freedom(ref->p));
    for (int64_t k = 0; k < g->at.count; k++) {
        int64_t i = oj_next_member(g);
        oj_put(ref, GRAD_X, i, oj_gradient_of_variance(how, &slope, oj_get(how, g->x, i)));
    }
}

/* ---- logsumexp ---- */

static oj_ball logsumexp_of(const oj_ref *ref, oj_group *g) {
    const oj_rounding *how = ref->how;
    oj_peak peak = {false};
    for (int64_t k = 0; k < g->at.count; k++) oj_peak_add(&peak, oj_read(g->x, oj_next_member(g)));
    if (peak.count == 0) return oj_exact(-INFINITY);
    oj_power_tally tally = {0};
    for (int64_t k = 0; k < g->at.count; k++)
        oj_add_power(how, &tally, oj_term_of_logsumexp(how, next_of(ref, g), peak.top.v));
    return oj_logsumexp_from(how, oj_peak_value(&peak), &tally);
}

OJ_FOR_GROUP(logsumexp_forward, ref, g) {
    oj_put(ref, 0, g->slice, logsumexp_of(ref, g));
}

static double logsumexp_at(const oj_ref *ref, int64_t slice) {
    oj_group g = oj_group_at(ref, slice);
    return logsumexp_of(ref, &g).v;
}

static const void *find_common_share(oj_ref *ref) {
    const double common = oj_common_share(ref, oj_group_count(ref->p), logsumexp_at);
    return oj_duplicate(ref->scratch, &common, sizeof common);
}

OJ_FOR_GROUP(logsumexp_backward, ref, g) {
    const oj_rounding *how = ref->how;
    const oj_slope slope =
        oj_slope_of_logsumexp(how, logsumexp_of(ref, g), upstream_of(ref, g), *(const double *)ref->shared);
    for (int64_t k = 0; k < g->at.count; k++) {
        int64_t i = oj_next_member(g);
        oj_put(ref, GRAD_X, i, oj_gradient_of_logsumexp(how, &slope, oj_get(how, g->x, i)));
    }
}

/* ---- vector_norm ---- */

static oj_peak largest_size(const oj_ref *ref, oj_group *g) {
    oj_peak peak = {oj_float(ref->p, OJ_NORM_ORD) < 0};
    for (int64_t k = 0; k < g->at.count; k++) oj_peak_add(&peak, oj_abs(next_of(ref, g)));
    return peak;
}

static oj_ball norm_of(const oj_ref *ref, oj_group *g) {
    const double ord = oj_float(ref->p, OJ_NORM_ORD);
    if (isinf(ord)) {
        const oj_peak peak = largest_size(ref, g);
        return oj_peak_value(&peak);
    }
    oj_sum sum = {0};
    for (int64_t k = 0; k < g->at.count; k++)
        oj_sum_add(ref->how, &sum, oj_norm_term(ref->how, next_of(ref, g), ord));
    return oj_norm_from(ref->how, &sum, ord);
}

OJ_FOR_GROUP(norm_forward, ref, g) {
    oj_put(ref, 0, g->slice, norm_of(ref, g));
}

static void put_shares(oj_ref *ref, oj_group *g) {
    const oj_peak peak = largest_size(ref, g);
    int64_t contenders = 0;
    for (int64_t k = 0; k < g->at.count; k++) contenders += oj_contends(&peak, oj_abs(next_of(ref, g)));
    oj_shares shares = oj_share_out(ref->how, &peak, contenders, upstream_of(ref, g));
    for (int64_t k = 0; k < g->at.count; k++) {
        int64_t i = oj_next_member(g);
        oj_ball x = oj_get(ref->how, g->x, i);
        bool contends = oj_contends(&peak, oj_abs(x));
        if (!isfinite(shares.whole.v) || (contends && x.r > 0 && oj_may_be_zero(x))) shares.at_nan = true;
        oj_put_share(ref, GRAD_X, i, &shares, contends && x.v != 0, x.v < 0 ? -1 : 1);
    }
}

OJ_FOR_GROUP(norm_backward, ref, g) {
    const oj_rounding *how = ref->how;
    const double ord = oj_float(ref->p, OJ_NORM_ORD);
    if (isinf(ord)) {
        put_shares(ref, g);
        return;
    }
    const oj_slope slope = oj_slope_of_norm(how, norm_of(ref, g), upstream_of(ref, g), ord);
    for (int64_t k = 0; k < g->at.count; k++) {
        int64_t i = oj_next_member(g);
        oj_put(ref, GRAD_X, i, oj_gradient_of_norm(how, &slope, oj_get(how, g->x, i), ord));
    }
}

const oj_reference oj_references_statistic[] = {
    {"var", {OJ_GROUP_FORWARD(var_forward), OJ_GROUP_BACKWARD(var_backward)}},
    {"logsumexp",
     {OJ_GROUP_FORWARD(logsumexp_forward), OJ_GROUP_BACKWARD(logsumexp_backward, find_common_share)}},
    {"vector_norm", {OJ_GROUP_FORWARD(norm_forward), OJ_GROUP_BACKWARD(norm_backward, .follows = true)}},
    {0},
};
