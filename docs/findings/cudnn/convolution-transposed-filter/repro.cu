/* A convolution accepts a filter whose rows and columns are transposed in memory, and ignores its strides. */
#include "../graph.cuh"

int main() {
    float *y = filled(1, 7);
    graph g;
    MUST(g.run(convolution(
        window({0, 0}, {0, 0}), g.tensor(upload<float>({0, 1, 0, 0}), CUDNN_DATA_FLOAT, {1, 1, 2, 2}),
        g.tensor(upload<float>({1, 2, 3, 4}), CUDNN_DATA_FLOAT, {1, 1, 2, 2}, {4, 4, 1, 2}),
        g.tensor(y, CUDNN_DATA_FLOAT, {1, 1, 1, 1}))));
    return expect("y", element(y, 0), 3);
}
