/* reference/softmax.c, and the lines of logits that cross_entropy has too. */
#define OJ_INLINE_STAGES
#include "engine/calls.cuh"
#include "engine/logits.cuh"

extern "C" {
#include "ops/softmax.h"
}

namespace {

struct range_fold : oj_orderless<oj_logit_range> {
    __device__ static state joined(const oj_rounding *, state a, const state &b) {
        oj_add_to_range(&a, {b.largest, b.widest});
        return a;
    }
};

struct error_fold : oj_orderless<oj_logit_tally> {
    __device__ static state joined(const oj_rounding *, const state &a, const state &b) {
        return oj_logit_tally_of_both(a, b);
    }
};

void put_gradient(oj_ref *ref, const oj_gpu_logits l) {
    const oj_balls upstream = ref->upstream[0];
    oj_scratch scratch;
    oj_ball *totals = scratch.room<oj_ball>(l.groups.across.positions);
    const auto term = [=] __device__(int64_t line, int64_t k) {
        const int64_t i = l.groups.element(line, k);
        const oj_ball y = l.logarithmic ? oj_exact(0) : oj_stored(&l.how, l.at(line, i));
        return oj_softmax_term(&l.how, l.logarithmic, oj_get(&l.how, &upstream, i), y);
    };
    const auto value = [=] __device__(int64_t line, int64_t k) {
        const int64_t i = l.groups.element(line, k);
        const double y = l.logarithmic ? 1 : l.power_at(line, i) * l.lines[line].scale.v;
        return oj_exact(oj_value_at(&upstream, i) * y);
    };
    oj_fold_all<oj_sum_fold>(ref, l.groups.walk(ref), oj_summed(l.how, term), oj_summed(l.how, value),
                             [=] __device__(int64_t line, const oj_sum &sum) {
                                 totals[line] = oj_total_of_softmax_terms(&l.how, &l.lines[line].range, &sum);
                             });
    oj_put_all(ref, OJ_GRAD(OJ_SOFTMAX_X), [=] __device__(int64_t i) {
        const int64_t line = l.groups.across.position_of(i);
        const oj_ball y = oj_stored(&l.how, l.at(line, i)), g = oj_get(&l.how, &upstream, i);
        return oj_softmax_gradient(&l.how, l.logarithmic, g, oj_softmax_term(&l.how, l.logarithmic, g, y),
                                   l.logarithmic ? oj_exp(&l.how, y) : y, totals[line]);
    });
}

void softmax(oj_ref *ref) {
    const oj_groups groups = oj_groups_of(oj_softmax_lines(ref->p));
    if (!oj_can_keep(groups, ref->in[OJ_SOFTMAX_X], sizeof(oj_line_of_logits) + sizeof(oj_ball))) return;
    oj_scratch scratch;
    const oj_gpu_logits l = {*ref->how, ref->in[OJ_SOFTMAX_X], groups, ref->p->op->tag == OJ_LOG_SOFTMAX,
                             scratch.room<oj_line_of_logits>(groups.across.positions)};
    oj_measure_logits(ref, l);
    oj_put_all(ref, 0, [=] __device__(int64_t i) { return l.at(l.groups.across.position_of(i), i); });
    if (oj_wants(ref, OJ_GRAD(OJ_SOFTMAX_X))) put_gradient(ref, l);
}

} // namespace

void oj_measure_logits(oj_ref *ref, const oj_gpu_logits &logits) {
    const oj_gpu_logits l = logits;
    const oj_walk walk = l.groups.walk(ref);
    oj_fold_all<range_fold>(
        ref, walk,
        [=] __device__(oj_logit_range & range, int64_t line, int64_t k) {
            oj_add_to_range(&range, oj_read(&l.x, l.groups.element(line, k)));
        },
        [=] __device__(int64_t line, const oj_logit_range &range) {
            l.lines[line] = {range, NAN};
        });
    oj_fold_all<oj_power_fold>(
        ref, walk,
        [=] __device__(oj_power_tally & tally, int64_t line, int64_t k) {
            const double x = oj_value_at(&l.x, l.groups.element(line, k));
            oj_add_power(&l.how, &tally,
                         oj_power_of_logit(&l.how, oj_shifted_logit(&l.how, l.lines[line].range.largest, x)));
        },
        [=] __device__(oj_power_tally & tally, int64_t line, int64_t k) {
            oj_add_power(&l.how, &tally, oj_exact(l.power_at(line, l.groups.element(line, k))));
        },
        [=] __device__(int64_t line, const oj_power_tally &tally) {
            if (oj_has_softmax(&l.lines[line].range))
                oj_scale_line(&l.how, l.logarithmic, &tally, &l.lines[line]);
        });
    oj_each<64>(walk.lines, [=] __device__(int64_t line) {
        const double common = oj_common_share_of(&l.how, walk.lines, [&](int64_t row) {
            return l.logarithmic && !isnan(l.lines[row].sum) ? l.lines[row].scale.v : l.lines[row].sum;
        });
        l.lines[line].scale.e = oj_shared(l.lines[line].scale, common).e;
    });
    if (!l.x.planes.v) return;
    oj_fold_all<error_fold>(
        ref, walk,
        [=] __device__(oj_logit_tally & tally, int64_t number, int64_t k) {
            const int64_t i = l.groups.element(number, k);
            const oj_line_of_logits *line = &l.lines[number];
            oj_logit_tally_add(&tally, oj_read(&l.x, i),
                               oj_probability_in(line, l.logarithmic, l.power_at(number, i)),
                               line->errors.log_sum);
        },
        [=] __device__(int64_t line, const oj_logit_tally &tally) {
            l.lines[line].errors = oj_logit_errors_from(&tally, l.lines[line].errors.log_sum);
        });
}

extern "C" const oj_engine_reference oj_engine_softmax[] = {
    {"softmax", softmax},
    {"log_softmax", softmax},
    {},
};
