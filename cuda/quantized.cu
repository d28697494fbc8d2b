/* Both products are one tiled kernel, which dequantizes a tile as it loads it. A block has a square of y, and
 * a thread a smaller one. */
#include "cuda/codes.cuh"

extern "C" {
#include "ops/quantized.h"
}

namespace {

constexpr int SIDE = 16, EACH = 4, TILE = SIDE * EACH, DEPTH = 16;

struct product {
    oj_scaled factors[2];
    oj_codes bias, y;
    int64_t rows[2], depth;
};

/* R is the compute type, or for integers uint32_t, which wraps. */
template <class R> __global__ void multiply(product p) {
    __shared__ R tiles[2][DEPTH][TILE + 1];
    const int across = threadIdx.x % SIDE, down = threadIdx.x / SIDE;
    const int64_t tiles_across = (p.rows[1] + TILE - 1) / TILE;
    for (int64_t tile = blockIdx.x; tile / tiles_across * TILE < p.rows[0]; tile += gridDim.x) {
        const int64_t corner[] = {tile / tiles_across * TILE, tile % tiles_across * TILE};
        R sums[EACH][EACH] = {};
        for (int64_t first = 0; first < p.depth; first += DEPTH) {
#pragma unroll 1
            for (int n = 0; n < 2 * EACH; n++) {
                const int factor = n / EACH, line = n % EACH * SIDE + down;
                const int64_t row = corner[factor] + line, k = first + across;
                double value = row < p.rows[factor] && k < p.depth
                                   ? oj_scaled_value(&p.factors[factor], row * p.depth + k, nullptr)
                                   : 0;
                tiles[factor][across][line] = p.y.is_integer ? (R)(int32_t)value : (R)value;
            }
            __syncthreads();
            for (int k = 0; k < DEPTH; k++)
                for (int i = 0; i < EACH; i++)
                    for (int j = 0; j < EACH; j++)
                        sums[i][j] += tiles[0][k][i * SIDE + down] * tiles[1][k][j * SIDE + across];
            __syncthreads();
        }
        for (int i = 0; i < EACH; i++)
            for (int j = 0; j < EACH; j++) {
                const int64_t row = corner[0] + i * SIDE + down, column = corner[1] + j * SIDE + across;
                if (row >= p.rows[0] || column >= p.rows[1]) continue;
                double sum = p.y.is_integer ? (double)(int32_t)sums[i][j] : (double)sums[i][j];
                oj_put_encoded(&p.y, row * p.rows[1] + column,
                               sum + (p.bias.data ? oj_decode(&p.bias, column) : 0), false);
            }
    }
}

template <class R> oj_status matmul(const oj_args *args) {
    const oj_desc *y = args->p->out;
    product p = {{oj_scaled_factor(args, OJ_SCALED_A), oj_scaled_factor(args, OJ_SCALED_B)},
                 oj_scaled_bias(args),
                 oj_codes_of(args->out[0], y->dtype),
                 {y->shape[0], y->shape[1]},
                 oj_product_depth(args->p)};
    int64_t tiles = oj_ceil_div(p.rows[0], TILE) * oj_ceil_div(p.rows[1], TILE);
    return oj_launch(args->call, multiply<R>, {oj_blocks(tiles), SIDE * SIDE}, p);
}

oj_status scaled_matmul(const oj_args *args) {
    return args->p->dtype == OJ_F64 ? matmul<double>(args) : matmul<float>(args);
}

oj_status convert(const oj_args *args) {
    return oj_cuda_convert(args, oj_scaled_conversion(args));
}

} // namespace

extern "C" const oj_kernel oj_cuda_quantized[] = {
    {"quantize", convert, nullptr, nullptr, OJ_AS_STORED},
    {"dequantize", convert, nullptr, nullptr, OJ_AS_STORED},
    {"scaled_matmul", scaled_matmul, nullptr, nullptr, OJ_AS_STORED},
    {"int_matmul", matmul<uint32_t>, nullptr, nullptr, OJ_AS_STORED},
    {},
};
