/* What forward and backward of attention share: the way from a block of queries to their rows of y.
 *
 * With the weights P = softmax(scale q k' + mask) and the upstream gradient g:
 *
 *     y = P v        dP = g v'        dS = P (dP - sum(P dP))
 *     grad q = scale dS k        grad k = scale dS' q        grad v = P' g        grad mask = dS
 *
 * With a soft cap, the dS in the gradients of q and k is multiplied by the cap's slope.
 *
 * A weight is exactly 0, with no radius, just where its key is hidden. */
#ifndef OJ_REFERENCE_ATTENTION_H
#define OJ_REFERENCE_ATTENTION_H

#include "ops/attention.h"
#include "reference/logit_errors.h"
#include "reference/summands.h"

enum { Q = OJ_ATTENTION_Q, K = OJ_ATTENTION_K, V = OJ_ATTENTION_V, MASK = OJ_ATTENTION_MASK };

typedef struct oj_attention_operands {
    const oj_ref *ref;
    oj_attention at;
    oj_rows columns_of_k, v;
    const double *largest_q, *largest_k; /* finite magnitudes, by matrix */
    bool is_tame; /* nothing is near overflow, so keys outside the band change nothing */
} oj_attention_operands;

oj_attention_operands oj_attention_operands_of(oj_ref *ref);

/* The rows (axis -1) or the columns (axis -2) of a tensor's matrices. */
oj_rows oj_matrix_lines(oj_ref *ref, const oj_balls *array, int axis);

/* Whether no sum of products of two such tensors nears overflow. */
bool oj_is_tame(const oj_attention_operands *o, const oj_balls *array);

typedef struct oj_query {
    oj_ball *scores, *cap_tanh; /* by key, as are the weights */
    oj_ball *weights;           /* without the scores' errors, which are in `errors` */
    oj_logit_errors errors;
    oj_ball *y, lse;
    double exponent_error; /* relative, of a weight that is found again from lse */
} oj_query;

oj_query *oj_queries_new(oj_arena *arena, const oj_attention *at, int64_t count);

/* Neighbouring queries of one batch, and the keys that matter to them. */
typedef struct oj_query_block {
    const oj_attention_operands *o;
    int64_t batch, first, count, first_key, end_key;
    oj_query *queries;
} oj_query_block;

/* Of a block, so that its scores take a few megabytes. */
int64_t oj_block_length(const oj_attention *at);

/* The block that starts at query `first`. */
oj_query_block oj_query_block_at(const oj_attention_operands *o, int64_t batch, int64_t first,
                                 oj_query *queries);

/* Fills in the queries. */
void oj_attend(const oj_query_block *block);

/* Multiplies `factors`, `depth` for each query, by the block's keys in a matrix of `columns`. The products of
 * a query go to the array that `to` gives, by key. */
void oj_multiply_by_keys(const oj_query_block *block, const oj_ball *factors, int64_t depth,
                         const oj_rows *columns, int64_t matrix, oj_ball *(*to)(const oj_query *query));

static inline int64_t oj_matrix_of(const oj_attention *at, int input, int64_t batch) {
    return oj_batch_source(&at->own_batches[input], &at->batches, batch);
}

static inline bool oj_is_hidden(oj_ball weight) {
    return weight.v == 0 && weight.r == 0;
}

/* As a factor of a row. */
static inline oj_ball oj_unless_hidden(oj_ball weight) {
    return oj_is_hidden(weight) ? oj_absent() : weight;
}

/* A kernel may multiply each factor by the rounded root of the scale, which is 3 more roundings.
 * Or it may scale the other factors, of which `largest` is the largest, or the sum of all `terms`.
 * With a scale of 0, BLAS does not read the factors. */
static inline oj_ball oj_with_scale(const oj_rounding *how, oj_ball scale, oj_ball factor, double largest,
                                    int64_t terms) {
    if (fabs(scale.v) < 1) factor = oj_regrouped(how, factor, oj_reach(factor) * largest * (double)terms);
    if (fabs(scale.v) > 1) factor = oj_regrouped(how, factor, fabs(scale.v) * largest);
    if (scale.v == 0 && scale.r == 0) return oj_is_finite(factor) ? oj_exact(0) : oj_unspecified();
    oj_ball product = oj_mul(how, factor, scale);
    return oj_widen(product, 3 * how->u * fabs(product.v));
}

/* A half-precision kernel may scale q, k or both before their product, and round them. It may fold log2(e)
 * in, so this is a rounding even for a scale of 1. */
static inline oj_ball oj_prescaled(const oj_rounding *how, oj_ball factor, double by) {
    if (!oj_rounds_to_half(how) || !oj_is_finite(factor)) return factor;
    return oj_disturbed(factor, oj_times(oj_half_stage(how, oj_exact(factor.v * by)), 1 / by));
}

/* A fused kernel stores a weight before it is normalized, and a score's gradient before or after it
 * is scaled. So the rounding is known only relative to the value, not by its binade. */
static inline oj_ball oj_staged(const oj_rounding *how, oj_ball a) {
    return oj_rounds_to_half(how) ? oj_stored_scaled(how, a) : a;
}

/* The backward pass. */
int64_t oj_attention_groups(const oj_problem *p);
const void *oj_prepare_attention_backward(oj_ref *ref);
void oj_eval_attention_backward(oj_ref *ref, int64_t begin, int64_t end);

#endif
