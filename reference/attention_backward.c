/* A slice is a group of batches that share no matrix of a gradient with any other. Its queries are taken a
 * strip at a time and added to the gradients' sums, so that few scores are held at once. */
#include "base/parallel.h"
#include "reference/attention.h"
#include "reference/pulls.h"

enum { BLOCKS_OF_A_STRIP = 8, KEYS_AT_ONCE = 128, TERMS_AT_ONCE = 256 };

/* A score costs about this many operations. */
static const double SCORE_COST = 200;

typedef struct operands {
    oj_attention_operands shared;
    oj_rows q, k, columns_of_v, upstream;
} operands;

const void *oj_prepare_attention_backward(oj_ref *ref) {
    operands *o = OJ_NEW(ref->scratch, operands, 1);
    *o = (operands){oj_attention_operands_of(ref), oj_matrix_lines(ref, &ref->in[Q], -1),
                    oj_matrix_lines(ref, &ref->in[K], -1), oj_matrix_lines(ref, &ref->in[V], -2),
                    oj_matrix_lines(ref, ref->upstream, -1)};
    o->shared.is_tame = o->shared.is_tame && oj_is_tame(ref->upstream);
    return o;
}

int64_t oj_attention_groups(const oj_problem *p) {
    oj_attention at = oj_attention_of(p);
    int last = p->in[MASK].present && oj_is_floating(p->in[MASK].dtype) ? MASK : V;
    int64_t groups = 1;
    for (int from_end = at.batches.rank; from_end > 0; from_end--) {
        int64_t size = oj_size_from_end(&at.batches, from_end);
        for (int input = Q; input <= last; input++)
            if (oj_size_from_end(&at.own_batches[input], from_end) != size) return groups;
        groups *= size;
    }
    return groups;
}

/* The sums of an input's gradient: of all its matrices in a group, or of one where none is shared. Of a
 * q that is not, those of a strip. */
typedef struct gradient {
    int64_t matrices, height, width; /* `matrices` is 0 if it is not wanted */
    bool is_shared;
    oj_row_sums *rows;
    oj_ball *totals;    /* room for those of a row */
    oj_sum *elements;   /* instead, for the mask */
    double *variances;  /* for q: more of them, by element */
    oj_key_gain *gains; /* for k and v, by row */
} gradient;

/* Once a query is differentiated, its `weights` are those of backward and its `scores` are dS. `cap_tanh` has
 * dS as a factor of q's or k's gradient. */
typedef struct strip {
    const operands *o;
    gradient gradients[MASK + 1];
    oj_query *queries;
    oj_query_block blocks[BLOCKS_OF_A_STRIP];
    int block_count;
} strip;

/* The first of the gradient's rows for a batch. */
static int64_t first_row(const strip *s, int input, int64_t batch) {
    const gradient *g = &s->gradients[input];
    return oj_matrix_of(&s->o->shared.at, input, batch) % g->matrices * g->height;
}

static int64_t first_row_of_queries(const strip *s, const oj_query_block *block) {
    return block->first + (s->gradients[Q].is_shared ? first_row(s, Q, block->batch) : -s->blocks->first);
}

/* ---- By query ---- */

/* It also makes each dP a half stage. */
OJ_INNER_LOOP static oj_ball mean_weight_grad(const oj_query_block *block, const oj_query *query,
                                              const oj_ball *upstream) {
    const oj_rounding how = *block->o->ref->how;
    oj_sum by_weights = {0}, by_results = {0};
    oj_ball terms[TERMS_AT_ONCE];
    for (int64_t j = block->first_key; j < block->end_key; j += TERMS_AT_ONCE) {
        const int64_t count = oj_min(block->end_key - j, TERMS_AT_ONCE);
        oj_weigh_grads(&how, query->weights + j, query->scores + j, count, terms);
        for (int64_t k = 0; k < count; k++) oj_sum_add(&how, &by_weights, terms[k]);
    }
    for (int64_t e = 0; e < block->o->at.value_depth; e++)
        oj_sum_add(&how, &by_results, oj_term_by_result(&how, upstream[e], query->y[e]));
    by_weights.terms.zeros = by_results.terms.zeros = 0; /* the hidden keys among them depend on the block */
    const oj_sum sums[] = {by_weights, by_results};      /* so that the others stay in registers */
    return oj_mean_weight_grad(oj_sum_total(&how, &sums[0]), oj_sum_total(&how, &sums[1]));
}

static void add_mean_variances(const strip *s, const oj_query_block *block, const double *of_means,
                               oj_arena *scratch) {
    const oj_attention *at = &block->o->at;
    const int64_t first_key = oj_matrix_of(at, K, block->batch) * at->keys, room = at->depth + OJ_LANES;
    double *mixed = OJ_NEW(scratch, double, block->count *room);
    for (int64_t j = block->first_key; j < block->end_key; j += OJ_CACHED_ROWS)
        for (int64_t i = 0; i < block->count; i++)
            oj_mix_rows(mixed + i * room, block->queries[i].weights + j, &s->o->k, first_key + j,
                        oj_min(block->end_key - j, OJ_CACHED_ROWS));
    double *variances = s->gradients[Q].variances + first_row_of_queries(s, block) * at->depth;
    for (int64_t i = 0; i < block->count; i++)
        for (int64_t e = 0; e < at->depth; e++)
            *variances++ += oj_variance_of_mean(of_means[i], at->scale, mixed[i * room + e]);
}

static oj_ball *score_grads_of(const oj_query *query) {
    return query->scores;
}

/* From dP to dS, and on to its factor. */
static void differentiate_scores(const oj_query_block *block, const oj_query *query, oj_ball mean) {
    const oj_attention_operands *o = block->o;
    const oj_attention *at = &o->at;
    const oj_rounding *how = o->ref->how;
    const double largest = fmax(o->largest_q[oj_matrix_of(at, Q, block->batch)],
                                o->largest_k[oj_matrix_of(at, K, block->batch)]);
    const int64_t first = block->first_key, count = block->end_key - first;
    oj_ball *grads = query->scores + first, *factors = query->cap_tanh + first;
    oj_differentiate_scores(how, query->weights + first, grads, count, mean);
    for (int64_t j = 0; at->softcap > 0 && j < count; j++)
        factors[j] = oj_through_cap(how, grads[j], factors[j]);
    oj_grad_factors(how, at->softcap > 0 ? factors : grads, count, oj_const(how, at->scale), largest,
                    (double)oj_max(at->queries, at->keys), factors);
}

static void differentiate(const strip *s, const oj_query_block *block) {
    const oj_ref *ref = block->o->ref;
    const oj_rounding how = *ref->how;
    const oj_attention *at = &block->o->at;
    const int64_t depth = at->value_depth, first = (block->batch * at->queries + block->first) * depth;
    oj_arena scratch = {0};
    oj_attend(block);
    for (int64_t i = 0; i < block->count; i++) {
        const oj_query *query = &block->queries[i];
        oj_recompute_weights(&how, &query->softmax, query->scores + block->first_key,
                             query->weights + block->first_key, block->end_key - block->first_key);
    }
    oj_ball *upstream = OJ_NEW(&scratch, oj_ball, block->count * depth);
    for (int64_t i = 0; i < block->count * depth; i++) upstream[i] = oj_get(&how, ref->upstream, first + i);
    oj_multiply_by_keys(block, upstream, depth, &s->o->columns_of_v, oj_matrix_of(at, V, block->batch),
                        score_grads_of);
    double *variances = OJ_NEW(&scratch, double, block->count);
    for (int64_t i = 0; i < block->count; i++) {
        const oj_query *query = &block->queries[i];
        oj_ball mean = mean_weight_grad(block, query, upstream + i * depth);
        differentiate_scores(block, query, mean);
        variances[i] = mean.s2;
    }
    if (s->gradients[Q].matrices) add_mean_variances(s, block, variances, &scratch);
    oj_arena_free(&scratch);
}

static void factors_of_query(const void *context, int64_t line, int64_t begin, int64_t end,
                             oj_ball *factors) {
    const oj_query_block *block = context;
    memcpy(factors, block->queries[line].cap_tanh + block->first_key + begin,
           (size_t)(end - begin) * sizeof *factors);
}

static void take_blocks(void *context, int thread, int64_t begin, int64_t end) {
    (void)thread;
    const strip *s = context;
    const oj_attention *at = &s->o->shared.at;
    for (const oj_query_block *block = s->blocks + begin; block < s->blocks + end; block++) {
        differentiate(s, block);
        if (!s->gradients[Q].matrices) continue;
        oj_add_summands(block->o->ref, s->gradients[Q].rows + first_row_of_queries(s, block),
                        &(oj_summands){block->count, block->end_key - block->first_key, factors_of_query,
                                       block, s->o->k,
                                       oj_matrix_of(at, K, block->batch) * at->keys + block->first_key});
    }
}

/* ---- By key ---- */

typedef struct key_block {
    const oj_query_block *blocks; /* from the first that sees one of the keys */
    int64_t first_key, block_length;
    int input;
} key_block;

static void factors_of_key(const void *context, int64_t line, int64_t begin, int64_t end, oj_ball *factors) {
    const key_block keys = *(const key_block *)context;
    const oj_query_block *block = keys.blocks + begin / keys.block_length;
    for (int64_t i = begin, j = keys.first_key + line; i < end; i++) {
        const oj_query *query = keys.blocks->queries + i;
        if (query == block->queries + block->count) block++;
        factors[i - begin] = j < block->first_key || j >= block->end_key ? oj_absent()
                             : keys.input == V                           ? oj_unless_hidden(query->weights[j])
                                                                         : query->cap_tanh[j];
    }
}

static void take_keys(void *context, int thread, int64_t begin, int64_t end) {
    (void)thread;
    const strip *s = context;
    const oj_attention_operands *o = &s->o->shared;
    const int64_t batch = s->blocks->batch;
    for (int64_t first = begin * KEYS_AT_ONCE; first < end * KEYS_AT_ONCE; first += KEYS_AT_ONCE) {
        int64_t count = oj_min(o->at.keys - first, KEYS_AT_ONCE), queries = 0;
        const oj_query_block *from = s->blocks, *stop = s->blocks + s->block_count;
        while (from < stop && from->end_key <= first) from++;
        for (const oj_query_block *b = from; b < stop && b->first_key < first + count; b++)
            queries += b->count;
        for (int input = K; input <= V && queries > 0; input++) {
            if (!s->gradients[input].matrices) continue;
            key_block keys = {from, first, s->blocks->count, input};
            int64_t matrix = input == K ? oj_matrix_of(&o->at, Q, batch) : batch;
            oj_add_summands(o->ref, s->gradients[input].rows + first_row(s, input, batch) + first,
                            &(oj_summands){count, queries, factors_of_key, &keys,
                                           input == K ? s->o->q : s->o->upstream,
                                           matrix * o->at.queries + from->first});
        }
    }
}

static void add_to_mask(const strip *s, const oj_query_block *block) {
    const gradient *g = &s->gradients[MASK];
    for (int64_t i = 0; i < block->count; i++) {
        oj_sum *row =
            g->elements + (first_row(s, MASK, block->batch) + (block->first + i) % g->height) * g->width;
        for (int64_t j = block->first_key; j < block->end_key; j++)
            oj_sum_add(block->o->ref->how, &row[g->width > 1 ? j : 0], block->queries[i].scores[j]);
    }
}

/* Of the scaled queries, each turned. Returns the sum of their squares. */
static double find_mean_query(const oj_ref *ref, const oj_attention *at, int64_t batch, double *mean) {
    const int64_t depth = at->depth, size = at->queries * depth, first = oj_matrix_of(at, Q, batch) * size;
    oj_arena scratch = {0};
    double *way = OJ_NEW(&scratch, double, depth), *q = OJ_NEW(&scratch, double, depth), squares = 0;
    for (int64_t i = 0; i < size; i += depth)
        for (int64_t e = 0; e < depth; e++) way[e] += (i ? 1 : 2) * oj_value_at(&ref->in[Q], first + i + e);
    for (int64_t i = 0; i < size; i += depth) {
        double along = 0;
        for (int64_t e = 0; e < depth; e++) {
            q[e] = oj_value_at(&ref->in[Q], first + i + e);
            along += q[e] * way[e];
        }
        for (int64_t e = 0; e < depth; e++) {
            const double scaled = at->scale * q[e];
            mean[e] += oj_turn_of_query(along) * scaled / (double)at->queries;
            squares += scaled * scaled;
        }
    }
    oj_arena_free(&scratch);
    return squares;
}

/* `shifts` is as in oj_common_gain. */
static void note_gains(const strip *s, int64_t batch, double shifts) {
    const oj_ref *ref = s->o->shared.ref;
    const oj_attention *at = &s->o->shared.at;
    oj_arena scratch = {0};
    double *mean = OJ_NEW(&scratch, double, at->depth);
    double squares = find_mean_query(ref, at, batch, mean), aligned = 0;
    for (int64_t e = 0; e < at->depth; e++) aligned += mean[e] * mean[e];
    double common = oj_common_gain(shifts, aligned, squares);
    for (int64_t j = 0, first = oj_matrix_of(at, K, batch) * at->keys; j < at->keys; j++) {
        oj_key_tally tally = {0};
        for (int64_t e = 0; e < at->depth; e++)
            oj_add_to_key(ref->how, &tally, oj_value_at(&ref->in[K], (first + j) * at->depth + e), mean[e]);
        for (int input = K; input <= V; input++) {
            if (!s->gradients[input].gains) continue;
            oj_key_gain *g = &s->gradients[input].gains[first_row(s, input, batch) + j];
            *g = oj_larger_gain(*g, (oj_key_gain){oj_own_gain(&tally), common});
        }
    }
    oj_arena_free(&scratch);
}

/* ---- A group ---- */

static int64_t strip_length(const oj_attention *at) {
    return oj_min(at->queries, BLOCKS_OF_A_STRIP * oj_block_length(at));
}

static gradient gradient_for(oj_ref *ref, const oj_attention *at, int input, int64_t groups) {
    if (!oj_wants(ref, OJ_GRAD(input))) return (gradient){0};
    bool is_shared = oj_batch_copies(&at->own_batches[input], &at->batches) != 1;
    gradient g = {is_shared ? oj_count(&at->own_batches[input]) / groups : 1,
                  oj_size_from_end(&at->shapes[input], 2), oj_size_from_end(&at->shapes[input], 1),
                  is_shared};
    if (input == Q && !is_shared) g.height = strip_length(at);
    int64_t rows = g.matrices * g.height;
    if (input == MASK)
        g.elements = OJ_NEW(ref->scratch, oj_sum, rows * g.width);
    else
        g.rows = oj_lines_of_sums(ref->how, ref->scratch, rows, g.width);
    g.totals = OJ_NEW(ref->scratch, oj_ball, g.width);
    if (input == Q) g.variances = OJ_NEW(ref->scratch, double, rows *g.width);
    if ((input == K || input == V) && oj_rounds_to_half(ref->how))
        g.gains = OJ_NEW(ref->scratch, oj_key_gain, rows);
    return g;
}

static double root_mean_square(const oj_ball *balls, int64_t count) {
    double squares = 0;
    for (int64_t e = 0; e < count; e++) squares += balls[e].v * balls[e].v;
    return sqrt(squares / (double)count);
}

/* Puts the sums of `count` rows as those from `first` on, and clears them. */
static void put(oj_ref *ref, const gradient *g, int input, int64_t first, int64_t count) {
    for (int64_t row = 0, i = 0; row < count; row++) {
        if (g->rows) oj_row_sums_totals(&g->rows[row], 0, g->width, g->totals);
        const double size = g->gains ? root_mean_square(g->totals, g->width) : 0;
        for (int64_t e = 0; e < g->width; e++, i++) {
            oj_ball total = g->rows ? g->totals[e] : oj_sum_total(ref->how, &g->elements[i]);
            if (g->variances) total = oj_disturbed(total, (oj_ball){.s2 = g->variances[i]});
            if (g->gains) total = oj_with_gain(total, g->gains[row], row, size);
            oj_put(ref, OJ_GRAD(input), first * g->width + i, total);
            if (g->variances) g->variances[i] = 0;
            if (g->elements) g->elements[i] = (oj_sum){0};
        }
        if (g->rows) oj_row_sums_clear(&g->rows[row]);
        if (g->gains) g->gains[row] = (oj_key_gain){0};
    }
}

static void add_batch(oj_ref *ref, strip *s, int64_t batch) {
    const oj_attention_operands *o = &s->o->shared;
    double shifts = 0;
    for (int64_t first = 0; first < o->at.queries && !oj_is_interrupted(o->ref->sink);) {
        int64_t count = 0;
        for (s->block_count = 0; s->block_count < BLOCKS_OF_A_STRIP && first + count < o->at.queries;) {
            s->blocks[s->block_count] = oj_query_block_at(o, batch, first + count, s->queries + count);
            count += s->blocks[s->block_count++].count;
        }
        double work = SCORE_COST * (double)count * (double)o->at.keys;
        oj_parallel_for(s->block_count, work, take_blocks, s);
        oj_parallel_for(oj_ceil_div(o->at.keys, KEYS_AT_ONCE), work / 2, take_keys, s);
        for (int i = 0; s->gradients[MASK].matrices && i < s->block_count; i++) add_to_mask(s, &s->blocks[i]);
        for (int64_t i = 0; i < count; i++) shifts += s->queries[i].softmax.errors.shift.s2;
        if (s->gradients[Q].matrices && !s->gradients[Q].is_shared && !oj_is_interrupted(ref->sink))
            put(ref, &s->gradients[Q], Q, batch * o->at.queries + first, count);
        first += count;
    }
    if (s->gradients[K].gains || s->gradients[V].gains) note_gains(s, batch, shifts);
}

void oj_eval_attention_backward(oj_ref *ref, int64_t begin, int64_t end) {
    strip s = {ref->shared};
    const oj_attention *at = &s.o->shared.at;
    const int64_t groups = oj_attention_groups(ref->p), batches = oj_count(&at->batches) / groups;
    s.queries = oj_queries_new(ref, at, strip_length(at));
    for (int input = Q; input <= MASK; input++) s.gradients[input] = gradient_for(ref, at, input, groups);
    for (int64_t group = begin; group < end; group++) {
        for (int64_t batch = group * batches; batch < (group + 1) * batches; batch++) {
            add_batch(ref, &s, batch);
            if (oj_is_interrupted(ref->sink)) return;
            for (int input = Q; input <= MASK; input++) {
                const gradient *g = &s.gradients[input];
                if (!g->is_shared && input != Q) put(ref, g, input, batch * g->height, g->height);
                for (int64_t row = 0; g->is_shared && g->rows && row < g->height; row++)
                    oj_row_sums_stage(&g->rows[first_row(&s, input, batch) + row]);
            }
        }
        for (int input = Q; input <= MASK; input++) {
            const gradient *g = &s.gradients[input];
            if (g->is_shared) put(ref, g, input, group * g->matrices * g->height, g->matrices * g->height);
        }
    }
}
