/* Backward-data engine 50 writes past the end of the gradient where only the end is padded. */
#include "../graph.cuh"

int main() {
    half *grad_x = filled<half>(4096, 7);
    graph g;
    MUST(g.run(data_gradient(window({0, 0}, {2, 2}, {2, 1}), g.tensor(grad_x, CUDNN_DATA_HALF, {1, 5, 2, 3}),
                             g.tensor(filled<half>(4096, 1), CUDNN_DATA_HALF, {3, 5, 3, 3}),
                             g.tensor(filled<half>(4096, 1), CUDNN_DATA_HALF, {1, 3, 1, 3})),
               50));
    return expect("the element after grad.x", element(grad_x, 30), 7);
}
