/* attention: cuBLAS's products around the softmax of cuda/attention_steps.cu. */
#include "cuda/cublas/gemm.h"

static oj_status plan(const oj_args *args, oj_support *support) {
    /* Both factors of a product have one type, so the weights are stored in that of v. */
    if (oj_is_half(args->p->dtype)) support->arithmetic |= OJ_ROUNDS_STAGES;
    return oj_cublas_steps(args, oj_attention_steps, support);
}

static oj_status run(const oj_args *args) {
    return oj_cublas_steps(args, oj_attention_steps, NULL);
}

const oj_kernel oj_cublas_attention[] = {
    {"attention", run, run, plan, OJ_AS_GIVEN, .variants = oj_cublas_variants},
    {0},
};
