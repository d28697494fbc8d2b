/* The walks of reference/softmax_rules.h. */
#ifndef OJ_ENGINE_LOGITS_CUH
#define OJ_ENGINE_LOGITS_CUH

#include "engine/tallies.cuh"

struct oj_gpu_logits {
    oj_rounding how;
    oj_balls x;
    oj_groups groups;
    bool logarithmic;
    oj_line_of_logits *lines;

    __device__ __noinline__ static oj_ball with_errors(const oj_line_of_logits *line, bool logarithmic,
                                                       oj_ball y, oj_ball logit, double power) {
        return oj_with_logit_errors(line, logarithmic, y, logit, power);
    }

    /* The softmax or its logarithm, at element i of that line. */
    __device__ oj_ball at(int64_t number, int64_t i) const {
        const oj_line_of_logits *line = &lines[number];
        if (!oj_has_softmax(&line->range)) return oj_no_softmax(&line->range);
        const oj_ball logit = oj_read(&x, i), shifted = oj_shifted_logit(&how, line->range.largest, logit.v);
        const bool exact = line->range.widest == 0;
        const oj_ball power = logarithmic && exact ? oj_exact(0) : oj_power_of_logit(&how, shifted);
        const oj_ball y = oj_scaled_logit(&how, line, logarithmic, logarithmic ? shifted : power);
        return exact ? y : with_errors(line, logarithmic, y, logit, power.v);
    }

    /* The value of the exponential. */
    __device__ double power_at(int64_t number, int64_t i) const {
        return exp(oj_value_at(&x, i) - lines[number].range.largest);
    }
};

/* Sets `lines`. */
void oj_measure_logits(oj_ref *ref, const oj_gpu_logits &logits);

#endif
