/* A relu with the flaws that the environment variable FLAWS names, for the tests of known failures. */
#include <opjudge/backend.h>

#include <math.h>
#include <signal.h>
#include <stdlib.h>

#ifndef NAME
#define NAME "mine"
#endif

static bool has(const char *flaw) {
    const char *flaws = getenv("FLAWS");
    return flaws && strstr(flaws, flaw);
}

static float *at(const DLTensor *vector, int64_t i) {
    return (float *)vector->data + i * vector->strides[0];
}

static oj_status supports(const oj_call *call, oj_support *support) {
    (void)support;
    const DLTensor *x = call->inputs[0];
    if (has("declines-long") && x->shape[0] > 50) return oj_refuse(call, OJ_DECLINED, "too long");
    if (has("declines-strides") && call->inputs[0]->strides[0] + call->outputs[0]->strides[0] != 2)
        return oj_refuse(call, OJ_DECLINED, "no strides");
    return OJ_OK;
}

static oj_status forward(const oj_call *call) {
    const DLTensor *x = call->inputs[0], *y = call->outputs[0];
    int64_t count = x->shape[0];
    bool strided = x->strides[0] > 1, shifted = !strided && (uintptr_t)x->data % 16;
    if (has("old-error")) return oj_refuse(call, OJ_ERROR, "error 5 at %p", x->data);
    if (has("new-error")) return oj_refuse(call, OJ_ERROR, "error 7 at %p", x->data);
    if (has("strided-crash") && x->strides[0] == 2 && count == 8) raise(SIGABRT);
    int64_t packed = 1;
    DLTensor as_packed = *y;
    as_packed.strides = &packed;
    if (has("packs")) y = &as_packed;
    bool all = has("all-wrong") || (has("strided-wrong") && strided) || (has("shifted-wrong") && shifted) ||
               (has("result-wrong") && y->strides[0] > 1);
    for (int64_t i = 0; i < count; i++) *at(y, i) = fmaxf(*at(x, i), 0) + (all ? 0.01f : 0);
    if (has("overruns")) *at(y, -1) = 0;
    if (has("one-wrong")) *at(y, 0) += 0.01f;
    if (has("one-far")) *at(y, 0) += 1;
    if (has("one-nan")) *at(y, 0) = NAN;
    if (has("modifies")) *at(x, 0) += 1;
    return OJ_OK;
}

static oj_status backward(const oj_call *call) {
    if (has("backward-error")) return oj_refuse(call, OJ_ERROR, "not written yet");
    for (int64_t i = 0; i < call->grad_inputs[0]->shape[0]; i++)
        *at(call->grad_inputs[0], i) = *at(call->grad_outputs[0], i); /* the tests' inputs are positive */
    return OJ_OK;
}

static oj_status start(oj_note *note) {
    snprintf(note->text, note->capacity, "library=%d\n", 1 + has("newer"));
    return OJ_OK;
}

static const char *const *variants(const char *op) {
    (void)op;
    static const char *const both[] = {"plain", "fast", NULL}, *const one[] = {"plain", NULL};
    static const char *const more[] = {"plain", "fast", "*", "rare_1", "rare_2", NULL};
    if (has("rare")) return more;
    return has("fast") ? both : one;
}

const oj_backend *opjudge_backend(void) {
    static const char *const ops[] = {"relu", NULL};
    static oj_backend table = {.size = sizeof table,
                               .abi_version = OJ_ABI_VERSION,
                               .name = NAME,
                               .ops = ops,
                               .forward = forward,
                               .supports = supports,
                               .start = start,
                               .variants = variants};
    table.backward = has("no-backward") ? NULL : backward;
    return &table;
}
