#include "reference/attention.h"
#include "reference/narrow_pulls.h"
#include "reference/panel.h"

enum { SHORTEST_BLOCK = 8, LONGEST_BLOCK = 64, SCORES_OF_A_BLOCK = 1 << 18, KEYS_AT_ONCE = 512 };

oj_query *oj_queries_new(oj_ref *ref, const oj_attention *at, int64_t count) {
    oj_query *queries = OJ_NEW(ref->scratch, oj_query, count);
    const int64_t third = at->softcap > 0 || oj_wants(ref, OJ_GRAD(MASK)) ? 2 * at->keys : 0;
    /* An odd number of cache lines, so that a key's balls do not all fall into one set of the cache. */
    const int64_t each = (at->value_depth + oj_max(third, at->keys) + at->keys + 1) / 4 * 4 + 2;
    oj_ball *balls = oj_alloc_uninitialized(ref->scratch, (size_t)(count * each) * sizeof *balls);
    for (int64_t i = 0; i < count; i++, balls += each) {
        oj_ball *by_key = balls + at->value_depth;
        queries[i] = (oj_query){by_key, by_key + at->keys, by_key + third, .y = balls};
    }
    return queries;
}

int64_t oj_block_length(const oj_attention *at) {
    int64_t length = oj_min(oj_max(SCORES_OF_A_BLOCK / oj_max(at->keys, 1), SHORTEST_BLOCK), LONGEST_BLOCK);
    return oj_max(oj_min(length, at->queries), 1);
}

oj_query_block oj_query_block_at(const oj_attention_operands *o, int64_t batch, int64_t first,
                                 oj_query *queries) {
    const oj_attention *at = &o->at;
    oj_query_block block = {o, batch,    first,  oj_min(oj_block_length(at), at->queries - first),
                            0, at->keys, queries};
    if (!o->is_tame) return block;
    block.first_key = oj_first_key(at, first);
    block.end_key = oj_max(oj_end_key(at, first + block.count - 1), block.first_key);
    return block;
}

/* ---- The scores ---- */

typedef struct factor_matrix {
    const oj_ball *balls;
    int64_t depth;
} factor_matrix;

static void copy_factors(const void *context, int64_t line, int64_t begin, int64_t end, oj_ball *factors) {
    const factor_matrix *m = context;
    memcpy(factors, m->balls + line * m->depth + begin, (size_t)(end - begin) * sizeof *factors);
}

void oj_multiply_by_keys(const oj_query_block *block, const oj_ball *factors, int64_t depth,
                         const oj_rows *columns, int64_t matrix, oj_ball *(*to)(const oj_query *query)) {
    oj_arena scratch = {0};
    const oj_ref *ref = block->o->ref;
    oj_row_sums *sums = oj_lines_of_sums(ref->how, &scratch, block->count,
                                         oj_min(block->end_key - block->first_key, KEYS_AT_ONCE));
    for (int64_t first = block->first_key; first < block->end_key; first += KEYS_AT_ONCE) {
        int64_t width = oj_min(block->end_key - first, KEYS_AT_ONCE);
        for (int64_t i = 0; i < block->count; i++) sums[i].width = width;
        oj_add_summands(ref, sums,
                        &(oj_summands){block->count, depth, copy_factors, &(factor_matrix){factors, depth},
                                       oj_columns_of(columns, first, width), matrix * depth});
        for (int64_t i = 0; i < block->count; i++) {
            oj_row_sums_totals(&sums[i], 0, width, to(&block->queries[i]) + first);
            oj_row_sums_clear(&sums[i]);
        }
    }
    oj_arena_free(&scratch);
}

static oj_ball *scores_of(const oj_query *query) {
    return query->scores;
}

static void score(const oj_query_block *block, oj_arena *scratch) {
    const oj_attention_operands *o = block->o;
    const oj_rounding *how = o->ref->how;
    const oj_attention *at = &o->at;
    int64_t first = (oj_matrix_of(at, Q, block->batch) * at->queries + block->first) * at->depth;
    int64_t k = oj_matrix_of(at, K, block->batch), count = block->count * at->depth;
    oj_ball *factors = oj_alloc_uninitialized(scratch, (size_t)count * sizeof *factors),
            scale = oj_const(how, at->scale);
    for (int64_t i = 0; i < count; i++)
        factors[i] =
            oj_query_factor(how, scale, oj_get(how, &o->ref->in[Q], first + i), o->largest_k[k], at->depth);
    oj_multiply_by_keys(block, factors, at->depth, &o->columns_of_k, k, scores_of);
}

static void cap_scores(const oj_query_block *block, oj_query *query) {
    const oj_rounding *how = block->o->ref->how;
    oj_ball cap = oj_const(how, block->o->at.softcap);
    for (int64_t j = block->first_key; j < block->end_key; j++) {
        query->cap_tanh[j] = oj_cap_tanh(how, query->scores[j], cap);
        query->scores[j] = oj_mul(how, cap, query->cap_tanh[j]);
    }
}

static void apply_mask(const oj_query_block *block, int64_t i, oj_ball *scores) {
    const oj_attention_operands *o = block->o;
    const oj_attention *at = &o->at;
    const oj_balls *mask = &o->ref->in[MASK];
    int64_t height = oj_size_from_end(&mask->desc, 2), width = oj_size_from_end(&mask->desc, 1);
    int64_t start = (oj_matrix_of(at, MASK, block->batch) * height + (height > 1 ? i : 0)) * width;
    for (int64_t j = 0; j < at->keys; j++)
        scores[j] = oj_masked_score(o->ref->how, scores[j], mask->desc.dtype,
                                    oj_get(o->ref->how, mask, start + (width > 1 ? j : 0)));
}

static void mask_scores(const oj_query_block *block, int64_t i, oj_ball *scores) {
    const oj_attention *at = &block->o->at;
    if (block->o->ref->p->in[MASK].present) apply_mask(block, i, scores);
    for (int64_t j = block->first_key; j < oj_first_key(at, i); j++) scores[j] = oj_hidden_score(scores[j]);
    for (int64_t j = oj_max(oj_end_key(at, i), block->first_key); j < block->end_key; j++)
        scores[j] = oj_hidden_score(scores[j]);
}

/* ---- The weights, and y ---- */

static void fill(oj_ball *balls, int64_t count, oj_ball with) {
    for (int64_t j = 0; j < count; j++) balls[j] = with;
}

/* Turns the scores into weights, and lowers them. */
OJ_INNER_LOOP static void softmax(const oj_rounding *how, oj_query *query, int64_t first, int64_t keys,
                                  int64_t all_keys, double likeness) {
    oj_ball *scores = query->scores + first, *w = query->weights + first;
    oj_score_range range = {-INFINITY};
    for (int64_t j = 0; j < keys; j++) range = oj_range_of_both(range, oj_range_of_score(scores[j]));
    if (!oj_has_softmax(range)) {
        fill(w, keys, oj_lost_weight(range));
        fill(scores, keys, oj_exact(-INFINITY));
        query->softmax = (oj_query_softmax){.lse = oj_lost_lse(range)};
        return;
    }
    oj_lower_scores(how, scores, keys, range.top);
    for (int64_t j = 0; j < keys; j++) w[j] = oj_raw_weight(how, scores[j].v);
    oj_sum sum = {0};
    for (int64_t j = 0; j < keys; j++)
        if (!oj_is_hidden(w[j])) oj_sum_add(how, &sum, w[j]);
    oj_ball total = oj_sum_total(how, &sum);
    oj_normalize_weights(how, w, keys, oj_div(how, oj_exact(1), total));
    const double log_sum = log(total.v), heaviness = oj_heaviness_of(&sum);
    for (int64_t j = 0; likeness != 0 && j < keys; j++)
        scores[j].e += oj_error_of_heavy_key(scores[j], w[j].v * w[j].v * heaviness, likeness);
    oj_logit_tally tally = {0};
    for (int64_t j = 0; j < keys; j++) oj_logit_tally_add(&tally, scores[j], w[j].v, log_sum);
    query->softmax =
        oj_query_softmax_of(how, range.top, &sum, total, oj_logit_errors_from(&tally, log_sum), all_keys);
}

static void weights_of(const void *context, int64_t line, int64_t begin, int64_t end, oj_ball *factors) {
    const oj_query_block *block = context;
    oj_weight_factors(block->o->ref->how, block->queries[line].weights + block->first_key + begin,
                      end - begin, factors);
}

static void add_score_errors(const oj_query_block *block, int64_t first_row, oj_arena *scratch) {
    const oj_attention_operands *o = block->o;
    const double rounding = oj_rounding_of_mean(o->ref->how, o->at.keys);
    oj_pulls *pulls = oj_alloc_uninitialized(scratch, (size_t)block->count * sizeof *pulls);
    for (int64_t i = 0; i < block->count; i++)
        pulls[i] = oj_pulls_new(scratch, block->queries[i].y, o->at.value_depth);
    const oj_engine_use *use = o->ref->sink->means.engine;
    const bool by_engine = use && oj_panels_serve(use, o->ref->p, o->ref->how);
    oj_narrow_rows narrow = by_engine ? oj_narrow_rows_new(scratch, o->at.value_depth) : (oj_narrow_rows){0};
    for (int64_t first = block->first_key; first < block->end_key; first += OJ_CACHED_ROWS) {
        const int64_t count = oj_min(block->end_key - first, OJ_CACHED_ROWS);
        const bool is_narrow = by_engine && oj_narrow_rows_take(&narrow, &o->v, first_row + first, count);
        for (int64_t i = 0; i < block->count; i++) {
            const oj_query *query = &block->queries[i];
            oj_ball errors[OJ_CACHED_ROWS];
            oj_pulls_of_scores(o->ref->how, &query->softmax, query->scores + first, query->weights + first,
                               count, errors);
            if (!is_narrow || !oj_pulls_add_narrow(&pulls[i], errors, &narrow))
                oj_pulls_add(&pulls[i], errors, &o->v, first_row + first, count);
        }
    }
    for (int64_t i = 0; i < block->count; i++)
        for (int64_t e = 0; e < o->at.value_depth; e++)
            block->queries[i].y[e] = oj_pulled(&pulls[i], e, block->queries[i].y[e], rounding);
}

void oj_attend(const oj_query_block *block) {
    const oj_attention_operands *o = block->o;
    const oj_attention *at = &o->at;
    const int64_t first_row = oj_matrix_of(at, V, block->batch) * at->keys,
                  keys = block->end_key - block->first_key;
    const int64_t first_of_q = oj_matrix_of(at, Q, block->batch) * at->queries * at->depth;
    oj_arena scratch = {0};
    score(block, &scratch);
    for (int64_t i = 0; i < block->count; i++) {
        if (at->softcap > 0) cap_scores(block, &block->queries[i]);
        mask_scores(block, block->first + i, block->queries[i].scores);
        const oj_query_pair pair = oj_pair_query(o->ref->how, &o->ref->in[Q], first_of_q, at->queries,
                                                 at->depth, block->first + i, 0, 1);
        softmax(o->ref->how, &block->queries[i], block->first_key, keys, at->keys, oj_likeness_of(pair));
    }
    oj_row_sums *sums = oj_lines_of_sums(o->ref->how, &scratch, block->count, at->value_depth);
    oj_add_summands(
        o->ref, sums,
        &(oj_summands){block->count, keys, weights_of, block, o->v, first_row + block->first_key});
    for (int64_t i = 0; i < block->count; i++)
        oj_row_sums_totals(&sums[i], 0, at->value_depth, block->queries[i].y);
    add_score_errors(block, first_row, &scratch);
    oj_arena_free(&scratch);
}
