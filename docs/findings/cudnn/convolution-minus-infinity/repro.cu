/* Forward engine 47 gives 0 for a result of -inf in f16. */
#include "../graph.cuh"

int main() {
    half *y = filled<half>(2, 7);
    graph g;
    MUST(g.run(convolution(window({0, 0}, {0, 0}, {4, 4}),
                           g.tensor(filled<half>(8, 1), CUDNN_DATA_HALF, {1, 4, 2, 1}, {8, 1, 4, 4}),
                           g.tensor(filled<half>(8, -INFINITY), CUDNN_DATA_HALF, {2, 4, 1, 1}, {4, 1, 4, 4}),
                           g.tensor(y, CUDNN_DATA_HALF, {1, 2, 1, 1}, {2, 1, 2, 2})),
               47));
    return expect("y[0]", element(y, 0), -INFINITY);
}
