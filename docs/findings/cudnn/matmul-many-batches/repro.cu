/* A matmul of 65,536 batches gets a plan that then fails to launch. */
#include "../graph.cuh"

int main() {
    const int batches = 65536;
    int failures = 0;
    for (auto [rows, columns] : {std::pair(1, 2), std::pair(2, 1)}) {
        graph g;
        auto stack = [&](int m, int n) {
            return g.tensor(filled(batches * m * n, 1), CUDNN_DATA_FLOAT, {batches, m, n});
        };
        cudnnStatus_t status = g.run(matmul(stack(rows, 1), stack(1, columns), stack(rows, columns)));
        printf("cuDNN %zu: %s\n", cudnnGetVersion(), cudnnGetErrorString(status));
        failures += status != CUDNN_STATUS_SUCCESS;
    }
    return failures > 0;
}
