/* What forward and backward of attention share on the host: the way from a block of queries to their rows of
 * y.
 */
#ifndef OJ_REFERENCE_ATTENTION_H
#define OJ_REFERENCE_ATTENTION_H

#include "reference/attention_lines.h"
#include "reference/summands.h"

typedef struct oj_attention_operands {
    const oj_ref *ref;
    oj_attention at;
    oj_rows columns_of_k, v;
    const double *largest_q, *largest_k; /* finite magnitudes, by matrix */
    bool is_tame;                        /* so keys outside the band are skipped */
} oj_attention_operands;

oj_attention_operands oj_attention_operands_of(oj_ref *ref);

/* The rows (axis -1) or the columns (axis -2) of a tensor's matrices. */
oj_rows oj_matrix_lines(oj_ref *ref, const oj_balls *array, int axis);

/* Whether all its balls are. */
bool oj_is_tame(const oj_balls *array);

typedef struct oj_query {
    oj_ball *scores;  /* by key, as are the next two */
    oj_ball *weights; /* without the scores' errors, which are in `softmax` */
    oj_ball
        *cap_tanh; /* the same array as `scores`, unless there is a cap or the mask's gradient is wanted */
    oj_query_softmax softmax;
    oj_ball *y;
} oj_query;

oj_query *oj_queries_new(oj_ref *ref, const oj_attention *at, int64_t count);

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

/* The backward pass. */
int64_t oj_attention_groups(const oj_problem *p);
const void *oj_prepare_attention_backward(oj_ref *ref);
void oj_eval_attention_backward(oj_ref *ref, int64_t begin, int64_t end);

#endif
