#include "kernels/kernel.h"

#include "kernels/problem.h"

enum { MOST_TENSORS = 2 * OJ_MAX_INPUTS + OJ_MAX_OUTPUTS + 1 };

/* A tensor of the call, and its contiguous stand-in in the workspace. */
typedef struct stand_in {
    const DLTensor *given;
    DLTensor staged;
    int64_t strides[OJ_MAX_RANK];
    bool written;
} stand_in;

typedef struct staged_call {
    oj_problem problem;
    oj_problem_room room;
    oj_args args;
    oj_staging staging;
    stand_in stand_ins[MOST_TENSORS];
    int count;
    size_t bytes;
    bool has_results, as_integers;
} staged_call;

const oj_kernel *oj_kernel_find(const oj_kernel *const *families, const char *op) {
    for (; *families; families++)
        for (const oj_kernel *kernel = *families; kernel->op; kernel++)
            if (strcmp(kernel->op, op) == 0) return kernel;
    return NULL;
}

bool oj_has_floating_tensor(const oj_call *call) {
    bool found = oj_is_floating(oj_tensor_dtype(call->outputs[0]));
    for (int i = 0; i < call->input_count; i++)
        found |= call->inputs[i] && oj_is_floating(oj_tensor_dtype(call->inputs[i]));
    return found;
}

static oj_dtype widened_dtype(oj_dtype dtype) {
    return oj_is_floating(dtype) ? oj_compute_dtype(dtype) : OJ_I64;
}

/* Where the kernel finds a tensor that this phase reads or writes. */
static void *stage(staged_call *s, const DLTensor *given, bool wide, bool written) {
    if (!given) return NULL;
    oj_desc desc = oj_desc_of(given);
    if (oj_count(&desc) == 0) return given->data;
    s->has_results |= written;
    if (s->staging == OJ_AS_GIVEN) return given->data;
    if (wide) desc.dtype = widened_dtype(desc.dtype);
    if (desc.dtype == oj_tensor_dtype(given) && oj_tensor_is_contiguous(given)) return given->data;

    stand_in *t = &s->stand_ins[s->count++];
    *t = (stand_in){.given = given, .staged = *given, .written = written};
    for (int axis = 0; axis < desc.rank; axis++) t->strides[axis] = oj_span(&desc, axis + 1, desc.rank);
    t->staged.strides = t->strides;
    t->staged.dtype = oj_dtypes[desc.dtype].dl;
    t->staged.data = oj_carve(s->args.call->workspace, &s->bytes, oj_bytes(&desc));
    return t->staged.data;
}

static void stage_tensors(staged_call *s, const oj_kernel *kernel, const oj_call *call) {
    const oj_op *op = s->problem.op;
    bool forward = call->phase == OJ_FORWARD, widened = kernel->staging == OJ_WIDENED;
    for (int i = 0; i < call->input_count; i++) {
        unsigned flags = op->inputs[i].flags;
        bool floating = oj_is_floating(s->problem.in[i].dtype);
        bool wide_parameter = (flags & OJ_PARAMETER) && kernel->staging != OJ_ALL_AS_STORED;
        bool wide = floating ? widened || wide_parameter : s->as_integers || (flags & OJ_INDEX);
        if (call->grad_inputs[i]) s->args.wanted |= OJ_BIT(i);
        if (forward || (flags & OJ_KEPT)) s->args.in[i] = stage(s, call->inputs[i], wide, false);
        if (!forward)
            s->args.grad[i] = stage(s, call->grad_inputs[i], wide || (kernel->wide_grads & OJ_BIT(i)), true);
    }
    for (int i = 0; i < call->output_count; i++) {
        oj_dtype dtype = s->problem.out[i].dtype;
        bool wide = oj_is_floating(dtype) ? widened || (kernel->wide_outputs & OJ_BIT(i)) : s->as_integers;
        if (i == 0) s->args.dtype = wide ? widened_dtype(dtype) : dtype;
        if (forward || (op->outputs[i].flags & OJ_KEPT))
            s->args.out[i] = stage(s, call->outputs[i], wide, forward);
    }
    if (!forward) s->args.grad_y = stage(s, call->grad_outputs[0], widened, false);
    s->args.workspace = call->workspace ? (char *)call->workspace + s->bytes : NULL;
}

static oj_status prepare(staged_call *s, const oj_kernel *kernel, const oj_call *call) {
    s->count = 0;
    s->bytes = 0;
    s->has_results = false;
    if (!kernel || call->is_defined) return oj_refuse(call, OJ_DECLINED, "has no %s", call->op);
    if (call->phase == OJ_BACKWARD && !kernel->backward)
        return oj_refuse(call, OJ_DECLINED, "has no backward for %s", call->op);
    oj_status status = oj_problem_of_call(call, &s->room, &s->problem);
    if (status != OJ_OK) return status;
    s->args = (oj_args){.p = &s->problem, .call = call, .saved = call->saved};
    s->staging = kernel->staging;
    s->as_integers = kernel->integers && !oj_has_floating_tensor(call);
    stage_tensors(s, kernel, call);
    return OJ_OK;
}

oj_status oj_kernel_supports(const oj_kernel *kernel, const oj_call *call, oj_support *support) {
    staged_call s;
    oj_status status = prepare(&s, kernel, call);
    if (status != OJ_OK) return status;
    if (kernel->plan) status = kernel->plan(&s.args, support);
    support->workspace_bytes += s.bytes;
    return status;
}

oj_status oj_kernel_run(const oj_kernel *kernel, const oj_call *call, oj_copy_fn copy,
                        oj_precheck_fn precheck) {
    staged_call s;
    oj_status status = prepare(&s, kernel, call);
    if (status != OJ_OK) return status;
    s.args.copy = copy;
    for (int i = 0; i < s.count && status == OJ_OK; i++)
        if (!s.stand_ins[i].written) status = copy(call, &s.stand_ins[i].staged, s.stand_ins[i].given);
    if (status == OJ_OK && precheck && !kernel->checks_indices) status = precheck(&s.args);
    if (status == OJ_OK && s.has_results)
        status = (s.as_integers               ? kernel->integers
                  : call->phase == OJ_FORWARD ? kernel->forward
                                              : kernel->backward)(&s.args);
    for (int i = 0; i < s.count && status == OJ_OK; i++)
        if (s.stand_ins[i].written) status = copy(call, s.stand_ins[i].given, &s.stand_ins[i].staged);
    return status;
}
