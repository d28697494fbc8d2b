#include "harness/worker/server.h"

#include "harness/worker/float_mode.h"
#include "harness/worker/steps.h"
#include "harness/worker/timing.h"

#include <fenv.h>

/* In forward, a result that replaces an input is that input. */
static oj_whole_call build_call(oj_arena *arena, const oj_server *server, const oj_request *request,
                                oj_reply *reply) {
    const oj_op *op = request->problem->op;
    const DLTensor **tensors = OJ_NEW(arena, const DLTensor *, oj_slot_count(op));
    for (int slot = OJ_FIRST_TENSOR_SLOT; slot < oj_slot_count(op); slot++)
        tensors[slot] =
            oj_tensor_new(arena, server, &request->placed[slot].desc, request->placed[slot].strides,
                          request->query ? NULL : server->fences.slots[slot].data);
    for (int i = 0; i < op->output_count && request->phase == OJ_FORWARD; i++)
        if (oj_updated_input(op, i) >= 0)
            tensors[oj_result_slot(op, i)] = tensors[oj_input_slot(oj_updated_input(op, i))];
    oj_whole_call w = oj_call_new(arena, server, request->problem, tensors);
    w.call.variant = request->variant;
    w.call.phase = request->phase;
    w.call.alignment = request->alignment;
    w.call.message = reply->text;
    w.call.message_capacity = OJ_MESSAGE_CAPACITY;
    w.call.is_defined = request->is_defined;
    w.by_steps = request->from_steps && (server->backend.flags & OJ_STEP_BY_STEP) &&
                 !oj_server_lists_family(server, w.call.op);
    w.call.opset = request->opset;
    if (request->with_graph && (server->backend.flags & OJ_WHOLE_GRAPH)) oj_steps_list(arena, &w);
    return w;
}

static void query(oj_arena *arena, const oj_server *server, const oj_request *request, oj_reply *reply) {
    oj_whole_call w = build_call(arena, server, request, reply);
    bool has_backward = false;
    for (int i = 0; i < w.call.input_count; i++) has_backward |= w.call.grad_inputs[i] != NULL;
    for (int phase = OJ_FORWARD; phase <= (has_backward ? OJ_BACKWARD : OJ_FORWARD) && reply->status == OJ_OK;
         phase++) {
        reply->phase = w.call.phase = (oj_phase)phase;
        w.call.saved_bytes = reply->support[OJ_FORWARD].saved_bytes;
        reply->status = oj_call_supported(&w, &reply->support[phase]);
    }
}

/* The device's word replaces the backend's, since it is nearer to the cause. */
static void check_device(const oj_server *server, oj_reply *reply) {
    if (!server->fences.device || reply->device_status != OJ_OK) return;
    char text[1024] = "";
    const char *launch_error = server->launch_error ? server->launch_error() : NULL;
    reply->device_status = server->fences.device->check(&(oj_note){sizeof(oj_note), text, sizeof text});
    if (reply->device_status == OJ_OK && !launch_error) return;
    snprintf(reply->text, OJ_MESSAGE_CAPACITY, "%s", reply->device_status == OJ_OK ? launch_error : text);
    if (reply->device_status == OJ_OK) reply->device_status = OJ_DEVICE_ERROR;
}

/* Returns the stream of the call. */
static void *deliver(const oj_server *server, const oj_request *request, oj_reply *reply) {
    const oj_fences *fences = &server->fences;
    const oj_device *device = fences->device;
    char *workspace = fences->slots[OJ_SLOT_WORKSPACE].data;
    size_t even_bytes = request->workspace_bytes & ~(size_t)1;
    if (even_bytes && (!device || device->fill))
        (device ? device->fill : oj_fill_pattern)(workspace, request->poison, even_bytes);
    if (!device) return NULL;
    if (!request->late) {
        if (!request->resident) device->upload(fences->transfers, fences->transfer_count);
        return NULL;
    }
    if (even_bytes) check_device(server, reply); /* the late stream would not wait for the poison */
    return device->upload_late(fences->transfers, fences->transfer_count);
}

static void finish(const oj_server *server, const oj_call *call, oj_reply *reply) {
    oj_status status = oj_call_finish(server, call, reply->status != OJ_OK || reply->device_status != OJ_OK);
    if (reply->status == OJ_OK) reply->status = status;
    check_device(server, reply);
}

static void run(oj_arena *arena, oj_server *server, const oj_request *request, oj_reply *reply) {
    static const oj_backend by_steps = {.forward = oj_steps_run, .backward = oj_steps_run};
    const oj_fences *fences = &server->fences;
    oj_error error;
    if (!oj_fences_arrange(&server->fences, request, &error)) {
        reply->status = OJ_MISDECLARED; /* which ends the run: a lack of memory is no finding */
        snprintf(reply->text, OJ_MESSAGE_CAPACITY, "%s", error.text);
        return;
    }
    oj_whole_call w = build_call(arena, server, request, reply);
    const oj_backend *backend = w.by_steps ? &by_steps : &server->backend;
    w.call.saved = fences->slots[OJ_SLOT_SAVED].data;
    w.call.saved_bytes = request->saved_bytes;
    w.call.workspace = fences->slots[OJ_SLOT_WORKSPACE].data;
    w.call.workspace_bytes = request->workspace_bytes;
    w.call.stream = deliver(server, request, reply);

    if (backend->prepare) reply->status = backend->prepare(&w.call);
    bool prepared = reply->status == OJ_OK;
    oj_status (*phase)(const oj_call *) = request->phase == OJ_FORWARD ? backend->forward : backend->backward;
    if (prepared && request->timed_seconds > 0)
        reply->status =
            oj_time_phase(phase, &w.call, fences->device, request->timed_seconds, &reply->seconds);
    else if (prepared)
        reply->status = phase(&w.call);
    if (fences->device && request->late) fences->device->release_late();
    check_device(server, reply);
    if (prepared && backend->finish) finish(server, &w.call, reply);
    if (fences->device && !request->resident && reply->device_status == OJ_OK)
        fences->device->download(fences->transfers, fences->transfer_count);
}

/* Whatever fails here, the call itself then reports. */
static void lend(oj_server *server, const oj_request *request, oj_reply *reply) {
    oj_error ignored;
    if (!oj_fences_arrange(&server->fences, request, &ignored)) return;
    const oj_fenced_slot *slot = &server->fences.slots[request->lent_slot];
    reply->fd = server->fences.lend(slot->device);
    reply->lent_bytes = slot->device_capacity;
}

/* A mode that a call leaves behind would change its caller's arithmetic, and that of the next check. */
static void restore_mode(const fenv_t *before, oj_reply *reply) {
    oj_short_text left = oj_float_mode();
    fesetenv(before);
    oj_short_text found = oj_float_mode();
    if (strcmp(left.text, found.text) == 0) return;
    reply->status = OJ_DEFECT;
    snprintf(reply->text, OJ_MESSAGE_CAPACITY, "the call changed the floating-point mode from %s to %s",
             found.text, left.text);
}

void oj_server_handle(oj_server *server, oj_request *request, oj_reply *reply) {
    oj_reply_reset(reply, OJ_REPLY_DONE);
    reply->phase = request->phase;
    fenv_t mode;
    fegetenv(&mode);
    if (request->query)
        query(&server->scratch, server, request, reply);
    else if (request->lends)
        lend(server, request, reply);
    else
        run(&server->scratch, server, request, reply);
    oj_arena_free(&server->scratch);
    restore_mode(&mode, reply);
    reply->text[OJ_MESSAGE_CAPACITY] = '\0';
}
