/* The backend `cublas`: the operators that are made of matrix products. */
#include "cuda/cublas/add_product.h"
#include "cuda/cublas/common.h"
#include "cuda/cublas/gemm.h"
#include "cuda/cublas_families.h"
#include "cuda/library.h"

#define DECLARE(family) extern const oj_kernel oj_cublas_##family[];
#define LIST(family) oj_cublas_##family,
OJ_CUBLAS_FAMILIES(DECLARE)
static const oj_kernel *const families[] = {OJ_CUBLAS_FAMILIES(LIST) NULL};

cublasHandle_t oj_cublas;

oj_status oj_cublas_status(const oj_args *args, cublasStatus_t status, const char *function) {
    if (status == CUBLAS_STATUS_SUCCESS) return OJ_OK;
    return oj_refuse(args->call, OJ_ERROR, "%s: %s", function, cublasGetStatusName(status));
}

cudaDataType_t oj_cublas_dtype(oj_dtype dtype) {
    static const cudaDataType_t types[OJ_DTYPE_COUNT] = {
        [OJ_F32] = CUDA_R_32F,        [OJ_F64] = CUDA_R_64F,     [OJ_F16] = CUDA_R_16F,
        [OJ_BF16] = CUDA_R_16BF,      [OJ_I32] = CUDA_R_32I,     [OJ_I8] = CUDA_R_8I,
        [OJ_E4M3FN] = CUDA_R_8F_E4M3, [OJ_E5M2] = CUDA_R_8F_E5M2};
    return types[dtype];
}

static oj_status start(oj_note *note) {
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

static oj_status set_stream(const oj_call *call) {
    OJ_CUBLAS(&(oj_args){.call = call}, cublasSetStream, oj_cublas, call->stream);
    return OJ_OK;
}

const oj_cuda_library oj_library = {"cublas",
                                    families,
                                    start,
                                    set_stream,
                                    NULL,
                                    oj_cublas_run_added_product,
                                    oj_cublas_variants,
                                    oj_cublas_added_products};
