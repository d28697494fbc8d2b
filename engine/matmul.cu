/* The products of reference/matmul.c. A result's copies follow each other along the depth. */
#include "engine/put_products.cuh"

extern "C" {
#include "reference/matmul.h"
}

namespace {

struct side {
    int64_t copies, depth, matrix_step, line_step, step;
    const int64_t *sources; /* by matrix and copy; null where they are in that order */

    __device__ int64_t operator()(int64_t m, int64_t line, int64_t k) const {
        const int64_t copy = copies > 1 ? k / depth : 0, n = m * copies + copy;
        return (sources ? sources[n] : n) * matrix_step + line * line_step + (k - copy * depth) * step;
    }
};

side side_of(const oj_matmul_product &it, const oj_matmul_side &own, int64_t lines, bool along_depth,
             oj_scratch &scratch) {
    const int64_t copies = oj_batch_copies(&it.batches, &it.all_batches), count = it.stack.matrices * copies;
    const bool is_single = oj_count(&own.batches) == 1;
    side s = {copies, it.depth, is_single ? 0 : lines * it.depth, along_depth ? it.depth : 1,
              along_depth ? 1 : lines};
    if (is_single || (oj_count(&own.batches) == count && (copies == 1 || copies == count))) return s;
    oj_arena arena = {};
    int64_t *sources = (int64_t *)oj_alloc(&arena, count * sizeof(int64_t)),
            *there = scratch.room<int64_t>(count);
    for (int64_t n = 0; n < count; n++) sources[n] = oj_matmul_source(&it, &own, n / copies, n % copies);
    oj_engine_upload(there, sources, count * sizeof(int64_t));
    oj_arena_free(&arena);
    s.sources = there;
    return s;
}

void put_product(oj_ref *ref, int result) {
    if (!oj_wants(ref, result)) return;
    const oj_matmul_product it = oj_matmul_product_of(ref, result);
    oj_scratch scratch;
    const side left = side_of(it, it.left, it.stack.height, !it.left.transposed, scratch);
    const side right = side_of(it, it.right, it.stack.width, it.right.transposed, scratch);
    oj_product_result p = {result,
                           it.stack,
                           false,
                           left.copies * it.depth,
                           left.copies > 1 && (ref->how->declared & OJ_ROUNDS_STAGES) ? it.depth : 0,
                           {it.left.tensor->data != nullptr, !it.left.transposed},
                           {it.right.tensor->data != nullptr, it.right.transposed},
                           right.matrix_step == 0,
                           oj_regularity_down(ref, *it.right.tensor, it.rows)};
    if (it.has_bias) p.finish = {ref->in[OJ_MATMUL_BIAS], 1};
    oj_put_products(ref, p, oj_elements_at<side>{*it.left.tensor, left},
                    oj_elements_at<side>{*it.right.tensor, right});
}

void products(oj_ref *ref) {
    if (!(ref->how->declared & (OJ_FP8_ACCUMULATOR | OJ_FP8_ACCUMULATOR_128))) put_product(ref, 0);
    put_product(ref, OJ_GRAD(OJ_MATMUL_A));
    put_product(ref, OJ_GRAD(OJ_MATMUL_B));
    if (oj_wants(ref, OJ_GRAD(OJ_MATMUL_BIAS)))
        oj_put_upstream_sums(ref, OJ_GRAD(OJ_MATMUL_BIAS), oj_lines_along(&ref->p->out[0], -1));
}

} // namespace

extern "C" const oj_engine_reference oj_engine_matmul[] = {{"matmul", products}, {"linear", products}, {}};
