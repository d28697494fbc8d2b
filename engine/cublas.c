/* cuBLAS takes a good part of a second to load, so it is opened for the first large product and not linked.
 */
#include "engine/cublas.h"

#include "engine/runtime.h"

#ifdef OJ_HAS_CUBLAS

#include <cublas_v2.h>
#include <dlfcn.h>

#define TEXT(number) #number
#define SONAME(major) "libcublas.so." TEXT(major)

static struct {
    __typeof__(cublasCreate_v2) *create;
    __typeof__(cublasSetStream_v2) *set_stream;
    __typeof__(cublasGemmStridedBatchedEx) *multiply;
} cublas;

static void load(void) {
    void *library = dlopen(SONAME(CUBLAS_VER_MAJOR), RTLD_LAZY);
    if (!library) return;
    cublas.create = dlsym(library, "cublasCreate_v2");
    cublas.set_stream = dlsym(library, "cublasSetStream_v2");
    cublas.multiply = dlsym(library, "cublasGemmStridedBatchedEx");
}

/* That of the GPU that was entered, or null. */
static cublasHandle_t handle(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static cublasHandle_t handles[OJ_MOST_GPUS];
    cublasHandle_t *own = &handles[oj_gpu_now()->ordinal];
    pthread_once(&once, load);
    if (!*own && cublas.multiply && (cublas.create(own) || cublas.set_stream(*own, oj_gpu_now()->stream)))
        *own = NULL;
    return *own;
}

/* cuBLAS's matrices are the transposes of ours. */
bool oj_cublas_multiply(const oj_gemm *g) {
    static const double wide[] = {0, 1};
    static const float narrow[] = {0, 1};
    const void *zero = g->narrow ? (const void *)narrow : wide,
               *one = g->narrow ? (const void *)&narrow[1] : &wide[1];
    const cudaDataType factors = g->narrow ? CUDA_R_16BF : CUDA_R_64F;
    if (!oj_before_launch()) return false;
    cublasHandle_t own = handle();
    if (own && !cublas.multiply(own, CUBLAS_OP_N, CUBLAS_OP_T, (int)g->width, (int)g->height, (int)g->depth,
                                one, g->right.data, factors, (int)g->right.pitch, g->right.step, g->left.data,
                                factors, (int)g->left.pitch, g->left.step, zero, (void *)g->product.data,
                                g->narrow ? CUDA_R_32F : CUDA_R_64F, (int)g->product.pitch, g->product.step,
                                (int)g->count, g->narrow ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_64F,
                                CUBLAS_GEMM_DEFAULT))
        return true;
    cudaGetLastError();
    return false;
}

#else

bool oj_cublas_multiply(const oj_gemm *gemm) {
    (void)gemm;
    return false;
}

#endif
