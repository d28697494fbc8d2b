/* From a strip's weights to the gradients' sums. */
#include "engine/attention.cuh"
#include "engine/sums.cuh"

namespace {

/* A warp takes a row. */
void find_means(const oj_strip &s, const oj_planes grads, oj_ball *means) {
    const oj_balls upstream = s.call->tensor(UPSTREAM);
    const int64_t height = s.call->at.queries, width = s.call->at.value_depth;
    oj_each<128>(s.rows() * OJ_WARP, [=] __device__(int64_t t) {
        const oj_rounding *how = &s.how;
        const int64_t row = t / OJ_WARP, query = s.queries.first + row % s.queries.count;
        const int64_t first = (s.heads[row / s.queries.count].matrix[UPSTREAM] * height + query) * width;
        const oj_weighing &w = s.weighings[row];
        const int lane = t % OJ_WARP;
        oj_ball by_weights = {}, by_results = {};
#pragma unroll 1
        for (int of_results = 0; of_results < 2; of_results++) {
            const int64_t count = of_results ? width : s.keys.count;
            oj_warp_sum terms = {};
            for (int64_t j = lane; j < count + lane; j += OJ_WARP) {
                const int64_t k = row * count + j;
                oj_ball term = {};
                if (j < count && of_results) {
                    term = oj_term_by_result(how, oj_get(how, &upstream, first + j), oj_planes_at(&s.y, k));
                } else if (j < count) {
                    const oj_ball grad = oj_planes_at(&grads, k),
                                  score = w.lowered(how, oj_planes_at(&s.scores, k));
                    const oj_ball weight =
                        oj_recomputed_weight(how, &w.softmax, score, w.weight(how, score.v));
                    oj_planes_set(&s.scores, k, weight);
                    term = oj_mul(how, weight, oj_half_stage(how, grad));
                }
                terms.add(how, term);
            }
            const oj_sum sum = terms.whole(how);
            by_weights = by_results;
            by_results = oj_sum_total(how, &sum);
        }
        if (lane == 0) means[row] = oj_mean_weight_grad(by_weights, by_results);
    });
}

void differentiate_scores(const oj_strip &s, const oj_score_grads grads, bool as_factors) {
    const oj_attention &at = s.call->at;
    const double *largest_q = s.call->largest_q, *largest_k = s.call->largest_k;
    const oj_ball scale = oj_const(&s.how, at.scale);
    const double terms = oj_max(at.queries, at.keys);
    oj_each(s.rows() * s.keys.count, [=] __device__(int64_t k) {
        const oj_rounding *how = &s.how;
        const int64_t row = k / s.keys.count;
        oj_ball grad = oj_score_grad(how, oj_planes_at(&s.scores, k),
                                     oj_half_stage(how, oj_planes_at(&grads.planes, k)), grads.means[row]);
        if (as_factors) {
            const oj_head &head = s.heads[row / s.queries.count];
            if (s.cap_tanh.v) grad = oj_through_cap(how, grad, oj_planes_at(&s.cap_tanh, k));
            grad = oj_grad_factor(how, scale, grad,
                                  fmax(largest_q[head.matrix[Q]], largest_k[head.matrix[K]]), terms);
        }
        oj_planes_set(&grads.planes, k, grad);
    });
}

/* The balls of some keys, with a line for each query or, `by_key`, for each key. Without `r`, their values.
 */
oj_factors as_factors(const oj_strip &s, const oj_planes planes, oj_some_heads heads, oj_run keys,
                      bool by_key) {
    const int64_t line_step = by_key ? 1 : s.keys.count, term_step = by_key ? s.keys.count : 1;
    const oj_extent size = {heads.count, by_key ? keys.count : s.queries.count,
                            by_key ? s.queries.count : keys.count};
    return oj_factors(
        s.call->ref, size, {!planes.r, !by_key}, [=] __device__(int64_t m, int64_t line, int64_t k) {
            const int64_t i =
                s.place(heads[m] * s.queries.count, keys.first) + line * line_step + k * term_step;
            return oj_unless_hidden(planes.r ? oj_planes_at(&planes, i) : oj_exact(planes.v[i]));
        });
}

void add_to_queries(const oj_strip &s, const oj_score_grads grads, oj_some_heads heads, oj_sums &sums,
                    double *variances) {
    const int64_t width = s.call->at.depth, each = s.queries.count * width;
    const double scale = s.call->at.scale;
    oj_scratch scratch;
    const oj_planes mixed = scratch.planes(heads.count * each);
    oj_sums mixing(s.call->ref, {heads.count, s.queries.count, width}, {});
    for (int64_t first = s.keys.first; first < s.keys.end(); first += s.keys_at_once) {
        const oj_run keys = s.keys.part(first, s.keys_at_once);
        oj_factors k = oj_rows_as_factors(s, K, heads, keys, true);
        sums.add(as_factors(s, grads.planes, heads, keys, false).all(), k.all());
        mixing.add(as_factors(s, {s.scores.v}, heads, keys, false).all(), k.all());
    }
    mixing.total({mixed, each, width, 1});
    oj_each(heads.count * each, [=] __device__(int64_t k) {
        const int64_t row = heads[k / each] * s.queries.count + k % each / width;
        variances[k] += oj_variance_of_mean(grads.means[row].s2, scale, mixed.v[k]);
    });
}

/* `factors` times the queries' rows of a tensor. */
void add_to_keys(const oj_strip &s, const oj_planes &factors, int input, oj_some_heads heads, oj_run rows,
                 oj_sums &sums) {
    const int64_t begin = oj_max(s.keys.first, rows.first);
    const oj_run both = {begin, oj_min(s.keys.end(), rows.end()) - begin};
    if (both.count <= 0) return;
    oj_factors right = oj_rows_as_factors(s, input, heads, s.queries, true);
    for (int64_t first = begin; first < both.end(); first += s.keys_at_once)
        sums.add(as_factors(s, factors, heads, both.part(first, s.keys_at_once), true).all(), right.all(), 0,
                 first - rows.first);
}

/* With a mask a strip has all keys. A sum takes one query or all, and one key or all. */
void add_to_mask(const oj_strip &s, const oj_planes grads, oj_some_heads heads, int64_t rows, int64_t width,
                 oj_sum *sums) {
    const int64_t queries = s.queries.count / rows, keys = s.keys.count / width;
    oj_each<64>(heads.count * rows * width, [=] __device__(int64_t k) {
        const int64_t first =
            s.place(heads[k / width / rows] * s.queries.count + k / width % rows, k % width);
        oj_sum sum = sums[k];
        for (int64_t i = 0; i < queries; i++)
            for (int64_t j = 0; j < keys; j++)
                oj_sum_add(&s.how, &sum, oj_planes_at(&grads, first + i * s.keys.count + j));
        sums[k] = sum;
    });
}

/* Of the scaled queries. */
struct column {
    double mean, squares;
};

/* `turns` is by query. Without it, the first query counts twice. */
column *columns_of_queries(const oj_strip &s, oj_some_heads heads, const double *turns, oj_scratch &scratch) {
    const oj_balls q = s.call->tensor(Q);
    const int64_t queries = s.call->at.queries, depth = s.call->at.depth;
    const double scale = s.call->at.scale;
    column *columns = scratch.room<column>(heads.count * depth);
    oj_each<128>(heads.count * depth * OJ_WARP, [=] __device__(int64_t t) {
        const int64_t c = t / OJ_WARP,
                      first = s.heads[heads[c / depth]].matrix[Q] * queries * depth + c % depth;
        column own = {};
        for (int64_t i = t % OJ_WARP; i < queries; i += OJ_WARP) {
            const double x = oj_value_at(&q, first + i * depth), scaled = scale * x;
            const double term = turns ? turns[c / depth * queries + i] * scaled / queries : (i ? 1 : 2) * x;
            own = {own.mean + term, own.squares + scaled * scaled};
        }
        own = oj_merge_warp(own, [](column a, column b) {
            return column{a.mean + b.mean, a.squares + b.squares};
        });
        if (t % OJ_WARP == 0) columns[c] = own;
    });
    return columns;
}

double *turns_of_queries(const oj_strip &s, oj_some_heads heads, oj_scratch &scratch) {
    const oj_balls q = s.call->tensor(Q);
    const int64_t queries = s.call->at.queries, depth = s.call->at.depth;
    const column *ways = columns_of_queries(s, heads, nullptr, scratch);
    double *turns = scratch.room<double>(heads.count * queries);
    oj_each<64>(heads.count * queries, [=] __device__(int64_t row) {
        const int64_t m = row / queries,
                      first = (s.heads[heads[m]].matrix[Q] * queries + row % queries) * depth;
        double along = 0;
        for (int64_t e = 0; e < depth; e++) along += oj_value_at(&q, first + e) * ways[m * depth + e].mean;
        turns[row] = oj_turn_of_query(along);
    });
    return turns;
}

void note_gains(const oj_strip &s, oj_some_heads heads, oj_run rows, const double *shifts,
                oj_key_gain *gains) {
    const oj_balls k = s.call->tensor(K);
    const int64_t keys = s.call->at.keys, depth = s.call->at.depth;
    oj_scratch scratch;
    const column *columns = columns_of_queries(s, heads, turns_of_queries(s, heads, scratch), scratch);
    oj_each<64>(heads.count * rows.count, [=] __device__(int64_t row) {
        const int64_t m = row / rows.count, key = rows.first + row % rows.count;
        const int64_t first = (s.heads[heads[m]].matrix[K] * keys + key) * depth;
        oj_key_tally tally = {};
        double aligned = 0, squares = 0, shift = 0;
        for (int64_t e = 0; e < depth; e++) {
            const column c = columns[m * depth + e];
            oj_add_to_key(&s.how, &tally, oj_value_at(&k, first + e), c.mean);
            aligned += c.mean * c.mean;
            squares += c.squares;
        }
        for (int part = 0; part < OJ_WARP; part++) shift += shifts[heads[m] * OJ_WARP + part];
        gains[row] =
            oj_larger_gain(gains[row], {oj_own_gain(&tally), oj_common_gain(shift, aligned, squares)});
    });
}

void add_variances(const oj_planes totals, int64_t count, const double *variances) {
    oj_each(count, [=] __device__(int64_t k) {
        oj_planes_set(&totals, k, oj_disturbed(oj_planes_at(&totals, k), {0, 0, variances[k]}));
    });
}

/* A warp takes a row. */
void add_gains(const oj_planes totals, int64_t count, oj_run rows, int64_t width, const oj_key_gain *gains) {
    oj_each<128>(count * rows.count * OJ_WARP, [=] __device__(int64_t t) {
        const int64_t row = t / OJ_WARP, first = row * width + t % OJ_WARP, end = (row + 1) * width;
        double squares = 0;
        for (int64_t k = first; k < end; k += OJ_WARP) squares += totals.v[k] * totals.v[k];
        const double size = sqrt(oj_merge_warp(squares, [](double a, double b) { return a + b; }) / width);
        for (int64_t k = first; k < end; k += OJ_WARP)
            oj_planes_set(
                &totals, k,
                oj_with_gain(oj_planes_at(&totals, k), gains[row], rows.first + row % rows.count, size));
    });
}

} // namespace

oj_score_grads oj_differentiate(const oj_strip &s, bool as_factors, oj_scratch &memory) {
    const oj_score_grads grads = {memory.planes(s.rows() * s.keys.count), memory.room<oj_ball>(s.rows())};
    oj_multiply_by_keys(s, oj_rows_as_factors(s, UPSTREAM, {s.head_count}, s.queries, false).all(), V,
                        grads.planes);
    find_means(s, grads.planes, grads.means);
    differentiate_scores(s, grads, as_factors);
    return grads;
}

void oj_add_shifts(const oj_strip &s, double *shifts) {
    oj_each(s.head_count * OJ_WARP, [=] __device__(int64_t t) {
        for (int64_t i = t % OJ_WARP; i < s.queries.count; i += OJ_WARP)
            shifts[t] += s.weighings[t / OJ_WARP * s.queries.count + i].softmax.errors.shift.s2;
    });
}

oj_gradient::oj_gradient(const oj_attention_call &call, int input, int64_t count, oj_run rows)
    : input(input), count(count), rows(rows), height(oj_size_from_end(&call.at.shapes[input], 2)),
      width(oj_size_from_end(&call.at.shapes[input], 1)),
      is_shared(oj_batch_copies(&call.at.own_batches[input], &call.at.batches) != 1),
      sums(call.ref, {count, rows.count, width},
           call.of_rows[input == Q   ? K
                        : input == K ? Q
                                     : UPSTREAM]) {
    if (input == MASK)
        elements = memory.zeros<oj_sum>(count * rows.count * width);
    else if (input == Q)
        variances = memory.zeros<double>(count * rows.count * width);
    else if (oj_rounds_to_half(call.ref->how))
        gains = memory.zeros<oj_key_gain>(count * rows.count);
}

void oj_gradient::add(const oj_strip &s, const oj_score_grads &grads, oj_some_heads heads) {
    if (input == Q) add_to_queries(s, grads, heads, sums, variances);
    if (input == K) add_to_keys(s, grads.planes, Q, heads, rows, sums);
    if (input == V) add_to_keys(s, s.scores, UPSTREAM, heads, rows, sums);
    if (input == MASK) add_to_mask(s, grads.planes, heads, rows.count, width, elements);
}

void oj_gradient::end_heads(const oj_strip &s, oj_some_heads heads, const double *shifts) {
    if (gains) note_gains(s, heads, rows, shifts, gains);
    if (is_shared && !elements) sums.stage();
}

void oj_gradient::put(const oj_strip &s, oj_some_heads heads) {
    const int64_t each = rows.count * width;
    const oj_planes totals = memory.planes(count * each);
    if (elements)
        oj_total_sums(&s.how, elements, count * each, totals);
    else
        sums.total({totals, each, width, 1});
    if (variances) add_variances(totals, count * each, variances);
    if (gains) add_gains(totals, count, rows, width, gains);
    oj_put_rows(s, OJ_GRAD(input), input, heads, rows, height, width, totals);
}
