/* Backward-filter engines 1, 18 and 20 and backward-data engine 50 are wrong where the padding at the end
 * differs from that at the start. */
#include "../graph.cuh"

int main() {
    float *grad_weight = filled(2, 7);
    graph g;
    auto column = [&](float *data, int rows) { return g.tensor(data, CUDNN_DATA_FLOAT, {1, 1, rows, 1}); };
    MUST(g.run(filter_gradient(window({0, 0}, {1, 0}), column(upload<float>({1, 2, 3}), 3),
                               column(grad_weight, 2), column(upload<float>({1, 2, 4}), 3)),
               1));
    return expect("grad.weight[0]", element(grad_weight, 0), 17);
}
