/* cuda/gemm.cuh for factors that are matrices in memory, with any strides. */
#include "cuda/gemm.cuh"

namespace {

template <class T, bool ALONG> struct strided {
    static constexpr bool ALONG_DEPTH = ALONG;
    using Line = const T *;
    using Step = int64_t;

    const T *data;
    oj_batch_walk batches;
    int64_t line_stride, depth_stride;

    /* The lines are the rows of `matrices`. With ALONG, their elements are neighbours. */
    strided(const oj_matrices &matrices, const oj_extent &extent)
        : data((const T *)matrices.data), batches(oj_batch_walk_of(matrices, extent)),
          line_stride(matrices.row), depth_stride(matrices.column) {}

    OJ_DEVICE Line line(int64_t batch, int64_t i) const {
        return data + batches.offset(batch) + i * line_stride;
    }
    OJ_DEVICE Step step(int64_t k) const { return ALONG ? k : k * depth_stride; }
    OJ_DEVICE T at(Line from, Step by) const { return from[by]; }
};

template <class T, bool A_ALONG, bool B_ALONG> oj_status multiply(oj_steps *steps, const oj_gemm &g) {
    oj_gemm_result<T> c = {(T *)g.c.data, oj_batch_walk_of(g.c, g.size), g.c.row, oj_gemm_axis(g.c.column),
                           (T)g.alpha};
    if (g.has_bias) {
        c.bias = (const T *)g.bias.data;
        c.bias_row = g.bias.row;
        c.bias_column = g.bias.column;
    }
    return oj_gemm_run(steps, {c.batches.count, g.size.rows, g.size.columns, g.depth},
                       strided<T, A_ALONG>(g.a, g.size), strided<T, B_ALONG>(oj_transposed(g.b), g.size), c);
}

/* The order of fetching is only a matter of speed, and packed tensors never need the fourth. */
template <class T> oj_status multiply_in_order(oj_steps *steps, const oj_gemm &g) {
    if (g.a.column != 1) return multiply<T, false, false>(steps, g);
    return g.b.row == 1 ? multiply<T, true, true>(steps, g) : multiply<T, true, false>(steps, g);
}

} // namespace

oj_status oj_cuda_gemm(oj_steps *steps, const oj_gemm *gemm) {
    return (gemm->c.dtype == OJ_F64 ? multiply_in_order<double> : multiply_in_order<float>)(steps, *gemm);
}
