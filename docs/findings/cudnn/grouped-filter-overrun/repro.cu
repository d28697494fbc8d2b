/* Backward-filter engines 23 and 30 write past the end of the gradient, for groups of four channels. */
#include "../graph.cuh"

int main() {
    float *grad_weight = filled(4096, 7);
    graph g;
    MUST(g.run(filter_gradient(window({1, 1}, {1, 1}),
                               g.tensor(filled(1 << 16, 1), CUDNN_DATA_FLOAT, {2, 12, 6, 7}),
                               g.tensor(grad_weight, CUDNN_DATA_FLOAT, {12, 4, 1, 1}),
                               g.tensor(filled(1 << 16, 1), CUDNN_DATA_FLOAT, {2, 12, 8, 9})),
               23));
    return expect("the element after grad.weight", element(grad_weight, 48), 7);
}
