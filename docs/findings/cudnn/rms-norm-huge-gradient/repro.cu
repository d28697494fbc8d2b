/* Backward of the RMS norm loses a term to underflow for values near 1e19. */
#include "../graph.cuh"

int main() {
    graph g;
    auto column = [&](float *data, int rows) { return g.tensor(data, CUDNN_DATA_FLOAT, {rows, 1, 1, 1}); };
    float *grad_x = filled(2, 7);
    descriptor backward(CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR);
    backward.set(CUDNN_ATTR_OPERATION_NORM_BWD_MODE, CUDNN_TYPE_NORM_MODE, CUDNN_RMS_NORM)
        .link(CUDNN_ATTR_OPERATION_NORM_BWD_XDESC, column(filled(2, -1e19), 2))
        .link(CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC, column(filled(2, 1e-19), 2))
        .link(CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC, column(filled(1, -0.078), 1))
        .link(CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC, column(filled(2, -0.2), 2))
        .link(CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC, column(grad_x, 2))
        .link(CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC, column(filled(1, 7), 1))
        .finalize();
    MUST(g.run(backward));
    return expect("grad.x[0]", element(grad_x, 0), 0, 1e-25);
}
