/* Max pooling of -inf gives the lowest finite value. */
#include "../common.cuh"

int main() {
    cudnnPoolingDescriptor_t pooling;
    MUST(cudnnCreatePoolingDescriptor(&pooling));
    MUST(cudnnSetPooling2dDescriptor(pooling, CUDNN_POOLING_MAX, CUDNN_PROPAGATE_NAN, 1, 1, 0, 0, 1, 1));
    auto single = describe(CUDNN_DATA_FLOAT, 1, 1, 1, 1);
    float *y = filled(1, 7);
    MUST(cudnnPoolingForward(handle(), pooling, &one, single, filled(1, -INFINITY), &zero, single, y));
    return expect("y", element(y, 0), -INFINITY);
}
