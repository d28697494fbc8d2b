/* Engine 0 of a matmul accepts pointers that are aligned only to an element, and then fails to run. */
#include "../graph.cuh"

int main() {
    graph g;
    g.alignment = sizeof(float);
    auto matrix = [&](int m, int n) {
        return g.tensor(filled(m * n + 1, 1) + 1, CUDNN_DATA_FLOAT, {1, m, n});
    };
    cudnnStatus_t status = g.run(matmul(matrix(72, 32), matrix(32, 40), matrix(72, 40)));
    printf("cuDNN %zu: %s\n", cudnnGetVersion(), cudnnGetErrorString(status));
    return status != CUDNN_STATUS_SUCCESS;
}
