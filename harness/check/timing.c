#include "harness/check/timing.h"

/* The least that the phase must read and write, whatever the backend keeps. */
static double bytes_moved(const oj_trial *t, oj_phase phase) {
    const oj_problem *p = t->oracle->p;
    bool forward = phase == OJ_FORWARD;
    size_t bytes = forward ? 0 : oj_bytes(&p->out[0]);
    for (int i = 0; i < OJ_MAX_INPUTS; i++) {
        if (forward || (p->op->inputs[i].flags & OJ_KEPT)) bytes += oj_bytes(&p->in[i]);
        if (!forward && (t->setup.grads & OJ_BIT(i))) bytes += oj_bytes(&p->in[i]);
    }
    for (int i = 0; i < OJ_MAX_OUTPUTS; i++)
        if (forward || (p->op->outputs[i].flags & OJ_KEPT)) bytes += oj_bytes(&p->out[i]);
    return (double)bytes;
}

/* The gradient of each factor is a product as large as the forward one. */
static double operations(const oj_trial *t, oj_phase phase) {
    const oj_problem *p = t->oracle->p;
    int products = 0;
    for (int i = 0; i < OJ_MAX_INPUTS && phase == OJ_BACKWARD; i++)
        products += (t->setup.grads & OJ_BIT(i)) && (p->op->inputs[i].flags & OJ_FACTOR);
    return oj_flops(p) * (double)oj_max(products, 1);
}

void oj_add_timing(const oj_trial *t, oj_phase phase, oj_timing *timing) {
    timing->microseconds[phase] += 1e6 * t->seconds;
    timing->bytes[phase] += bytes_moved(t, phase);
    timing->flops[phase] += operations(t, phase);
}
