/* matmul and linear. cuBLAS adds its product to the bias; the bias's gradient is a sum of our own. */
#include "cuda/cublas/gemm.h"

static oj_status plan(const oj_args *args, oj_support *support) {
    return oj_cublas_steps(args, oj_matmul_steps, support);
}

static oj_status run(const oj_args *args) {
    return plan(args, NULL);
}

const oj_kernel oj_cublas_matmul[] = {
    {"matmul", run, run, plan, OJ_AS_GIVEN, .variants = oj_cublas_variants},
    {"linear", run, run, plan, OJ_AS_GIVEN, .variants = oj_cublas_variants},
    {0},
};
