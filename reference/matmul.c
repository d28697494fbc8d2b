#include "reference/matmul.h"

#include "reference/short_sum.h"

enum { A = OJ_MATMUL_A, B = OJ_MATMUL_B, BIAS = OJ_MATMUL_BIAS };

typedef oj_matmul_product product;

static oj_stack stack_of(const oj_problem *p, int result) {
    oj_matmul mm = oj_matmul_of(p);
    if (result == 0) return (oj_stack){oj_count(&mm.batches), mm.m, mm.n};
    if (result == OJ_GRAD(A)) return (oj_stack){oj_count(&mm.a_batches), mm.m, mm.k};
    return (oj_stack){oj_count(&mm.b_batches), mm.b_transposed ? mm.n : mm.k, mm.b_transposed ? mm.k : mm.n};
}

product oj_matmul_product_of(const oj_ref *ref, int result) {
    oj_matmul mm = oj_matmul_of(ref->p);
    oj_matmul_side a = {&ref->in[A], mm.a_batches}, b = {&ref->in[B], mm.b_batches, mm.b_transposed},
                   g = {ref->upstream, mm.batches};
    oj_stack stack = stack_of(ref->p, result);
    product it = {mm.batches, mm.batches, stack, mm.k, a, b};
    if (result == OJ_GRAD(A)) {
        it = (product){mm.batches, mm.a_batches, stack, mm.n, g, b};
        it.right.transposed = !mm.b_transposed;
    } else if (result == OJ_GRAD(B)) {
        it = (product){
            mm.batches, mm.b_batches, stack, mm.m, mm.b_transposed ? g : a, mm.b_transposed ? a : g};
        it.left.transposed = true;
    }
    int64_t matrices = oj_count(&it.right.batches);
    it.rows = it.right.transposed ? (oj_lines){matrices, stack.width, it.depth}
                                  : (oj_lines){matrices * it.depth, stack.width, 1};
    it.has_bias = result == 0 && ref->p->in[BIAS].present;
    return it;
}

int64_t oj_matmul_source(const product *it, const oj_matmul_side *side, int64_t matrix, int64_t copy) {
    return oj_batch_source(&side->batches, &it->all_batches,
                           oj_batch_copy(&it->batches, &it->all_batches, matrix, copy));
}

typedef struct operands {
    int result;
    product product;
    oj_rows rows, bias;
} operands;

static const void *prepare(oj_ref *ref) {
    operands *o = OJ_NEW(ref->scratch, operands, 1);
    o->result = __builtin_ctz(ref->wanted);
    o->product = oj_matmul_product_of(ref, o->result);
    o->rows = oj_rows_of(ref->how, ref->scratch, o->product.right.tensor, o->product.rows);
    if (o->product.has_bias)
        o->bias = oj_rows_of(ref->how, ref->scratch, &ref->in[BIAS], (oj_lines){1, o->rows.width, 1});
    return o;
}

typedef struct left_matrix {
    int64_t first, line_step, step;
} left_matrix;

static void places_of(const void *context, int64_t line, int64_t begin, int64_t end, int64_t *places) {
    const left_matrix m = *(const left_matrix *)context;
#pragma omp simd
    for (int64_t k = begin; k < end; k++) places[k - begin] = m.first + line * m.line_step + k * m.step;
}

static void eval_part(oj_ref *ref, const oj_submatrix *part) {
    const operands *o = ref->shared;
    const product *it = &o->product;
    const int64_t height = it->stack.height, copies = oj_batch_copies(&it->batches, &it->all_batches);
    left_matrix left = {0, it->left.transposed ? 1 : it->depth, it->left.transposed ? height : 1};
    oj_summands terms = {
        part->lines, it->depth,      NULL, &left, oj_columns_of(&o->rows, part->first_column, part->width), 0,
        places_of,   it->left.tensor};
    for (int64_t copy = 0; copy < copies; copy++) {
        left.first = oj_matmul_source(it, &it->left, part->matrix, copy) * height * it->depth +
                     part->first_line * left.line_step;
        terms.first_row = oj_matmul_source(it, &it->right, part->matrix, copy) * it->depth;
        oj_add_summands(ref, part->sums, &terms);
        if (copies > 1) oj_submatrix_stage(part);
    }
    if (it->has_bias) oj_submatrix_add_bias(part, &o->bias, 0);
    if (o->result == 0)
        oj_put_product(part, ref, it->stack, &terms);
    else
        oj_submatrix_put(part, ref, o->result, it->stack, false);
}

static void eval(oj_ref *ref, int64_t begin, int64_t end) {
    oj_each_submatrix(ref, ((const operands *)ref->shared)->product.stack, begin, end, eval_part);
}

static int64_t slice_of(const oj_ref *ref, int64_t element) {
    return oj_submatrix_with(((const operands *)ref->shared)->product.stack, false, element);
}

static int64_t parts_of_y(const oj_problem *p) {
    return oj_submatrix_count(stack_of(p, 0));
}

static int64_t parts_of_grad_a(const oj_problem *p) {
    return oj_submatrix_count(stack_of(p, OJ_GRAD(A)));
}

static int64_t parts_of_grad_b(const oj_problem *p) {
    return oj_submatrix_count(stack_of(p, OJ_GRAD(B)));
}

static int64_t columns_of_y(const oj_problem *p) {
    return oj_matmul_of(p).n;
}

static void eval_grad_bias(oj_ref *ref, int64_t begin, int64_t end) {
    oj_put_bias_gradient(ref, OJ_GRAD(BIAS), oj_lines_along(&ref->p->out[0], -1), begin, end);
}

#define PASS(result, slices) \
    { OJ_BIT(result), slices, eval, prepare, .slice_of = slice_of }
#define PRODUCT_PASSES \
    PASS(0, parts_of_y), PASS(OJ_GRAD(A), parts_of_grad_a), PASS(OJ_GRAD(B), parts_of_grad_b)

const oj_reference oj_references_matmul[] = {
    {"matmul", {PRODUCT_PASSES}},
    {"linear", {PRODUCT_PASSES, {OJ_BIT(OJ_GRAD(BIAS)), columns_of_y, eval_grad_bias}}},
    {0},
};
