/* The maximum of a line that is all -inf is the lowest finite value. */
#include "../common.cuh"

int main() {
    cudnnReduceTensorDescriptor_t maximum;
    MUST(cudnnCreateReduceTensorDescriptor(&maximum));
    MUST(cudnnSetReduceTensorDescriptor(maximum, CUDNN_REDUCE_TENSOR_MAX, CUDNN_DATA_FLOAT,
                                        CUDNN_PROPAGATE_NAN, CUDNN_REDUCE_TENSOR_NO_INDICES,
                                        CUDNN_32BIT_INDICES));
    float *y = filled(1, 7);
    MUST(cudnnReduceTensor(handle(), maximum, nullptr, 0, filled(1024, 0), 4096, &one,
                           describe(CUDNN_DATA_FLOAT, 2, 1, 1, 1), filled(2, -INFINITY), &zero,
                           describe(CUDNN_DATA_FLOAT, 1, 1, 1, 1), y));
    return expect("y", element(y, 0), -INFINITY);
}
