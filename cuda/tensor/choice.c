#include "cuda/tensor/choice.h"

enum { HOPPER = 9 };

/* Null in a build without the family, or for other GPUs. */
extern const oj_kernel oj_tensor_matmul[] __attribute__((weak)), oj_tensor_conv[] __attribute__((weak)),
    oj_tensor_attention[] __attribute__((weak));

static const oj_kernel *find(const char *op) {
    const oj_kernel *families[] = {oj_tensor_matmul, oj_tensor_conv, oj_tensor_attention}, *kernel = NULL;
    for (int i = 0; i < OJ_LENGTH(families) && oj_gpu.capability == HOPPER && !kernel; i++)
        kernel = oj_kernel_find((const oj_kernel *[]){families[i], NULL}, op);
    return kernel;
}

const char *const *oj_tensor_variants(const char *op) {
    static const char *const all[] = {"", "tf32", "fma", NULL}, *const of_attention[] = {"", "fma", NULL};
    if (!find(op)) return NULL;
    return strcmp(op, "attention") == 0 ? of_attention : all;
}

const oj_kernel *oj_tensor_kernel_for(const oj_call *call) {
    const oj_kernel *kernel = find(call->op);
    if (!kernel || strcmp(call->variant, "fma") == 0) return NULL;
    oj_dtype dtype = oj_tensor_dtype(call->outputs[0]);
    bool allowed = oj_is_half(dtype) || (dtype == OJ_F32 && strcmp(call->variant, "tf32") == 0);
    return allowed && oj_kernel_supports(kernel, call, &(oj_support){.size = sizeof(oj_support)}) == OJ_OK
               ? kernel
               : NULL;
}
