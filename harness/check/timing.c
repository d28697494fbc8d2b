#include "harness/check/timing.h"

#include "harness/check/examine.h"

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

bool oj_time_step(const oj_trial *judged, oj_timing *timing) {
    oj_arena scratch = {0};
    oj_trial t = oj_trial_again(judged, &scratch);
    t.setup.placement = OJ_ALIGNED;
    t.setup.timed_seconds = t.check->settings->timed_seconds;
    t.change = "repeated for timing";
    bool sound = oj_examine_support(&t);
    for (int phase = OJ_FORWARD; phase <= OJ_BACKWARD && sound && !t.declined[phase]; phase++) {
        if (phase == OJ_BACKWARD && !oj_trial_has_backward(judged)) break;
        /* What was timed is judged too: a kernel may take another path on aligned memory. */
        sound = oj_examine(&t, (oj_phase)phase, judged);
        timing->microseconds[phase] += 1e6 * t.seconds;
        timing->bytes[phase] += bytes_moved(&t, (oj_phase)phase);
        timing->flops[phase] += operations(&t, (oj_phase)phase);
    }
    oj_arena_free(&scratch);
    return sound;
}
