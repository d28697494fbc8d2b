/* A fused bf16 kernel in CUDA, forward only, for the operator that bias_gate.json defines.
 *
 *     nvcc -shared -Xcompiler -fPIC $(pkg-config --cflags opjudge) bias_gate.cu -o libbias_gate.so
 *     opjudge run bias_gate.json --backend ./libbias_gate.so
 */
#include <cuda_bf16.h>
#include <opjudge/backend.h>

using bf16 = __nv_bfloat16;

static __global__ void bias_gate(const bf16 *x, const bf16 *bias, const bf16 *up, bf16 *y, int64_t width) {
    int64_t row = blockIdx.x * width;
    for (int64_t j = threadIdx.x; j < width; j += blockDim.x) {
        float shifted = float(x[row + j]) + float(bias[j]);
        y[row + j] = shifted / (1 + expf(-shifted)) * float(up[row + j]);
    }
}

static oj_status forward(const oj_call *call) {
    const DLTensor *const *in = call->inputs;
    if (oj_tensor_count(in[0]) == 0) return OJ_OK;
    bias_gate<<<(unsigned)in[0]->shape[0], 256, 0, (cudaStream_t)call->stream>>>(
        (const bf16 *)in[0]->data, (const bf16 *)in[1]->data, (const bf16 *)in[2]->data,
        (bf16 *)call->outputs[0]->data, in[0]->shape[1]);
    return OJ_OK;
}

const oj_backend *opjudge_backend(void) {
    static const char *const ops[] = {"bias_gate", NULL};
    static oj_backend backend = {sizeof backend, OJ_ABI_VERSION, "fused-cuda", ops};
    backend.dtypes = OJ_BIT(OJ_BF16);
    backend.flags = OJ_CONTIGUOUS_ONLY;
    backend.device = kDLCUDA;
    backend.forward = forward;
    return &backend;
}
