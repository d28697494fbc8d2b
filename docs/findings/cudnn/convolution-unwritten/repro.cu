/* Forward engine 71 leaves part of y unwritten for a stride beyond the image. */
#include "../graph.cuh"

int main() {
    float *y = filled(8, 7);
    graph g;
    MUST(g.run(convolution(window({0, 0}, {0, 0}, {20, 20}),
                           g.tensor(filled(2 * 3 * 10 * 13, 1), CUDNN_DATA_FLOAT, {2, 3, 10, 13}),
                           g.tensor(filled(4 * 27, 1), CUDNN_DATA_FLOAT, {4, 3, 3, 3}),
                           g.tensor(y, CUDNN_DATA_FLOAT, {2, 4, 1, 1})),
               71));
    return expect("y[1, 1]", element(y, 5), 27);
}
