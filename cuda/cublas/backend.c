/* The backend `cublas`: the operators that are made of matrix products. */
#include "cuda/cublas/common.h"
#include "cuda/cublas_families.h"

#define DECLARE(family) extern const oj_kernel oj_cublas_##family[];
#define LIST(family) oj_cublas_##family,
OJ_CUBLAS_FAMILIES(DECLARE)
static const oj_kernel *const families[] = {OJ_CUBLAS_FAMILIES(LIST) NULL};

cublasHandle_t oj_cublas;

static void *current_stream;

oj_status oj_cublas_status(const oj_args *args, cublasStatus_t status, const char *function) {
    if (status == CUBLAS_STATUS_SUCCESS) return OJ_OK;
    return oj_refuse(args->call, OJ_ERROR, "%s: %s", function, cublasGetStatusName(status));
}

cudaDataType_t oj_cublas_dtype(oj_dtype dtype) {
    static const cudaDataType_t types[OJ_DTYPE_COUNT] = {
        [OJ_F32] = CUDA_R_32F, [OJ_F64] = CUDA_R_64F, [OJ_F16] = CUDA_R_16F, [OJ_BF16] = CUDA_R_16BF};
    return types[dtype];
}

static oj_status start(oj_note *note) {
    OJ_TRY(oj_cuda_start(note));
    int version = 0;
    cublasStatus_t status = cublasCreate(&oj_cublas);
    if (status == CUBLAS_STATUS_SUCCESS) status = cublasGetVersion(oj_cublas, &version);
    if (status != CUBLAS_STATUS_SUCCESS) {
        snprintf(note->text, note->capacity, "cublasCreate: %s", cublasGetStatusName(status));
        return OJ_ERROR;
    }
    snprintf(note->text, note->capacity, "cublas=%d.%d.%d\n", version / 10000, version / 100 % 100,
             version % 100);
    return OJ_OK;
}

static oj_status supports(const oj_call *call, oj_support *support) {
    OJ_TRY(oj_cuda_library_takes(call));
    return oj_kernel_supports(oj_kernel_find(families, call->op), call, support);
}

static oj_status run(const oj_call *call) {
    if (call->stream != current_stream) {
        OJ_CUBLAS(&(oj_args){.call = call}, cublasSetStream, oj_cublas, call->stream);
        current_stream = call->stream;
    }
    return oj_kernel_run(oj_kernel_find(families, call->op), call, oj_cuda_copy, NULL);
}

static const char *const *variants(const char *op) {
    const oj_kernel *kernel = oj_kernel_find(families, op);
    return kernel ? kernel->variants : NULL;
}

const oj_backend *opjudge_backend(void) {
    static const oj_backend backend = {
        .size = sizeof backend,
        .abi_version = OJ_ABI_VERSION,
        .name = "cublas",
        .device = kDLCUDA,
        .forward = run,
        .backward = run,
        .supports = supports,
        .start = start,
        .variants = variants,
        .fallback = "cuda",
        .revision = OJ_REVISION,
    };
    return &backend;
}
