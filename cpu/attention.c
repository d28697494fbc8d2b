/* attention, a block of queries at a time, so that their scores stay in the cache. Backward finds the
 * weights again. It takes a batch on one thread, since all queries add to the gradients of k and v. */
#include "ops/attention.h"
#include "cpu/gemm.h"

enum { Q = OJ_ATTENTION_Q, K = OJ_ATTENTION_K, V = OJ_ATTENTION_V, MASK = OJ_ATTENTION_MASK };
enum { BLOCK_SCORES = 1 << 17, MOST_BLOCK_QUERIES = 128 };

typedef struct job {
    const oj_args *args;
    oj_attention at;
    int64_t batches, block_queries;
    int64_t stride; /* between rows of scores: not a power of two, which would crowd a few cache sets */
    size_t scratch_bytes, workspace_bytes;
    /* By input. Each batch writes its share of a gradient, to the workspace if the input is broadcast. */
    int64_t share_size[MASK + 1];
    real *shares[MASK + 1];
    void *scratch;
} job;

/* Queries [first, first + count) of a batch, which see at most `keys` keys from `first_key` on. */
typedef struct block {
    int64_t batch, first, count, first_key, keys;
    const real *q, *k, *v;
} block;

static int64_t mask_width(const job *j) {
    return oj_size_from_end(&j->args->p->in[MASK], 1);
}

static bool needs_sum(const job *j, int input) {
    return j->batches * j->share_size[input] != oj_count(&j->args->p->in[input]);
}

static job job_of(const oj_args *args) {
    job j = {args, oj_attention_of(args->p)};
    const oj_attention *at = &j.at;
    bool backward = args->call->phase == OJ_BACKWARD;
    j.batches = oj_count(&at->batches);
    j.stride = (oj_ceil_div(at->keys, 16) | 1) * 16;
    j.block_queries = oj_max(oj_min(oj_min(at->queries, MOST_BLOCK_QUERIES), BLOCK_SCORES / j.stride + 8), 1);
    j.scratch_bytes = (size_t)(j.block_queries * j.stride) * sizeof(real) *
                      (!backward         ? 1
                       : at->softcap > 0 ? 3
                                         : 2);
    j.scratch = oj_carve(args->workspace, &j.workspace_bytes, oj_scratch_bytes(j.scratch_bytes));
    for (int input = Q; input <= MASK && backward; input++) {
        if (!oj_fills_gradient(args, input)) continue;
        int64_t rows = input == K || input == V ? at->keys : at->queries;
        j.share_size[input] = rows * oj_size_from_end(&args->p->in[input], 1);
        size_t bytes = (size_t)(j.batches * j.share_size[input]) * sizeof(real);
        j.shares[input] =
            needs_sum(&j, input) ? oj_carve(args->workspace, &j.workspace_bytes, bytes) : args->grad[input];
    }
    return j;
}

static oj_status plan(const oj_args *args, oj_support *support) {
    job j = job_of(args);
    support->workspace_bytes = j.workspace_bytes;
    return oj_blas_takes(args, oj_max(j.stride, oj_max(j.at.depth, j.at.value_depth)));
}

/* Where an input's matrix for that batch starts, in elements. */
static int64_t matrix_start(const job *j, int input, int64_t batch) {
    const oj_desc *desc = &j->args->p->in[input];
    return oj_batch_source(&j->at.own_batches[input], &j->at.batches, batch) *
           oj_span(desc, desc->rank - 2, desc->rank);
}

static block block_at(const job *j, int64_t batch, int64_t first) {
    const real *const *in = (const real *const *)j->args->in;
    int64_t count = oj_min(j->block_queries, j->at.queries - first);
    int64_t first_key = oj_first_key(&j->at, first);
    return (block){batch,
                   first,
                   count,
                   first_key,
                   oj_end_key(&j->at, first + count - 1) - first_key,
                   in[Q] + matrix_start(j, Q, batch) + first * j->at.depth,
                   in[K] + matrix_start(j, K, batch) + first_key * j->at.depth,
                   in[V] + matrix_start(j, V, batch) + first_key * j->at.value_depth};
}

typedef uint8_t vbytes __attribute__((vector_size(V_LANES)));

/* 0 where a flag is set, -inf elsewhere. */
OJ_INLINE vreal flags_as_addends(const uint8_t *flags, int64_t count) {
    vbytes bytes = {0};
    memcpy(&bytes, flags, (size_t)oj_min(count, V_LANES));
    return v_keep(v_mask_from_int(__builtin_convertvector(bytes, vint) == 0), v_set(-INFINITY));
}

/* `start` is the place of the first of these scores in the mask. */
static void add_mask(const job *j, int64_t start, real *scores, int64_t keys) {
    const uint8_t *flags = (const uint8_t *)j->args->in[MASK] + start;
    const real *addends = (const real *)j->args->in[MASK] + start;
    bool is_bool = j->args->p->in[MASK].dtype == OJ_BOOL;
    if (mask_width(j) == 1) {
        real addend = is_bool ? flags_as_addends(flags, 1)[0] : *addends;
        V_EACH_VECTOR(i, n, keys, v_store_part(scores + i, v_load_part(scores + i, n) + addend, n));
    } else if (is_bool) {
        V_EACH_VECTOR(
            i, n, keys,
            v_store_part(scores + i, v_load_part(scores + i, n) + flags_as_addends(flags + i, n), n));
    } else {
        oj_add_row(scores, addends, keys);
    }
}

static void scale_row(real *row, real factor, int64_t length) {
    V_EACH_VECTOR(i, n, length, v_store_part(row + i, v_load_part(row + i, n) * factor, n));
}

/* `slopes` may be null. */
static void OJ_TYPED(cap_row)(real *row, real cap, real *slopes, int64_t keys) {
    V_EACH_VECTOR(i, n, keys, {
        vreal t = v_tanh(v_load_part(row + i, n) / cap);
        v_store_part(row + i, t * cap, n);
        if (slopes) v_store_part(slopes + i, v_fma(-t, t, v_set(1)), n);
    });
}

/* Returns the log of the sum of the exponentials. */
static real OJ_TYPED(softmax_row)(real *row, int64_t keys) {
    vreal tops = v_set(-INFINITY), sums = {0};
    vmask any_nan = {0};
    V_EACH_VECTOR(i, n, keys, {
        vreal scores = v_load_or(row + i, n, -INFINITY);
        tops = v_max(scores, tops);
        any_nan |= v_is_nan(scores);
    });
    real top = v_any(any_nan) ? NAN : v_largest(tops);
    if (top == -INFINITY) {
        memset(row, 0, (size_t)keys * sizeof(real));
        return top;
    }
    V_EACH_VECTOR(i, n, keys, {
        vreal weights = v_exp(v_load_or(row + i, n, -INFINITY) - top);
        sums += weights;
        v_store_part(row + i, weights, n);
    });
    scale_row(row, 1 / v_sum(sums), keys);
    return top + OJ_LIBM(log)(v_sum(sums));
}

/* The cap's `slopes` and `lse` may be null. */
static void find_weights(const job *j, const block *b, real *weights, real *slopes, real *lse) {
    const oj_attention *at = &j->at;
    const oj_desc *mask = &j->args->p->in[MASK];
    oj_multiply(b->count, b->keys, at->depth, (real)at->scale, oj_by_rows(b->q, at->depth),
                oj_by_columns(b->k, at->depth), false, oj_by_rows(weights, j->stride));
    int64_t mask_start =
        mask->present ? matrix_start(j, MASK, b->batch) + (mask_width(j) == 1 ? 0 : b->first_key) : 0;
    int64_t mask_stride = oj_size_from_end(mask, 2) == 1 ? 0 : mask_width(j);
    for (int64_t i = 0; i < b->count; i++) {
        real *row = weights + i * j->stride;
        int64_t from = oj_first_key(at, b->first + i) - b->first_key,
                to = oj_end_key(at, b->first + i) - b->first_key;
        if (at->softcap > 0)
            OJ_TYPED(cap_row)(row, (real)at->softcap, slopes ? slopes + i * j->stride : NULL, b->keys);
        if (mask->present && b->keys > 0)
            add_mask(j, mask_start + (b->first + i) * mask_stride, row, b->keys);
        real log_sum = OJ_TYPED(softmax_row)(row + from, to - from);
        if (lse) lse[i] = log_sum;
        memset(row, 0, (size_t)from * sizeof(real));
        memset(row + to, 0, (size_t)(b->keys - to) * sizeof(real));
    }
}

static double work_of(const job *j) {
    return (double)oj_count(&j->at.scores) *
           (2 + (double)(j->at.depth + j->at.value_depth) / OJ_PRODUCTS_PER_WORK);
}

static oj_status OJ_TYPED(attention)(const oj_args *args) {
    job j = job_of(args);
    int64_t blocks = oj_ceil_div(j.at.queries, j.block_queries), width = j.at.value_depth;
    OJ_PARALLEL_FOR(work_of(&j))
    for (int64_t task = 0; task < j.batches * blocks; task++) {
        /* Early and late blocks alternate, since the late ones of a causal call see more keys. */
        int64_t turn = task % blocks, number = turn % 2 ? blocks - 1 - turn / 2 : turn / 2;
        block b = block_at(&j, task / blocks, number * j.block_queries);
        real *weights = oj_scratch(j.scratch, j.scratch_bytes);
        int64_t row = b.batch * j.at.queries + b.first;
        real *y = (real *)args->out[OJ_ATTENTION_Y] + row * width, *lse = args->out[OJ_ATTENTION_LSE];
        find_weights(&j, &b, weights, NULL, lse ? lse + row : NULL);
        oj_multiply(b.count, width, b.keys, 1, oj_by_rows(weights, j.stride), oj_by_rows(b.v, width), false,
                    oj_by_rows(y, width));
    }
    return OJ_OK;
}

/* Turns the gradients of a row's weights into those of its scores. */
static void OJ_TYPED(softmax_row_backward)(const real *weights, real *grads, int64_t keys) {
    vreal sums = {0};
    V_EACH_VECTOR(i, n, keys, sums += v_load_part(weights + i, n) * v_load_part(grads + i, n));
    real mean = v_sum(sums);
    V_EACH_VECTOR(
        i, n, keys,
        v_store_part(grads + i, v_load_part(weights + i, n) * (v_load_part(grads + i, n) - mean), n));
}

/* The part of an input's gradient that a batch gives, from that row on. */
static oj_matrix share_of(const job *j, int input, int64_t batch, int64_t row) {
    int64_t width = oj_size_from_end(&j->args->p->in[input], 1);
    return oj_by_rows(j->shares[input] + batch * j->share_size[input] + row * width, width);
}

static void put_mask_share(const job *j, const block *b, int64_t i, const real *grads) {
    real *to = share_of(j, MASK, b->batch, b->first + i).at;
    if (mask_width(j) == 1) {
        *to = oj_sum_row(grads, b->keys);
        return;
    }
    memset(to, 0, (size_t)j->at.keys * sizeof(real));
    memcpy(to + b->first_key, grads, (size_t)b->keys * sizeof(real));
}

static void multiply_row(real *row, const real *factors, int64_t length) {
    V_EACH_VECTOR(i, n, length,
                  v_store_part(row + i, v_load_part(row + i, n) * v_load_part(factors + i, n), n));
}

static void differentiate_block(const job *j, const block *b) {
    const oj_attention *at = &j->at;
    real *weights = oj_scratch(j->scratch, j->scratch_bytes), *grads = weights + j->block_queries * j->stride;
    const real *grad_y =
        (const real *)j->args->grad_y + (b->batch * at->queries + b->first) * at->value_depth;
    oj_matrix upstream = oj_by_rows(grad_y, at->value_depth);
    real *slopes = at->softcap > 0 ? grads + j->block_queries * j->stride : NULL;
    find_weights(j, b, weights, slopes, NULL);
    if (j->shares[V])
        oj_multiply(b->keys, at->value_depth, b->count, 1, oj_by_columns(weights, j->stride), upstream, true,
                    share_of(j, V, b->batch, b->first_key));
    if (j->args->wanted == OJ_BIT(V)) return;

    oj_multiply(b->count, b->keys, at->value_depth, 1, upstream, oj_by_columns(b->v, at->value_depth), false,
                oj_by_rows(grads, j->stride));
    for (int64_t i = 0; i < b->count; i++) {
        real *row = grads + i * j->stride;
        OJ_TYPED(softmax_row_backward)(weights + i * j->stride, row, b->keys);
        if (j->shares[MASK]) put_mask_share(j, b, i, row);
        if (slopes) multiply_row(row, slopes + i * j->stride, b->keys);
    }
    if (j->shares[Q])
        oj_multiply(b->count, at->depth, b->keys, (real)at->scale, oj_by_rows(grads, j->stride),
                    oj_by_rows(b->k, at->depth), false, share_of(j, Q, b->batch, b->first));
    if (j->shares[K])
        oj_multiply(b->keys, at->depth, b->count, (real)at->scale, oj_by_columns(grads, j->stride),
                    oj_by_rows(b->q, at->depth), true, share_of(j, K, b->batch, b->first_key));
}

static void sum_shares(const job *j, int input) {
    const oj_desc *desc = &j->at.shapes[input];
    int64_t width = oj_size_from_end(desc, 1);
    oj_desc stack = oj_stack_of(&j->at.batches, j->share_size[input] / width, width);
    oj_desc own = oj_leading(desc, 1), all = oj_leading(&stack, 1);
    int64_t copies = oj_batch_copies(&own, &all), rows = oj_count(&own);
    OJ_PARALLEL_FOR(oj_count(&stack))
    for (int64_t row = 0; row < rows; row++) {
        real *to = (real *)j->args->grad[input] + row * width;
        memset(to, 0, (size_t)width * sizeof(real));
        for (int64_t copy = 0; copy < copies; copy++)
            oj_add_row(to, j->shares[input] + oj_batch_copy(&own, &all, row, copy) * width, width);
    }
}

static oj_status OJ_TYPED(attention_backward)(const oj_args *args) {
    job j = job_of(args);
    OJ_PARALLEL_FOR(2 * work_of(&j))
    for (int64_t batch = 0; batch < j.batches; batch++) {
        for (int input = K; input <= V; input++)
            if (j.shares[input])
                memset(share_of(&j, input, batch, 0).at, 0, (size_t)j.share_size[input] * sizeof(real));
        for (int64_t first = 0; first < j.at.queries; first += j.block_queries) {
            block b = block_at(&j, batch, first);
            differentiate_block(&j, &b);
        }
    }
    for (int input = Q; input <= MASK; input++)
        if (oj_fills_gradient(args, input) && needs_sum(&j, input)) sum_shares(&j, input);
    return OJ_OK;
}

OJ_CPU_KERNELS(attention) = {{"attention", OJ_TYPED(attention), OJ_TYPED(attention_backward), plan}, {0}};
