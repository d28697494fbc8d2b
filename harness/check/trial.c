#include "harness/check/trial.h"

#include "base/gpu_memory.h"
#include "harness/check/faults.h"
#include "harness/worker/interrupt.h"

static const int64_t UNIT_STRIDE[] = {1};

oj_trial oj_trial_new(oj_check *check, int s, oj_oracle *oracle, oj_arena *arena) {
    const oj_case *c = check->case_data->c;
    const oj_step *step = &c->steps[s];
    const oj_op *op = step->problem.op;
    oj_trial t = {.check = check,
                  .worker = check->worker,
                  .variant = oj_pool_variant(check->worker->pool, op, check->variant),
                  .step = step,
                  .oracle = oracle,
                  .setup = {.grads = c->grads[s],
                            .layouts = OJ_NEW(arena, oj_layout, oj_slot_count(op)),
                            .placement = check->settings->timed_seconds > 0 ? OJ_ALIGNED : OJ_USUAL,
                            .patterns = oj_nan_patterns,
                            .timed_seconds = check->settings->timed_seconds},
                  .arena = arena,
                  .got = OJ_NEW(arena, oj_array, oj_result_count(op)),
                  .judgements = OJ_NEW(arena, oj_judgement, oj_result_count(op))};
    for (int i = 0; i < op->input_count; i++)
        if (step->in[i] >= 0 && step->in[i] < c->input_count)
            t.setup.layouts[oj_input_slot(i)] = c->tensors[step->in[i]].layout;
    for (int i = 0; i < op->output_count; i++) {
        int start = oj_start_position(c, step->out[i]);
        if (start >= 0) t.setup.layouts[oj_upstream_slot(op, i)] = c->upstreams[start].layout;
    }
    return t;
}

/* An input must be updated, whatever the backend omits. */
oj_set oj_trial_results(const oj_trial *t, oj_phase phase) {
    const oj_op *op = t->oracle->p->op;
    oj_set results = oj_phase_results(t->oracle->p, phase, &t->setup.grads);
    uint32_t omitted = t->support[OJ_FORWARD].omitted_outputs >> 1;
    for (int i = 1; omitted && i < op->output_count; i++, omitted >>= 1)
        if ((omitted & 1) && oj_updated_input(op, i) < 0) oj_set_remove(&results, i);
    return results;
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
    int result = slot - oj_result_slot(p->op, 0), output = slot - oj_upstream_slot(p->op, 0);
    if (slot < OJ_FIRST_TENSOR_SLOT) return NULL;
    if (result < 0) return &p->in[slot - oj_input_slot(0)];
    if (output >= 0)
        return oj_has_upstream(p, output) && oj_set_any(&t->setup.grads) ? &p->out[output] : NULL;
    int input = result - p->op->output_count;
    return input < 0 || oj_set_has(&t->setup.grads, input) ? oj_judged_desc(p, result) : NULL;
}

const oj_desc *oj_trial_desc(const oj_trial *t, int slot) {
    const oj_desc *desc = desc_of(t, slot);
    return desc && desc->present ? desc : NULL;
}

/* Sets every tensor's window. Those that the phase does not use are cleared later. */
static void describe(const oj_trial *t, oj_arena *arena, oj_request *request) {
    const oj_problem *p = t->oracle->p;
    *request = (oj_request){.eager = t->worker->pool->eager,
                            .late = t->setup.late,
                            .is_defined = p->op->definition,
                            .from_steps = oj_pool_takes_steps(t->worker->pool, p->op),
                            .with_graph = p->graph && oj_pool_takes_steps(t->worker->pool, p->op),
                            .opset = t->check->case_data->c->opset,
                            .timed_seconds = t->setup.timed_seconds,
                            .poison = t->setup.patterns.poison,
                            .alignment = t->setup.placement == OJ_ALIGNED ? 256 : 16,
                            .problem = p,
                            .placed = OJ_NEW(arena, oj_placed, oj_slot_count(p->op))};
    strncat(request->variant, t->variant, sizeof request->variant - 1);
    for (int slot = 0; slot < oj_slot_count(p->op); slot++) {
        const oj_desc *desc = oj_trial_desc(t, slot);
        if (!desc) continue;
        const oj_layout *layout = &t->setup.layouts[slot];
        oj_placed *placed = &request->placed[slot];
        placed->desc = *desc;
        oj_layout_strides(layout, desc, placed->strides);
        placed->window = oj_window_for(desc, placed->strides, layout->offset, t->setup.placement);
        if (t->setup.margins) oj_window_add_margins(&placed->window);
        size_t alignment = oj_window_alignment(&placed->window);
        if (alignment < request->alignment) request->alignment = alignment;
    }
}

static oj_finding *exchange(oj_trial *t, oj_request *request) {
    t->refused = t->bad_address = false;
    if (oj_interruption() || (t->check->settings->cancelled && *t->check->settings->cancelled))
        return oj_fault_of_ending(t, request, OJ_INTERRUPTED);
    if (!oj_worker_ensure(t->worker, t->check->error)) return oj_abort(t->check);
    oj_worker_take_turn(t->worker, request);
    t->worker->request = request;
    t->worker->trial = t;
    oj_ending ending = oj_process_exchange(&t->worker->process, request,
                                           t->worker->pool->limits.timeout + request->timed_seconds);
    t->worker->trial = NULL;
    t->seconds = t->worker->process.reply.seconds;
    return oj_fault_of_ending(t, request, ending);
}

oj_finding *oj_trial_query(oj_trial *t) {
    oj_arena scratch = {0};
    oj_request request;
    describe(t, &scratch, &request);
    request.query = true;
    t->declined[OJ_FORWARD] = t->declined[OJ_BACKWARD] = NULL;
    oj_finding *fault = exchange(t, &request);
    oj_arena_free(&scratch);
    if (fault) return fault;
    const oj_reply *reply = &t->worker->process.reply;
    memcpy(t->support, reply->support, sizeof t->support);
    if (reply->status != OJ_DECLINED) return NULL;
    t->declined[OJ_BACKWARD] =
        oj_copy_text(t->arena, *reply->text ? reply->text : "declined without a reason");
    if (reply->phase == OJ_FORWARD) t->declined[OJ_FORWARD] = t->declined[OJ_BACKWARD];
    return NULL;
}

/* Whether the phase may touch the slot. Sets what it finds there, and where what it leaves there goes. */
static bool uses_slot(oj_trial *t, oj_phase phase, const oj_set *outputs, int slot, oj_guarded *tensor) {
    const oj_op *op = t->oracle->p->op;
    bool forward = phase == OJ_FORWARD, keeps_all = t->worker->pool->profile.flags & OJ_KEEPS_INPUTS;
    int input = slot - oj_input_slot(0), result = slot - oj_result_slot(op, 0),
        output = slot - oj_upstream_slot(op, 0);
    if (result < 0) {
        tensor->values = t->oracle->in[input];
        for (int i = 0; op->updates && forward && i < op->output_count; i++)
            if (oj_updated_input(op, i) == input && oj_set_has(outputs, i)) tensor->got = &t->got[i];
        return forward || keeps_all || (op->inputs[input].flags & OJ_KEPT);
    }
    if (output >= 0) {
        tensor->values = t->oracle->upstream[output];
        return !forward;
    }
    if (oj_phase_of(op, result) == phase) {
        tensor->got = &t->got[result];
        return !forward || (oj_set_has(outputs, result) && oj_updated_input(op, result) < 0);
    }
    tensor->values = t->got[result];
    return !forward && oj_set_has(outputs, result) && (keeps_all || (op->outputs[result].flags & OJ_KEPT));
}

/* The saved state is a tensor of bytes. Of the workspace only the gap behind it is in the window. */
static void describe_buffers(oj_trial *t, oj_request *request, oj_guarded *tensors) {
    static const oj_desc nothing = {.present = true, .dtype = OJ_U8, .rank = 1};
    size_t saved = request->saved_bytes = t->support[OJ_FORWARD].saved_bytes;
    size_t workspace = request->workspace_bytes = t->support[request->phase].workspace_bytes;
    t->saved.desc = oj_desc_make(OJ_U8, 1, (int64_t[]){(int64_t)saved});
    const oj_array values = request->phase == OJ_BACKWARD ? t->saved : (oj_array){0};
    tensors[OJ_SLOT_SAVED] = (oj_guarded){&t->saved.desc, UNIT_STRIDE, values};
    if (request->phase == OJ_FORWARD) tensors[OJ_SLOT_SAVED].got = &t->saved;
    tensors[OJ_SLOT_WORKSPACE] = (oj_guarded){&nothing, UNIT_STRIDE};
    size_t gap = -workspace % 256;
    if (saved) tensors[OJ_SLOT_SAVED].window = oj_window_for(&t->saved.desc, UNIT_STRIDE, 0, OJ_ALIGNED);
    if (workspace) tensors[OJ_SLOT_WORKSPACE].window = (oj_window){true, false, gap, 0};
    request->placed[OJ_SLOT_SAVED].window = tensors[OJ_SLOT_SAVED].window;
    request->placed[OJ_SLOT_WORKSPACE].window = (oj_window){workspace > 0, false, gap, -(int64_t)workspace};
}

/* `starts` has each window on the GPU, and is null for the host. It fails only if the GPU does. */
static bool arm(oj_trial *t, oj_guarded *tensors, char *const *starts, oj_arena *scratch, oj_error *error) {
    const oj_shared_memory *memory = &t->worker->process.memory;
    for (int slot = 0; slot < oj_slot_count(t->oracle->p->op); slot++) {
        oj_guarded *tensor = &tensors[slot];
        if (!tensor->window.used) continue;
        tensor->on_gpu = starts;
        if (!oj_array_move(&tensor->values, tensor->on_gpu, scratch, error)) return false;
        tensor->start =
            starts ? starts[slot]
                   : oj_window_start(&tensor->window, memory->mapped[slot], memory->slots[slot].capacity);
        if (tensor->got) tensor->room = oj_room_on(tensor->on_gpu, t->arena, oj_bytes(tensor->desc));
        oj_guard_arm(tensor, &t->setup.patterns);
    }
    return true;
}

static bool can_stay_on_gpu(const oj_trial *t) {
    const oj_home *home = &t->check->case_data->home;
    const oj_pool *pool = t->worker->pool;
    oj_error ignored;
    if (!home->on_gpu || !oj_pool_lends_slots(pool) || (t->setup.late && !pool->profile.lends) ||
        !oj_gpu_enter(home->beside, &ignored))
        return false;
    const int ordinal = OJ_ENGINE(oj_engine_ordinal)();
    return oj_gpu_leave(&ignored) && ordinal == t->worker->ordinal;
}

/* Sets `resident`, unless the windows have to come from the host. */
static oj_ending arm_on_gpu(oj_trial *t, oj_request *request, oj_guarded *tensors, oj_arena *scratch) {
    const void *beside = t->check->case_data->home.beside;
    const oj_loan loan =
        oj_process_borrow(&t->worker->process, request, beside, t->worker->pool->limits.timeout, scratch);
    oj_error ignored;
    if (!loan.starts || !oj_gpu_enter(beside, &ignored)) return loan.ending;
    const bool armed = arm(t, tensors, loan.starts, scratch, &ignored);
    request->resident = oj_gpu_leave(&ignored) && armed;
    t->worker->was_resident |= request->resident;
    return OJ_ANSWERED;
}

static oj_finding *stage(oj_trial *t, oj_request *request, oj_guarded *tensors, oj_arena *scratch) {
    oj_phase phase = request->phase;
    int slot_count = oj_slot_count(t->oracle->p->op);
    oj_set outputs = oj_trial_results(t, OJ_FORWARD);
    for (int slot = OJ_FIRST_TENSOR_SLOT; slot < slot_count; slot++) {
        oj_placed *placed = &request->placed[slot];
        tensors[slot] = (oj_guarded){&placed->desc, placed->strides};
        if (!placed->desc.present || !uses_slot(t, phase, &outputs, slot, &tensors[slot]))
            placed->window = (oj_window){0};
        tensors[slot].window = placed->window;
    }
    if (t->support[OJ_FORWARD].saved_bytes > OJ_MAX_ELEMENTS ||
        t->support[phase].workspace_bytes > OJ_MAX_ELEMENTS)
        return oj_new_fault(t, OJ_FAULT_ERROR, phase, "the backend asks for more than 2^40 bytes of memory");
    describe_buffers(t, request, tensors);

    if (!oj_worker_ensure(t->worker, t->check->error)) return oj_abort(t->check);
    oj_shared_memory *memory = &t->worker->process.memory;
    for (int slot = 0; slot < slot_count; slot++) {
        oj_guarded *tensor = &tensors[slot];
        if (!tensor->window.used) continue;
        size_t bytes = tensor->window.bytes + (slot == OJ_SLOT_WORKSPACE ? request->workspace_bytes : 0);
        if (!oj_shared_reserve(memory, slot, bytes, t->check->error)) return oj_abort(t->check);
    }
    const oj_ending ending = can_stay_on_gpu(t) ? arm_on_gpu(t, request, tensors, scratch) : OJ_ANSWERED;
    if (ending != OJ_ANSWERED) return oj_fault_of_ending(t, request, ending);
    return request->resident || arm(t, tensors, NULL, scratch, t->check->error) ? NULL : oj_abort(t->check);
}

/* A write in the wrong place explains an element that is missing elsewhere, so it comes first. */
static int gravity(oj_fault fault) {
    return fault == OJ_FAULT_OUT_OF_BOUNDS ? 3 : fault == OJ_FAULT_INPUT_MODIFIED ? 2 : fault != OJ_NO_FAULT;
}

static bool is_scratch(const oj_trial *t, int slot) {
    const oj_settings *settings = t->check->settings;
    const oj_op *op = t->oracle->p->op;
    if (slot >= oj_upstream_slot(op, 0)) return settings->scratch_upstream;
    return settings->scratch && slot >= oj_input_slot(0) && slot < oj_result_slot(op, 0) &&
           oj_set_has(settings->scratch, slot - oj_input_slot(0));
}

/* Not the very call that it has already taken. */
static bool declines_late(oj_trial *t, oj_phase phase) {
    const oj_reply *reply = &t->worker->process.reply;
    if (!t->refused || reply->status != OJ_DECLINED || reply->device_status != OJ_OK ||
        !(t->worker->pool->profile.flags & OJ_DECLINES_LATE) || !t->probe || t->probe == OJ_PROBE_REPEAT ||
        t->probe == OJ_PROBE_STREAM)
        return false;
    t->declined[OJ_BACKWARD] = t->declined[phase] =
        oj_format(t->arena, "%.*s", (int)strcspn(reply->text, "\n"), reply->text);
    return true;
}

static oj_finding *run(oj_trial *t, oj_phase phase, oj_arena *scratch) {
    int slot_count = oj_slot_count(t->oracle->p->op);
    oj_request request;
    describe(t, scratch, &request);
    request.phase = phase;
    oj_guarded *tensors = OJ_NEW(scratch, oj_guarded, slot_count);
    oj_finding *fault = stage(t, &request, tensors, scratch);
    if (fault) return fault;
    fault = exchange(t, &request);
    if (fault && declines_late(t, phase)) return NULL;
    if (fault && !(t->refused && oj_process_runs(&t->worker->process))) return fault;

    oj_breach gravest = {0};
    int culprit = 0;
    if (request.resident && !oj_gpu_enter(t->check->case_data->home.beside, t->check->error))
        return oj_abort(t->check);
    for (int slot = 0; slot < slot_count; slot++) {
        if (!tensors[slot].window.used) continue;
        if (tensors[slot].got)
            *tensors[slot].got = (oj_array){*tensors[slot].desc, tensors[slot].room, request.resident};
        oj_breach breach = oj_guard_inspect(&tensors[slot], &t->setup.patterns);
        if (breach.fault == OJ_FAULT_INPUT_MODIFIED && is_scratch(t, slot)) continue;
        if (gravity(breach.fault) <= gravity(gravest.fault)) continue;
        gravest = breach;
        culprit = slot;
    }
    if (request.resident && !oj_gpu_leave(t->check->error)) return oj_abort(t->check);
    if (!gravest.fault || (fault && gravest.fault == OJ_FAULT_UNWRITTEN)) return fault;
    t->refused = false;
    return oj_fault_of_breach(t, phase, culprit, &tensors[culprit], &gravest);
}

oj_finding *oj_trial_run(oj_trial *t, oj_phase phase) {
    oj_arena scratch = {0};
    oj_finding *fault = run(t, phase, &scratch);
    oj_arena_free(&scratch);
    return fault;
}
