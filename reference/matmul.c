/* y = a b + bias, grad a = g b' and grad b = a' g. */
#include "ops/matmul.h"
#include "reference/short_sum.h"

enum { A = OJ_MATMUL_A, B = OJ_MATMUL_B, BIAS = OJ_MATMUL_BIAS, UPSTREAM = -1 };

/* One of the three, as left times right. A result whose stack was broadcast sums its copies. */
typedef struct product {
    int result;
    oj_desc all_batches, batches;
    oj_stack stack;
    int64_t depth;
    struct side {
        int tensor;
        oj_desc batches;
        bool transposed;
    } left, right;
    oj_rows rows, bias;
} product;

static product product_of(const oj_problem *p, int result) {
    oj_matmul mm = oj_matmul_of(p);
    struct side a = {A, mm.a_batches}, b = {B, mm.b_batches, mm.b_transposed}, g = {UPSTREAM, mm.batches};
    product it = {result, mm.batches, mm.batches, {0, mm.m, mm.n}, mm.k, a, b};
    if (result == OJ_GRAD(A)) {
        it = (product){result, mm.batches, mm.a_batches, {0, mm.m, mm.k}, mm.n, g, b};
        it.right.transposed = !mm.b_transposed;
    } else if (result == OJ_GRAD(B)) {
        it = mm.b_transposed ? (product){result, mm.batches, mm.b_batches, {0, mm.n, mm.k}, mm.m, g, a}
                             : (product){result, mm.batches, mm.b_batches, {0, mm.k, mm.n}, mm.m, a, g};
        it.left.transposed = true;
    }
    it.stack.matrices = oj_count(&it.batches);
    return it;
}

static const oj_balls *tensor_of(const oj_ref *ref, const struct side *side) {
    return side->tensor == UPSTREAM ? ref->upstream : &ref->in[side->tensor];
}

static bool has_bias(const oj_ref *ref, const product *it) {
    return it->result == 0 && ref->p->in[BIAS].present;
}

static const void *prepare(oj_ref *ref) {
    product *it = OJ_NEW(ref->scratch, product, 1);
    *it = product_of(ref->p, __builtin_ctz(ref->wanted));
    int64_t matrices = oj_count(&it->right.batches), width = it->stack.width;
    oj_lines as_stored = {matrices * it->depth, width, 1}, across = {matrices, width, it->depth};
    it->rows = oj_rows_of(ref->how, ref->scratch, tensor_of(ref, &it->right),
                          it->right.transposed ? across : as_stored);
    if (has_bias(ref, it))
        it->bias = oj_rows_of(ref->how, ref->scratch, &ref->in[BIAS], (oj_lines){1, width, 1});
    return it;
}

typedef struct left_matrix {
    const oj_rounding *how;
    oj_balls tensor;
    int64_t first, line_step, step;
} left_matrix;

static void factors_of(const void *context, int64_t line, int64_t begin, int64_t end, oj_ball *factors) {
    const left_matrix m = *(const left_matrix *)context;
    for (int64_t k = begin; k < end; k++)
        factors[k - begin] = oj_get(m.how, &m.tensor, m.first + line * m.line_step + k * m.step);
}

static void eval_part(oj_ref *ref, const oj_submatrix *part) {
    const product *it = ref->shared;
    const int64_t height = it->stack.height, copies = oj_batch_copies(&it->batches, &it->all_batches);
    left_matrix left = {ref->how, *tensor_of(ref, &it->left), 0, it->left.transposed ? 1 : it->depth,
                        it->left.transposed ? height : 1};
    oj_summands terms = {part->lines, it->depth, factors_of, &left,
                         oj_columns_of(&it->rows, part->first_column, part->width)};
    for (int64_t copy = 0; copy < copies; copy++) {
        int64_t batch = oj_batch_copy(&it->batches, &it->all_batches, part->matrix, copy);
        left.first = oj_batch_source(&it->left.batches, &it->all_batches, batch) * height * it->depth +
                     part->first_line * left.line_step;
        terms.first_row = oj_batch_source(&it->right.batches, &it->all_batches, batch) * it->depth;
        oj_add_summands(ref, part->sums, &terms);
        if (copies > 1) oj_submatrix_stage(part);
    }
    if (has_bias(ref, it)) oj_submatrix_add_bias(part, &it->bias, 0);
    if (it->result == 0)
        oj_put_product(part, ref, it->stack, &terms);
    else
        oj_submatrix_put(part, ref, it->result, it->stack, false);
}

static void eval(oj_ref *ref, int64_t begin, int64_t end) {
    oj_each_submatrix(ref, ((const product *)ref->shared)->stack, begin, end, eval_part);
}

static int64_t parts_of_y(const oj_problem *p) {
    return oj_submatrix_count(product_of(p, 0).stack);
}

static int64_t parts_of_grad_a(const oj_problem *p) {
    return oj_submatrix_count(product_of(p, OJ_GRAD(A)).stack);
}

static int64_t parts_of_grad_b(const oj_problem *p) {
    return oj_submatrix_count(product_of(p, OJ_GRAD(B)).stack);
}

static int64_t columns_of_y(const oj_problem *p) {
    return oj_matmul_of(p).n;
}

static void eval_grad_bias(oj_ref *ref, int64_t begin, int64_t end) {
    oj_put_bias_gradient(ref, OJ_GRAD(BIAS), oj_lines_along(&ref->p->out[0], -1), begin, end);
}

#define PRODUCT_PASSES                                                                              \
    {OJ_BIT(0), parts_of_y, eval, prepare}, {OJ_BIT(OJ_GRAD(A)), parts_of_grad_a, eval, prepare}, { \
        OJ_BIT(OJ_GRAD(B)), parts_of_grad_b, eval, prepare                                          \
    }

const oj_reference oj_references_matmul[] = {
    {"matmul", {PRODUCT_PASSES}},
    {"linear", {PRODUCT_PASSES, {OJ_BIT(OJ_GRAD(BIAS)), columns_of_y, eval_grad_bias}}},
    {0},
};
