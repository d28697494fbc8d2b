/* The walks of reference/softmax_rules.h. */
#ifndef OJ_ENGINE_LOGITS_CUH
#define OJ_ENGINE_LOGITS_CUH

#include "engine/groups.cuh"

extern "C" {
#include "reference/logit_errors.c"
#include "reference/softmax_rules.h"
}

struct oj_gpu_logits {
    oj_rounding how;
    oj_balls x;
    oj_groups groups;
    bool logarithmic;
    oj_line_of_logits *lines;

    /* The softmax or its logarithm, at element i of that line. */
    __device__ oj_ball at(int64_t number, int64_t i) const {
        const oj_line_of_logits *line = &lines[number];
        if (!oj_has_softmax(&line->range)) return oj_no_softmax(&line->range);
        const oj_ball logit = oj_read(&x, i), shifted = oj_shifted_logit(&how, line->range.largest, logit.v);
        const bool exact = line->range.widest == 0;
        const oj_ball power = logarithmic && exact ? oj_exact(0) : oj_power_of_logit(&how, shifted);
        const oj_ball y = oj_scaled_logit(&how, line, logarithmic, shifted, power);
        return exact ? y : oj_with_logit_errors(line, logarithmic, y, logit, power.v);
    }

    /* The value of the exponential. */
    __device__ double power_at(int64_t number, int64_t i) const {
        return exp(oj_value_at(&x, i) - lines[number].range.largest);
    }
};

/* Sets `lines`. */
void oj_measure_logits(oj_ref *ref, const oj_gpu_logits &logits);

struct oj_power_fold {
    using state = oj_power_tally;

    struct lead {
        oj_sum_fold::lead sum;
        double record;
    };

    __device__ static lead lead_of(const state &s) { return {oj_sum_fold::lead_of(s.sum), s.record}; }

    __device__ static lead then(const lead &a, const lead &b) {
        return {oj_sum_fold::then(a.sum, b.sum), oj_most(a.record, b.record)};
    }

    __device__ static state resumed(const oj_rounding *how, const lead &before) {
        return {oj_sum_fold::resumed(how, before.sum), before.record};
    }

    __device__ static state since(const oj_rounding *how, const state &end, const state &start) {
        return {oj_sum_fold::since(how, end.sum, start.sum), end.record, end.rescaled};
    }

    __device__ static state joined(const oj_rounding *how, const state &a, const state &b) {
        return {oj_sum_fold::joined(how, a.sum, b.sum), b.record, a.rescaled + b.rescaled};
    }
};

#endif
