/* Engine 0 of the instance norm's backward adds up the batch on the default stream, so on a busy other one
 * the parameters' gradients are 0. */
#include "../graph.cuh"

#include <unistd.h>

int main() {
    graph g;
    auto matrix = [&](float *data, int rows) { return g.tensor(data, CUDNN_DATA_FLOAT, {rows, 4, 1, 1}); };
    float *grad_bias = filled(4, 7);
    descriptor backward(CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR);
    backward.set(CUDNN_ATTR_OPERATION_NORM_BWD_MODE, CUDNN_TYPE_NORM_MODE, CUDNN_INSTANCE_NORM)
        .link(CUDNN_ATTR_OPERATION_NORM_BWD_XDESC, matrix(filled(12, 1), 3))
        .link(CUDNN_ATTR_OPERATION_NORM_BWD_MEAN_DESC, matrix(filled(12, 1), 3))
        .link(CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC, matrix(filled(12, 1), 3))
        .link(CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC, matrix(filled(4, 1), 1))
        .link(CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC, matrix(filled(12, 1), 3))
        .link(CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC, matrix(filled(12, 7), 3))
        .link(CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC, matrix(filled(4, 7), 1))
        .link(CUDNN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC, matrix(grad_bias, 1))
        .finalize();
    descriptor plan = g.plan_for(backward), pack = g.pack_for(plan);
    MUST(cudnnBackendExecute(handle(), plan.raw, pack.raw));
    if (expect("on the default stream, grad.bias[0]", element(grad_bias, 0), 3)) return 2;

    cudaStream_t stream;
    MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    MUST(cudnnSetStream(handle(), stream));
    MUST(cudaLaunchHostFunc(
        stream, [](void *) { usleep(200000); }, nullptr));
    MUST(cudnnBackendExecute(handle(), plan.raw, pack.raw));
    MUST(cudaDeviceSynchronize());
    return expect("on a busy stream, grad.bias[0]", element(grad_bias, 0), 3);
}
