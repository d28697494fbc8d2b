/* The sampler's backward adds in f16, so a sum stalls at 2048. */
#include "../common.cuh"

int main() {
    cudnnSpatialTransformerDescriptor_t sampler;
    MUST(cudnnCreateSpatialTransformerDescriptor(&sampler));
    int size[] = {1, 1, 64, 64};
    MUST(cudnnSetSpatialTransformerNdDescriptor(sampler, CUDNN_SAMPLER_BILINEAR, CUDNN_DATA_HALF, 4, size));
    auto image = describe(CUDNN_DATA_HALF, 1, 1, 2, 2);
    half *grad_x = filled<half>(4, 0);
    MUST(cudnnSpatialTfSamplerBackward(handle(), sampler, &one, image, filled<half>(4, 1), &zero, image,
                                       grad_x, &one, describe(CUDNN_DATA_HALF, 1, 1, 64, 64),
                                       filled<half>(4096, 1), filled<half>(8192, -1), &zero,
                                       filled<half>(8192, 0)));
    return expect("grad_x[0]", element(grad_x, 0), 4096);
}
