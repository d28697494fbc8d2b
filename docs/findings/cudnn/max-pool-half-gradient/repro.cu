/* The backward of CUDNN_POOLING_MAX adds in the half type: in bf16, 324 ones give 256. */
#include "../common.cuh"

int main() {
    cudnnPoolingDescriptor_t pooling;
    MUST(cudnnCreatePoolingDescriptor(&pooling));
    MUST(cudnnSetPooling2dDescriptor(pooling, CUDNN_POOLING_MAX, CUDNN_PROPAGATE_NAN, 18, 18, 0, 0, 1, 1));
    auto image = describe(CUDNN_DATA_BFLOAT16, 1, 1, 35, 35),
         windows = describe(CUDNN_DATA_BFLOAT16, 1, 1, 18, 18);
    std::vector<nv_bfloat16> x(35 * 35, 0.0f);
    x[612] = 1.0f; /* the centre, which every window holds */
    nv_bfloat16 *ones = filled<nv_bfloat16>(324, 1), *grad_x = filled<nv_bfloat16>(x.size(), 0);
    MUST(cudnnPoolingBackward(handle(), pooling, &one, windows, ones, windows, ones, image, upload(x), &zero,
                              image, grad_x));
    return expect("grad_x at the centre", element(grad_x, 612), 324);
}
