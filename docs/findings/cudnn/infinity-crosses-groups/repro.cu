/* With groups of a few channels in f16, an infinity in one group makes another's results NaN. */
#include "../common.cuh"

int main() {
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t window;
    MUST(cudnnCreateFilterDescriptor(&filter));
    MUST(cudnnCreateConvolutionDescriptor(&window));
    MUST(cudnnSetFilter4dDescriptor(filter, CUDNN_DATA_HALF, CUDNN_TENSOR_NCHW, 120, 1, 1, 1));
    MUST(
        cudnnSetConvolution2dDescriptor(window, 0, 0, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    MUST(cudnnSetConvolutionGroupCount(window, 20));
    MUST(cudnnSetConvolutionMathType(window, CUDNN_TENSOR_OP_MATH));
    auto x = describe(CUDNN_DATA_HALF, 1, 120, 1, 1), y = describe(CUDNN_DATA_HALF, 1, 20, 1, 1);
    auto algorithm = CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
    size_t bytes;
    MUST(cudnnGetConvolutionBackwardDataWorkspaceSize(handle(), filter, x, window, y, algorithm, &bytes));
    std::vector<half> values(120, half(0));
    values.back() = half(-INFINITY);
    half *result = filled<half>(20, 1);
    MUST(cudnnConvolutionBackwardData(handle(), &one, filter, filled<half>(120, 1), x, upload(values), window,
                                      algorithm, filled(bytes / 4 + 1, 0), bytes, &zero, y, result));
    return expect("the result of the last group but one", element(result, 18), 0);
}
