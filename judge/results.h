/* What is judged of a call, by number: the operator's results, and then the gradient of each input. */
#ifndef OJ_JUDGE_RESULTS_H
#define OJ_JUDGE_RESULTS_H

#include "ops/op.h"

static inline int oj_result_count(const oj_op *op) {
    return op->output_count + op->input_count;
}

static inline int oj_gradient_of(const oj_op *op, int input) {
    return op->output_count + input;
}

static inline oj_phase oj_phase_of(const oj_op *op, int result) {
    return result < op->output_count ? OJ_FORWARD : OJ_BACKWARD;
}

static inline const oj_desc *oj_judged_desc(const oj_problem *p, int result) {
    return result < p->op->output_count ? &p->out[result] : &p->in[result - p->op->output_count];
}

/* The results of a phase: the outputs that are present, or the gradients of the inputs in `grads`. */
static inline oj_set oj_phase_results(const oj_problem *p, oj_phase phase, const oj_set *grads) {
    oj_set results = {0};
    for (int i = 0; i < p->op->output_count && phase == OJ_FORWARD; i++)
        if (p->out[i].present) oj_set_add(&results, i);
    for (int i = 0; i < p->op->input_count && phase == OJ_BACKWARD; i++)
        if (oj_set_has(grads, i)) oj_set_add(&results, oj_gradient_of(p->op, i));
    return results;
}

/* "y" or "grad.x". */
static inline const char *oj_result_name(oj_arena *arena, const oj_op *op, int result) {
    if (result < op->output_count) return op->outputs[result].name;
    return oj_format(arena, "grad.%s", op->inputs[result - op->output_count].name);
}

/* "grad.y". */
static inline const char *oj_upstream_name(oj_arena *arena, const oj_op *op, int output) {
    return oj_format(arena, "grad.%s", op->outputs[output].name);
}

#endif
