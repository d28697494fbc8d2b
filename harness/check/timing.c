#include "harness/check/timing.h"

/* The least that the phase must read and write, whatever the backend keeps. */
static double bytes_moved(const oj_trial *t, oj_phase phase) {
    const oj_problem *p = t->oracle->p;
    bool forward = phase == OJ_FORWARD;
    size_t bytes = 0;
    for (int i = 0; i < p->op->input_count; i++) {
        if (forward || (p->op->inputs[i].flags & OJ_KEPT)) bytes += oj_bytes(&p->in[i]);
        if (!forward && oj_set_has(&t->setup.grads, i)) bytes += oj_bytes(&p->in[i]);
    }
    for (int i = 0; i < p->op->output_count; i++) {
        if (forward || (p->op->outputs[i].flags & OJ_KEPT)) bytes += oj_bytes(&p->out[i]);
        if (!forward && oj_has_upstream(p, i)) bytes += oj_bytes(&p->out[i]);
    }
    return (double)bytes;
}

/* The gradient of each factor is a product as large as the forward one, and that of a bias a sum over y. */
static double operations_of_primitive(const oj_problem *p, const oj_set *grads) {
    int products = 0, biases = 0, others = 0;
    OJ_FOR_EACH(i, grads) {
        const unsigned flags = p->op->inputs[i].flags;
        *(flags & OJ_ADDEND ? &biases : flags & OJ_FACTOR ? &products : &others) += 1;
    }
    return oj_flops(p) * (double)oj_max(products, others > 0) + (double)(biases * oj_count(&p->out[0]));
}

static double backward_operations(const oj_problem *p, const oj_set *grads) {
    if (!p->graph) return operations_of_primitive(p, grads);
    oj_arena arena = {0};
    const oj_set *by_step = oj_graph_gradients(p->graph, grads, &arena);
    double total = 0;
    for (int s = 0; s < p->graph->step_count; s++)
        if (oj_set_any(&by_step[s])) total += backward_operations(&p->graph->steps[s].problem, &by_step[s]);
    oj_arena_free(&arena);
    return total;
}

void oj_add_timing(const oj_trial *t, oj_phase phase, oj_timing *timing) {
    timing->microseconds[phase] += 1e6 * t->seconds;
    timing->bytes[phase] += bytes_moved(t, phase);
    timing->flops[phase] +=
        phase == OJ_FORWARD ? oj_flops(t->oracle->p) : backward_operations(t->oracle->p, &t->setup.grads);
}
