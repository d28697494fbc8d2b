/* matmul and linear on tensor cores: the steps of cuda/steps.cu over the product of cuda/tensor/gemm.cuh. */
#include "cuda/tensor/entry.cuh"
#include "cuda/tensor/gemm.cuh"

namespace {

/* The wide tile moves a quarter less for each product, but has a multiprocessor to itself: it must fill the
 * GPU as evenly, and be deep enough for its start and end not to count. */
bool suits_wide_tiles(oj_product_size size) {
    auto rounds = [&](int columns) {
        return oj_ceil_div(oj_tensor_gemm::tile_count(size, columns), oj_gpu.multiprocessors);
    };
    return size.depth >= 512 && 7 * rounds(256) <= 4 * rounds(128);
}

template <class T, bool A_ALONG, bool B_ALONG>
oj_status multiply_factors(oj_steps *steps, const oj_gemm &g, const oj_source &left, const oj_source &right) {
    oj_factor<oj_dense, A_ALONG> a;
    oj_factor<oj_dense, B_ALONG> b;
    OJ_TRY(oj_operand_of(steps, left, &a.operand));
    OJ_TRY(oj_operand_of(steps, right, &b.operand));
    oj_target c = oj_target_of(g.c, g.size);
    c.alpha = (float)g.alpha;
    if (g.has_bias) {
        c.bias = g.bias.data;
        c.bias_dtype = g.bias.dtype;
        c.bias_line = g.bias.row;
        c.bias_along = g.bias.column;
    }
    oj_product_size size = {c.batches.count, g.size.rows, g.size.columns, g.depth};
    return suits_wide_tiles(size) ? oj_tensor_multiply<T, 256>(steps, size, a, b, c)
                                  : oj_tensor_multiply<T, 128>(steps, size, a, b, c);
}

/* Half factors are taken in the three orders that packed tensors need. Any other is packed along the depth.
 */
template <class T> oj_status multiply_in_order(oj_steps *steps, const oj_gemm &g) {
    oj_source a_along = oj_source_of(g.a, g.size, g.size.rows, g.depth);
    if constexpr (sizeof(T) == 2) {
        oj_source a = oj_source_of(oj_transposed(g.a), g.size, g.depth, g.size.rows);
        oj_source b = oj_source_of(g.b, g.size, g.depth, g.size.columns);
        if (g.b.column == 1)
            return g.a.row == 1 ? multiply_factors<T, false, false>(steps, g, a, b)
                                : multiply_factors<T, true, false>(steps, g, a_along, b);
    }
    return multiply_factors<T, true, true>(steps, g, a_along,
                                           oj_source_of(oj_transposed(g.b), g.size, g.size.columns, g.depth));
}

oj_status multiply(oj_steps *steps, const oj_gemm *g) {
    if (g->depth == 0 || !oj_fills_tiles(oj_extent_batches(&g->size), g->size.rows, g->size.columns))
        return OJ_DECLINED;
    oj_dtype dtype = g->a.dtype;
    return (dtype == OJ_F16    ? multiply_in_order<oj_f16>
            : dtype == OJ_BF16 ? multiply_in_order<oj_bf16>
                               : multiply_in_order<float>)(steps, *g);
}

using entry = oj_tensor_steps<oj_matmul_steps, multiply>;

} // namespace

extern "C" const oj_kernel oj_tensor_matmul[] = {entry::kernel("matmul"), entry::kernel("linear"), {}};
