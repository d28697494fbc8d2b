/* Backward-data engine 56 spreads a NaN of the upstream gradient to the elements that the stride skips. */
#include "../graph.cuh"

int main() {
    float *grad_x = filled(10, 7);
    graph g;
    MUST(g.run(data_gradient(window({0, 0}, {0, 0}, {4, 4}), g.tensor(grad_x, CUDNN_DATA_FLOAT, {1, 2, 1, 5}),
                             g.tensor(filled(8, 1), CUDNN_DATA_FLOAT, {4, 2, 1, 1}),
                             g.tensor(filled(8, NAN), CUDNN_DATA_FLOAT, {1, 4, 1, 2})),
               56));
    return expect("grad.x[1]", element(grad_x, 1), 0);
}
