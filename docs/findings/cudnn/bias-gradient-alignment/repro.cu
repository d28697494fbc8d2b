/* cudnnConvolutionBackwardBias loads vectors from a pointer that is aligned only to an element. */
#include "../common.cuh"

int main() {
    float *grad_y = filled(241, 1) + 1, *grad_bias = filled(6, 0) + 1;
    MUST(cudnnConvolutionBackwardBias(handle(), &one, describe(CUDNN_DATA_FLOAT, 2, 5, 4, 6), grad_y, &zero,
                                      describe(CUDNN_DATA_FLOAT, 1, 5, 1, 1), grad_bias));
    return expect("the CUDA error", cudaDeviceSynchronize(), cudaSuccess);
}
