/* addmm and baddbmm as cuBLAS's own formula: y starts as x, and becomes alpha a b + beta y. */
#include "cuda/cublas/add_product.h"

#include "cuda/cublas/gemm.h"

enum { X, A, B };

const char *const oj_cublas_added_products[] = {"addmm", "baddbmm", NULL};

static oj_matrices matrices_of(const DLTensor *tensor) {
    return oj_matrices_of(tensor, tensor->data, OJ_AS_GIVEN);
}

static oj_extent extent_of(const DLTensor *tensor) {
    oj_desc desc = oj_desc_of(tensor);
    return oj_extent_of(&desc);
}

static bool has_elements(const DLTensor *tensor) {
    return tensor && oj_tensor_count(tensor) > 0;
}

static double factor(const oj_call *call, const char *name) {
    return oj_attr_float_at(oj_call_attr(call, name), 0);
}

static oj_gemm product_of(const oj_call *call) {
    const DLTensor *a = call->inputs[A], *y = call->outputs[0];
    return (oj_gemm){extent_of(y),   a->shape[a->ndim - 1],
                     matrices_of(a), matrices_of(call->inputs[B]),
                     matrices_of(y), .alpha = factor(call, "alpha")};
}

static oj_status forward(oj_steps *steps) {
    const oj_call *call = steps->args->call;
    if (!has_elements(call->outputs[0])) return OJ_OK;
    oj_gemm product = product_of(call);
    double beta = factor(call, "beta");
    oj_matrices x = matrices_of(call->inputs[X]);
    if (beta != 0 && !steps->plan) OJ_TRY(oj_cublas_fill(call, &product.size, &product.c, &x));
    return oj_cublas_add_product(steps, &product, beta);
}

static oj_status backward(oj_steps *steps) {
    const oj_call *call = steps->args->call;
    oj_gemm product = product_of(call);
    oj_matrices upstream = matrices_of(call->grad_outputs[0]);
    for (int input = A; input <= B; input++) {
        if (!has_elements(call->grad_inputs[input])) continue;
        oj_gemm gradient =
            oj_gemm_gradient(&product, input - A, upstream, matrices_of(call->grad_inputs[input]));
        OJ_TRY(oj_steps_multiply(steps, &gradient));
    }
    if (!has_elements(call->grad_inputs[X])) return OJ_OK;
    oj_matrices sum = matrices_of(call->grad_inputs[X]);
    OJ_TRY(oj_steps_sum(steps, &product.size, &sum, &upstream));
    /* A product of no terms leaves only the scaling. */
    oj_gemm nothing = {extent_of(call->grad_inputs[X]), 0, sum, sum, sum};
    double beta = factor(call, "beta");
    return beta == 1 ? OJ_OK : oj_cublas_add_product(steps, &nothing, beta);
}

oj_status oj_cublas_run_added_product(const oj_call *call, oj_support *plan) {
    oj_problem problem = {.dtype = oj_tensor_dtype(call->outputs[0])};
    for (int i = X; i <= B; i++)
        if (oj_tensor_dtype(call->inputs[i]) != problem.dtype || !oj_is_floating(problem.dtype))
            return oj_refuse(call, OJ_DECLINED, "cuBLAS is given only floating tensors of one dtype");
    /* Some kernels round the product to a half type before they add it, and x's gradient is before it is
     * scaled. */
    if (plan && oj_is_half(problem.dtype)) plan->arithmetic |= OJ_ROUNDS_STAGES;
    oj_args args = {.p = &problem, .call = call, .workspace = call->workspace};
    return oj_cublas_steps(&args, call->phase == OJ_FORWARD ? forward : backward, plan);
}
