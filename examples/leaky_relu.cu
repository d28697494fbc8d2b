/* A CUDA plug-in with one operator, forward and backward.
 *
 *     nvcc -shared -Xcompiler -fPIC $(pkg-config --cflags opjudge) leaky_relu.cu -o libleaky_relu.so
 *     opjudge run --backend ./libleaky_relu.so
 */
#include <opjudge/backend.h>

/* to = from * (1 where x is positive, else the slope) */
static __global__ void scale(const float *x, const float *from, float *to, int64_t count, float slope) {
    int64_t i = blockIdx.x * (int64_t)blockDim.x + threadIdx.x;
    if (i < count) to[i] = x[i] > 0 ? from[i] : from[i] * slope;
}

/* opjudge itself waits for the stream and looks for launch errors. */
static oj_status launch(const oj_call *call, const DLTensor *from, const DLTensor *to) {
    const int threads = 256;
    int64_t count = oj_tensor_count(to);
    float slope = (float)oj_call_attr(call, "negative_slope")->floats[0];
    if (count == 0) return OJ_OK;
    scale<<<(unsigned)((count + threads - 1) / threads), threads, 0, (cudaStream_t)call->stream>>>(
        (const float *)call->inputs[0]->data, (const float *)from->data, (float *)to->data, count, slope);
    return OJ_OK;
}

static oj_status forward(const oj_call *call) {
    return launch(call, call->inputs[0], call->outputs[0]);
}

static oj_status backward(const oj_call *call) {
    return launch(call, call->grad_outputs[0], call->grad_inputs[0]);
}

const oj_backend *opjudge_backend(void) {
    static const char *const ops[] = {"leaky_relu", NULL};
    static oj_backend backend = {sizeof backend, OJ_ABI_VERSION, "example-cuda", ops};
    backend.dtypes = OJ_BIT(OJ_F32);    /* opjudge declines other dtypes, */
    backend.flags = OJ_CONTIGUOUS_ONLY; /* and other layouts */
    backend.device = kDLCUDA;
    backend.forward = forward;
    backend.backward = backward;
    return &backend;
}
