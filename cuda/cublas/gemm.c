/* The variants:
 *
 *     automatic      cuBLAS as it comes. f32 uses no tensor cores. The half types do, and the pieces of
 *                    a split sum may be added in the half type.
 *     tensor_cores   TF32 for f32, and for the half types sums that stay in f32 to the end
 *     pedantic       no tensor cores */
#include "cuda/cublas/gemm.h"

#include "cuda/cublas/common.h"

typedef enum variant { AUTOMATIC, TENSOR_CORES, PEDANTIC } variant;

const char *const oj_cublas_variants[] = {"automatic", "tensor_cores", "pedantic", NULL};

static variant variant_of(const oj_call *call) {
    for (int i = 0; oj_cublas_variants[i]; i++)
        if (strcmp(call->variant, oj_cublas_variants[i]) == 0) return (variant)i;
    return AUTOMATIC;
}

static unsigned arithmetic_of(variant v, oj_dtype dtype) {
    if (v == PEDANTIC || dtype == OJ_F64) return 0;
    if (dtype == OJ_F32) return v == TENSOR_CORES ? OJ_TF32 | OJ_TRUNCATES : 0;
    return v == TENSOR_CORES ? OJ_TRUNCATES : OJ_TRUNCATES | OJ_HALF_PARTIAL_SUMS;
}

static cublasMath_t math_of(variant v) {
    if (v == AUTOMATIC) return CUBLAS_DEFAULT_MATH;
    return (v == PEDANTIC ? CUBLAS_PEDANTIC_MATH : CUBLAS_DEFAULT_MATH) |
           CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
}

static cublasComputeType_t compute_type_of(variant v, oj_dtype dtype) {
    if (dtype == OJ_F64) return v == PEDANTIC ? CUBLAS_COMPUTE_64F_PEDANTIC : CUBLAS_COMPUTE_64F;
    if (v == PEDANTIC) return CUBLAS_COMPUTE_32F_PEDANTIC;
    return v == TENSOR_CORES && dtype == OJ_F32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

/* A stack of matrices as cuBLAS takes it. It reads by columns, so it sees every matrix transposed. */
typedef struct operand {
    char *data;
    cudaDataType_t type;
    cublasOperation_t operation;
    int leading;
    int64_t stride, bytes;
} operand;

static oj_status describe(const oj_call *call, const oj_matrices *m, int64_t rows, int64_t columns, int axis,
                          operand *o) {
    oj_blas_layout layout = oj_blas_layout_of(m, rows, columns);
    if (!layout.possible)
        return oj_refuse(call, OJ_DECLINED,
                         "cuBLAS takes only matrices of contiguous rows or columns that do not overlap");
    if (oj_max(layout.leading, oj_max(rows, columns)) > INT32_MAX)
        return oj_refuse(call, OJ_DECLINED, "cuBLAS takes no size or stride of 2^31 or more");
    *o = (operand){m->data,
                   oj_cublas_dtype(m->dtype),
                   layout.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                   (int)layout.leading,
                   m->batch[axis],
                   (int64_t)oj_dtypes[m->dtype].bytes};
    return OJ_OK;
}

static DLTensor tensor_of(const oj_matrices *m, const oj_extent *size, int64_t *shape, int64_t *strides) {
    int rank = size->batch_rank + 2;
    for (int axis = 0; axis < size->batch_rank; axis++) {
        shape[rank - 3 - axis] = size->batches[axis];
        strides[rank - 3 - axis] = m->batch[axis];
    }
    shape[rank - 2] = size->rows;
    strides[rank - 2] = m->row;
    shape[rank - 1] = size->columns;
    strides[rank - 1] = m->column;
    return (DLTensor){m->data, {kDLCUDA, 0}, rank, oj_dtypes[m->dtype].dl, shape, strides, 0};
}

oj_status oj_cublas_fill(const oj_call *call, const oj_extent *size, const oj_matrices *to,
                         const oj_matrices *from) {
    int64_t shape[OJ_MAX_RANK], to_strides[OJ_MAX_RANK], from_strides[OJ_MAX_RANK];
    DLTensor target = tensor_of(to, size, shape, to_strides),
             source = tensor_of(from, size, shape, from_strides);
    return oj_cuda_copy(call, &target, &source);
}

static oj_status call_cublas(const oj_args *args, const oj_gemm *g, double of_c, operand a, operand b,
                             operand c, int count) {
    oj_dtype dtype = args->p->dtype;
    oj_scalar alpha = oj_scalar_of(dtype, g->alpha), beta = oj_scalar_of(dtype, of_c);
    cublasComputeType_t compute = compute_type_of(variant_of(args->call), dtype);
    int m = (int)g->size.columns, n = (int)g->size.rows, k = (int)g->depth;
    if (count == 1)
        OJ_CUBLAS(args, cublasGemmEx, oj_cublas, b.operation, a.operation, m, n, k, &alpha, b.data, b.type,
                  b.leading, a.data, a.type, a.leading, &beta, c.data, c.type, c.leading, compute,
                  CUBLAS_GEMM_DEFAULT);
    else
        OJ_CUBLAS(args, cublasGemmStridedBatchedEx, oj_cublas, b.operation, a.operation, m, n, k, &alpha,
                  b.data, b.type, b.leading, b.stride, a.data, a.type, a.leading, a.stride, &beta, c.data,
                  c.type, c.leading, c.stride, count, compute, CUBLAS_GEMM_DEFAULT);
    return OJ_OK;
}

static operand advanced(operand o, const oj_matrices *m, const oj_extent *outer, int64_t i) {
    if (o.data) o.data += oj_matrices_offset(m, outer, i) * o.bytes;
    return o;
}

/* One call covers the longest batch axis, and a loop the others. */
static oj_status add_to_scaled(oj_steps *steps, const oj_gemm *g, double beta) {
    const oj_call *call = steps->args->call;
    oj_extent outer = g->size;
    int longest = 0;
    for (int axis = 1; axis < outer.batch_rank; axis++)
        if (outer.batches[axis] > outer.batches[longest]) longest = axis;
    int64_t count = outer.batch_rank > 0 ? outer.batches[longest] : 1;
    if (count > INT32_MAX) return oj_refuse(call, OJ_DECLINED, "cuBLAS takes fewer than 2^31 batches");
    outer.batches[longest] = 1;

    operand a = {0}, b = {0}, c = {0};
    OJ_TRY(describe(call, &g->a, outer.rows, g->depth, longest, &a));
    OJ_TRY(describe(call, &g->b, g->depth, outer.columns, longest, &b));
    OJ_TRY(describe(call, &g->c, outer.rows, outer.columns, longest, &c));
    if (steps->plan) return OJ_OK;
    if (g->has_bias) OJ_TRY(oj_cublas_fill(call, &g->size, &g->c, &g->bias));
    for (int64_t i = 0, end = oj_extent_batches(&outer); i < end; i++)
        OJ_TRY(call_cublas(steps->args, g, beta, advanced(a, &g->a, &outer, i), advanced(b, &g->b, &outer, i),
                           advanced(c, &g->c, &outer, i), (int)count));
    return OJ_OK;
}

static oj_status multiply(oj_steps *steps, const oj_gemm *g) {
    return add_to_scaled(steps, g, g->has_bias);
}

oj_status oj_cublas_add_product(oj_steps *steps, const oj_gemm *gemm, double beta) {
    oj_gemm simple = oj_gemm_simplified(gemm);
    return add_to_scaled(steps, &simple, beta);
}

oj_status oj_cublas_steps(const oj_args *args, oj_status (*phase)(oj_steps *), oj_support *plan) {
    variant v = variant_of(args->call);
    if (plan)
        plan->arithmetic |= arithmetic_of(v, args->p->dtype);
    else
        OJ_CUBLAS(args, cublasSetMathMode, oj_cublas, math_of(v));
    return phase(&(oj_steps){args, OJ_AS_GIVEN, multiply, plan});
}
