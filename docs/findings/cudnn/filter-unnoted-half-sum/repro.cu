/* Backward-filter engine 47 adds partial sums in bf16, and has a note of that only for f16. */
#include "../graph.cuh"

int main() {
    std::vector<nv_bfloat16> x(27, 0.0f);
    for (int i : {3, 13, 16, 17, 19}) x[i] = 1;
    x[15] = -0.3f, x[25] = -0.61f;
    auto grad_weight = filled<nv_bfloat16>(3, 7);
    graph g;
    MUST(
        g.run(filter_gradient(window({0, 1}, {0, 1}), g.tensor(upload(x), CUDNN_DATA_BFLOAT16, {1, 1, 27, 1}),
                              g.tensor(grad_weight, CUDNN_DATA_BFLOAT16, {1, 1, 3, 1}),
                              g.tensor(filled<nv_bfloat16>(75, 1), CUDNN_DATA_BFLOAT16, {1, 1, 25, 3})),
              47));
    return g.notes == 1 && expect("grad.weight[1]", element(grad_weight, 1), 4.09375);
}
