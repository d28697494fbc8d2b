#include "harness/worker/call.h"

#include "harness/worker/steps.h"
#include "ops/revision.h"

const DLTensor *oj_tensor_new(oj_arena *arena, const oj_server *server, const oj_desc *desc,
                              const int64_t *strides, void *data) {
    if (!desc->present) return NULL;
    struct {
        DLTensor tensor;
        int64_t shape[OJ_MAX_RANK], strides[OJ_MAX_RANK];
    } *t = oj_alloc(arena, sizeof *t);
    for (int axis = 0; axis < desc->rank; axis++) {
        t->shape[axis] = desc->shape[axis];
        t->strides[axis] = strides ? strides[axis] : oj_span(desc, axis + 1, desc->rank);
    }
    t->tensor = (DLTensor){.data = data,
                           .device = {server->backend.device, server->ordinal},
                           .ndim = desc->rank,
                           .dtype = oj_dtypes[desc->dtype].dl,
                           .shape = t->shape,
                           .strides = t->strides};
    return &t->tensor;
}

/* A kernel that serves several operators may look at a position that this one lacks, and finds null. */
static const DLTensor *const *list_of(oj_arena *arena, const DLTensor *const *tensors, int count) {
    const DLTensor **list = OJ_NEW(arena, const DLTensor *, oj_max(count, OJ_MAX_INPUTS));
    for (int i = 0; i < count; i++) list[i] = tensors[i];
    return list;
}

oj_whole_call oj_call_new(oj_arena *arena, const oj_server *server, const oj_problem *p,
                          const DLTensor *const *tensors) {
    const oj_op *op = p->op;
    const oj_attr **attrs = OJ_NEW(arena, const oj_attr *, op->attr_count);
    for (int i = 0; i < op->attr_count; i++) attrs[i] = &p->attrs[i];
    oj_call call = {.size = sizeof call,
                    .op = op->name,
                    .input_count = op->input_count,
                    .output_count = op->output_count,
                    .attr_count = oj_attrs_in_revision(op, server->backend.revision),
                    .input_names = oj_arg_names(arena, op->inputs),
                    .output_names = oj_arg_names(arena, op->outputs),
                    .attrs = attrs,
                    .updates = op->updates,
                    .inputs = list_of(arena, tensors + oj_input_slot(0), op->input_count),
                    .outputs = list_of(arena, tensors + oj_result_slot(op, 0), op->output_count),
                    .grad_outputs = list_of(arena, tensors + oj_upstream_slot(op, 0), op->output_count),
                    .grad_inputs =
                        list_of(arena, tensors + oj_result_slot(op, oj_gradient_of(op, 0)), op->input_count)};
    return (oj_whole_call){call, server, p};
}

static oj_status table_takes(const oj_whole_call *w, const DLTensor *const *tensors, int count) {
    const oj_backend *backend = &w->server->backend;
    for (int i = 0; i < count; i++) {
        if (!tensors[i]) continue;
        oj_dtype dtype = oj_tensor_dtype(tensors[i]);
        /* A mask of all ones names nothing in particular. */
        if (dtype > OJ_BOOL && (backend->dtypes > OJ_ALL_DTYPES || !(backend->dtypes & OJ_BIT(dtype))))
            return oj_refuse(&w->call, OJ_DECLINED, "takes %s only if it names it in `dtypes`",
                             oj_dtype_names[dtype]);
        if (backend->dtypes && oj_is_floating(dtype) && !(backend->dtypes & OJ_BIT(dtype)))
            return oj_refuse(&w->call, OJ_DECLINED, "does not take %s", oj_dtype_names[dtype]);
        if ((backend->flags & OJ_CONTIGUOUS_ONLY) && !oj_tensor_is_contiguous(tensors[i]))
            return oj_refuse(&w->call, OJ_DECLINED, "takes only contiguous tensors");
    }
    return OJ_OK;
}

/* What the table says without a hook. */
static oj_status table_supports(const oj_whole_call *w) {
    const oj_backend *backend = &w->server->backend;
    const oj_call *call = &w->call;
    bool is_backward = call->phase == OJ_BACKWARD;
    if (!call->steps && !oj_server_lists(w->server, call->op))
        return oj_refuse(call, OJ_DECLINED, "has no %s", call->op);
    if (is_backward && !backend->backward) return oj_refuse(call, OJ_DECLINED, "has no backward");
    const char *unknown =
        oj_beyond_revision(w->problem->op, w->problem->attrs, w->problem->in, backend->revision);
    if (unknown)
        return oj_refuse(call, OJ_DECLINED, "takes %s only if it sets `revision` to %d", unknown,
                         OJ_REVISION);
    oj_status status = table_takes(w, call->inputs, call->input_count);
    if (status == OJ_OK) status = table_takes(w, call->outputs, call->output_count);
    if (status == OJ_OK && is_backward) status = table_takes(w, call->grad_inputs, call->input_count);
    if (status == OJ_OK && is_backward) status = table_takes(w, call->grad_outputs, call->output_count);
    return status;
}

oj_status oj_call_supported(const oj_whole_call *w, oj_support *support) {
    const oj_backend *backend = &w->server->backend;
    *support = (oj_support){.size = sizeof *support, .arithmetic = backend->arithmetic};
    if (w->by_steps) return oj_steps_supported(&w->call, support);
    oj_status status = table_supports(w);
    return status == OJ_OK && backend->supports ? backend->supports(&w->call, support) : status;
}

oj_status oj_call_finish(const oj_server *server, const oj_call *call, bool has_failed) {
    char ignored[256];
    oj_call quiet = *call;
    quiet.message = ignored;
    quiet.message_capacity = sizeof ignored;
    return server->backend.finish(has_failed ? &quiet : call);
}
