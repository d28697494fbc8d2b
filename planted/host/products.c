/* matmul, linear, convolutions and attention. */
#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "planted/host/host.h"

enum { SPLIT_FROM = 16384, COLUMN_TILE = 64, CHANNEL_BLOCK = 32 };

static double dot(const float *a, const float *b, int64_t b_step, int64_t count) {
    double sum = 0;
    for (int64_t k = 0; k < count; k++) sum += (double)a[k] * b[k * b_step];
    return sum;
}

/* A long sum is split into two halves. */
static void multiply(const oj_args *args, const oj_matmul *m, const float *a, const float *b, float *y) {
    const float *bias = args->in[OJ_MATMUL_BIAS];
    int64_t first = m->k < SPLIT_FROM ? m->k : m->k / 2, second = m->k - first, columns = m->n;
    if (second && oj_has_bug(args, "matmul-loses-a-term")) second = first;
    if (columns > COLUMN_TILE && oj_has_bug(args, "matmul-whole-tiles")) columns -= columns % COLUMN_TILE;
    int64_t down = m->b_transposed ? 1 : m->n, across = m->b_transposed ? m->k : 1;
    for (int64_t i = 0; i < m->m; i++)
        for (int64_t j = 0; j < columns; j++) {
            const float *row = a + i * m->k, *column = b + j * across;
            y[i * m->n + j] = dot(row, column, down, first) +
                              dot(row + first, column + first * down, down, second) + (bias ? bias[j] : 0);
        }
}

static oj_status matmul(const oj_args *args) {
    oj_matmul m = oj_matmul_of(args->p);
    const oj_desc *x = &args->p->in[OJ_MATMUL_A];
    if (x->rank > 2 && oj_has_bug(args, "linear-two-axes")) m.m = x->shape[0];
    const float *a = args->in[OJ_MATMUL_A], *b = args->in[OJ_MATMUL_B];
    for (int64_t batch = 0; batch < oj_count(&m.batches); batch++)
        multiply(args, &m, a + oj_batch_source(&m.a_batches, &m.batches, batch) * m.m * m.k,
                 b + oj_batch_source(&m.b_batches, &m.batches, batch) * m.k * m.n,
                 (float *)args->out[0] + batch * m.m * m.n);
    return OJ_OK;
}

/* The pixel that a tap reads, or -1 for a zero. */
static int64_t tapped(const oj_conv_axis *axis, oj_conv_mode mode, int64_t position, int64_t tap) {
    int64_t i = position * axis->stride + tap * axis->dilation - axis->padding, last = axis->image - 1;
    if (i >= 0 && i <= last) return i;
    switch (mode) {
    case OJ_CONV_REFLECT: return oj_min(oj_max(i < 0 ? -i : 2 * last - i, 0), last);
    case OJ_CONV_REPLICATE: return i < 0 ? 0 : last;
    case OJ_CONV_CIRCULAR: return (i + axis->image) % axis->image;
    default: return -1;
    }
}

static double response(const oj_conv *conv, const float *x, const float *filter, int64_t channels,
                       int64_t at) {
    double sum = 0;
    for (int64_t tap = 0; tap < conv->taps; tap++) {
        int64_t line = at / conv->w.response, tap_line = tap / conv->w.taps;
        int64_t layer = tapped(&conv->d, conv->mode, line / conv->h.response, tap_line / conv->h.taps);
        int64_t row = tapped(&conv->h, conv->mode, line % conv->h.response, tap_line % conv->h.taps);
        int64_t column = tapped(&conv->w, conv->mode, at % conv->w.response, tap % conv->w.taps);
        for (int64_t c = 0; layer >= 0 && row >= 0 && column >= 0 && c < channels; c++)
            sum += (double)x[c * conv->pixels + (layer * conv->h.image + row) * conv->w.image + column] *
                   filter[c * conv->taps + tap];
    }
    return sum;
}

static oj_status convolve(const oj_args *args) {
    oj_conv conv = oj_conv_of(args->p);
    if (oj_has_bug(args, "conv-one-dilation")) conv.w.dilation = conv.h.dilation;
    if (oj_has_bug(args, "conv-swapped-padding")) conv.w.padding = conv.w.padding_end;
    if (oj_has_bug(args, "conv-depth-stride")) conv.d.stride = conv.h.stride;
    int64_t channels = conv.channels, filters = conv.groups * conv.filters;
    if (channels > CHANNEL_BLOCK && oj_has_bug(args, "conv-whole-blocks"))
        channels -= channels % CHANNEL_BLOCK;
    bool first_group = conv.mode == OJ_CONV_CIRCULAR && oj_has_bug(args, "conv-circular-groups");
    const float *x = args->in[OJ_CONV_X], *weight = args->in[OJ_CONV_WEIGHT], *bias = args->in[OJ_CONV_BIAS];
    float *y = args->out[0];
    for (int64_t plane = 0; plane < conv.batch * filters; plane++) {
        int64_t o = plane % filters,
                group = plane / filters * conv.groups + (first_group ? 0 : o / conv.filters);
        for (int64_t at = 0; at < conv.positions; at++)
            *y++ = response(&conv, x + group * conv.channels * conv.pixels,
                            weight + o * conv.channels * conv.taps, channels, at) +
                   (bias ? bias[o] : 0);
    }
    return OJ_OK;
}

static const float *matrix(const oj_args *args, const oj_attention *a, int input, int64_t batch,
                           int64_t size) {
    int64_t source = oj_batch_source(&a->own_batches[input], &a->batches, batch);
    if (input != OJ_ATTENTION_Q && a->group > 1 && oj_has_bug(args, "attention-interleaved-heads")) {
        int64_t heads = oj_size_from_end(&a->own_batches[input], 2);
        source += batch % heads - source % heads;
    }
    return (const float *)args->in[input] + source * size;
}

static bool is_in_band(const oj_args *args, const oj_attention *a, int64_t query, int64_t key) {
    oj_band band = a->band;
    if (oj_flag(args->p, OJ_ATTENTION_IS_CAUSAL) && oj_has_bug(args, "attention-causal-corner"))
        band.highest = a->keys - a->queries;
    if (oj_has_bug(args, "attention-short-window")) band.lowest++;
    return key - query >= band.lowest && key - query <= band.highest;
}

static double capped(const oj_args *args, const oj_attention *a, double score, double added) {
    if (a->softcap == 0) return score + added;
    if (oj_has_bug(args, "attention-caps-the-mask")) return a->softcap * tanh((score + added) / a->softcap);
    return a->softcap * tanh(score / a->softcap) + added;
}

/* Returns the largest score of a query. A hidden key has -inf. */
static double score_keys(const oj_args *args, const oj_attention *a, int64_t row, double *scores) {
    const oj_desc *mask = &a->shapes[OJ_ATTENTION_MASK];
    int64_t batch = row / a->queries, query = row % a->queries;
    const float *q = matrix(args, a, OJ_ATTENTION_Q, batch, a->queries * a->depth) + query * a->depth;
    const float *k = matrix(args, a, OJ_ATTENTION_K, batch, a->keys * a->depth);
    double top = -INFINITY;
    for (int64_t key = 0; key < a->keys; key++) {
        double added = 0;
        if (mask->present) {
            int64_t at = oj_batch_source(mask, &a->scores, row * a->keys + key);
            const void *values = args->in[OJ_ATTENTION_MASK];
            added = mask->dtype == OJ_BOOL ? log(((const uint8_t *)values)[at] != 0)
                                           : ((const float *)values)[at];
        }
        bool hidden = !is_in_band(args, a, query, key) || added == -INFINITY;
        scores[key] =
            hidden
                ? -INFINITY
                : capped(args, a, a->depth ? a->scale * dot(q, k + key * a->depth, 1, a->depth) : 0, added);
        if (scores[key] > top || isnan(scores[key])) top = scores[key];
    }
    return top;
}

static oj_status attention(const oj_args *args) {
    oj_attention a = oj_attention_of(args->p);
    double *weights = args->workspace;
    float *y = args->out[OJ_ATTENTION_Y], *lse = args->out[OJ_ATTENTION_LSE];
    for (int64_t row = 0; row < oj_count(&a.batches) * a.queries; row++) {
        double top = score_keys(args, &a, row, weights), sum = 0;
        bool sees_none = top == -INFINITY && !oj_has_bug(args, "attention-hidden-row");
        for (int64_t key = 0; key < a.keys; key++) sum += weights[key] = exp(weights[key] - top);
        if (lse)
            lse[row] = top == -INFINITY
                           ? top
                           : (top + log(sum)) * (oj_has_bug(args, "attention-lse-base-two") ? M_LOG2E : 1);
        const float *v = matrix(args, &a, OJ_ATTENTION_V, row / a.queries, a.keys * a.value_depth);
        for (int64_t e = 0; e < a.value_depth; e++) {
            double mixed = 0;
            for (int64_t key = 0; key < a.keys; key++)
                mixed += weights[key] / sum * v[key * a.value_depth + e];
            *y++ = sees_none ? 0 : mixed;
        }
    }
    return OJ_OK;
}

static oj_status plan_attention(const oj_args *args, oj_support *support) {
    support->workspace_bytes = (size_t)oj_attention_of(args->p).keys * sizeof(double);
    return OJ_OK;
}

const oj_kernel oj_planted_products[] = {
    {"matmul", matmul, OJ_BUGS("matmul-loses-a-term", "matmul-whole-tiles")},
    {"linear", matmul, OJ_BUGS("linear-two-axes", "linear-aborts")},
    {"conv1d", convolve, OJ_BUGS("conv-swapped-padding")},
    {"conv3d", convolve, OJ_BUGS("conv-depth-stride")},
    {"conv2d", convolve, OJ_BUGS("conv-one-dilation", "conv-circular-groups", "conv-whole-blocks")},
    {"attention", attention, NULL, plan_attention,
     OJ_BUGS("attention-causal-corner", "attention-hidden-row", "attention-interleaved-heads",
             "attention-short-window", "attention-caps-the-mask", "attention-lse-base-two")},
    {0},
};
