/* Forward engine 71 makes a misaligned access to aligned tensors of a few elements. */
#include "../graph.cuh"

int main() {
    graph g;
    cudnnStatus_t status = g.run(convolution(window({0, 0}, {0, 0}, {4, 4}),
                                             g.tensor(filled(10, 1), CUDNN_DATA_FLOAT, {1, 2, 1, 5}),
                                             g.tensor(filled(8, 1), CUDNN_DATA_FLOAT, {4, 2, 1, 1}),
                                             g.tensor(filled(8, 7), CUDNN_DATA_FLOAT, {1, 4, 1, 2})),
                                 71);
    cudaError_t error = cudaDeviceSynchronize();
    printf("cuDNN %zu: %s, and then %s\n", cudnnGetVersion(), cudnnGetErrorString(status),
           cudaGetErrorString(error));
    return status != CUDNN_STATUS_SUCCESS || error != cudaSuccess;
}
