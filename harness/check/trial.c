#include "harness/check/trial.h"

#include "harness/check/faults.h"

static const int64_t UNIT_STRIDE[] = {1};

unsigned oj_trial_results(const oj_trial *t, oj_phase phase) {
    unsigned results = oj_phase_results(t->oracle->p, phase, t->setup.grads);
    return results & ~(t->support[OJ_FORWARD].omitted_outputs & OJ_FORWARD_RESULTS & ~OJ_BIT(0));
}

oj_finding *oj_trial_sign(const oj_trial *t, oj_finding *finding) {
    oj_arena *records = t->check->records;
    finding->op = t->oracle->p->op->name;
    finding->step = t->step->name ? oj_copy_text(records, t->step->name) : NULL;
    finding->probe = t->probe;
    finding->setup = t->change ? oj_copy_text(records, t->change) : NULL;
    if (t->worker != t->check->worker)
        finding->message =
            oj_format(records, "on the fallback %s: %s", t->worker->pool->profile.name, finding->message);
    return finding;
}

static const oj_desc *desc_of(const oj_trial *t, int slot) {
    const oj_problem *p = t->oracle->p;
    if (slot < OJ_SLOT_RESULT) return &p->in[slot];
    if (slot < OJ_SLOT_GRAD) return &p->out[slot - OJ_SLOT_RESULT];
    if (slot == OJ_SLOT_UPSTREAM) return t->setup.grads ? &p->out[0] : NULL;
    return t->setup.grads & OJ_BIT(slot - OJ_SLOT_GRAD) ? &p->in[slot - OJ_SLOT_GRAD] : NULL;
}

const oj_desc *oj_trial_desc(const oj_trial *t, int slot) {
    const oj_desc *desc = desc_of(t, slot);
    return desc && desc->present ? desc : NULL;
}

/* Sets every tensor's window. Those that the phase does not use are cleared later. */
static void describe(const oj_trial *t, oj_request *request) {
    const oj_problem *p = t->oracle->p;
    *request = (oj_request){.op = oj_op_position(p->op),
                            .eager = t->worker->pool->eager,
                            .late = t->setup.late,
                            .timed_seconds = t->setup.timed_seconds,
                            .poison = t->setup.patterns.poison,
                            .alignment = t->setup.placement == OJ_ALIGNED ? 256 : 16};
    snprintf(request->variant, sizeof request->variant, "%s", t->variant);
    memcpy(request->attrs, p->attrs, sizeof request->attrs);
    for (int slot = 0; slot < OJ_TENSOR_SLOTS; slot++) {
        const oj_desc *desc = oj_trial_desc(t, slot);
        if (!desc) continue;
        const oj_layout *layout = &t->setup.layouts[slot];
        request->descs[slot] = *desc;
        oj_layout_strides(layout, desc, request->strides[slot]);
        request->windows[slot] =
            oj_window_for(desc, request->strides[slot], layout->offset, t->setup.placement);
        if (t->setup.margins) oj_window_add_margins(&request->windows[slot]);
        size_t alignment = oj_window_alignment(&request->windows[slot]);
        if (alignment < request->alignment) request->alignment = alignment;
    }
}

static oj_finding *exchange(oj_trial *t, oj_request *request) {
    t->refused = t->bad_address = false;
    if (!oj_worker_ensure(t->worker, t->check->error)) return oj_abort(t->check);
    oj_worker_take_turn(t->worker, request);
    oj_ending ending = oj_process_exchange(&t->worker->process, request,
                                           t->worker->pool->limits.timeout + request->timed_seconds);
    t->seconds = t->worker->process.reply.seconds;
    return oj_fault_of_ending(t, request, ending);
}

oj_finding *oj_trial_query(oj_trial *t) {
    oj_request request;
    describe(t, &request);
    request.query = true;
    t->declined[OJ_FORWARD] = t->declined[OJ_BACKWARD] = NULL;
    oj_finding *fault = exchange(t, &request);
    if (fault) return fault;
    const oj_reply *reply = &t->worker->process.reply;
    memcpy(t->support, reply->support, sizeof t->support);
    if (reply->status != OJ_DECLINED) return NULL;
    t->declined[OJ_BACKWARD] =
        oj_copy_text(t->arena, *reply->text ? reply->text : "declined without a reason");
    if (reply->phase == OJ_FORWARD) t->declined[OJ_FORWARD] = t->declined[OJ_BACKWARD];
    return NULL;
}

/* Whether the phase may touch the slot, and what it finds there if it only reads it. */
static bool uses_slot(const oj_trial *t, oj_phase phase, int slot, const void **values) {
    const oj_op *op = t->oracle->p->op;
    bool forward = phase == OJ_FORWARD, keeps_all = t->worker->pool->profile.flags & OJ_KEEPS_INPUTS;
    int result = slot - OJ_SLOT_RESULT;
    if (slot < OJ_SLOT_RESULT) {
        *values = t->oracle->in[slot].data;
        return forward || keeps_all || (op->inputs[slot].flags & OJ_KEPT);
    }
    if (slot < OJ_SLOT_GRAD) {
        *values = forward ? NULL : t->got[result].data;
        return (oj_trial_results(t, OJ_FORWARD) & OJ_BIT(result)) &&
               (forward || keeps_all || (op->outputs[result].flags & OJ_KEPT));
    }
    *values = slot == OJ_SLOT_UPSTREAM ? t->oracle->upstream.data : NULL;
    return !forward;
}

/* The saved state is a tensor of bytes. Of the workspace only the gap behind it is in the window. */
static void describe_buffers(oj_trial *t, oj_request *request, oj_guarded *tensors) {
    static const oj_desc nothing = {.present = true, .dtype = OJ_U8, .rank = 1};
    size_t saved = request->saved_bytes = t->support[OJ_FORWARD].saved_bytes;
    size_t workspace = request->workspace_bytes = t->support[request->phase].workspace_bytes;
    t->saved.desc = oj_desc_make(OJ_U8, 1, (int64_t[]){(int64_t)saved});
    const void *values = request->phase == OJ_BACKWARD ? t->saved.data : NULL;
    tensors[OJ_SLOT_SAVED] = (oj_guarded){&t->saved.desc, UNIT_STRIDE, values};
    tensors[OJ_SLOT_WORKSPACE] = (oj_guarded){&nothing, UNIT_STRIDE};
    size_t gap = -workspace % 256;
    if (saved) tensors[OJ_SLOT_SAVED].window = oj_window_for(&t->saved.desc, UNIT_STRIDE, 0, OJ_ALIGNED);
    if (workspace) tensors[OJ_SLOT_WORKSPACE].window = (oj_window){true, false, gap, 0};
    request->windows[OJ_SLOT_SAVED] = tensors[OJ_SLOT_SAVED].window;
    request->windows[OJ_SLOT_WORKSPACE] = (oj_window){workspace > 0, false, gap, -(int64_t)workspace};
}

static oj_finding *stage(oj_trial *t, oj_phase phase, oj_request *request, oj_guarded *tensors) {
    describe(t, request);
    request->phase = phase;
    for (int slot = 0; slot < OJ_TENSOR_SLOTS; slot++) {
        const void *values = NULL;
        if (!request->descs[slot].present || !uses_slot(t, phase, slot, &values))
            request->windows[slot] = (oj_window){0};
        tensors[slot] =
            (oj_guarded){&request->descs[slot], request->strides[slot], values, request->windows[slot]};
    }
    if (t->support[OJ_FORWARD].saved_bytes > OJ_MAX_ELEMENTS ||
        t->support[phase].workspace_bytes > OJ_MAX_ELEMENTS)
        return oj_new_fault(t, OJ_FAULT_ERROR, phase, "the backend asks for more than 2^40 bytes of memory");
    describe_buffers(t, request, tensors);

    if (!oj_worker_ensure(t->worker, t->check->error)) return oj_abort(t->check);
    oj_shared_memory *memory = &t->worker->process.memory;
    for (int slot = 0; slot < OJ_SLOT_COUNT; slot++) {
        oj_guarded *tensor = &tensors[slot];
        if (!tensor->window.used) continue;
        size_t bytes = tensor->window.bytes + (slot == OJ_SLOT_WORKSPACE ? request->workspace_bytes : 0);
        if (!oj_shared_reserve(memory, slot, bytes, t->check->error)) return oj_abort(t->check);
        tensor->start = oj_window_start(&tensor->window, memory->mapped[slot], memory->slots[slot].capacity);
        oj_guard_arm(tensor, &t->setup.patterns);
    }
    return NULL;
}

/* Where a slot that the phase wrote is copied to. */
static oj_array *destination(oj_trial *t, int slot, const oj_guarded *tensor) {
    if (tensor->values || slot == OJ_SLOT_WORKSPACE) return NULL;
    oj_array *array = slot == OJ_SLOT_SAVED ? &t->saved : &t->got[slot - OJ_SLOT_RESULT];
    *array = oj_array_new(t->arena, tensor->desc);
    return array;
}

/* A write in the wrong place explains an element that is missing elsewhere, so it comes first. */
static int gravity(oj_fault fault) {
    return fault == OJ_FAULT_OUT_OF_BOUNDS ? 3 : fault == OJ_FAULT_INPUT_MODIFIED ? 2 : fault != OJ_NO_FAULT;
}

oj_finding *oj_trial_run(oj_trial *t, oj_phase phase) {
    oj_request request;
    oj_guarded tensors[OJ_SLOT_COUNT];
    oj_finding *fault = stage(t, phase, &request, tensors);
    if (fault) return fault;
    fault = exchange(t, &request);
    if (fault && !(t->refused && oj_process_runs(&t->worker->process))) return fault;

    oj_breach gravest = {0};
    int culprit = 0;
    for (int slot = 0; slot < OJ_SLOT_COUNT; slot++) {
        if (!tensors[slot].window.used) continue;
        oj_breach breach =
            oj_guard_inspect(&tensors[slot], &t->setup.patterns, destination(t, slot, &tensors[slot]));
        if (gravity(breach.fault) <= gravity(gravest.fault)) continue;
        gravest = breach;
        culprit = slot;
    }
    if (!gravest.fault || (fault && gravest.fault == OJ_FAULT_UNWRITTEN)) return fault;
    t->refused = false;
    return oj_fault_of_breach(t, phase, culprit, &tensors[culprit], &gravest);
}
