#include "ops/matmul.h"

#include <inttypes.h>

enum { A = OJ_MATMUL_A, B = OJ_MATMUL_B, BIAS = OJ_MATMUL_BIAS };

oj_matmul oj_matmul_of(const oj_problem *p) {
    const oj_desc *a = &p->in[A], *b = &p->in[B];
    oj_matmul mm = {.k = oj_size_from_end(a, 1), .b_batches = oj_leading(b, 2)};
    if (p->op->tag == OJ_LINEAR) {
        mm.m = oj_span(a, 0, a->rank - 1);
        mm.n = b->shape[0];
        mm.a_batches = mm.batches = mm.b_batches;
        mm.b_transposed = true;
        return mm;
    }
    mm.m = oj_size_from_end(a, 2);
    mm.n = b->rank > 1 ? oj_size_from_end(b, 1) : 1;
    mm.a_batches = oj_leading(a, 2);
    oj_broadcast(&mm.a_batches, &mm.b_batches, &mm.batches);
    return mm;
}

static bool matmul_shapes(oj_problem *p, oj_error *error) {
    if (!oj_expect_rank(p, A, 1, OJ_MAX_RANK, error) || !oj_expect_rank(p, B, 1, OJ_MAX_RANK, error))
        return false;
    const oj_desc *a = &p->in[A], *b = &p->in[B];
    oj_matmul mm = oj_matmul_of(p);
    int64_t b_rows = oj_size_from_end(b, b->rank > 1 ? 2 : 1);
    if (b_rows != mm.k)
        return oj_fail(error, "b %s has %" PRId64 " rows, expected %" PRId64 " (the last axis of a %s)",
                       oj_shape_text(b).text, b_rows, mm.k, oj_shape_text(a).text);
    if (!mm.batches.present)
        return oj_fail(error, "a has batches %s and b has %s, expected sizes that are equal or 1",
                       oj_shape_text(&mm.a_batches).text, oj_shape_text(&mm.b_batches).text);
    oj_desc *y = &p->out[0];
    *y = mm.batches;
    if (a->rank > 1) y->shape[y->rank++] = mm.m;
    if (b->rank > 1) y->shape[y->rank++] = mm.n;
    return true;
}

static bool linear_shapes(oj_problem *p, oj_error *error) {
    if (!oj_expect_rank(p, A, 1, OJ_MAX_RANK, error) || !oj_expect_rank(p, B, 2, 2, error)) return false;
    oj_matmul mm = oj_matmul_of(p);
    if (!oj_expect_shape(p, B, 2, (int64_t[]){mm.n, mm.k}, "[out, in], with in the last axis of x", error) ||
        !oj_expect_shape(p, BIAS, 1, &mm.n, "the rows of weight", error))
        return false;
    p->out[0] = p->in[A];
    p->out[0].shape[p->out[0].rank - 1] = mm.n;
    return true;
}

static int64_t fan_in(const oj_problem *p) {
    oj_matmul mm = oj_matmul_of(p);
    int64_t into_a = mm.n * oj_batch_copies(&mm.a_batches, &mm.batches);
    int64_t into_b = mm.m * oj_batch_copies(&mm.b_batches, &mm.batches);
    return oj_max(mm.k + p->in[BIAS].present, oj_max(into_a, into_b));
}

static double flops(const oj_problem *p) {
    return (double)oj_count(&p->out[0]) * (double)oj_max(2 * oj_size_from_end(&p->in[A], 1), 1);
}

static void draw_matmul(oj_problem *p, oj_draw *draw) {
    int64_t sizes[6];
    int batch_rank = (int)oj_draw_int(draw, 0, 3);
    oj_draw_sizes(draw, 3 + batch_rank, sizes);
    oj_desc batches = oj_desc_make(p->dtype, batch_rank, sizes + 3);
    for (int input = A; input <= B; input++) {
        oj_desc own = oj_draw_broadcast(draw, &batches, 0.3);
        p->in[input] = oj_draw_chance(draw, 0.15) ? oj_desc_make(p->dtype, 1, &sizes[1])
                                                  : oj_stack_of(&own, sizes[input], sizes[input + 1]);
    }
}

static void draw_linear(oj_problem *p, oj_draw *draw) {
    int64_t sizes[5];
    int rank = (int)oj_draw_int(draw, 1, 4);
    oj_draw_sizes(draw, rank + 1, sizes);
    oj_draw_input(p, draw, A, rank, sizes);
    oj_draw_input(p, draw, B, 2, (int64_t[]){sizes[rank], sizes[rank - 1]});
    oj_draw_input(p, draw, BIAS, 1, &sizes[rank]);
}

enum { FACTOR = OJ_KEPT | OJ_HOMOGENEOUS | OJ_FACTOR };

const oj_op oj_ops_matmul[] = {
    {
        .name = "matmul",
        .summary = "Matrix product, with broadcast batches",
        .doc = "y[..., i, j] is the sum over k of a[..., i, k] * b[..., k, j]. The leading axes broadcast. A "
               "1-D a is one row and a 1-D b is one column, and y lacks that axis. An empty sum is 0, and 0 "
               "times an infinity is NaN. A sum that can overflow in some order is unspecified. With "
               "`rounds_stages`, each batch's share of a broadcast operand's gradient may be rounded before "
               "the shares are added.",
        OJ_INPUTS({"a", "[..., M, K] or [K]", FACTOR}, {"b", "[..., K, N] or [K]", FACTOR}),
        OJ_OUTPUTS({"y", "[..., M, N]"}),
        .tag = OJ_MATMUL,
        .shapes = matmul_shapes,
        .fan_in = fan_in,
        .flops = flops,
        .draw = draw_matmul,
    },
    {
        .name = "linear",
        .summary = "Affine map of the last axis",
        .doc = "y[..., j] is bias[j] plus the sum over k of x[..., k] * weight[j, k]. An empty sum is 0, and "
               "0 times an infinity is NaN. A sum that can overflow in some order is unspecified. With "
               "`rounds_stages`, the sum may be rounded before the bias is added.",
        OJ_INPUTS({"x", "[..., in]", FACTOR}, {"weight", "[out, in]", FACTOR},
                  {"bias", "[out]", OJ_OPTIONAL | OJ_ADDEND | OJ_FACTOR}),
        OJ_OUTPUTS({"y", "[..., out]"}),
        .tag = OJ_LINEAR,
        .shapes = linear_shapes,
        .fan_in = fan_in,
        .flops = flops,
        .draw = draw_linear,
    },
    {0},
};
