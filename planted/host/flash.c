/* Attention a tile of keys at a time. q is scaled first; it, the weights and the scores' gradients are
 * rounded to the half type, as tensor cores need. Forward saves y and the log-sum-exp. */
#include "ops/attention.h"
#include "planted/host/half.h"

enum { TILE = 64, MOST_DEPTH = 256, LATE_TILE = 4, SPLIT_FROM = 1024 };

typedef struct query {
    float q[MOST_DEPTH];
    const float *k, *v;
    int64_t first, end; /* the keys that it sees */
    float *saved;       /* its row of y, and then the log-sum-exp */
} query;

static float dot(const float *a, const float *b, int64_t count) {
    float sum = 0;
    for (int64_t e = 0; e < count; e++) sum += a[e] * b[e];
    return sum;
}

static void add_scaled(float *sums, float factor, const float *row, int64_t count) {
    for (int64_t e = 0; sums && e < count; e++) sums[e] += factor * row[e];
}

static query query_at(const oj_args *args, const oj_attention *a, int64_t row) {
    int64_t batch = row / a->queries, i = row % a->queries;
    query r = {.k = (const float *)args->in[OJ_ATTENTION_K] + batch * a->keys * a->depth,
               .v = (const float *)args->in[OJ_ATTENTION_V] + batch * a->keys * a->value_depth,
               .first = oj_first_key(a, i),
               .end = oj_end_key(a, i),
               .saved = (float *)args->saved + row * (a->value_depth + 1)};
    const float *q = (const float *)args->in[OJ_ATTENTION_Q] + row * a->depth;
    for (int64_t e = 0; e < a->depth; e++) r.q[e] = oj_in_half(args, q[e] * a->scale);
    if (r.end / TILE >= LATE_TILE && r.end < a->keys && oj_has_bug(args, "attention-late-mask")) r.end++;
    if (a->keys > SPLIT_FROM && oj_has_bug(args, "attention-loses-tail"))
        r.end = oj_min(r.end, a->keys / TILE * TILE);
    return r;
}

static void attend(const oj_args *args, const oj_attention *a, const query *r, float *y) {
    bool narrow = oj_has_bug(args, "attention-half-accumulator"),
         lazy = oj_has_bug(args, "attention-missed-rescale");
    bool truncates = oj_has_bug(args, "attention-truncates");
    float top = -INFINITY, total = 0, scores[TILE];
    memset(y, 0, (size_t)a->value_depth * sizeof *y);
    for (int64_t first = r->first; first < r->end; first += TILE) {
        int64_t count = oj_min(TILE, r->end - first);
        float before = top;
        for (int64_t j = 0; j < count; j++)
            top = fmaxf(top, scores[j] = dot(r->q, r->k + (first + j) * a->depth, a->depth));
        float shift = top == -INFINITY ? 0 : top, rescale = expf(before - shift);
        total *= rescale;
        for (int64_t e = 0; e < a->value_depth; e++)
            y[e] = oj_in_half_if(args, narrow, y[e] * (lazy && rescale > 0.95F ? 1 : rescale));
        for (int64_t j = 0; j < count; j++) {
            total += scores[j] = expf(scores[j] - shift);
            add_scaled(y, oj_in_half(args, scores[j]), r->v + (first + j) * a->value_depth, a->value_depth);
        }
    }
    for (int64_t e = 0; e < a->value_depth; e++)
        r->saved[e] = y[e] = oj_in_half(args, oj_cut_if(args, truncates, total == 0 ? 0 : y[e] / total));
    r->saved[a->value_depth] =
        total == 0 ? 0 : oj_in_half_if(args, oj_has_bug(args, "attention-half-lse"), top + logf(total));
}

static oj_status forward(const oj_args *args) {
    oj_attention a = oj_attention_of(args->p);
    for (int64_t row = 0; row < oj_count(&a.batches) * a.queries; row++) {
        query r = query_at(args, &a, row);
        attend(args, &a, &r, (float *)args->out[0] + row * a.value_depth);
    }
    return OJ_OK;
}

static float *gradient_row(const oj_args *args, int input, int64_t row, int64_t width) {
    return args->grad[input] ? (float *)args->grad[input] + row * width : NULL;
}

static oj_status backward(const oj_args *args) {
    oj_attention a = oj_attention_of(args->p);
    for (int input = OJ_ATTENTION_Q; input <= OJ_ATTENTION_V; input++)
        if (args->grad[input]) memset(args->grad[input], 0, oj_staged_bytes(args, &args->p->in[input]));
    float scale = (float)a.scale * (oj_has_bug(args, "attention-gradient-too-large") ? 1.01F : 1);
    for (int64_t row = 0; row < oj_count(&a.batches) * a.queries; row++) {
        query r = query_at(args, &a, row);
        const float *g = (const float *)args->grad_y + row * a.value_depth;
        float mean = dot(g, r.saved, a.value_depth);
        for (int64_t j = r.first, key = row / a.queries * a.keys + j; j < r.end; j++, key++) {
            float p = expf(dot(r.q, r.k + j * a.depth, a.depth) - r.saved[a.value_depth]);
            float ds = oj_in_half(args, p * (dot(g, r.v + j * a.value_depth, a.value_depth) - mean));
            add_scaled(gradient_row(args, OJ_ATTENTION_Q, row, a.depth), ds * scale, r.k + j * a.depth,
                       a.depth);
            add_scaled(gradient_row(args, OJ_ATTENTION_K, key, a.depth), ds, r.q, a.depth);
            add_scaled(gradient_row(args, OJ_ATTENTION_V, key, a.value_depth), oj_in_half(args, p), g,
                       a.value_depth);
        }
    }
    return OJ_OK;
}

static oj_status plan(const oj_args *args, oj_support *support) {
    oj_attention a = oj_attention_of(args->p);
    bool plain = !args->p->in[OJ_ATTENTION_MASK].present && !args->p->out[OJ_ATTENTION_LSE].present &&
                 a.softcap == 0 && a.depth > 0 && a.depth <= MOST_DEPTH && a.value_depth > 0;
    for (int input = OJ_ATTENTION_Q; input <= OJ_ATTENTION_V; input++)
        plain &= oj_count(&a.own_batches[input]) == oj_count(&a.batches);
    support->arithmetic |= OJ_ROUNDS_STAGES;
    support->saved_bytes = (size_t)(oj_count(&a.batches) * a.queries * (a.value_depth + 1)) * sizeof(float);
    return oj_takes_if(args, plain);
}

const oj_kernel oj_planted_flash[] = {
    {"attention", forward, backward, plan,
     OJ_BUGS("attention-half-accumulator", "attention-half-lse", "attention-loses-tail",
             "attention-late-mask", "attention-missed-rescale", "attention-gradient-too-large",
             "attention-truncates")},
    {0},
};
