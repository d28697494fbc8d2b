/* A fused kernel in C, forward and backward, for the operator that bias_gate.json defines.
 *
 *     cc -O2 -shared -fPIC $(pkg-config --cflags opjudge) bias_gate.c -o libbias_gate.so -lm
 *     opjudge run bias_gate.json --backend ./libbias_gate.so
 */
#include <math.h>
#include <opjudge/backend.h>

enum { X, BIAS, UP };

static oj_status run(const oj_call *call) {
    const float *x = call->inputs[X]->data, *bias = call->inputs[BIAS]->data, *up = call->inputs[UP]->data;
    int64_t count = oj_tensor_count(call->inputs[X]), width = call->inputs[BIAS]->shape[0];
    for (int64_t i = 0; i < count; i++) {
        float shifted = x[i] + bias[i % width], s = 1 / (1 + expf(-shifted));
        if (call->phase == OJ_FORWARD) {
            ((float *)call->outputs[0]->data)[i] = shifted * s * up[i];
            continue;
        }
        float g = ((const float *)call->grad_outputs[0]->data)[i];
        if (call->grad_inputs[X])
            ((float *)call->grad_inputs[X]->data)[i] = g * up[i] * (s * (1 + shifted * (1 - s)));
        if (call->grad_inputs[UP]) ((float *)call->grad_inputs[UP]->data)[i] = g * (shifted * s);
    }
    return OJ_OK;
}

const oj_backend *opjudge_backend(void) {
    static const char *const ops[] = {"bias_gate", NULL};
    static const oj_backend backend = {.size = sizeof backend,
                                       .abi_version = OJ_ABI_VERSION,
                                       .name = "fused-c",
                                       .ops = ops,
                                       .dtypes = OJ_BIT(OJ_F32),
                                       .flags = OJ_CONTIGUOUS_ONLY,
                                       .forward = run,
                                       .backward = run};
    return &backend;
}
