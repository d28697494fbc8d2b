/* reference/statistic.c. The gradient of a norm of infinite order is left to the host. */
#include "engine/calls.cuh"
#include "engine/reduction.cuh"

extern "C" {
#include "ops/statistic.h"
#include "reference/statistic_rules.h"
}

namespace {

constexpr int GRAD_X = OJ_GRAD(OJ_REDUCE_X);

/* A group's value, and what its gradients share if they are wanted. */
struct summary {
    oj_ball y;
    oj_slope slope;
};

void sum_up_variance(oj_ref *ref, const oj_reduction_call c, summary *all) {
    const oj_walk walk = c.groups.walk(ref);
    const double freedom = oj_degrees_of_freedom(ref->p);
    oj_fold_all<oj_mean_fold>(
        ref, walk,
        [=] __device__(oj_mean_tally & tally, int64_t group, int64_t k) {
            oj_add_to_mean(&c.how, &tally, c.operand(group, k));
        },
        [=] __device__(int64_t group, const oj_mean_tally &tally) {
            const oj_ball mean = oj_mean_for_variance(&c.how, &tally, walk.length);
            all[group] = {mean,
                          oj_slope_of_variance(&c.how, mean, oj_get(&c.how, &c.upstream, group), freedom)};
        });
    if (!oj_wants(ref, 0)) return;
    oj_fold_all<oj_variance_fold>(
        ref, walk,
        [=] __device__(oj_variance_tally & tally, int64_t group, int64_t k) {
            oj_add_deviation(&c.how, &tally, c.operand(group, k), all[group].y.v);
        },
        [=] __device__(oj_variance_tally & tally, int64_t group, int64_t k) {
            oj_add_roughly(&c.how, tally, c.operand(group, k).v - all[group].y.v);
        },
        [=] __device__(int64_t group, const oj_variance_tally &tally) {
            all[group].y = oj_variance_from(&c.how, all[group].y, &tally, walk.length, freedom);
        });
}

void sum_up_powers(oj_ref *ref, const oj_reduction_call c, summary *all) {
    oj_scratch scratch;
    const oj_peak *peaks = oj_peaks_of(ref, c, false, false, scratch);
    oj_fold_all<oj_power_fold>(
        ref, c.groups.walk(ref),
        [=] __device__(oj_power_tally & tally, int64_t group, int64_t k) {
            oj_add_power(&c.how, &tally,
                         oj_term_of_logsumexp(&c.how, c.operand(group, k), peaks[group].top.v));
        },
        [=] __device__(oj_power_tally & tally, int64_t group, int64_t k) {
            oj_add_power(&c.how, &tally, oj_exact(exp(c.operand(group, k).v - peaks[group].top.v)));
        },
        [=] __device__(int64_t group, const oj_power_tally &tally) {
            all[group].y = oj_logsumexp_from(&c.how, oj_peak_value(&peaks[group]), &tally);
        });
    if (!oj_wants(ref, GRAD_X)) return;
    const int64_t groups = c.groups.across.positions;
    oj_each<64>(groups, [=] __device__(int64_t group) {
        const double common =
            oj_common_share_of(&c.how, groups, [=](int64_t other) { return all[other].y.v; });
        all[group].slope =
            oj_slope_of_logsumexp(&c.how, all[group].y, oj_get(&c.how, &c.upstream, group), common);
    });
}

void sum_up_norm(oj_ref *ref, const oj_reduction_call c, double ord, summary *all) {
    oj_fold_all<oj_sum_fold>(
        ref, c.groups.walk(ref),
        [=] __device__(oj_sum & sum, int64_t group, int64_t k) {
            oj_sum_add(&c.how, &sum, oj_norm_term(&c.how, c.operand(group, k), ord));
        },
        [=] __device__(int64_t group, const oj_sum &sum) {
            const oj_ball y = oj_norm_from(&c.how, &sum, ord);
            all[group] = {y, oj_slope_of_norm(&c.how, y, oj_get(&c.how, &c.upstream, group), ord)};
        });
}

void statistic(oj_ref *ref) {
    const oj_reduction_call c(ref);
    if (!oj_can_keep(c.groups, c.x, sizeof(summary) + sizeof(oj_peak))) return;
    const int tag = ref->p->op->tag;
    const double ord = tag == OJ_VECTOR_NORM ? oj_float(ref->p, OJ_NORM_ORD) : 0;
    oj_scratch scratch;
    if (isinf(ord)) {
        const oj_peak *peaks = oj_peaks_of(ref, c, ord < 0, true, scratch);
        oj_put_all(ref, 0, [=] __device__(int64_t group) { return oj_peak_value(&peaks[group]); });
        return;
    }
    summary *all = scratch.room<summary>(c.groups.across.positions);
    if (tag == OJ_VAR) sum_up_variance(ref, c, all);
    if (tag == OJ_LOGSUMEXP) sum_up_powers(ref, c, all);
    if (tag == OJ_VECTOR_NORM) sum_up_norm(ref, c, ord, all);
    oj_put_all(ref, 0, [=] __device__(int64_t group) { return all[group].y; });
    oj_put_all(ref, GRAD_X, [=] __device__(int64_t i) {
        const oj_slope *slope = &all[c.groups.across.position_of(i)].slope;
        const oj_ball x = oj_get(&c.how, &c.x, i);
        return tag == OJ_VAR         ? oj_gradient_of_variance(&c.how, slope, x)
               : tag == OJ_LOGSUMEXP ? oj_gradient_of_logsumexp(&c.how, slope, x)
                                     : oj_gradient_of_norm(&c.how, slope, x, ord);
    });
}

} // namespace

extern "C" const oj_engine_reference oj_engine_statistic[] = {
    {"var", statistic},
    {"logsumexp", statistic},
    {"vector_norm", statistic},
    {},
};
