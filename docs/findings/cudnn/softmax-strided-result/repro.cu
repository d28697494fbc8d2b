/* Softmax of a packed x ignores the strides of y, and writes between its elements. */
#include "../common.cuh"

int main() {
    cudnnTensorDescriptor_t spread;
    MUST(cudnnCreateTensorDescriptor(&spread));
    const int shape[] = {2, 3, 4, 1}, strides[] = {24, 8, 2, 1};
    MUST(cudnnSetTensorNdDescriptor(spread, CUDNN_DATA_FLOAT, 4, shape, strides));
    float *y = filled(48, 7);
    MUST(cudnnSoftmaxForward(handle(), CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_CHANNEL, &one,
                             describe(CUDNN_DATA_FLOAT, 2, 3, 4, 1), filled(24, 0), &zero, spread, y));
    return expect("the gap after y[0]", element(y, 1), 7);
}
