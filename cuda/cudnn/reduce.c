/* cudnnReduceTensor, which has no backward. amax is its MAX: its AMAX is the largest absolute value.
 * argmax takes the 32-bit indices of a MAX, and leaves the values in the workspace. */
#include "ops/reduce.h"
#include "cuda/cudnn/common.h"

typedef struct reduction {
    cudnnReduceTensorDescriptor_t function;
    cudnnTensorDescriptor_t x, y;
    void *values, *indices, *scratch;
    size_t index_bytes, scratch_bytes, total_bytes;
} reduction;

/* y with the reduced axes in place, at size 1. */
static oj_view result_view(const oj_args *args) {
    const oj_problem *p = args->p;
    oj_desc kept = oj_reduced_shape(p);
    if (oj_position_result(p) == 0) return oj_view_packed(p->dtype, kept.rank, kept.shape);
    oj_view view = oj_view_of(args->call->outputs[0]);
    for (int axis = 0; axis < kept.rank && view.rank < kept.rank; axis++)
        if (oj_reduced_axes(p) & OJ_BIT(axis)) oj_view_insert(&view, axis);
    return view;
}

static oj_status describe(const oj_args *args, reduction *r) {
    static const cudnnReduceTensorOp_t operations[] = {
        [OJ_SUM] = CUDNN_REDUCE_TENSOR_ADD,    [OJ_MEAN] = CUDNN_REDUCE_TENSOR_AVG,
        [OJ_AMAX] = CUDNN_REDUCE_TENSOR_MAX,   [OJ_AMIN] = CUDNN_REDUCE_TENSOR_MIN,
        [OJ_ARGMAX] = CUDNN_REDUCE_TENSOR_MAX, [OJ_ARGMIN] = CUDNN_REDUCE_TENSOR_MIN};
    const oj_problem *p = args->p;
    bool indexed = oj_position_result(p) == 0;
    if (!oj_has_floating_tensor(args->call))
        return oj_refuse(args->call, OJ_DECLINED, "cudnnReduceTensor has no integers");
    if (p->dtype == OJ_BF16) return oj_refuse(args->call, OJ_DECLINED, "cudnnReduceTensor has no bf16");
    if (oj_reduced_count(p) == 1)
        return oj_refuse(args->call, OJ_DECLINED,
                         "cudnnReduceTensor needs a reduced axis that is longer than 1");
    static cudnnReduceTensorDescriptor_t function;
    if (!function) OJ_CUDNN(args, cudnnCreateReduceTensorDescriptor, &function);
    OJ_CUDNN(args, cudnnSetReduceTensorDescriptor, function, operations[p->op->tag],
             oj_cudnn_dtype(oj_compute_dtype(p->dtype)), CUDNN_PROPAGATE_NAN,
             indexed ? CUDNN_REDUCE_TENSOR_FLATTENED_INDICES : CUDNN_REDUCE_TENSOR_NO_INDICES,
             CUDNN_32BIT_INDICES);
    *r = (reduction){.function = function, .values = args->out[0]};
    OJ_TRY(oj_cudnn_describe(args, "x", oj_view_of(args->call->inputs[OJ_REDUCE_X]), &r->x));
    OJ_TRY(oj_cudnn_describe(args, "y", result_view(args), &r->y));

    OJ_CUDNN(args, cudnnGetReductionWorkspaceSize, oj_cudnn, function, r->x, r->y, &r->scratch_bytes);
    r->scratch = oj_carve(args->workspace, &r->total_bytes, r->scratch_bytes);
    if (!indexed) return OJ_OK;
    size_t count = (size_t)oj_count(p->out);
    OJ_CUDNN(args, cudnnGetReductionIndicesSize, oj_cudnn, function, r->x, r->y, &r->index_bytes);
    r->index_bytes = (size_t)oj_max((int64_t)r->index_bytes, (int64_t)(count * sizeof(int32_t)));
    r->indices = oj_carve(args->workspace, &r->total_bytes, r->index_bytes);
    r->values = oj_carve(args->workspace, &r->total_bytes, count * oj_dtypes[p->dtype].bytes);
    return OJ_OK;
}

static oj_status plan(const oj_args *args, oj_support *support) {
    reduction r = {0};
    OJ_TRY(describe(args, &r));
    support->workspace_bytes = r.total_bytes;
    return OJ_OK;
}

static oj_status widen_indices(const oj_args *args, void *indices) {
    const oj_desc *y = args->p->out;
    oj_view packed = oj_view_packed(OJ_I32, y->rank, y->shape);
    DLTensor from = *args->call->outputs[0];
    from.data = indices;
    from.dtype = oj_dtypes[OJ_I32].dl;
    from.strides = packed.strides;
    return oj_cuda_copy(args->call, args->call->outputs[0], &from);
}

static oj_status forward(const oj_args *args) {
    reduction r = {0};
    OJ_TRY(describe(args, &r));
    oj_dtype dtype = args->p->dtype;
    OJ_CUDNN(args, cudnnReduceTensor, oj_cudnn, r.function, r.indices, r.index_bytes, r.scratch,
             r.scratch_bytes, oj_one(dtype), r.x, args->in[OJ_REDUCE_X], oj_zero(dtype), r.y, r.values);
    return r.indices ? widen_indices(args, r.indices) : OJ_OK;
}

#define KERNEL(op) \
    { op, forward, NULL, plan, OJ_AS_GIVEN }

const oj_kernel oj_cudnn_reduce[] = {
    KERNEL("sum"), KERNEL("mean"), KERNEL("amax"), KERNEL("amin"), KERNEL("argmax"), KERNEL("argmin"), {0}};
