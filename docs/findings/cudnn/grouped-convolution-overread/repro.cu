/* The tensor-core kernels for groups of a few channels read past the end of a tensor. Run it under
 * compute-sanitizer. */
#include "../common.cuh"

int main() {
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t window;
    MUST(cudnnCreateFilterDescriptor(&filter));
    MUST(cudnnCreateConvolutionDescriptor(&window));
    MUST(cudnnSetFilter4dDescriptor(filter, CUDNN_DATA_HALF, CUDNN_TENSOR_NCHW, 12, 4, 1, 1));
    MUST(
        cudnnSetConvolution2dDescriptor(window, 1, 1, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    MUST(cudnnSetConvolutionGroupCount(window, 3));
    MUST(cudnnSetConvolutionMathType(window, CUDNN_TENSOR_OP_MATH));
    auto x = describe(CUDNN_DATA_HALF, 2, 12, 6, 7), y = describe(CUDNN_DATA_HALF, 2, 12, 8, 9);
    auto algorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
    size_t bytes;
    MUST(cudnnGetConvolutionForwardWorkspaceSize(handle(), x, filter, window, y, algorithm, &bytes));
    MUST(cudnnConvolutionForward(handle(), &one, x, filled<half>(1008, 1), filter, filled<half>(48, 1),
                                 window, algorithm, filled(bytes / 4 + 1, 0), bytes, &zero, y,
                                 filled<half>(1728, 0)));
    return expect("the CUDA error", cudaDeviceSynchronize(), cudaSuccess);
}
