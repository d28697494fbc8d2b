#include "harness/worker/steps.h"

#include "ops/graph.h"
#include "ops/table.h"

/* Memory that is handed out in order. With a null base it only counts. */
typedef struct space {
    char *base;
    size_t used, most;
} space;

typedef struct saved_state {
    void *data;
    size_t bytes;
} saved_state;

/* The query and the run take the same walk, so they agree on where everything lies. */
typedef struct runner {
    const oj_whole_call *outer;
    const oj_graph *graph;
    const oj_set *gradients; /* by step */
    bool runs;
    oj_support *support;
    oj_status status;
    space saved, workspace, *values;  /* without a backward pass, the values lie in the workspace */
    const DLTensor **tensors, **sums; /* by tensor: its value, and its gradient so far */
    int *flows;                       /* by tensor: how many gradients it gets */
    saved_state *states;              /* by step */
    const DLTensor *const *step_gradients;
    oj_arena arena;
} runner;

static void *reserve(space *s, size_t bytes) {
    s->most = s->used + bytes > s->most ? s->used + bytes : s->most;
    return s->base ? s->base + s->used : NULL;
}

static void *take(space *s, size_t bytes) {
    void *data = reserve(s, bytes);
    s->used += (bytes + 255) / 256 * 256;
    return data;
}

static const DLTensor *new_tensor(runner *r, space *s, const oj_desc *desc) {
    return oj_tensor_new(&r->arena, r->outer->server, desc, NULL, take(s, oj_bytes(desc)));
}

static const char *variant_for(const oj_backend *backend, const char *op, const char *wanted) {
    const char *const *names = backend->variants ? backend->variants(op) : NULL;
    for (int i = 0; names && names[i]; i++)
        if (strcmp(names[i], wanted) == 0) return wanted;
    return names && *names ? *names : "";
}

static oj_whole_call new_call(runner *r, const oj_problem *p, const DLTensor *const *tensors,
                              oj_phase phase) {
    const oj_call *outer = &r->outer->call;
    oj_whole_call w = oj_call_new(&r->arena, r->outer->server, p, tensors);
    w.call.variant = variant_for(&w.server->backend, p->op->name, outer->variant);
    w.call.phase = phase;
    w.call.opset = outer->opset;
    w.call.alignment = outer->alignment;
    w.call.stream = outer->stream;
    w.call.message = outer->message;
    w.call.message_capacity = outer->message_capacity;
    return w;
}

/* A `finish` expects the device to be done. */
static oj_status perform(const oj_server *server, const oj_call *call) {
    const oj_backend *backend = &server->backend;
    oj_status status = backend->prepare ? backend->prepare(call) : OJ_OK;
    if (status != OJ_OK) return status;
    status = (call->phase == OJ_FORWARD ? backend->forward : backend->backward)(call);
    if (!backend->finish) return status;
    if (server->fences.device && status == OJ_OK)
        status =
            server->fences.device->check(&(oj_note){sizeof(oj_note), call->message, call->message_capacity});
    oj_status finished = oj_call_finish(server, call, status != OJ_OK);
    return status == OJ_OK ? finished : status;
}

static bool blame(runner *r, const char *step, const oj_call *call) {
    const char *cause = oj_copy_text(&r->arena, call->message);
    oj_refuse(call, r->status, "step %s (%s): %s", step, call->op, cause);
    return false;
}

/* Asks about one step's call, finds room for it, and makes it if its phase is the one that runs. */
static bool make_call(runner *r, const char *name, oj_whole_call w, saved_state *state, bool is_due) {
    oj_support support;
    w.call.saved_bytes = state->bytes;
    r->status = oj_call_supported(&w, &support);
    if (r->status == OJ_OK && support.omitted_outputs && w.call.phase == OJ_FORWARD)
        r->status = oj_refuse(&w.call, OJ_DECLINED, "does not compute all its results");
    if (r->status != OJ_OK) return blame(r, name, &w.call);
    if (w.call.phase == OJ_FORWARD)
        *state = (saved_state){take(r->values, support.saved_bytes), support.saved_bytes};
    if (!is_due) return true;
    r->support->arithmetic |= support.arithmetic;
    r->support->uses_atomics |= support.uses_atomics;
    r->support->compiles |= support.compiles;
    w.call.saved = state->data;
    w.call.saved_bytes = state->bytes;
    w.call.workspace = reserve(&r->workspace, support.workspace_bytes);
    w.call.workspace_bytes = support.workspace_bytes;
    if (r->runs) r->status = perform(w.server, &w.call);
    return r->status == OJ_OK || blame(r, name, &w.call);
}

/* A call that the graph implies: `to` = `a` + `b`, or a copy of `a` where `b` is null. */
static bool combine(runner *r, const char *name, const DLTensor *a, const DLTensor *b, const DLTensor *to) {
    const oj_op *op = oj_op_find(b ? "add" : "cast");
    oj_problem p = oj_problem_new(&r->arena, op, OJ_F32);
    const DLTensor **tensors = OJ_NEW(&r->arena, const DLTensor *, oj_slot_count(op));
    p.in[0] = oj_desc_of(tensors[oj_input_slot(0)] = a);
    if (b) p.in[1] = oj_desc_of(tensors[oj_input_slot(1)] = b);
    if (!b) oj_set_int(&p, oj_attr_position(op, "to"), p.in[0].dtype);
    tensors[oj_result_slot(op, 0)] = to;
    oj_infer(&p, NULL, &(oj_error){0});
    return make_call(r, name, new_call(r, &p, tensors, OJ_FORWARD), &(saved_state){0}, true);
}

/* In forward the gradients have shapes and no data, as in any call. */
static const DLTensor **tensors_of(runner *r, int s) {
    const oj_step *step = &r->graph->steps[s];
    const oj_problem *p = &step->problem;
    const oj_op *op = p->op;
    const DLTensor **tensors = OJ_NEW(&r->arena, const DLTensor *, oj_slot_count(op));
    for (int i = 0; i < op->input_count; i++)
        if (step->in[i] >= 0) tensors[oj_input_slot(i)] = r->tensors[step->in[i]];
    OJ_FOR_EACH(i, &r->gradients[s])
    tensors[oj_result_slot(op, oj_gradient_of(op, i))] =
        oj_tensor_new(&r->arena, r->outer->server, &p->in[i], NULL, NULL);
    for (int i = 0; i < op->output_count; i++) {
        if (step->out[i] < 0) continue;
        if (!r->tensors[step->out[i]]) r->tensors[step->out[i]] = new_tensor(r, r->values, &p->out[i]);
        tensors[oj_result_slot(op, i)] = r->tensors[step->out[i]];
        if (oj_has_upstream(p, i) && oj_set_any(&r->gradients[s]))
            tensors[oj_upstream_slot(op, i)] =
                oj_tensor_new(&r->arena, r->outer->server, &p->out[i], NULL, NULL);
    }
    return tensors;
}

/* A result that replaces an input is copied there last, since later steps may still read the input. */
static bool forward(runner *r) {
    const oj_call *call = &r->outer->call;
    const oj_op *op = r->outer->problem->op;
    bool is_due = call->phase == OJ_FORWARD, ok = true;
    for (int i = 0; i < call->input_count; i++) r->tensors[i] = call->inputs[i];
    for (int i = 0; i < call->output_count; i++)
        if (call->outputs[i] && oj_updated_input(op, i) < 0)
            r->tensors[r->graph->results[i]] = call->outputs[i];
    for (int s = 0; s < r->graph->step_count && ok; s++) {
        const oj_step *step = &r->graph->steps[s];
        ok = make_call(r, step->name, new_call(r, &step->problem, tensors_of(r, s), OJ_FORWARD),
                       &r->states[s], is_due);
    }
    for (int i = 0; i < call->output_count && ok && is_due; i++)
        if (r->graph->results[i] >= 0 && oj_updated_input(op, i) >= 0)
            ok = combine(r, call->output_names[i], r->tensors[r->graph->results[i]], NULL, call->outputs[i]);
    return ok;
}

static const DLTensor *place_for_gradient(runner *r, int tensor, bool is_total) {
    if (is_total && tensor < r->graph->input_count) return r->outer->call.grad_inputs[tensor];
    oj_desc desc = oj_desc_of(r->tensors[tensor]);
    return new_tensor(r, &r->workspace, &desc);
}

static bool differentiate(void *context, int s, const oj_set *inputs) {
    runner *r = context;
    const oj_step *step = &r->graph->steps[s];
    const oj_op *op = step->problem.op;
    const DLTensor **tensors = tensors_of(r, s);
    OJ_FOR_EACH(i, inputs)
    tensors[oj_result_slot(op, oj_gradient_of(op, i))] =
        place_for_gradient(r, step->in[i], r->flows[step->in[i]] == 1);
    for (int i = 0; i < op->output_count; i++)
        if (oj_has_upstream(&step->problem, i)) tensors[oj_upstream_slot(op, i)] = r->sums[step->out[i]];
    oj_whole_call w = new_call(r, &step->problem, tensors, OJ_BACKWARD);
    r->step_gradients = w.call.grad_inputs;
    return make_call(r, step->name, w, &r->states[s], true);
}

static bool send(void *context, const oj_flow *flow) {
    runner *r = context;
    const DLTensor *before = r->sums[flow->tensor], *part = r->step_gradients[flow->input];
    r->sums[flow->tensor] = before ? place_for_gradient(r, flow->tensor, flow->last) : part;
    return !before || combine(r, r->graph->steps[flow->step].name, before, part, r->sums[flow->tensor]);
}

static bool backward(runner *r) {
    const oj_graph *graph = r->graph;
    for (int i = 0; i < graph->result_count; i++)
        if (graph->results[i] >= 0) r->sums[graph->results[i]] = r->outer->call.grad_outputs[i];
    for (int s = 0; s < graph->step_count; s++)
        OJ_FOR_EACH(i, &r->gradients[s]) r->flows[graph->steps[s].in[i]]++;
    return oj_graph_walk_back(graph, r->gradients, &(oj_backward_visitor){differentiate, send, r});
}

static oj_status walk(const oj_call *call, oj_support *support, bool runs) {
    const oj_whole_call *outer = (const oj_whole_call *)call;
    const oj_graph *graph = outer->problem->graph;
    runner r = {outer,
                graph,
                .runs = runs,
                .support = support,
                .saved.base = call->saved,
                .workspace.base = call->workspace};
    oj_set wanted = {0};
    for (int i = 0; i < call->input_count; i++)
        if (call->grad_inputs[i]) oj_set_add(&wanted, i);
    r.values = oj_set_any(&wanted) ? &r.saved : &r.workspace;
    r.gradients = oj_graph_gradients(graph, &wanted, &r.arena);
    r.tensors = OJ_NEW(&r.arena, const DLTensor *, graph->tensor_count);
    r.sums = OJ_NEW(&r.arena, const DLTensor *, graph->tensor_count);
    r.flows = OJ_NEW(&r.arena, int, graph->tensor_count);
    r.states = OJ_NEW(&r.arena, saved_state, graph->step_count);
    if (forward(&r) && call->phase == OJ_BACKWARD) {
        r.values = &r.workspace;
        backward(&r);
    }
    support->saved_bytes = r.saved.most;
    support->workspace_bytes = r.workspace.most;
    oj_arena_free(&r.arena);
    return r.status;
}

oj_status oj_steps_supported(const oj_call *call, oj_support *support) {
    if (((const oj_whole_call *)call)->problem->graph) return walk(call, support, false);
    return oj_refuse(call, OJ_INVALID, "the call does not fit the definition of %s", call->op);
}

oj_status oj_steps_run(const oj_call *call) {
    return walk(call, &(oj_support){0}, true);
}

void oj_steps_list(oj_arena *arena, oj_whole_call *w) {
    const oj_graph *graph = w->problem->graph;
    const DLTensor **by_number = OJ_NEW(arena, const DLTensor *, graph->tensor_count);
    const DLTensor **results = OJ_NEW(arena, const DLTensor *, graph->result_count);
    const oj_call **calls = OJ_NEW(arena, const oj_call *, graph->step_count);
    for (int i = 0; i < graph->input_count; i++) by_number[i] = w->call.inputs[i];
    for (int s = 0; s < graph->step_count; s++) {
        const oj_step *step = &graph->steps[s];
        const oj_op *op = step->problem.op;
        const DLTensor **tensors = OJ_NEW(arena, const DLTensor *, oj_slot_count(op));
        for (int i = 0; i < op->input_count; i++)
            if (step->in[i] >= 0) tensors[oj_input_slot(i)] = by_number[step->in[i]];
        for (int i = 0; i < op->output_count; i++)
            if (step->out[i] >= 0)
                tensors[oj_result_slot(op, i)] = by_number[step->out[i]] =
                    oj_tensor_new(arena, w->server, &step->problem.out[i], NULL, NULL);
        oj_call call = oj_call_new(arena, w->server, &step->problem, tensors).call;
        call.variant = "";
        call.opset = w->call.opset;
        calls[s] = oj_duplicate(arena, &call, sizeof call);
    }
    for (int i = 0; i < graph->result_count; i++)
        results[i] = graph->results[i] < 0 ? NULL : by_number[graph->results[i]];
    w->call.step_count = graph->step_count;
    w->call.steps = calls;
    w->call.step_results = results;
}
