/* Engine 0 of a matmul does not broadcast a factor over the batches, and reads past its end. */
#include "../graph.cuh"

int main() {
    std::vector<float> b(3 * 32 * 40, 1000);
    std::fill_n(b.begin(), 32 * 40, 1);
    float *y = filled(3 * 24 * 40, 7);
    graph g;
    MUST(g.run(matmul(g.tensor(filled(3 * 24 * 32, 1), CUDNN_DATA_FLOAT, {3, 24, 32}, {768, 1, 24}),
                      g.tensor(upload(b), CUDNN_DATA_FLOAT, {1, 32, 40}, {1280, 1, 32}),
                      g.tensor(y, CUDNN_DATA_FLOAT, {3, 24, 40}))));
    return expect("y[2, 0, 0]", element(y, 2 * 24 * 40), 32);
}
