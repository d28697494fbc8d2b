#include "reference/attention.h"

oj_rows oj_matrix_lines(oj_ref *ref, const oj_balls *array, int axis) {
    return oj_rows_of(ref->how, ref->scratch, array, oj_lines_along(&array->desc, axis));
}

/* By matrix. It clears `is_tame` unless the tensor is. */
OJ_INNER_LOOP static const double *largest_of(oj_ref *ref, const oj_balls *array, bool *is_tame) {
    const oj_desc *desc = &array->desc;
    int64_t matrices = oj_span(desc, 0, desc->rank - 2), size = oj_span(desc, desc->rank - 2, desc->rank);
    double *largest = OJ_NEW(ref->scratch, double, matrices);
    bool tame = true;
    for (int64_t m = 0; m < matrices; m++) {
        double most = 0;
        for (int64_t i = m * size; i < (m + 1) * size; i++) {
            oj_ball element = oj_get(ref->how, array, i);
            most = oj_most(most, oj_reach(element));
            tame &= oj_is_tame_ball(element);
        }
        largest[m] = most;
    }
    *is_tame &= tame;
    return largest;
}

bool oj_is_tame(const oj_balls *array) {
    bool tame = true;
    for (int64_t i = 0, count = oj_count(&array->desc); i < count && tame; i++)
        tame = oj_is_tame_ball(oj_read(array, i));
    return tame;
}

oj_attention_operands oj_attention_operands_of(oj_ref *ref) {
    oj_attention_operands o = {ref, oj_attention_of(ref->p), oj_matrix_lines(ref, &ref->in[K], -2),
                               oj_matrix_lines(ref, &ref->in[V], -1)};
    o.is_tame = oj_may_skip_keys(&o.at);
    o.largest_q = largest_of(ref, &ref->in[Q], &o.is_tame);
    o.largest_k = largest_of(ref, &ref->in[K], &o.is_tame);
    o.is_tame = o.is_tame && oj_is_tame(&ref->in[V]);
    return o;
}

static const void *prepare_forward(oj_ref *ref) {
    oj_attention_operands o = oj_attention_operands_of(ref);
    return oj_duplicate(ref->scratch, &o, sizeof o);
}

static int64_t blocks_of_a_batch(const oj_attention *at) {
    return oj_ceil_div(at->queries, oj_block_length(at));
}

static int64_t block_count(const oj_problem *p) {
    oj_attention at = oj_attention_of(p);
    return oj_count(&at.batches) * blocks_of_a_batch(&at);
}

static void eval_forward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_attention_operands *o = ref->shared;
    const oj_attention *at = &o->at;
    const int64_t length = oj_block_length(at), blocks = blocks_of_a_batch(at);
    oj_query *queries = oj_queries_new(ref, at, length);
    for (int64_t slice = begin; slice < end && !oj_is_interrupted(ref->sink); slice++) {
        oj_query_block block = oj_query_block_at(o, slice / blocks, slice % blocks * length, queries);
        oj_attend(&block);
        for (int64_t i = 0, query = block.batch * at->queries + block.first; i < block.count; i++, query++) {
            for (int64_t e = 0; e < at->value_depth; e++)
                oj_put(ref, OJ_ATTENTION_Y, query * at->value_depth + e, queries[i].y[e]);
            oj_put(ref, OJ_ATTENTION_LSE, query, queries[i].softmax.lse);
        }
    }
}

const oj_reference oj_references_attention[] = {
    {"attention",
     {{OJ_BIT(OJ_ATTENTION_Y) | OJ_BIT(OJ_ATTENTION_LSE), block_count, eval_forward, prepare_forward},
      {OJ_BACKWARD_RESULTS, oj_attention_groups, oj_eval_attention_backward, oj_prepare_attention_backward}}},
    {0},
};
