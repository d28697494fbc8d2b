#include "cuda/library.h"

#include "base/arena.h"

static bool has_bf16(const DLTensor *const *tensors, int count) {
    for (int i = 0; i < count; i++)
        if (tensors[i] && tensors[i]->dtype.code == kDLBfloat) return true;
    return false;
}

static oj_status start(oj_note *note) {
    OJ_TRY(oj_cuda_start(note));
    return oj_library.start(note);
}

/* Before Ampere, the libraries have no kernels for bf16. */
static oj_status supports(const oj_call *call, oj_support *support) {
    if (oj_gpu.capability < 8 &&
        (has_bf16(call->inputs, call->input_count) || has_bf16(call->outputs, call->output_count)))
        return oj_refuse(call, OJ_DECLINED, "bf16 needs a GPU of compute capability 8.0");
    if (oj_library.begin) oj_library.begin(true);
    if (call->is_defined && oj_library.defined) return oj_library.defined(call, support);
    return oj_kernel_supports(oj_kernel_find(oj_library.families, call->op), call, support);
}

static oj_status run(const oj_call *call) {
    static void *current_stream;
    if (oj_library.begin) oj_library.begin(false);
    if (call->stream != current_stream) {
        OJ_TRY(oj_library.set_stream(call));
        current_stream = call->stream;
    }
    if (call->is_defined && oj_library.defined) return oj_library.defined(call, NULL);
    return oj_kernel_run(oj_kernel_find(oj_library.families, call->op), call, oj_cuda_copy, NULL);
}

static const char *const *variants(const char *op) {
    const oj_kernel *kernel = oj_kernel_find(oj_library.families, op);
    return kernel ? kernel->variants : oj_library.defined_variants;
}

static const char *const *list_ops(void) {
    static const char **ops;
    size_t count = 0, capacity = 0;
    for (const oj_kernel *const *family = oj_library.families; *family; family++)
        for (const oj_kernel *kernel = *family; kernel->op; kernel++) {
            ops = oj_grow(ops, count, &capacity, sizeof *ops);
            ops[count++] = kernel->op;
        }
    for (const char *const *op = oj_library.defined_ops; op && *op; op++) {
        ops = oj_grow(ops, count, &capacity, sizeof *ops);
        ops[count++] = *op;
    }
    ops = oj_grow(ops, count, &capacity, sizeof *ops);
    ops[count] = NULL;
    return ops;
}

const oj_backend *opjudge_backend(void) {
    static oj_backend backend = {
        .size = sizeof backend,
        .abi_version = OJ_ABI_VERSION,
        .dtypes = OJ_ALL_DTYPES,
        .device = kDLCUDA,
        .forward = run,
        .backward = run,
        .supports = supports,
        .start = start,
        .variants = variants,
        .fallback = "cuda",
        .revision = OJ_REVISION,
    };
    backend.name = oj_library.name;
    backend.flags = oj_library.defined && !oj_library.defined_ops ? OJ_WHOLE_GRAPH : 0;
    if (!backend.ops) backend.ops = list_ops();
    return &backend;
}
