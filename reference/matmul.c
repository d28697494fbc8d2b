/* y = a b + bias, grad a = g b', grad b = a' g, each a row at a time. */
#include "ops/matmul.h"
#include "reference/short_sum.h"

enum { A = OJ_MATMUL_A, B = OJ_MATMUL_B, BIAS = OJ_MATMUL_BIAS };

typedef struct operands {
    oj_matmul mm;
    oj_rows right, bias;
} operands;

static operands *new_operands(oj_ref *ref) {
    operands *o = OJ_NEW(ref->scratch, operands, 1);
    o->mm = oj_matmul_of(ref->p);
    return o;
}

/* The rows of b's matrices, or of their transposes. */
static oj_rows rows_of_b(oj_ref *ref, const oj_matmul *mm, bool transposed) {
    int64_t matrices = oj_count(&mm->b_batches);
    int64_t height = transposed ? mm->n : mm->k, width = transposed ? mm->k : mm->n;
    oj_lines as_stored = {matrices * height, width, 1}, across = {matrices, width, height};
    return oj_rows_of(ref->how, ref->scratch, &ref->in[B],
                      transposed == mm->b_transposed ? as_stored : across);
}

static int64_t rows_of_y(const oj_problem *p) {
    oj_matmul mm = oj_matmul_of(p);
    return oj_count(&mm.batches) * mm.m;
}

static const void *prepare_y(oj_ref *ref) {
    operands *o = new_operands(ref);
    o->right = rows_of_b(ref, &o->mm, false);
    if (ref->p->in[BIAS].present)
        o->bias = oj_rows_of(ref->how, ref->scratch, &ref->in[BIAS], (oj_lines){1, o->mm.n, 1});
    return o;
}

static void eval_y(oj_ref *ref, int64_t begin, int64_t end) {
    const operands *o = ref->shared;
    const oj_matmul *mm = &o->mm;
    oj_row_sums sums = oj_row_sums_new(ref->how, ref->scratch, mm->n);
    double *factors = OJ_NEW(ref->scratch, double, mm->k);
    for (int64_t row = begin; row < end; row++) {
        int64_t batch = row / mm->m, i = row % mm->m;
        int64_t a = oj_batch_source(&mm->a_batches, &mm->batches, batch);
        int64_t b = oj_batch_source(&mm->b_batches, &mm->batches, batch);
        for (int64_t k = 0; k < mm->k; k++) {
            oj_ball factor = oj_get(ref->how, &ref->in[A], (a * mm->m + i) * mm->k + k);
            oj_row_sums_add(&sums, factor, &o->right, b * mm->k + k);
            factors[k] = factor.v;
        }
        if (ref->p->in[BIAS].present) oj_row_sums_add_bias(&sums, &o->bias, 0);
        oj_put_product_row(&sums, ref, row * mm->n, &(oj_product_row){factors, &o->right, b * mm->k, mm->k});
    }
}

static int64_t rows_of_grad_a(const oj_problem *p) {
    oj_matmul mm = oj_matmul_of(p);
    return oj_count(&mm.a_batches) * mm.m;
}

static const void *prepare_grad_a(oj_ref *ref) {
    operands *o = new_operands(ref);
    o->right = rows_of_b(ref, &o->mm, true);
    return o;
}

static void eval_grad_a(oj_ref *ref, int64_t begin, int64_t end) {
    const operands *o = ref->shared;
    const oj_matmul *mm = &o->mm;
    oj_row_sums sums = oj_row_sums_new(ref->how, ref->scratch, mm->k);
    int64_t copies = oj_batch_copies(&mm->a_batches, &mm->batches);
    for (int64_t row = begin; row < end; row++) {
        int64_t a = row / mm->m, i = row % mm->m;
        for (int64_t copy = 0; copy < copies; copy++) {
            int64_t batch = oj_batch_copy(&mm->a_batches, &mm->batches, a, copy);
            int64_t b = oj_batch_source(&mm->b_batches, &mm->batches, batch);
            for (int64_t j = 0; j < mm->n; j++)
                oj_row_sums_add(&sums, oj_get(ref->how, ref->upstream, (batch * mm->m + i) * mm->n + j),
                                &o->right, b * mm->n + j);
            if (copies > 1) oj_row_sums_stage(&sums);
        }
        oj_row_sums_put(&sums, ref, OJ_GRAD(A), row * mm->k, 1, 0);
    }
}

static int64_t rows_of_grad_b(const oj_problem *p) {
    oj_matmul mm = oj_matmul_of(p);
    return oj_count(&mm.b_batches) * mm.k;
}

static const void *prepare_grad_b(oj_ref *ref) {
    operands *o = new_operands(ref);
    o->right = oj_rows_of(ref->how, ref->scratch, ref->upstream, (oj_lines){rows_of_y(ref->p), o->mm.n, 1});
    return o;
}

static void eval_grad_b(oj_ref *ref, int64_t begin, int64_t end) {
    const operands *o = ref->shared;
    const oj_matmul *mm = &o->mm;
    oj_row_sums sums = oj_row_sums_new(ref->how, ref->scratch, mm->n);
    int64_t copies = oj_batch_copies(&mm->b_batches, &mm->batches);
    for (int64_t row = begin; row < end; row++) {
        int64_t b = row / mm->k, k = row % mm->k;
        for (int64_t copy = 0; copy < copies; copy++) {
            int64_t batch = oj_batch_copy(&mm->b_batches, &mm->batches, b, copy);
            int64_t a = oj_batch_source(&mm->a_batches, &mm->batches, batch);
            for (int64_t i = 0; i < mm->m; i++)
                oj_row_sums_add(&sums, oj_get(ref->how, &ref->in[A], (a * mm->m + i) * mm->k + k), &o->right,
                                batch * mm->m + i);
            if (copies > 1) oj_row_sums_stage(&sums);
        }
        if (mm->b_transposed)
            oj_row_sums_put(&sums, ref, OJ_GRAD(B), k, mm->k, 0);
        else
            oj_row_sums_put(&sums, ref, OJ_GRAD(B), row * mm->n, 1, 0);
    }
}

static int64_t columns_of_y(const oj_problem *p) {
    return oj_matmul_of(p).n;
}

static void eval_grad_bias(oj_ref *ref, int64_t begin, int64_t end) {
    oj_put_bias_gradient(ref, OJ_GRAD(BIAS), oj_lines_along(&ref->p->out[0], -1), begin, end);
}

#define PRODUCT_PASSES                                                       \
    {OJ_BIT(0), rows_of_y, eval_y, prepare_y},                               \
        {OJ_BIT(OJ_GRAD(A)), rows_of_grad_a, eval_grad_a, prepare_grad_a}, { \
        OJ_BIT(OJ_GRAD(B)), rows_of_grad_b, eval_grad_b, prepare_grad_b      \
    }

const oj_reference oj_references_matmul[] = {
    {"matmul", {PRODUCT_PASSES}},
    {"linear", {PRODUCT_PASSES, {OJ_BIT(OJ_GRAD(BIAS)), columns_of_y, eval_grad_bias}}},
    {0},
};
