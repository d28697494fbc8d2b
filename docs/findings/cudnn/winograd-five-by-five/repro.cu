/* The Winograd transform for 5 x 5 filters loses about half of f32's digits. */
#include "../common.cuh"

int main() {
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t window;
    MUST(cudnnCreateFilterDescriptor(&filter));
    MUST(cudnnCreateConvolutionDescriptor(&window));
    MUST(cudnnSetFilter4dDescriptor(filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 1, 1, 5, 5));
    MUST(
        cudnnSetConvolution2dDescriptor(window, 2, 2, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    MUST(cudnnSetConvolutionMathType(window, CUDNN_FMA_MATH));
    auto image = describe(CUDNN_DATA_FLOAT, 1, 1, 12, 13);
    auto algorithm = CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED;
    size_t bytes;
    MUST(cudnnGetConvolutionForwardWorkspaceSize(handle(), image, filter, window, image, algorithm, &bytes));
    std::vector<float> x(156), weight(25);
    for (int i = 0; i < 156; i++) x[i] = sinf((float)(i * i));
    for (int i = 0; i < 25; i++) weight[i] = cosf((float)(i * i));
    float *y = filled(156, 7);
    MUST(cudnnConvolutionForward(handle(), &one, image, upload(x), filter, upload(weight), window, algorithm,
                                 filled(bytes / 4 + 1, 0), bytes, &zero, image, y));
    double right = 0;
    for (int i = 0; i < 25; i++) right += (double)weight[i] * x[(6 + i / 5) * 13 + 6 + i % 5];
    return expect("y[8, 8]", element(y, 8 * 13 + 8), right, 1e-4);
}
