/* The backend `cuda`: opjudge's own kernels. */
#include "cuda/cuda_families.h"
#include "cuda/tensor/choice.h"

#include <inttypes.h>

#define DECLARE(family) extern const oj_kernel oj_cuda_##family[];
#define LIST(family) oj_cuda_##family,
OJ_CUDA_FAMILIES(DECLARE)
static const oj_kernel *const families[] = {OJ_CUDA_FAMILIES(LIST) NULL};

static const oj_kernel *kernel_for(const oj_call *call) {
    const oj_kernel *on_tensor_cores = oj_tensor_kernel_for(call);
    return on_tensor_cores ? on_tensor_cores : oj_kernel_find(families, call->op);
}

static oj_status supports(const oj_call *call, oj_support *support) {
    return oj_kernel_supports(kernel_for(call), call, support);
}

static oj_status run(const oj_call *call) {
    return oj_kernel_run(kernel_for(call), call, oj_cuda_copy, oj_cuda_check_unread_indices);
}

static oj_status finish(const oj_call *call) {
    oj_bad_index bad = *oj_cuda_bad_index;
    if (!bad.raised) return OJ_OK;
    oj_cuda_bad_index->raised = 0;
    return oj_refuse(call, OJ_INVALID, "index %" PRId64 " is outside [%" PRId64 ", %" PRId64 ")", bad.value,
                     bad.lowest, bad.limit);
}

static const char *const *variants(const char *op) {
    const oj_kernel *kernel = oj_kernel_find(families, op);
    return kernel && kernel->variants ? kernel->variants : oj_tensor_variants(op);
}

const oj_backend *opjudge_backend(void) {
    static const oj_backend backend = {
        .size = sizeof backend,
        .abi_version = OJ_ABI_VERSION,
        .name = "cuda",
        .dtypes = OJ_ALL_DTYPES,
        .flags = OJ_VALIDATES | OJ_STEP_BY_STEP,
        .device = kDLCUDA,
        .forward = run,
        .backward = run,
        .supports = supports,
        .start = oj_cuda_start,
        .variants = variants,
        .finish = finish,
        .revision = OJ_REVISION,
    };
    return &backend;
}
