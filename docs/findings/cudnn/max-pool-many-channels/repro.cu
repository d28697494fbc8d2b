/* The backward of CUDNN_POOLING_MAX fails for 65,536 channels. */
#include "../common.cuh"

int main() {
    cudnnPoolingDescriptor_t pooling;
    MUST(cudnnCreatePoolingDescriptor(&pooling));
    MUST(cudnnSetPooling2dDescriptor(pooling, CUDNN_POOLING_MAX, CUDNN_PROPAGATE_NAN, 1, 1, 0, 0, 1, 1));
    auto image = describe(CUDNN_DATA_FLOAT, 1, 65536, 1, 1);
    float *ones = filled(65536, 1);
    return expect("the status",
                  cudnnPoolingBackward(handle(), pooling, &one, image, ones, image, ones, image, ones, &zero,
                                       image, filled(65536, 0)),
                  CUDNN_STATUS_SUCCESS);
}
