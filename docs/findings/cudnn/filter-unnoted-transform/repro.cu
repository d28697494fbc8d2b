/* Backward-filter engine 17 has the error of a Winograd transform, 0.02 for 5 x 5 filters in f32, and no
 * numerical note. */
#include "../graph.cuh"

int main() {
    std::vector<float> x(2 * 4 * 12 * 13), grad_y(2 * 5 * 12 * 13);
    for (size_t i = 0; i < x.size(); i++) x[i] = sin(i * i);
    for (size_t i = 0; i < grad_y.size(); i++) grad_y[i] = cos(i * i);
    float *results[] = {filled(500, 7), filled(500, 7)};
    graph graphs[2];
    for (int i = 0; i < 2; i++) {
        graph &g = graphs[i];
        MUST(g.run(filter_gradient(window({2, 2}, {2, 2}),
                                   g.tensor(upload(x), CUDNN_DATA_FLOAT, {2, 4, 12, 13}),
                                   g.tensor(results[i], CUDNN_DATA_FLOAT, {5, 4, 5, 5}),
                                   g.tensor(upload(grad_y), CUDNN_DATA_FLOAT, {2, 5, 12, 13})),
                   i ? 17 : 0));
    }
    double worst = 0;
    for (int i = 0; i < 500; i++) worst = fmax(worst, fabs(element(results[0], i) - element(results[1], i)));
    return graphs[1].notes == 0 && expect("the largest difference from engine 0", worst, 0, 1e-3);
}
