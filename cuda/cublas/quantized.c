/* cublasLtMatmul on fp8 and i8. It counts columns first, so it computes the transpose of y: b' a. A cuBLAS
 * handle serves it too. */
#include "ops/quantized.h"
#include "cuda/cublas/common.h"

#include <cublasLt.h>

enum { A = OJ_SCALED_A, B = OJ_SCALED_B, BIAS = OJ_SCALED_BIAS, ALIGNMENT = 16, WORKSPACE_BYTES = 32 << 20 };

static const char *const accumulations[] = {"accurate", "fast", NULL};

typedef struct product {
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t factors[2], y;
    cublasLtMatmulHeuristicResult_t choice;
} product;

#define SET(args, operation, attribute, value)                                                             \
    OJ_CUBLAS(args, cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_##attribute, &(value), \
              sizeof(value))

static bool is_fast(const oj_args *args) {
    return strcmp(args->call->variant, "fast") == 0;
}

static const char *obstacle(const oj_args *args) {
    const oj_problem *p = args->p;
    bool scaled = p->op->tag == OJ_SCALED_MATMUL;
    if (oj_count(&p->in[A]) == 0 || oj_count(&p->in[B]) == 0) return "an empty matrix";
    if (args->call->alignment < ALIGNMENT) return "memory that is not aligned to 16 bytes";
    for (int i = A; i <= B; i++) {
        if (scaled ? !oj_is_narrow(p->in[i].dtype) : p->in[i].dtype != OJ_I8) return "factors of that dtype";
        const oj_desc *scale = scaled ? &p->in[OJ_SCALED_SCALE_A + i] : NULL;
        if (scale && scale->present && (scale->dtype != OJ_F32 || oj_count(scale) != 1))
            return "scales other than one f32 for each factor, in this wrapper";
    }
    return NULL;
}

/* The library's A is our b. A query has no data yet, so any aligned address stands in. */
static oj_status describe_scales(const oj_args *args, cublasLtMatmulDesc_t operation) {
    static _Alignas(256) const char somewhere[1];
    const void *given[OJ_MAX_INPUTS] = {0};
    for (int i = OJ_SCALED_SCALE_A; i <= BIAS; i++)
        if (args->p->in[i].present) given[i] = args->in[i] ? args->in[i] : somewhere;
    const int8_t fast = (int8_t)is_fast(args);
    SET(args, operation, FAST_ACCUM, fast);
    SET(args, operation, A_SCALE_POINTER, given[OJ_SCALED_SCALE_B]);
    SET(args, operation, B_SCALE_POINTER, given[OJ_SCALED_SCALE_A]);
    if (!given[BIAS]) return OJ_OK;
    const cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_BIAS;
    const cudaDataType_t bias_type = oj_cublas_dtype(args->p->in[BIAS].dtype);
    SET(args, operation, EPILOGUE, epilogue);
    SET(args, operation, BIAS_DATA_TYPE, bias_type);
    SET(args, operation, BIAS_POINTER, given[BIAS]);
    return OJ_OK;
}

static oj_status choose_algorithm(const oj_args *args, product *m) {
    cublasLtMatmulPreferenceOpaque_t wishes;
    const uint64_t bytes = WORKSPACE_BYTES;
    const uint32_t alignment = ALIGNMENT, reduction = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    OJ_CUBLAS(args, cublasLtMatmulPreferenceInit, &wishes);
    OJ_CUBLAS(args, cublasLtMatmulPreferenceSetAttribute, &wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
              &bytes, sizeof bytes);
    OJ_CUBLAS(args, cublasLtMatmulPreferenceSetAttribute, &wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
              &reduction, sizeof reduction);
    for (int which = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
         which <= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES; which++)
        OJ_CUBLAS(args, cublasLtMatmulPreferenceSetAttribute, &wishes, which, &alignment, sizeof alignment);
    int found = 0;
    cublasLtMatmulAlgoGetHeuristic((cublasLtHandle_t)oj_cublas, &m->operation, &m->factors[B], &m->factors[A],
                                   &m->y, &m->y, &wishes, 1, &m->choice, &found);
    return found ? OJ_OK
                 : oj_refuse(args->call, OJ_DECLINED, "cuBLASLt has no algorithm for these dtypes and sizes");
}

static oj_status describe(const oj_args *args, product *m) {
    const oj_problem *p = args->p;
    const char *reason = obstacle(args);
    if (reason) return oj_refuse(args->call, OJ_DECLINED, "cuBLASLt is not called with %s", reason);
    const bool scaled = p->op->tag == OJ_SCALED_MATMUL;
    const cublasOperation_t transposed = CUBLAS_OP_T;
    const int64_t depth = oj_product_depth(p), *sizes = p->out[0].shape;
    OJ_CUBLAS(args, cublasLtMatmulDescInit, &m->operation, scaled ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_32I,
              scaled ? CUDA_R_32F : CUDA_R_32I);
    SET(args, &m->operation, TRANSA, transposed);
    if (scaled) OJ_TRY(describe_scales(args, &m->operation));
    for (int i = A; i <= B; i++)
        OJ_CUBLAS(args, cublasLtMatrixLayoutInit, &m->factors[i], oj_cublas_dtype(p->in[i].dtype), depth,
                  sizes[i], depth);
    OJ_CUBLAS(args, cublasLtMatrixLayoutInit, &m->y, oj_cublas_dtype(p->out[0].dtype), sizes[B], sizes[A],
              sizes[B]);
    return choose_algorithm(args, m);
}

static oj_status plan(const oj_args *args, oj_support *support) {
    product m = {0};
    OJ_TRY(describe(args, &m));
    support->workspace_bytes = m.choice.workspaceSize;
    if (args->p->op->tag == OJ_SCALED_MATMUL)
        support->arithmetic |= is_fast(args) ? OJ_FP8_ACCUMULATOR : OJ_FP8_ACCUMULATOR_128;
    return OJ_OK;
}

static oj_status forward(const oj_args *args) {
    static const float real[] = {0, 1};
    static const int32_t whole[] = {0, 1};
    const bool scaled = args->p->op->tag == OJ_SCALED_MATMUL;
    const void *zero = scaled ? (const void *)&real[0] : &whole[0],
               *one = scaled ? (const void *)&real[1] : &whole[1];
    product m = {0};
    OJ_TRY(describe(args, &m));
    OJ_CUBLAS(args, cublasLtMatmul, (cublasLtHandle_t)oj_cublas, &m.operation, one, args->in[B],
              &m.factors[B], args->in[A], &m.factors[A], zero, args->out[0], &m.y, args->out[0], &m.y,
              &m.choice.algo, args->workspace, m.choice.workspaceSize, args->call->stream);
    return OJ_OK;
}

const oj_kernel oj_cublas_quantized[] = {
    {"scaled_matmul", forward, NULL, plan, OJ_AS_STORED, .variants = accumulations},
    {"int_matmul", forward, NULL, plan, OJ_AS_STORED},
    {0},
};
