/* Backward-data engine 7 is several units in the last place off in f16 for 5 x 5 filters, though the compute
 * type is f32. */
#include "../graph.cuh"

int main() {
    std::vector<half> weight(4 * 25), grad_y(2 * 11 * 9);
    for (size_t i = 0; i < weight.size(); i++) weight[i] = sinf(i * i);
    for (size_t i = 0; i < grad_y.size(); i++) grad_y[i] = cosf(i * i);
    half *grad_x = filled<half>(2 * 4 * 35, 7);
    graph g;
    MUST(g.run(data_gradient(window({4, 4}, {4, 4}), g.tensor(grad_x, CUDNN_DATA_HALF, {2, 4, 7, 5}),
                             g.tensor(upload(weight), CUDNN_DATA_HALF, {1, 4, 5, 5}),
                             g.tensor(upload(grad_y), CUDNN_DATA_HALF, {2, 1, 11, 9})),
               7));
    for (int at = 0; at < 2 * 4 * 35; at++) {
        int item = at / 140, channel = at / 35 % 4, row = at / 5 % 7, column = at % 5;
        double sum = 0;
        for (int tap = 0; tap < 25; tap++)
            sum += (double)(float)weight[channel * 25 + tap] *
                   (float)grad_y[(item * 11 + row + 4 - tap / 5) * 9 + column + 4 - tap % 5];
        double tolerance = 4 * fabs(sum) / 1024 + 1e-4;
        if (fabs(element(grad_x, at) - sum) > tolerance)
            return expect("an element of grad.x", element(grad_x, at), sum, tolerance);
    }
    return 0;
}
