/* reference/cross_entropy.c. */
#include "engine/calls.cuh"
#include "engine/logits.cuh"

extern "C" {
#include "reference/cross_entropy_rules.h"
}

namespace {

/* What all positions share. */
struct batch {
    oj_loss loss;
    oj_gpu_logits logits;
    const oj_sum *weights; /* of the labels */

    __device__ __noinline__ oj_ball log_probability(int64_t position, int64_t c) const {
        return logits.at(position, logits.groups.element(position, c));
    }

    __device__ __noinline__ oj_ball divisor() const {
        return weights ? oj_divisor_from(&loss.how, weights) : oj_exact(0);
    }
};

void put_loss(oj_ref *ref, const batch b) {
    oj_walk walk = b.logits.groups.walk(ref);
    const int64_t positions = walk.lines;
    if (!(b.loss.smoothing > 0)) walk = oj_walk_of(ref, positions, 0);
    oj_scratch scratch;
    oj_loss_terms *terms = scratch.room<oj_loss_terms>(positions);
    oj_fold_all<oj_sum_fold>(
        ref, walk,
        [=] __device__(oj_sum & all, int64_t position, int64_t c) {
            oj_sum_add(&b.loss.how, &all, oj_class_term(&b.loss, c, b.log_probability(position, c)));
        },
        [=] __device__(int64_t position, const oj_sum &all) {
            if (!oj_needs_logits(&b.loss, position, &terms[position])) return;
            const int64_t label = oj_label_at(&b.loss, position);
            const oj_ball l = b.log_probability(position, label);
            terms[position] = oj_terms_of_position(&b.loss, label, l, &all);
        });
    oj_sum *sums = b.loss.reduction == OJ_LOSS_NONE ? nullptr : scratch.room<oj_sum>(2);
    if (sums)
        oj_add_up(
            oj_walk_of(ref, 2, positions), 0, 2,
            [=] __device__(int64_t is_spread, int64_t k) {
                return is_spread ? terms[k].spread : terms[k].picked;
            },
            sums);
    oj_put_all<64>(ref, 0, [=] __device__(int64_t i) {
        return oj_loss_from(&b.loss,
                            sums ? oj_reduced_terms(&b.loss, sums, sums + 1, b.divisor()) : terms[i]);
    });
}

/* The sum after those of the positions is that of the weights. */
void total_classes(oj_ref *ref, const batch b, oj_position_gradient *gradients) {
    const oj_walk walk = b.logits.groups.walk(ref);
    const oj_loss loss = b.loss;
    oj_scratch scratch;
    oj_sum *weights = scratch.room<oj_sum>(1);
    const auto term = [=] __device__(int64_t position, int64_t c) {
        return position == walk.lines ? oj_exact(oj_reach_of_weight(&loss, c))
                                      : oj_gradient_of_class(&loss, &gradients[position], c);
    };
    oj_add_up(walk, walk.lines, 1, term, weights);
    oj_fold_all<oj_sum_fold>(
        ref, walk, oj_summed(loss.how, term), [=] __device__(int64_t position, const oj_sum &sum) {
            if (gradients[position].label >= 0)
                gradients[position].total = oj_total_of_classes(&loss.how, &sum, weights->value);
        });
}

void put_gradient(oj_ref *ref, const batch b) {
    const int64_t positions = b.logits.groups.across.positions;
    oj_scratch scratch;
    oj_position_gradient *gradients = scratch.room<oj_position_gradient>(positions);
    oj_each<64>(positions, [=] __device__(int64_t position) {
        gradients[position] = oj_gradient_of_position(&b.loss, position, b.divisor());
    });
    if (b.loss.smoothing > 0) total_classes(ref, b, gradients);
    oj_put_all(ref, OJ_GRAD(OJ_LOSS_X), [=] __device__(int64_t i) {
        const oj_rounding *how = &b.loss.how;
        const int64_t position = b.logits.groups.across.position_of(i);
        if (!oj_has_gradient(&b.loss, position, &b.logits.lines[position].range)) return oj_unspecified();
        const oj_position_gradient *a = &gradients[position];
        return oj_logit_gradient(how, oj_exp(how, oj_stage(how, b.logits.at(position, i))), a->total,
                                 oj_gradient_of_class(&b.loss, a, b.logits.groups.along.position_of(i)));
    });
}

void cross_entropy(oj_ref *ref) {
    const oj_groups groups = oj_groups_of(oj_loss_lines(ref->p));
    const int64_t positions = groups.across.positions;
    if (!oj_can_keep(groups, ref->in[OJ_LOSS_X], sizeof(oj_line_of_logits) + sizeof(oj_position_gradient)))
        return;
    oj_scratch scratch;
    const oj_loss loss = oj_loss_of(ref);
    oj_sum *weights = loss.reduction == OJ_LOSS_MEAN ? scratch.room<oj_sum>(1) : nullptr;
    if (weights)
        oj_add_up(
            oj_walk_of(ref, 1, positions), 0, 1,
            [=] __device__(int64_t, int64_t position) { return oj_divisor_term(&loss, position); }, weights);
    const batch b = {loss,
                     {loss.how, ref->in[OJ_LOSS_X], groups, true, scratch.room<oj_line_of_logits>(positions)},
                     weights};
    oj_measure_logits(ref, b.logits);
    if (oj_wants(ref, 0)) put_loss(ref, b);
    if (oj_wants(ref, OJ_GRAD(OJ_LOSS_X))) put_gradient(ref, b);
}

} // namespace

extern "C" const oj_engine_reference oj_engine_cross_entropy[] = {{"cross_entropy", cross_entropy}, {}};
