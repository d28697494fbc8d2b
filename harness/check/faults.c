#include "harness/check/faults.h"

#include "harness/case/layout.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>

oj_finding *oj_new_fault(const oj_trial *t, oj_fault kind, oj_phase phase, const char *format, ...) {
    oj_arena *records = t->check->records;
    oj_finding *finding = OJ_NEW(records, oj_finding, 1);
    *finding = (oj_finding){.verdict = OJ_FAULT, .fault = kind, .phase = phase};
    va_list args;
    va_start(args, format);
    finding->message = oj_vformat(records, format, args);
    va_end(args);
    if (t->worker->process.output_bytes) finding->output = oj_copy_text(records, t->worker->process.output);
    return oj_trial_sign(t, finding);
}

oj_finding *oj_abort(oj_check *check) {
    check->aborted = true;
    return OJ_NEW(check->records, oj_finding, 1);
}

oj_short_text oj_index_text(const oj_desc *desc, int64_t i) {
    int64_t index[OJ_MAX_RANK];
    oj_unravel(desc, i, index);
    return oj_list_text(index, desc->rank);
}

static void replace_worker(oj_trial *t) {
    oj_process_stop(&t->worker->process);
    t->check->worker_replaced = true;
    t->costly = t->worker->pool->profile.device_count > 0;
}

static const char *slot_name(const oj_trial *t, int slot) {
    const oj_op *op = t->oracle->p->op;
    int result = slot - oj_result_slot(op, 0), output = slot - oj_upstream_slot(op, 0);
    if (slot < OJ_FIRST_TENSOR_SLOT) return slot == OJ_SLOT_SAVED ? "saved" : "workspace";
    if (result < 0) return op->inputs[slot - oj_input_slot(0)].name;
    return output < 0 ? oj_result_name(t->check->records, op, result)
                      : oj_upstream_name(t->check->records, op, output);
}

static int64_t extent_of(const oj_request *request, int slot) {
    if (slot < OJ_FIRST_TENSOR_SLOT)
        return (int64_t)(slot == OJ_SLOT_SAVED ? request->saved_bytes : request->workspace_bytes);
    const oj_desc *desc = &request->placed[slot].desc;
    return oj_layout_extent(desc, request->placed[slot].strides) * (int64_t)oj_dtypes[desc->dtype].bytes;
}

/* `distance` is from the tensor's first byte. */
static oj_finding *out_of_bounds(const oj_trial *t, oj_phase phase, int slot, const char *what,
                                 int64_t distance, int64_t extent) {
    const char *name = slot_name(t, slot);
    const char *where = distance < 0         ? "before the start"
                        : distance >= extent ? "past the end"
                                             : "from the start, between the elements";
    int64_t bytes = distance < 0 ? -distance : distance >= extent ? distance - extent : distance;
    oj_finding *finding = oj_new_fault(t, OJ_FAULT_OUT_OF_BOUNDS, phase, "%s %" PRId64 " bytes %s of %s",
                                       what, bytes, where, name);
    finding->tensor = name;
    return finding;
}

oj_finding *oj_fault_of_crash(const oj_trial *t, const oj_request *request) {
    const oj_process *process = &t->worker->process;
    const oj_reply *reply = &process->reply;
    oj_arena *records = t->check->records;
    const char *name = oj_process_signal_name(process, records),
               *when = request->query ? " in the support query" : "",
               *who = t->worker->pool->limits.mode == OJ_IN_PROCESS ? "process" : "worker";
    oj_finding *finding;
    if (reply->slot >= 0 && reply->slot < oj_slot_count(request->problem->op) && !request->query)
        finding = out_of_bounds(t, request->phase, reply->slot, "an access", reply->distance,
                                extent_of(request, reply->slot));
    else if (reply->signal == SIGKILL)
        finding = oj_new_fault(t, OJ_FAULT_CRASH, request->phase,
                               "the worker was killed, perhaps for lack of memory");
    else if (name)
        finding = oj_new_fault(t, OJ_FAULT_CRASH, request->phase, "the %s died of %s%s", who, name, when);
    else
        finding = oj_new_fault(t, OJ_FAULT_CRASH, request->phase, "the %s exited with status %d%s", who,
                               WEXITSTATUS(process->wait_status), when);
    finding->signal = name;
    if (reply->has_address) finding->address = oj_format(records, "0x%" PRIxPTR, reply->address);
    return finding;
}

static oj_finding *fault_of_death(oj_trial *t, const oj_request *request, oj_ending ending) {
    const char *stack = t->worker->process.reply.text;
    oj_finding *finding = ending == OJ_DIED
                              ? oj_fault_of_crash(t, request)
                              : oj_new_fault(t, OJ_FAULT_TIMEOUT, request->phase,
                                             "no answer within %g seconds", t->worker->pool->limits.timeout);
    if (*stack) finding->stack = oj_copy_text(t->check->records, stack);
    replace_worker(t);
    t->costly |= finding->fault == OJ_FAULT_TIMEOUT;
    return finding;
}

oj_finding *oj_fault_of_ending(oj_trial *t, const oj_request *request, oj_ending ending) {
    if (ending == OJ_INTERRUPTED) {
        oj_error_set(t->check->error, "interrupted");
        return oj_abort(t->check);
    }
    if (ending != OJ_ANSWERED) return fault_of_death(t, request, ending);
    const oj_reply *reply = &t->worker->process.reply;
    if (reply->device_status == OJ_OK &&
        (reply->status == OJ_OK || (request->query && reply->status == OJ_DECLINED)))
        return NULL;

    const char *text = *reply->text ? reply->text : "the backend failed without a message";
    if (reply->status == OJ_MISDECLARED) {
        oj_error_set(t->check->error, "backend %s: %s", t->worker->pool->profile.name, text);
        return oj_abort(t->check);
    }
    if (reply->status == OJ_OVERRAN && reply->device_status == OJ_OK)
        return oj_new_fault(t, OJ_FAULT_OUT_OF_BOUNDS, reply->phase, "%s", text);
    bool on_device =
        reply->device_status != OJ_OK || reply->status == OJ_DEVICE_ERROR || reply->status == OJ_BAD_ADDRESS;
    t->bad_address = reply->device_status == OJ_BAD_ADDRESS || reply->status == OJ_BAD_ADDRESS;
    t->refused = reply->status != OJ_OK && reply->status != OJ_DEFECT && !t->bad_address;
    const char *lead = on_device                      ? ""
                       : reply->status == OJ_INVALID  ? "a valid call was refused: "
                       : reply->status == OJ_DECLINED ? "declined after the support query had accepted: "
                                                      : "";
    oj_finding *finding =
        oj_new_fault(t, on_device ? OJ_FAULT_DEVICE_ERROR : OJ_FAULT_ERROR, reply->phase, "%s%s", lead, text);
    t->check->device_lost |= on_device && t->worker->process.local;
    if (on_device) replace_worker(t); /* many device errors stick to the process */
    return finding;
}

oj_finding *oj_fault_of_breach(oj_trial *t, oj_phase phase, int slot, const oj_guarded *tensor,
                               const oj_breach *breach) {
    const oj_desc *desc = tensor->desc;
    if (breach->fault == OJ_FAULT_OUT_OF_BOUNDS) {
        int64_t extent = oj_layout_extent(desc, tensor->strides) * (int64_t)oj_dtypes[desc->dtype].bytes;
        oj_finding *finding = out_of_bounds(t, phase, slot, "a write", breach->first, extent);
        replace_worker(t); /* the same call may have written where no canary lies */
        return finding;
    }
    const char *name = slot_name(t, slot);
    oj_finding *finding =
        oj_new_fault(t, breach->fault, phase, "%s %s, first at %s", name,
                     breach->fault == OJ_FAULT_UNWRITTEN ? "still holds its poison" : "was modified",
                     oj_index_text(desc, breach->first).text);
    finding->tensor = name;
    finding->count = breach->count;
    finding->total = oj_count(desc);
    return finding;
}
