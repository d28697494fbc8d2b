/* Swish of -inf is NaN, not its limit of 0. */
#include "../common.cuh"

int main() {
    cudnnActivationDescriptor_t swish;
    MUST(cudnnCreateActivationDescriptor(&swish));
    MUST(cudnnSetActivationDescriptor(swish, CUDNN_ACTIVATION_SWISH, CUDNN_PROPAGATE_NAN, 0));
    MUST(cudnnSetActivationDescriptorSwishBeta(swish, 1));
    auto single = describe(CUDNN_DATA_FLOAT, 1, 1, 1, 1);
    float *y = filled(1, 7);
    MUST(cudnnActivationForward(handle(), swish, &one, single, filled(1, -INFINITY), &zero, single, y));
    return expect("y", element(y, 0), 0);
}
