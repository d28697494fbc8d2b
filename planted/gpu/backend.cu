/* The backend `planted_gpu`. Like a user's plug-in, it takes only the public headers. */
#include "planted/gpu/kernels.cuh"
#include "planted/sampler.h"

namespace {

bool gives_f32(const oj_call *call) {
    return oj_tensor_dtype(call->outputs[0]) == OJ_F32;
}

bool is_not_f64(const oj_call *call) {
    return oj_tensor_dtype(call->outputs[0]) != OJ_F64;
}

bool copies_f32(const oj_call *call) {
    return gives_f32(call) && oj_tensor_dtype(call->inputs[0]) == OJ_F32;
}

bool is_along_last_axis(const oj_call *call) {
    int64_t dim = oj_call_attr(call, "dim")->ints[0], rank = call->inputs[0]->ndim;
    return gives_f32(call) && rank > 0 && (dim == -1 || dim == rank - 1);
}

bool sums_all_or_first_axis(const oj_call *call) {
    const oj_attr *dim = oj_call_attr(call, "dim");
    int64_t results = oj_tensor_count(call->outputs[0]);
    bool first_axis = dim->is_set && dim->count == 1 && dim->ints[0] == 0;
    return gives_f32(call) && (results == 1 || (results > 1 && first_axis));
}

bool is_bilinear_image(const oj_call *call) {
    return gives_f32(call) && oj_is_bilinear_image(call);
}

struct kernel {
    const char *op;
    oj_status (*forward)(const oj_call *);
    bool (*takes)(const oj_call *);
    const char *variants[6];
};

const kernel kernels[] = {
    {"relu",
     oj_planted_relu,
     is_not_f64,
     {OJ_CONTROL, "relu-no-bounds-check", "relu-misaligned-vectors", "relu-capped-grid",
      "relu-32-bit-count"}},
    {"tanh",
     oj_planted_tanh,
     gives_f32,
     {OJ_CONTROL, "tanh-default-stream", "tanh-empty-launch", "tanh-fast-math"}},
    {"fill", oj_planted_fill, gives_f32, {OJ_CONTROL, "fill-host-pointer"}},
    {"cast", oj_planted_cast, copies_f32, {OJ_CONTROL}},
    {"softmax",
     oj_planted_softmax,
     is_along_last_axis,
     {OJ_CONTROL, "softmax-first-warp", "softmax-missing-barrier", "softmax-shifts-input",
      "softmax-grid-limit"}},
    {"sum",
     oj_planted_sum,
     sums_all_or_first_axis,
     {OJ_CONTROL, "sum-undeclared-atomics", "sum-not-cleared"}},
    {"grid_sample",
     oj_planted_grid_sample,
     is_bilinear_image,
     {OJ_CONTROL, "sampler-swapped-launch", "sampler-reflects-stepwise"}},
};

const kernel *kernel_of(const char *op) {
    for (const kernel &k : kernels)
        if (strcmp(k.op, op) == 0) return &k;
    return nullptr;
}

oj_status supports(const oj_call *call, oj_support *support) {
    const kernel *k = kernel_of(call->op);
    if (!k || !k->takes(call)) return oj_refuse(call, OJ_DECLINED, "has no kernel for this %s", call->op);
    support->uses_atomics = k->forward == oj_planted_sum && !oj_planted(call, "sum-undeclared-atomics");
    support->workspace_bytes = k->forward == oj_planted_fill ? sizeof(float) : 0;
    return OJ_OK;
}

oj_status forward(const oj_call *call) {
    return kernel_of(call->op)->forward(call);
}

const char *const *variants(const char *op) {
    return kernel_of(op) ? kernel_of(op)->variants : nullptr;
}

} // namespace

const oj_backend *opjudge_backend(void) {
    static oj_backend backend = {sizeof backend, OJ_ABI_VERSION, "planted_gpu"};
    backend.flags = OJ_CONTIGUOUS_ONLY;
    backend.device = kDLCUDA;
    backend.forward = forward;
    backend.supports = supports;
    backend.variants = variants;
    backend.fallback = "cuda";
    return &backend;
}
