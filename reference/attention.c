/* With the weights P = softmax(scale q k' + mask) and the upstream gradient g:
 *
 *     y = P v        dP = g v'        dS = P (dP - sum(P dP))
 *     grad q = scale dS k        grad k = scale dS' q        grad v = P' g        grad mask = dS
 *
 * With a soft cap, the dS in the gradients of q and k is multiplied by the cap's slope.
 *
 * A weight is exactly 0, with no radius, just where its key is hidden. */
#include "ops/attention.h"
#include "base/parallel.h"
#include "reference/deviation.h"
#include "reference/logit_errors.h"
#include "reference/pulls.h"

enum { Q = OJ_ATTENTION_Q, K = OJ_ATTENTION_K, V = OJ_ATTENTION_V, MASK = OJ_ATTENTION_MASK };

typedef struct operands {
    const oj_ref *ref;
    oj_attention at;
    oj_rows columns_of_k, v;
    const double *largest_q, *largest_k; /* finite magnitudes, by matrix */
    /* For backward. The balls have the shape of the scores. */
    oj_rows q, k, columns_of_v, upstream;
    oj_ball *weights, *score_grads;
    double *mean_variances; /* by query: of sum(P dP) */
    oj_ball *product_grads; /* before the soft cap; without one, `score_grads` */
} operands;

/* What one thread needs to work through a query. */
typedef struct query_state {
    oj_row_sums by_key, by_value;
    oj_ball *scores, *cap_tanh;
    oj_ball *weights; /* without the scores' errors, which are in `errors` */
    oj_logit_errors errors;
    oj_ball *y, lse;
    oj_pulls pulls;
    double exponent_error; /* relative, of a weight that is found again from lse */
} query_state;

static query_state new_state(const oj_rounding *how, oj_arena *arena, const oj_attention *at) {
    return (query_state){.by_key = oj_row_sums_new(how, arena, at->keys),
                         .by_value = oj_row_sums_new(how, arena, at->value_depth),
                         .scores = OJ_NEW(arena, oj_ball, at->keys),
                         .cap_tanh = OJ_NEW(arena, oj_ball, at->keys),
                         .weights = OJ_NEW(arena, oj_ball, at->keys),
                         .y = OJ_NEW(arena, oj_ball, at->value_depth),
                         .pulls = oj_pulls_new(arena, at->value_depth)};
}

static int64_t matrix_of(const oj_attention *at, int input, int64_t batch) {
    return oj_batch_source(&at->own_batches[input], &at->batches, batch);
}

static bool is_hidden(oj_ball weight) {
    return weight.v == 0 && weight.r == 0;
}

static void add_weighted(oj_row_sums *sums, oj_ball weight, const oj_rows *rows, int64_t row) {
    if (is_hidden(weight))
        oj_row_sums_skip(sums, rows, row);
    else
        oj_row_sums_add(sums, weight, rows, row);
}

/* A kernel may multiply each factor by the rounded root of the scale, which is 3 more roundings.
 * Or it may scale the other factors, of which `largest` is the largest, or the sum of all `terms`.
 * With a scale of 0, BLAS does not read the factors. */
static oj_ball scaled(const oj_rounding *how, const oj_attention *at, oj_ball factor, double largest,
                      int64_t terms) {
    if (fabs(at->scale) < 1) factor = oj_regrouped(how, factor, oj_reach(factor) * largest * (double)terms);
    if (fabs(at->scale) > 1) factor = oj_regrouped(how, factor, fabs(at->scale) * largest);
    if (at->scale == 0) return oj_is_finite(factor) ? oj_exact(0) : oj_unspecified();
    oj_ball product = oj_mul(how, factor, oj_const(how, at->scale));
    return oj_widen(product, 3 * how->u * fabs(product.v));
}

/* A half-precision kernel may scale q, k or both before their product, and round them. It may fold log2(e)
 * in, so this is a rounding even for a scale of 1. */
static oj_ball prescaled(const oj_rounding *how, oj_ball factor, double by) {
    if (!oj_rounds_to_half(how) || !oj_is_finite(factor)) return factor;
    return oj_disturbed(factor, oj_times(oj_half_stage(how, oj_exact(factor.v * by)), 1 / by));
}

/* A fused kernel stores a weight before it is normalized, and a score's gradient before or after it
 * is scaled. So the rounding is known only relative to the value, not by its binade. */
static oj_ball staged(const oj_rounding *how, oj_ball a) {
    return oj_rounds_to_half(how) ? oj_stored_scaled(how, a) : a;
}

/* A hidden score can be replaced by -inf, or have -inf added. */
static oj_ball hidden(oj_ball score) {
    return oj_is_finite(score) || score.v == -INFINITY ? oj_exact(-INFINITY) : oj_unspecified();
}

static void cap_scores(const oj_rounding *how, const oj_attention *at, query_state *state) {
    oj_ball cap = oj_const(how, at->softcap);
    for (int64_t j = 0; j < at->keys; j++) {
        state->cap_tanh[j] = oj_tanh(how, oj_div(how, state->scores[j], cap));
        state->scores[j] = oj_mul(how, cap, state->cap_tanh[j]);
    }
}

static oj_ball through_cap(const oj_rounding *how, oj_ball grad, oj_ball cap_tanh) {
    if (!oj_is_finite(cap_tanh)) return oj_unspecified();
    return staged(how, oj_mul(how, grad, oj_sub(how, oj_exact(1), oj_mul(how, cap_tanh, cap_tanh))));
}

static void mask_scores(const operands *o, int64_t batch, int64_t i, oj_ball *scores) {
    const oj_attention *at = &o->at;
    for (int64_t j = 0; j < oj_first_key(at, i); j++) scores[j] = hidden(scores[j]);
    for (int64_t j = oj_end_key(at, i); j < at->keys; j++) scores[j] = hidden(scores[j]);
    if (!o->ref->p->in[MASK].present) return;
    const oj_balls *mask = &o->ref->in[MASK];
    int64_t height = oj_size_from_end(&mask->desc, 2), width = oj_size_from_end(&mask->desc, 1);
    int64_t start = (matrix_of(at, MASK, batch) * height + (height > 1 ? i : 0)) * width;
    for (int64_t j = 0; j < at->keys; j++) {
        oj_ball entry = oj_get(o->ref->how, mask, start + (width > 1 ? j : 0));
        if (mask->desc.dtype == OJ_BOOL && entry.r > 0)
            scores[j] = oj_unspecified();
        else if (entry.v == (mask->desc.dtype == OJ_BOOL ? 0 : -INFINITY))
            scores[j] = hidden(scores[j]);
        else if (mask->desc.dtype != OJ_BOOL)
            scores[j] = oj_add(o->ref->how, scores[j], entry);
    }
}

static void fill(oj_ball *balls, int64_t count, oj_ball with) {
    for (int64_t j = 0; j < count; j++) balls[j] = with;
}

/* Turns the scores into weights. */
static void softmax(const oj_rounding *how, query_state *state, int64_t keys) {
    oj_ball *scores = state->scores, *w = state->weights;
    double top = -INFINITY;
    bool unspecified = false, poisoned = false;
    for (int64_t j = 0; j < keys; j++) {
        unspecified |= oj_is_unspecified(scores[j]);
        poisoned |= !(scores[j].v < INFINITY);
        top = scores[j].v > top ? scores[j].v : top;
    }
    state->errors = (oj_logit_errors){0};
    state->exponent_error = 0;
    if (unspecified || poisoned || top == -INFINITY) {
        fill(w, keys, unspecified ? oj_unspecified() : oj_exact(poisoned ? NAN : 0));
        fill(scores, keys, oj_exact(-INFINITY));
        /* A score of +inf gives +inf or NaN, by how the largest is taken out. */
        state->lse = unspecified || top == INFINITY ? oj_unspecified() : oj_exact(poisoned ? NAN : -INFINITY);
        return;
    }
    oj_sum sum = {0};
    for (int64_t j = 0; j < keys; j++) {
        /* Any shift cancels, so `top` has no radius. Not oj_sub: a difference that overflows gives 0. */
        scores[j] = oj_tightened(how, oj_shifted(scores[j], -top), 1);
        w[j] = oj_exp(how, oj_widen(oj_exact(scores[j].v), how->u * fabs(scores[j].v)));
        if (!is_hidden(w[j])) oj_sum_add(how, &sum, w[j]);
    }
    oj_ball total = oj_sum_total(how, &sum), reciprocal = oj_div(how, oj_exact(1), total);
    for (int64_t j = 0; j < keys; j++)
        if (!is_hidden(w[j])) w[j] = oj_mul(how, w[j], reciprocal);
    double reach = fabs(top) + log(fmax(total.v, 1));
    state->exponent_error = expm1(fmin(8 * how->u * reach, 1));
    state->errors = oj_logit_errors_of(scores, w, keys, log(total.v));
    /* A kernel may work in base 2, and convert at the end. It may sum the weights as it stored them. */
    oj_ball lse =
        oj_widen(oj_add(how, oj_exact(top), oj_log(how, oj_half_stage(how, total))), 4 * how->u * reach);
    /* All scores have the errors of one q. */
    oj_ball shift = state->errors.shift;
    state->lse =
        oj_disturbed(lse, (oj_ball){0, shift.r, state->errors.deviation * state->errors.deviation, shift.e});
}

static void score(const operands *o, query_state *state, int64_t batch, int64_t i) {
    const oj_rounding *how = o->ref->how;
    const oj_attention *at = &o->at;
    int64_t q = matrix_of(at, Q, batch), k = matrix_of(at, K, batch);
    for (int64_t e = 0; e < at->depth; e++) {
        oj_ball factor = oj_get(how, &o->ref->in[Q], (q * at->queries + i) * at->depth + e);
        factor = scaled(how, at, factor, o->largest_k[k], at->depth);
        add_weighted(&state->by_key, prescaled(how, prescaled(how, factor, M_LOG2E), M_SQRT2 * M_LOG2E),
                     &o->columns_of_k, k * at->depth + e);
    }
    for (int64_t j = 0; j < at->keys; j++) state->scores[j] = oj_row_sums_total(&state->by_key, j);
    oj_row_sums_clear(&state->by_key);
    if (at->softcap > 0) cap_scores(how, at, state);
    mask_scores(o, batch, i, state->scores);
}

/* y is a mean of the rows of v. So a score's error draws it toward that key's row, and never beyond. */
static void add_score_errors(const operands *o, query_state *state, int64_t first_row) {
    const oj_rounding *how = o->ref->how;
    double rounding =
        16 * how->u * sqrt((double)o->at.keys) + (oj_rounds_to_half(how) ? oj_ulp(how->storage, 1) : 0);
    oj_pulls_start(&state->pulls, state->y);
    for (int64_t j = 0; j < o->at.keys; j++)
        if (state->scores[j].v > -INFINITY)
            oj_pulls_add(&state->pulls, oj_own_errors(&state->errors, state->scores[j], state->weights[j].v),
                         &o->v, first_row + j);
    for (int64_t e = 0; e < o->at.value_depth; e++)
        state->y[e] = oj_pulled(&state->pulls, e, state->y[e], rounding);
}

/* Leaves a query's scores, weights and row of y in the state. */
static void attend(const operands *o, query_state *state, int64_t query) {
    const oj_rounding *how = o->ref->how;
    const oj_attention *at = &o->at;
    int64_t batch = query / at->queries, first_row = matrix_of(at, V, batch) * at->keys;
    score(o, state, batch, query % at->queries);
    softmax(how, state, at->keys);
    for (int64_t j = 0; j < at->keys; j++)
        add_weighted(&state->by_value, staged(how, state->weights[j]), &o->v, first_row + j);
    for (int64_t e = 0; e < at->value_depth; e++) state->y[e] = oj_row_sums_total(&state->by_value, e);
    oj_row_sums_clear(&state->by_value);
    add_score_errors(o, state, first_row);
}

static int64_t query_count(const oj_problem *p) {
    return oj_span(&p->out[0], 0, p->out[0].rank - 1);
}

/* The rows (axis -1) or the columns (axis -2) of a tensor's matrices. */
static oj_rows lines_of(oj_ref *ref, const oj_balls *array, int axis) {
    return oj_rows_of(ref->how, ref->scratch, array, oj_lines_along(&array->desc, axis));
}

static const double *largest_of(oj_ref *ref, const oj_balls *array) {
    const oj_desc *desc = &array->desc;
    int64_t matrices = oj_span(desc, 0, desc->rank - 2), size = oj_span(desc, desc->rank - 2, desc->rank);
    double *largest = OJ_NEW(ref->scratch, double, matrices);
    for (int64_t m = 0; m < matrices; m++)
        for (int64_t i = 0; i < size; i++)
            largest[m] = fmax(largest[m], oj_reach(oj_get(ref->how, array, m * size + i)));
    return largest;
}

static operands *new_operands(oj_ref *ref) {
    operands *o = OJ_NEW(ref->scratch, operands, 1);
    *o = (operands){ref,
                    oj_attention_of(ref->p),
                    lines_of(ref, &ref->in[K], -2),
                    lines_of(ref, &ref->in[V], -1),
                    largest_of(ref, &ref->in[Q]),
                    largest_of(ref, &ref->in[K])};
    return o;
}

static const void *prepare_forward(oj_ref *ref) {
    return new_operands(ref);
}

static void eval_forward(oj_ref *ref, int64_t begin, int64_t end) {
    const operands *o = ref->shared;
    query_state state = new_state(ref->how, ref->scratch, &o->at);
    for (int64_t query = begin; query < end; query++) {
        attend(o, &state, query);
        for (int64_t e = 0; e < o->at.value_depth; e++)
            oj_put(ref, OJ_ATTENTION_Y, query * o->at.value_depth + e, state.y[e]);
        oj_put(ref, OJ_ATTENTION_LSE, query, state.lse);
    }
}

/* Backward may find a weight again as exp(score - saved log(sum(exp(scores)))). That costs a
 * logarithm and two roundings in the exponent, and the score need not have the errors that it had. */
static oj_ball recomputed(const query_state *state, int64_t j) {
    oj_ball weight = state->weights[j];
    if (!oj_is_finite(weight)) return oj_unspecified();
    weight = oj_widen(weight, weight.v * state->exponent_error);
    return oj_disturbed(weight, oj_probability_errors(&state->errors, state->scores[j], weight.v, false));
}

/* sum(P dP) equals sum(g y), and fused kernels take the second, from the saved y. */
static oj_ball mean_weight_grad(const operands *o, query_state *state, int64_t query) {
    const oj_rounding *how = o->ref->how;
    const oj_attention *at = &o->at;
    const oj_ball *weights = o->weights + query * at->keys, *weight_grads = o->score_grads + query * at->keys;
    oj_sum by_weights = {0}, by_results = {0};
    for (int64_t j = 0; j < at->keys; j++)
        oj_sum_add(how, &by_weights, oj_mul(how, weights[j], weight_grads[j]));
    for (int64_t e = 0; e < at->value_depth; e++)
        oj_sum_add(how, &by_results,
                   oj_mul(how, oj_get(how, o->ref->upstream, query * at->value_depth + e),
                          oj_stored(how, state->y[e])));
    oj_ball mean = oj_sum_total(how, &by_weights), other = oj_sum_total(how, &by_results);
    if (!oj_is_finite(mean) || !oj_is_finite(other)) return oj_unspecified();
    /* The elements of y share the weights' errors, which only the first form adds up rightly. */
    return (oj_ball){mean.v, fmax(mean.r, other.r), mean.s2 + other.s2, other.e};
}

static void differentiate_query(const operands *o, query_state *state, int64_t query) {
    const oj_rounding *how = o->ref->how;
    const oj_attention *at = &o->at;
    oj_ball *weights = o->weights + query * at->keys, *grads = o->score_grads + query * at->keys;
    int64_t v = matrix_of(at, V, query / at->queries);
    attend(o, state, query);
    for (int64_t e = 0; e < at->value_depth; e++)
        oj_row_sums_add(&state->by_key, oj_get(how, o->ref->upstream, query * at->value_depth + e),
                        &o->columns_of_v, v * at->value_depth + e);
    for (int64_t j = 0; j < at->keys; j++) {
        weights[j] = staged(how, recomputed(state, j));
        grads[j] = oj_half_stage(how, oj_row_sums_total(&state->by_key, j));
    }
    oj_ball mean = mean_weight_grad(o, state, query);
    o->mean_variances[query] = mean.s2;
    for (int64_t j = 0; j < at->keys; j++) {
        grads[j] = staged(how, oj_mul(how, weights[j], oj_sub(how, grads[j], mean)));
        if (at->softcap > 0)
            o->product_grads[query * at->keys + j] = through_cap(how, grads[j], state->cap_tanh[j]);
    }
    oj_row_sums_clear(&state->by_key);
}

static void differentiate_queries(void *context, int thread, int64_t begin, int64_t end) {
    (void)thread;
    const operands *o = context;
    oj_arena scratch = {0};
    query_state state = new_state(o->ref->how, &scratch, &o->at);
    for (int64_t query = begin; query < end; query++) differentiate_query(o, &state, query);
    oj_arena_free(&scratch);
}

static const void *prepare_backward(oj_ref *ref) {
    operands *o = new_operands(ref);
    o->q = lines_of(ref, &ref->in[Q], -1);
    o->k = lines_of(ref, &ref->in[K], -1);
    o->columns_of_v = lines_of(ref, &ref->in[V], -2);
    o->upstream = lines_of(ref, ref->upstream, -1);
    o->weights = OJ_NEW(ref->scratch, oj_ball, oj_count(&o->at.scores));
    o->mean_variances = OJ_NEW(ref->scratch, double, query_count(ref->p));
    o->score_grads = OJ_NEW(ref->scratch, oj_ball, oj_count(&o->at.scores));
    o->product_grads =
        o->at.softcap > 0 ? OJ_NEW(ref->scratch, oj_ball, oj_count(&o->at.scores)) : o->score_grads;
    oj_parallel_for(query_count(ref->p), 8 * oj_flops(ref->p), differentiate_queries, o);
    return o;
}

/* A factor of q's or k's gradient. The other one, k or q, may be the prescaled copy. */
static oj_ball gradient_factor(const operands *o, int64_t i, double largest, int64_t terms) {
    const oj_rounding *how = o->ref->how;
    if (is_hidden(o->product_grads[i])) return oj_exact(0);
    return prescaled(how, scaled(how, &o->at, o->product_grads[i], largest, terms), M_LOG2E);
}

/* Adds one batch's share of row `line` of an input's gradient. */
static void add_share(const operands *o, oj_row_sums *sums, int input, int64_t batch, int64_t line) {
    const oj_attention *at = &o->at;
    int64_t first = batch * at->queries * at->keys;
    if (input == Q) {
        for (int64_t j = 0, k = matrix_of(at, K, batch); j < at->keys; j++)
            add_weighted(sums, gradient_factor(o, first + line * at->keys + j, o->largest_k[k], at->keys),
                         &o->k, k * at->keys + j);
    } else if (input == K) {
        for (int64_t i = 0, q = matrix_of(at, Q, batch); i < at->queries; i++)
            add_weighted(sums, gradient_factor(o, first + i * at->keys + line, o->largest_q[q], at->queries),
                         &o->q, q * at->queries + i);
    } else {
        for (int64_t i = 0; i < at->queries; i++)
            add_weighted(sums, o->weights[first + i * at->keys + line], &o->upstream,
                         batch * at->queries + i);
    }
}

/* A query's dS all have the one error of sum(P dP), which so moves its gradient along P k. */
static void add_mean_variance(const operands *o, int64_t batch, int64_t line, double *mixed,
                              double *variances) {
    const oj_attention *at = &o->at;
    int64_t query = batch * at->queries + line, first_row = matrix_of(at, K, batch) * at->keys;
    memset(mixed, 0, (size_t)at->depth * sizeof *mixed);
    for (int64_t j = 0; j < at->keys; j++)
        oj_add_row_values(mixed, at->scale * o->weights[query * at->keys + j].v, &o->k, first_row + j);
    for (int64_t e = 0; e < at->depth; e++) variances[e] += o->mean_variances[query] * mixed[e] * mixed[e];
}

static void put_rows(oj_ref *ref, int input, int64_t begin, int64_t end) {
    const operands *o = ref->shared;
    const oj_desc *own = &o->at.own_batches[input], *all = &o->at.batches, *desc = &ref->p->in[input];
    int64_t height = oj_size_from_end(desc, 2), copies = oj_batch_copies(own, all);
    oj_row_sums sums = oj_row_sums_new(ref->how, ref->scratch, oj_size_from_end(desc, 1));
    double *mixed = OJ_NEW(ref->scratch, double, 2 * sums.width), *variances = mixed + sums.width;
    for (int64_t row = begin; row < end; row++) {
        for (int64_t copy = 0; copy < copies; copy++) {
            int64_t batch = oj_batch_copy(own, all, row / height, copy);
            add_share(o, &sums, input, batch, row % height);
            if (input == Q) add_mean_variance(o, batch, row % height, mixed, variances);
            if (copies > 1) oj_row_sums_stage(&sums);
        }
        for (int64_t e = 0; e < sums.width; e++) {
            oj_put(ref, OJ_GRAD(input), row * sums.width + e,
                   oj_disturbed(oj_row_sums_total(&sums, e), (oj_ball){.s2 = variances[e]}));
            variances[e] = 0;
        }
        oj_row_sums_clear(&sums);
    }
}

static void put_mask_rows(oj_ref *ref, int64_t begin, int64_t end) {
    const operands *o = ref->shared;
    const oj_desc *mask = &o->at.shapes[MASK];
    int64_t width = oj_size_from_end(mask, 1), copies = oj_batch_copies(mask, &o->at.scores);
    for (int64_t i = begin * width; i < end * width; i++) {
        oj_sum sum = {0};
        for (int64_t copy = 0; copy < copies; copy++)
            oj_sum_add(ref->how, &sum, o->score_grads[oj_batch_copy(mask, &o->at.scores, i, copy)]);
        oj_put(ref, OJ_GRAD(MASK), i, oj_sum_total(ref->how, &sum));
    }
}

static int64_t row_count(const oj_desc *desc) {
    return desc->present ? oj_span(desc, 0, desc->rank - 1) : 0;
}

/* Slice i is row i of each gradient that has as many. */
static int64_t backward_slices(const oj_problem *p) {
    int64_t most = 0;
    for (int input = Q; input <= MASK; input++) most = oj_max(most, row_count(&p->in[input]));
    return most;
}

static void eval_backward(oj_ref *ref, int64_t begin, int64_t end) {
    for (int input = Q; input <= MASK; input++) {
        if (!oj_wants(ref, OJ_GRAD(input))) continue;
        int64_t last = oj_min(end, row_count(&ref->p->in[input]));
        if (input == MASK)
            put_mask_rows(ref, begin, last);
        else
            put_rows(ref, input, begin, last);
    }
}

const oj_reference oj_references_attention[] = {
    {"attention",
     {{OJ_BIT(OJ_ATTENTION_Y) | OJ_BIT(OJ_ATTENTION_LSE), query_count, eval_forward, prepare_forward},
      {OJ_BACKWARD_RESULTS, backward_slices, eval_backward, prepare_backward}}},
    {0},
};
