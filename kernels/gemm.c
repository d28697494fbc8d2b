#include "kernels/gemm.h"

#include "ops/matmul.h"

oj_extent oj_extent_of(const oj_desc *desc) {
    oj_extent extent = {oj_size_from_end(desc, 2), oj_size_from_end(desc, 1), (int)oj_max(desc->rank - 2, 0)};
    for (int axis = 0; axis < extent.batch_rank; axis++)
        extent.batches[axis] = oj_size_from_end(desc, axis + 3);
    return extent;
}

int64_t oj_extent_batches(const oj_extent *extent) {
    int64_t count = 1;
    for (int axis = 0; axis < extent->batch_rank; axis++) count *= extent->batches[axis];
    return count;
}

oj_matrices oj_matrices_packed(const void *data, oj_dtype dtype, const oj_extent *extent) {
    oj_matrices m = {(void *)data, dtype, extent->rows == 1 ? 0 : extent->columns, extent->columns != 1};
    int64_t stride = extent->rows * extent->columns;
    for (int axis = 0; axis < extent->batch_rank; axis++) {
        m.batch[axis] = extent->batches[axis] == 1 ? 0 : stride;
        stride *= extent->batches[axis];
    }
    return m;
}

static int64_t stride_from_end(const DLTensor *tensor, int from_end) {
    int axis = tensor->ndim - from_end;
    return axis < 0 || tensor->shape[axis] == 1 ? 0 : tensor->strides[axis];
}

oj_matrices oj_matrices_of(const DLTensor *tensor, const void *data, oj_staging staging) {
    oj_desc desc = oj_desc_of(tensor);
    if (staging != OJ_AS_GIVEN) {
        oj_extent extent = oj_extent_of(&desc);
        return oj_matrices_packed(data, staging == OJ_WIDENED ? oj_compute_dtype(desc.dtype) : desc.dtype,
                                  &extent);
    }
    oj_matrices m = {(void *)data, desc.dtype, stride_from_end(tensor, 2), stride_from_end(tensor, 1)};
    for (int axis = 0; axis < OJ_MAX_BATCH_RANK; axis++) m.batch[axis] = stride_from_end(tensor, axis + 3);
    return m;
}

oj_matrices oj_transposed(oj_matrices matrices) {
    int64_t row = matrices.row;
    matrices.row = matrices.column;
    matrices.column = row;
    return matrices;
}

int64_t oj_matrices_offset(const oj_matrices *matrices, const oj_extent *extent, int64_t i) {
    if (extent->batch_rank == 1) return i * matrices->batch[0];
    int64_t offset = 0;
    for (int axis = 0; axis < extent->batch_rank; axis++) {
        offset += i % extent->batches[axis] * matrices->batch[axis];
        i /= extent->batches[axis];
    }
    return offset;
}

/* An axis that two tensors share takes in an outer one, if that goes on in both where it ends. */
static bool extend(int64_t *size, int64_t *first, int64_t *second, int64_t outer_size, int64_t outer_first,
                   int64_t outer_second) {
    if (*size == 1) {
        *first = outer_first;
        *second = outer_second;
    } else if (outer_first != *first * *size || outer_second != *second * *size) {
        return false;
    }
    *size *= outer_size;
    return true;
}

/* Makes a batch axis of `from` part of an axis that `g` already has, where it can be. */
static bool absorb(oj_gemm *g, const oj_gemm *from, int axis) {
    int64_t size = from->size.batches[axis], a = from->a.batch[axis], b = from->b.batch[axis];
    int64_t c = from->c.batch[axis];
    if (size == 0) g->depth = 0;
    if (size <= 1 || (c == 0 && g->depth == 0)) return true;
    if (c == 0 && extend(&g->depth, &g->a.column, &g->b.row, size, a, b)) return true;
    if (c != 0 && b == 0 && extend(&g->size.rows, &g->a.row, &g->c.row, size, a, c)) return true;
    if (c != 0 && a == 0 && !g->has_bias && extend(&g->size.columns, &g->b.column, &g->c.column, size, b, c))
        return true;
    int last = g->size.batch_rank - 1;
    return last >= 0 && c == g->c.batch[last] * g->size.batches[last] &&
           extend(&g->size.batches[last], &g->a.batch[last], &g->b.batch[last], size, a, b);
}

static bool blas_can_take(const oj_gemm *g) {
    return oj_blas_layout_of(&g->a, g->size.rows, g->depth).possible &&
           oj_blas_layout_of(&g->b, g->depth, g->size.columns).possible &&
           oj_blas_layout_of(&g->c, g->size.rows, g->size.columns).possible;
}

/* c' = b' a' */
static oj_gemm mirrored(const oj_gemm *gemm) {
    oj_gemm g = *gemm;
    g.size.rows = gemm->size.columns;
    g.size.columns = gemm->size.rows;
    g.a = oj_transposed(gemm->b);
    g.b = oj_transposed(gemm->a);
    g.c = oj_transposed(gemm->c);
    g.bias = oj_transposed(gemm->bias);
    return g;
}

oj_gemm oj_gemm_simplified(const oj_gemm *gemm) {
    oj_gemm g = *gemm;
    g.size.batch_rank = 0;
    for (int axis = 0; axis < gemm->size.batch_rank; axis++) {
        oj_gemm folded = g;
        if (absorb(&folded, gemm, axis) && (blas_can_take(&folded) || !blas_can_take(&g))) {
            g = folded;
            continue;
        }
        int kept = g.size.batch_rank++;
        g.size.batches[kept] = gemm->size.batches[axis];
        g.a.batch[kept] = gemm->a.batch[axis];
        g.b.batch[kept] = gemm->b.batch[axis];
        g.c.batch[kept] = gemm->c.batch[axis];
    }
    return oj_blas_layout_of(&g.c, g.size.rows, g.size.columns).transposed ? mirrored(&g) : g;
}

bool oj_gemm_sums_batches(const oj_gemm *gemm) {
    for (int axis = 0; axis < gemm->size.batch_rank; axis++)
        if (gemm->c.batch[axis] == 0 && gemm->size.batches[axis] != 1) return true;
    return false;
}

oj_gemm oj_gemm_gradient(const oj_gemm *forward, int side, oj_matrices upstream, oj_matrices gradient) {
    oj_gemm g = {.size = forward->size, .c = gradient, .alpha = forward->alpha};
    int64_t *contracted = side == 0 ? &g.size.columns : &g.size.rows;
    g.depth = *contracted;
    *contracted = forward->depth;
    g.a = side == 0 ? upstream : oj_transposed(forward->a);
    g.b = side == 0 ? oj_transposed(forward->b) : upstream;
    return g;
}

oj_matrices oj_with_one_column(oj_matrices m) {
    memmove(m.batch + 1, m.batch, sizeof m.batch - sizeof m.batch[0]);
    m.batch[0] = m.row;
    m.row = m.column;
    m.column = 0;
    return m;
}

/* The same matrices, where the axis that was taken for the rows is a batch axis. */
static oj_matrices with_one_row(oj_matrices m) {
    return oj_transposed(oj_with_one_column(m));
}

static oj_matrices as_right_factor(const oj_problem *p, oj_matrices m) {
    return p->op->tag == OJ_LINEAR || p->in[OJ_MATMUL_B].rank == 1 ? oj_transposed(m) : m;
}

/* y and its gradient lack an axis for each 1-D factor. */
static oj_matrices as_product(const oj_problem *p, oj_matrices m) {
    if (p->in[OJ_MATMUL_B].rank == 1) return oj_with_one_column(m);
    return p->in[OJ_MATMUL_A].rank == 1 ? with_one_row(m) : m;
}

oj_gemm oj_matmul_gemm(const oj_args *args, oj_staging staging) {
    const oj_problem *p = args->p;
    const DLTensor *const *in = args->call->inputs;
    const oj_desc *a = &p->in[OJ_MATMUL_A], *b = &p->in[OJ_MATMUL_B];
    oj_desc a_batches = oj_leading(a, 2), b_batches = oj_leading(b, 2), batches;
    oj_broadcast(&a_batches, &b_batches, &batches);
    int64_t columns = b->rank == 1 ? 1 : oj_size_from_end(&p->out[0], 1);
    oj_desc products = oj_stack_of(&batches, oj_size_from_end(a, 2), columns);
    oj_gemm g = {.size = oj_extent_of(&products),
                 .depth = oj_size_from_end(a, 1),
                 .a = oj_matrices_of(in[OJ_MATMUL_A], args->in[OJ_MATMUL_A], staging),
                 .b = as_right_factor(p, oj_matrices_of(in[OJ_MATMUL_B], args->in[OJ_MATMUL_B], staging)),
                 .c = as_product(p, oj_matrices_of(args->call->outputs[0], args->out[0], staging)),
                 .has_bias = p->in[OJ_MATMUL_BIAS].present,
                 .alpha = 1};
    if (g.has_bias) g.bias = oj_matrices_of(in[OJ_MATMUL_BIAS], args->in[OJ_MATMUL_BIAS], staging);
    return g;
}

oj_gemm oj_matmul_gradient_gemm(const oj_args *args, oj_staging staging, int input) {
    oj_gemm forward = oj_matmul_gemm(args, staging);
    oj_matrices upstream = oj_matrices_of(args->call->grad_outputs[0], args->grad_y, staging);
    oj_matrices gradient = oj_matrices_of(args->call->grad_inputs[input], args->grad[input], staging);
    return oj_gemm_gradient(&forward, input, as_product(args->p, upstream),
                            input == OJ_MATMUL_B ? as_right_factor(args->p, gradient) : gradient);
}

/* Whether lines of that length are contiguous and do not overlap. */
static bool lies_in_lines(int64_t count, int64_t apart, int64_t length, int64_t step) {
    return count == 0 || length == 0 || ((length == 1 || step == 1) && (count == 1 || apart >= length));
}

oj_blas_layout oj_blas_layout_of(const oj_matrices *m, int64_t rows, int64_t columns) {
    if (lies_in_lines(rows, m->row, columns, m->column))
        return (oj_blas_layout){true, false, oj_max(oj_max(rows == 1 ? 1 : m->row, 1), columns)};
    if (lies_in_lines(columns, m->column, rows, m->row))
        return (oj_blas_layout){true, true, oj_max(columns == 1 ? 1 : m->column, rows)};
    return (oj_blas_layout){0};
}
