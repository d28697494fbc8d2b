/* The sampler gives NaN for a coordinate of 1e20, where zero padding gives 0. */
#include "../common.cuh"

int main() {
    cudnnSpatialTransformerDescriptor_t sampler;
    MUST(cudnnCreateSpatialTransformerDescriptor(&sampler));
    int size[] = {1, 1, 1, 1};
    MUST(cudnnSetSpatialTransformerNdDescriptor(sampler, CUDNN_SAMPLER_BILINEAR, CUDNN_DATA_FLOAT, 4, size));
    float *y = filled(1, 7);
    MUST(cudnnSpatialTfSamplerForward(handle(), sampler, &one, describe(CUDNN_DATA_FLOAT, 1, 1, 4, 4),
                                      filled(16, 1), filled(2, 1e20f), &zero,
                                      describe(CUDNN_DATA_FLOAT, 1, 1, 1, 1), y));
    return expect("y", element(y, 0), 0);
}
