/* The tanh form of GELU takes the hardware's approximate tanh, even in f32. */
#include "../graph.cuh"

int main() {
    std::vector<float> x(256);
    for (int i = 0; i < 256; i++) x[i] = -i / 100.0f;
    float *y = filled(256, 7);
    graph g;
    MUST(g.run(pointwise(CUDNN_POINTWISE_GELU_APPROX_TANH_FWD, g.tensor(y, CUDNN_DATA_FLOAT, {1, 4, 64}),
                         g.tensor(upload(x), CUDNN_DATA_FLOAT, {1, 4, 64}))));
    double worst = 0;
    for (int i = 0; i < 256; i++) {
        double v = x[i], right = v / 2 * (1 + tanh(sqrt(2 / M_PI) * (v + 0.044715 * v * v * v)));
        worst = fmax(worst, fabs(element(y, i) - right));
    }
    return expect("the largest error", worst, 0, 1e-6);
}
