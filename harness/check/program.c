/* A check on a backend: the case's steps forward, then backward, then their probes. A case of one
 * operator is a program of one step. Each step is judged on the inputs that it really got. */
#include "harness/check/examine.h"
#include "harness/check/probes.h"
#include "harness/check/timing.h"

typedef struct program {
    oj_check *check;
    const oj_case *c;
    oj_trial *trials; /* by step */
    oj_call_data **calls;
    oj_array *values;           /* by tensor */
    double **grads;             /* by tensor: the sum of what its users have sent back */
    bool *lost;                 /* by tensor: a step that it needs a gradient from has not given one */
    const oj_array *step_grads; /* by input: what the step that was last run backward gave */
    oj_worker *fallback;
    oj_timing timing;
    oj_arena arena;
} program;

static void set_up_step(program *g, int s) {
    oj_check *check = g->check;
    g->calls[s] = check->case_data->calls[s];
    if (!g->calls[s]) g->calls[s] = oj_call_data_new(&g->arena, g->c, s, check->settings->probes);
    g->trials[s] = oj_trial_new(check, s, &g->calls[s]->given, check->tensors);
}

/* Moves a step of a program to the fallback, if there is one that takes `phase`. */
static bool fall_back(program *g, oj_trial *t, oj_phase phase) {
    oj_check *check = g->check;
    const char *failure = NULL;
    oj_pool *pool =
        t->step->name && t->worker == check->worker ? oj_pool_fallback(t->worker->pool, &failure) : NULL;
    if (failure) t->declined[phase] = oj_format(&g->arena, "%s, and %s", t->declined[phase], failure);
    if (!pool) return false;
    if (!g->fallback) g->fallback = oj_pool_acquire(pool);
    oj_trial moved = oj_trial_again(t, t->arena);
    moved.worker = g->fallback;
    moved.variant = oj_pool_variant(pool, t->step->problem.op, "");
    if (!oj_examine_support(&moved) || moved.declined[phase]) return false;

    oj_omission **end = &check->result->fallbacks;
    while (*end) end = &(*end)->next;
    *end = OJ_NEW(check->records, oj_omission, 1);
    (*end)->what = oj_format(check->records, "%s%s", t->step->name, phase == OJ_BACKWARD ? " backward" : "");
    (*end)->reason = oj_format(check->records, "ran on %s; %s %s", pool->profile.name, check->result->backend,
                               t->declined[phase]);
    *t = moved;
    return true;
}

static void decline(oj_check *check, const oj_step *step, const char *reason) {
    check->result->verdict = OJ_UNSUPPORTED;
    check->result->fallbacks = NULL;
    check->result->reason = step->name ? oj_format(check->records, "step %s: %s", step->name, reason)
                                       : oj_copy_text(check->records, reason);
}

/* Asks about every step before any runs. */
static bool assign_steps(program *g) {
    int taken = 0;
    for (int s = 0; s < g->c->step_count; s++) {
        set_up_step(g, s);
        if (!oj_examine_support(&g->trials[s])) return false;
        taken += !g->trials[s].declined[OJ_FORWARD];
    }
    for (int s = 0; s < g->c->step_count; s++) {
        oj_trial *t = &g->trials[s];
        if (!t->declined[OJ_FORWARD] || (taken && fall_back(g, t, OJ_FORWARD))) continue;
        if (!g->check->result->findings) decline(g->check, t->step, t->declined[OJ_FORWARD]);
        return false;
    }
    return true;
}

static bool run_phase(program *g, oj_trial *t, oj_phase phase) {
    bool sound = oj_examine(t, phase, NULL);
    if (t->setup.timed_seconds > 0) oj_add_timing(t, phase, &g->timing);
    return sound;
}

static bool run_forward(program *g, int s) {
    oj_trial *t = &g->trials[s];
    const oj_step *step = t->step;
    for (int i = 0; i < step->problem.op->input_count; i++) {
        if (!step->problem.in[i].present) continue;
        t->oracle->in[i] = g->values[step->in[i]];
        if (t->oracle->in[i].data) continue;
        if (!g->check->result->findings)
            decline(g->check, step, "needs a result that the backend does not compute");
        return false;
    }
    if (!run_phase(g, t, OJ_FORWARD)) return false;
    for (int i = 0; i < step->problem.op->output_count; i++) {
        if (!step->problem.out[i].present) continue;
        if (step->out[i] >= 0) g->values[step->out[i]] = t->got[i];
        if (!t->got[i].data)
            oj_check_skip(g->check, step->problem.op->outputs[i].name, "the backend does not compute it");
    }
    return true;
}

/* The sum of what a tensor's users have sent back, which is 0 if it has none. */
static oj_array gradient_of(program *g, int tensor) {
    int start = oj_start_position(g->c, tensor);
    if (start >= 0) return g->check->case_data->upstreams[start];
    oj_array sum = oj_array_new(&g->arena, &g->c->tensors[tensor].desc);
    for (int64_t i = 0; i < oj_count(&sum.desc); i++)
        oj_store(sum.data, sum.desc.dtype, i, g->grads[tensor] ? g->grads[tensor][i] : 0);
    return sum;
}

/* False where a gradient that the step needs was not given. */
static bool find_upstream(program *g, oj_trial *t) {
    for (int i = 0; i < t->step->problem.op->output_count; i++) {
        if (!oj_has_upstream(&t->step->problem, i)) continue;
        if (g->lost[t->step->out[i]]) return false;
        t->oracle->upstream[i] = gradient_of(g, t->step->out[i]);
    }
    return true;
}

static bool send_back(void *context, const oj_flow *flow) {
    program *g = context;
    if (flow->tensor < g->c->input_count) return true;
    const oj_array *grad = &g->step_grads[flow->input];
    g->lost[flow->tensor] |= !grad->data;
    if (flow->first)
        g->grads[flow->tensor] = OJ_NEW(&g->arena, double, oj_count(&g->c->tensors[flow->tensor].desc));
    for (int64_t k = 0; grad->data && k < oj_count(&grad->desc); k++)
        g->grads[flow->tensor][k] += oj_at(grad, k);
    return true;
}

static bool run_backward(void *context, int s, const oj_set *inputs) {
    (void)inputs; /* the trial has them */
    program *g = context;
    oj_trial *t = &g->trials[s], elsewhere;
    if (!find_upstream(g, t)) {
        t->declined[OJ_BACKWARD] = "a later step gave no gradient";
    } else if (t->declined[OJ_BACKWARD]) {
        /* The saved state is a backend's own, so the fallback runs forward too. */
        elsewhere = *t;
        if (fall_back(g, &elsewhere, OJ_BACKWARD) && oj_examine(&elsewhere, OJ_FORWARD, NULL)) t = &elsewhere;
        if (g->check->result->fault || g->check->aborted) return false;
    }
    if (t->declined[OJ_BACKWARD])
        oj_check_skip(g->check,
                      t->step->name ? oj_format(&g->arena, "%s backward", t->step->name) : "backward",
                      t->declined[OJ_BACKWARD]);
    else if (!run_phase(g, t, OJ_BACKWARD))
        return false;
    g->step_grads = t->got + oj_gradient_of(t->step->problem.op, 0);
    return true;
}

/* What was judged of forward stands, and can be probed. */
static void give_up_backward(program *g) {
    for (oj_trial *t = g->trials; t < g->trials + g->c->step_count; t++) {
        t->declined[OJ_BACKWARD] = "it had a fault";
        const oj_op *op = t->step->problem.op;
        for (int i = 0; i < op->input_count; i++) t->got[oj_gradient_of(op, i)] = (oj_array){0};
    }
}

static void run_valid(program *g) {
    oj_check *check = g->check;
    int steps = g->c->step_count;
    bool sound = assign_steps(g);
    for (int s = 0; s < steps && sound; s++) sound = run_forward(g, s);
    bool has_forward = sound;
    oj_graph graph = oj_case_graph(g->c);
    sound =
        sound && oj_graph_walk_back(&graph, g->c->grads, &(oj_backward_visitor){run_backward, send_back, g});
    if (!sound && check->result->fault && g->c->start_count && !check->result->backward)
        oj_check_skip(check, "backward", "a fault came first");
    if (has_forward && !sound) give_up_backward(g);
    for (int s = 0; s < steps && has_forward && (sound || !check->settings->terse); s++)
        if (g->trials[s].worker == check->worker) oj_run_probes(&g->trials[s], g->calls[s]);
    if (!sound) return;
    if (check->settings->timed_seconds > 0) {
        oj_timing *timing = OJ_NEW(check->records, oj_timing, 1);
        *timing = g->timing;
        check->result->timing = timing;
    }
    oj_check_weigh(check);
    if (steps > 1 || check->settings->unjudged) return;
    check->outcome.arithmetic =
        g->trials[0].support[OJ_FORWARD].arithmetic | g->trials[0].support[OJ_BACKWARD].arithmetic;
    check->outcome.got = g->trials[0].got;
    check->outcome.judgements = g->trials[0].judgements;
}

/* A refusal, an error or an exception passes. */
static void run_invalid(program *g) {
    oj_check *check = g->check;
    oj_trial *t = &g->trials[0];
    if (!(check->worker->pool->profile.flags & OJ_VALIDATES)) {
        decline(check, &g->c->steps[0], "does not declare that it validates calls");
        return;
    }
    set_up_step(g, 0);
    t->setup.grads = (oj_set){0};
    oj_finding *finding = oj_trial_query(t);
    if (!finding && t->declined[OJ_FORWARD]) {
        decline(check, t->step, t->declined[OJ_FORWARD]);
        return;
    }
    if (!finding) finding = oj_trial_run(t, OJ_FORWARD);
    if (t->refused) return;
    if (!finding || finding->fault == OJ_FAULT_UNWRITTEN) {
        finding = OJ_NEW(check->records, oj_finding, 1);
        *finding = (oj_finding){.verdict = OJ_MISMATCH, .message = "an invalid call was accepted"};
        oj_trial_sign(t, finding);
    }
    oj_record(t, finding);
}

static unsigned guards_of(const oj_pool *pool) {
    unsigned guards = pool->limits.mode == OJ_IN_PROCESS ? 0 : OJ_BIT(OJ_GUARD_PROCESS);
    if (pool->profile.device_count) guards |= OJ_BIT(OJ_GUARD_DEVICE_ERRORS);
    if (pool->profile.flags & OJ_OWN_MEMORY) return guards;
    return guards | OJ_BIT(OJ_GUARD_FENCES) | OJ_BIT(OJ_GUARD_CANARIES) | OJ_BIT(OJ_GUARD_POISON) |
           OJ_BIT(OJ_GUARD_INPUTS);
}

void oj_check_run(oj_check *check) {
    const oj_case *c = check->case_data->c;
    program g = {.check = check, .c = c};
    g.trials = oj_alloc_uninitialized(&g.arena, sizeof(oj_trial) * (size_t)c->step_count);
    g.calls = OJ_NEW(&g.arena, oj_call_data *, c->step_count);
    g.values = OJ_NEW(&g.arena, oj_array, c->tensor_count);
    g.grads = OJ_NEW(&g.arena, double *, c->tensor_count);
    g.lost = OJ_NEW(&g.arena, bool, c->tensor_count);
    memcpy(g.values, check->case_data->inputs, sizeof(oj_array) * (size_t)c->input_count);
    (c->expect_reject ? run_invalid : run_valid)(&g);
    if (check->result->verdict != OJ_UNSUPPORTED) check->result->guards = guards_of(check->worker->pool);
    if (g.fallback) oj_pool_release(g.fallback);
    oj_arena_free(&g.arena);
}
