/* The same engine adds the pieces of a split sum in bf16, with no note of that. */
#include "../graph.cuh"

int main() {
    graph g;
    std::vector<nv_bfloat16> b(200 * 10, 0.0f);
    b[0] = 256, b[10] = 1, b[1990] = -256;
    auto y = filled<nv_bfloat16>(9 * 10, 7);
    MUST(g.run(matmul(g.tensor(filled<nv_bfloat16>(9 * 200, 1), CUDNN_DATA_BFLOAT16, {1, 9, 200}),
                      g.tensor(upload(b), CUDNN_DATA_BFLOAT16, {1, 200, 10}),
                      g.tensor(y, CUDNN_DATA_BFLOAT16, {1, 9, 10}))));
    return g.notes == 0 && expect("256 + 1 - 256", element(y, 0), 1);
}
