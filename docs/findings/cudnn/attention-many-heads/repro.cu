/* Backward of attention gets a plan for 65,536 heads that then fails to launch. */
#include "../attention.cuh"

int main() {
    attention a = {65536, 2, 2, 8, 0.25, 1, 1, 1};
    MUST(a.forward());
    cudnnStatus_t status = a.backward();
    printf("cuDNN %zu: %s\n", cudnnGetVersion(), cudnnGetErrorString(status));
    return status != CUDNN_STATUS_SUCCESS;
}
