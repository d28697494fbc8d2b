/* The logarithm of the sum is lost beside a huge logit: four equal ones each get a probability of 1. */
#include "../common.cuh"

int main() {
    auto lines = describe(CUDNN_DATA_DOUBLE, 2, 4, 1, 1);
    const double alpha = 1, beta = 0;
    double *y = filled<double>(8, 7);
    MUST(cudnnSoftmaxForward(handle(), CUDNN_SOFTMAX_LOG, CUDNN_SOFTMAX_MODE_CHANNEL, &alpha, lines,
                             filled<double>(8, -1e30f), &beta, lines, y));
    return expect("y[0]", element(y, 0), log(0.25), 1e-6);
}
