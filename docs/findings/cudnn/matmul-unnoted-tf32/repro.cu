/* The first engine offered for an f32 matmul rounds its factors to TF32, and has no numerical note. */
#include "../graph.cuh"

int main() {
    graph g;
    auto square = [&](float *data) { return g.tensor(data, CUDNN_DATA_FLOAT, {1, 32, 32}); };
    float *y = filled(32 * 32, 7);
    MUST(g.run(matmul(square(filled(32 * 32, 1 + 0x1p-12)), square(filled(32 * 32, 1)), square(y))));
    return g.notes == 0 && expect("y[0, 0]", element(y, 0), 32 + 0x1p-7);
}
