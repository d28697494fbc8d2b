/* A plug-in with one operator, forward and backward.
 *
 *     cc -O2 -shared -fPIC $(pkg-config --cflags opjudge) leaky_relu.c -o libleaky_relu.so
 *     opjudge run --backend ./libleaky_relu.so
 */
#include <opjudge/backend.h>

/* to = from * (1 where x is positive, else the slope) */
static oj_status scale(const oj_call *call, const DLTensor *from, const DLTensor *to) {
    const float *x = call->inputs[0]->data, *source = from->data;
    float *target = to->data;
    float slope = (float)oj_call_attr(call, "negative_slope")->floats[0];
    int64_t count = oj_tensor_count(to);
    for (int64_t i = 0; i < count; i++) target[i] = x[i] > 0 ? source[i] : source[i] * slope;
    return OJ_OK;
}

static oj_status forward(const oj_call *call) {
    return scale(call, call->inputs[0], call->outputs[0]);
}

static oj_status backward(const oj_call *call) {
    return scale(call, call->grad_outputs[0], call->grad_inputs[0]);
}

const oj_backend *opjudge_backend(void) {
    static const char *const ops[] = {"leaky_relu", NULL};
    static const oj_backend backend = {
        .size = sizeof backend,
        .abi_version = OJ_ABI_VERSION,
        .name = "example-c",
        .ops = ops,
        .dtypes = OJ_BIT(OJ_F32),    /* opjudge declines other dtypes, */
        .flags = OJ_CONTIGUOUS_ONLY, /* and other layouts */
        .forward = forward,
        .backward = backward,
    };
    return &backend;
}
