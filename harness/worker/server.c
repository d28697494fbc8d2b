#include "harness/worker/server.h"

#include "harness/worker/float_mode.h"
#include "harness/worker/timing.h"
#include "ops/revision.h"

#include <fenv.h>

/* An oj_call with all that it points to. */
typedef struct whole_call {
    oj_call call;
    DLTensor tensors[OJ_TENSOR_SLOTS];
    const DLTensor *by_slot[OJ_TENSOR_SLOTS], *upstream[OJ_MAX_OUTPUTS];
    const char *input_names[OJ_MAX_INPUTS], *output_names[OJ_MAX_OUTPUTS];
    const oj_attr *attrs[OJ_MAX_ATTRS];
} whole_call;

static void build_call(whole_call *w, const oj_server *server, oj_request *request, oj_reply *reply) {
    const oj_op *op = oj_op_at(request->op);
    for (int i = 0; i < OJ_TENSOR_SLOTS; i++) {
        oj_desc *desc = &request->descs[i];
        w->by_slot[i] = desc->present ? &w->tensors[i] : NULL;
        w->tensors[i] = (DLTensor){.data = request->query ? NULL : server->fences.slots[i].data,
                                   .device = {server->backend.device, server->ordinal},
                                   .ndim = desc->rank,
                                   .dtype = oj_dtypes[desc->dtype].dl,
                                   .shape = desc->shape,
                                   .strides = request->strides[i]};
    }
    for (int i = 0; i < OJ_MAX_INPUTS; i++) w->input_names[i] = op->inputs[i].name;
    for (int i = 0; i < OJ_MAX_OUTPUTS; i++) {
        w->output_names[i] = op->outputs[i].name;
        w->upstream[i] = i == 0 ? w->by_slot[OJ_SLOT_UPSTREAM] : NULL;
    }
    for (int i = 0; op->attrs[i].name; i++) {
        oj_attr *attr = &request->attrs[i];
        attr->name = op->attrs[i].name;
        attr->text = attr->kind == OJ_ATTR_ENUM && attr->is_set ? op->attrs[i].choices[attr->ints[0]] : NULL;
        w->attrs[i] = attr;
    }
    w->call = (oj_call){.size = sizeof(oj_call),
                        .op = op->name,
                        .variant = request->variant,
                        .phase = request->phase,
                        .input_count = oj_input_count(op),
                        .output_count = oj_output_count(op),
                        .attr_count = oj_attrs_in_revision(op, server->backend.revision),
                        .input_names = w->input_names,
                        .output_names = w->output_names,
                        .attrs = w->attrs,
                        .inputs = w->by_slot + OJ_SLOT_INPUT,
                        .outputs = w->by_slot + OJ_SLOT_RESULT,
                        .grad_outputs = w->upstream,
                        .grad_inputs = w->by_slot + OJ_SLOT_GRAD,
                        .alignment = request->alignment,
                        .message = reply->text,
                        .message_capacity = OJ_MESSAGE_CAPACITY};
}

/* What the table says without a hook. */
static oj_status table_supports(const oj_server *server, const oj_request *request, const whole_call *w) {
    const oj_backend *backend = &server->backend;
    const oj_call *call = &w->call;
    if (!oj_server_lists(server, call->op)) return oj_refuse(call, OJ_DECLINED, "has no %s", call->op);
    if (call->phase == OJ_BACKWARD && !backend->backward)
        return oj_refuse(call, OJ_DECLINED, "has no backward");
    const char *unknown = oj_beyond_revision(oj_op_at(request->op), request->attrs,
                                             request->descs + OJ_SLOT_INPUT, backend->revision);
    if (unknown)
        return oj_refuse(call, OJ_DECLINED, "takes %s only if it sets `revision` to %d", unknown,
                         OJ_REVISION);
    for (int i = 0; i < (call->phase == OJ_FORWARD ? OJ_SLOT_GRAD : OJ_TENSOR_SLOTS); i++) {
        if (!w->by_slot[i]) continue;
        oj_dtype dtype = oj_tensor_dtype(w->by_slot[i]);
        if (backend->dtypes && oj_is_floating(dtype) && !(backend->dtypes & OJ_BIT(dtype)))
            return oj_refuse(call, OJ_DECLINED, "does not take %s", oj_dtype_names[dtype]);
        if ((backend->flags & OJ_CONTIGUOUS_ONLY) && !oj_tensor_is_contiguous(w->by_slot[i]))
            return oj_refuse(call, OJ_DECLINED, "takes only contiguous tensors");
    }
    return OJ_OK;
}

static void query(const oj_server *server, oj_request *request, oj_reply *reply) {
    whole_call w;
    build_call(&w, server, request, reply);
    for (int phase = OJ_FORWARD; phase <= OJ_BACKWARD && reply->status == OJ_OK; phase++) {
        if (phase == OJ_BACKWARD && !w.upstream[0]) break;
        reply->phase = w.call.phase = (oj_phase)phase;
        oj_support *support = &reply->support[phase];
        *support = (oj_support){.size = sizeof *support, .arithmetic = server->backend.arithmetic};
        w.call.saved_bytes = reply->support[OJ_FORWARD].saved_bytes;
        reply->status = table_supports(server, request, &w);
        if (reply->status == OJ_OK && server->backend.supports)
            reply->status = server->backend.supports(&w.call, support);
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
        device->upload(fences->transfers, fences->transfer_count);
        return NULL;
    }
    if (even_bytes) check_device(server, reply); /* the late stream would not wait for the poison */
    return device->upload_late(fences->transfers, fences->transfer_count);
}

/* `finish` also frees what `prepare` made, so it runs after a failure, whose message then stands. */
static void finish(const oj_server *server, oj_call *call, oj_reply *reply) {
    char ignored[256];
    if (reply->status != OJ_OK || reply->device_status != OJ_OK) {
        call->message = ignored;
        call->message_capacity = sizeof ignored;
    }
    oj_status status = server->backend.finish(call);
    call->message = NULL;
    if (reply->status == OJ_OK) reply->status = status;
    check_device(server, reply);
}

static void run(oj_server *server, oj_request *request, oj_reply *reply) {
    const oj_backend *backend = &server->backend;
    const oj_fences *fences = &server->fences;
    oj_error error;
    if (!oj_fences_arrange(&server->fences, request, &error)) {
        reply->status = OJ_ERROR;
        snprintf(reply->text, OJ_MESSAGE_CAPACITY, "%s", error.text);
        return;
    }
    whole_call w;
    build_call(&w, server, request, reply);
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
    if (fences->device && reply->device_status == OJ_OK)
        fences->device->download(fences->transfers, fences->transfer_count);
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
        query(server, request, reply);
    else
        run(server, request, reply);
    restore_mode(&mode, reply);
    reply->text[OJ_MESSAGE_CAPACITY] = '\0';
}
