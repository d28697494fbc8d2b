/* cudnnOpTensor, which has no backward and broadcasts only its second operand. Each operand has a
 * factor, so sub is an addition, and either operand may go second. */
#include "ops/binary.h"
#include "cuda/cudnn/common.h"

typedef struct operation {
    cudnnOpTensorDescriptor_t function;
    cudnnTensorDescriptor_t operands[2], y;
    int first; /* the input that has the shape of y */
} operation;

static oj_status describe(const oj_args *args, operation *o) {
    const oj_problem *p = args->p;
    const oj_call *call = args->call;
    if (!oj_has_floating_tensor(call)) return oj_refuse(call, OJ_DECLINED, "cudnnOpTensor has no integers");
    if (p->out[0].rank > OJ_CUDNN_STRIDED_AXES)
        return oj_refuse(call, OJ_DECLINED, "cudnnOpTensor takes at most %d axes", OJ_CUDNN_STRIDED_AXES);
    o->first = oj_count(&p->in[OJ_BINARY_A]) == oj_count(p->out) ? OJ_BINARY_A : OJ_BINARY_B;
    OJ_TRY(oj_cudnn_describe(args, "y", oj_view_of(call->outputs[0]), &o->y));
    if (oj_count(&p->in[o->first]) != oj_count(p->out))
        return oj_refuse(call, OJ_DECLINED, "cudnnOpTensor broadcasts only one operand");
    for (int i = OJ_BINARY_A; i <= OJ_BINARY_B; i++) {
        oj_view view = oj_view_of(call->inputs[i]);
        while (view.rank < p->out[0].rank) oj_view_insert(&view, 0);
        OJ_TRY(oj_cudnn_describe(args, call->input_names[i], view, &o->operands[i]));
    }

    static cudnnOpTensorDescriptor_t function;
    if (!function) OJ_CUDNN(args, cudnnCreateOpTensorDescriptor, &function);
    OJ_CUDNN(args, cudnnSetOpTensorDescriptor, function,
             p->op->tag == OJ_MUL ? CUDNN_OP_TENSOR_MUL : CUDNN_OP_TENSOR_ADD,
             oj_cudnn_dtype(oj_compute_dtype(p->dtype)), CUDNN_PROPAGATE_NAN);
    o->function = function;
    return OJ_OK;
}

static oj_status plan(const oj_args *args, oj_support *support) {
    (void)support;
    operation o = {0};
    return describe(args, &o);
}

static oj_status forward(const oj_args *args) {
    operation o = {0};
    OJ_TRY(describe(args, &o));
    oj_dtype dtype = args->p->dtype;
    oj_scalar factors[] = {oj_scalar_of(dtype, 1), oj_scalar_of(dtype, oj_factor_of_b(args->p))};
    int first = o.first, second = 1 - first;
    OJ_CUDNN(args, cudnnOpTensor, oj_cudnn, o.function, &factors[first], o.operands[first], args->in[first],
             &factors[second], o.operands[second], args->in[second], oj_zero(dtype), o.y, args->out[0]);
    return OJ_OK;
}

#define KERNEL(op) \
    { op, forward, NULL, plan, OJ_AS_GIVEN }

const oj_kernel oj_cudnn_binary[] = {KERNEL("add"), KERNEL("sub"), KERNEL("mul"), {0}};
