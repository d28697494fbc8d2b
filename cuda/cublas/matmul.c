/* matmul and linear. cuBLAS adds its product to the bias; the bias's gradient is a sum of our own. */
#include "ops/matmul.h"
#include "cuda/cublas/gemm.h"

static oj_status plan(const oj_args *args, oj_support *support) {
    /* Some of cuBLAS's kernels round the product to a half type before they add it to C. */
    bool adds_bias = args->call->phase == OJ_FORWARD && args->p->in[OJ_MATMUL_BIAS].present;
    if (adds_bias && oj_is_half(args->p->dtype)) support->arithmetic |= OJ_ROUNDS_STAGES;
    return oj_cublas_steps(args, oj_matmul_steps, support);
}

static oj_status run(const oj_args *args) {
    return oj_cublas_steps(args, oj_matmul_steps, NULL);
}

const oj_kernel oj_cublas_matmul[] = {
    {"matmul", run, run, plan, OJ_AS_GIVEN, .variants = oj_cublas_variants},
    {"linear", run, run, plan, OJ_AS_GIVEN, .variants = oj_cublas_variants},
    {0},
};
