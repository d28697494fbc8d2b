/* From a strip of queries to their rows of y. */
#include "engine/attention.cuh"
#include "engine/sums.cuh"

namespace {

oj_factors query_factors(const oj_strip &s) {
    const oj_attention_call &call = *s.call;
    const oj_balls q = call.tensor(Q);
    const int64_t height = call.at.queries, depth = call.at.depth;
    const double *largest_k = call.largest_k;
    const oj_ball scale = oj_const(&s.how, call.at.scale);
    return oj_factors(call.ref, {s.head_count, s.queries.count, depth}, {false, true},
                      [=] __device__(int64_t m, int64_t i, int64_t e) {
                          const oj_head &head = s.heads[m];
                          const int64_t row = head.matrix[Q] * height + s.queries.first + i;
                          return oj_query_factor(&s.how, scale, oj_get(&s.how, &q, row * depth + e),
                                                 largest_k[head.matrix[K]], depth);
                      });
}

void cap_scores(const oj_strip &s) {
    const oj_ball cap = oj_const(&s.how, s.call->at.softcap);
    oj_each(s.rows() * s.keys.count, [=] __device__(int64_t k) {
        const oj_ball cap_tanh = oj_cap_tanh(&s.how, oj_planes_at(&s.scores, k), cap);
        oj_planes_set(&s.cap_tanh, k, cap_tanh);
        oj_planes_set(&s.scores, k, oj_mul(&s.how, cap, cap_tanh));
    });
}

/* A warp takes a row. */
void mask_scores(const oj_strip &s) {
    const oj_attention at = s.call->at;
    const oj_balls mask = s.call->tensor(MASK);
    const int64_t height = oj_size_from_end(&at.shapes[MASK], 2),
                  width = oj_size_from_end(&at.shapes[MASK], 1);
    oj_each<128>(s.rows() * OJ_WARP, [=] __device__(int64_t t) {
        const int64_t row = t / OJ_WARP, i = s.queries.first + row % s.queries.count;
        const int64_t start = (s.heads[row / s.queries.count].matrix[MASK] * height + i % height) * width;
        const int64_t first = oj_first_key(&at, i), end = oj_end_key(&at, i);
        const bool masks = at.shapes[MASK].present;
        oj_score_range range = {-INFINITY};
        for (int64_t j = s.keys.first + t % OJ_WARP; j < s.keys.end(); j += OJ_WARP) {
            const int64_t k = s.place(row, j);
            oj_ball score = {s.scores.v[k], s.scores.r[k]};
            if (masks || j < first || j >= end) {
                score = oj_planes_at(&s.scores, k);
                if (masks)
                    score = oj_masked_score(&s.how, score, mask.desc.dtype,
                                            oj_get(&s.how, &mask, start + (width > 1 ? j : 0)));
                if (j < first || j >= end) score = oj_hidden_score(score);
                oj_planes_set(&s.scores, k, score);
            }
            range = oj_range_of_both(range, oj_range_of_score(score));
        }
        range =
            oj_merge_warp(range, [](oj_score_range a, oj_score_range b) { return oj_range_of_both(a, b); });
        if (t % OJ_WARP == 0) s.weighings[row].range = range;
    });
}

void softmax(const oj_strip &s) {
    const int64_t keys = s.call->at.keys, queries = s.call->at.queries, depth = s.call->at.depth;
    const oj_balls q = s.call->tensor(Q);
    oj_each<128>(s.rows() * OJ_WARP, [=] __device__(int64_t t) {
        const oj_rounding *how = &s.how;
        const int64_t row = t / OJ_WARP, first = row * s.keys.count, end = first + s.keys.count;
        const int lane = t % OJ_WARP;
        oj_weighing w = {s.weighings[row].range};
        w.softmax.lse = oj_lost_lse(w.range);
        if (oj_has_softmax(w.range)) {
            oj_warp_sum raw = {};
            double score = first + lane < end ? s.scores.v[first + lane] : -INFINITY;
            for (int64_t k = first + lane + OJ_WARP; k < end + lane + OJ_WARP; k += OJ_WARP) {
                const double next = k < end ? s.scores.v[k] : -INFINITY;
                raw.add(how, oj_raw_weight(how, w.lowered(how, oj_exact(score)).v));
                score = next;
            }
            const oj_sum sum = raw.whole(how);
            const oj_ball total = oj_sum_total(how, &sum);
            const double log_sum = log(total.v), heaviness = oj_heaviness_of(&sum);
            w.reciprocal = oj_div(how, oj_exact(1), total);
            const oj_query_pair pair =
                oj_pair_query(how, &q, s.heads[row / s.queries.count].matrix[Q] * queries * depth, queries,
                              depth, s.queries.first + row % s.queries.count, lane, OJ_WARP);
            const double likeness = oj_likeness_of(oj_merge_warp(pair, [](oj_query_pair a, oj_query_pair b) {
                return oj_query_pair{a.own + b.own, a.both + b.both, a.other + b.other};
            }));
            oj_logit_tally tally = {};
            for (int64_t k = first + lane; k < end; k += OJ_WARP) {
                oj_ball lowered = w.lowered(how, oj_planes_at(&s.scores, k));
                const double weight = w.weight(how, lowered.v).v;
                if (likeness != 0)
                    s.scores.e[k] = lowered.e +=
                        oj_error_of_heavy_key(lowered, weight * weight * heaviness, likeness);
                oj_logit_tally_add(&tally, lowered, weight, log_sum);
            }
            tally = oj_merge_warp(
                tally, [](oj_logit_tally a, oj_logit_tally b) { return oj_logit_tally_of_both(a, b); });
            w.softmax = oj_query_softmax_of(how, w.range.top, &sum, total,
                                            oj_logit_errors_from(&tally, log_sum), keys);
        }
        if (lane > 0) return;
        s.weighings[row].reciprocal = w.reciprocal;
        s.weighings[row].softmax = w.softmax;
    });
}

oj_factors weight_factors(const oj_strip &s, oj_run keys) {
    return oj_factors(s.call->ref, {s.head_count, s.queries.count, keys.count}, {false, true},
                      [=] __device__(int64_t m, int64_t i, int64_t j) {
                          const int64_t row = m * s.queries.count + i;
                          const oj_weighing &w = s.weighings[row];
                          const oj_ball score = oj_exact(s.scores.v[s.place(row, keys.first + j)]);
                          return oj_unless_hidden(
                              oj_staged(&s.how, w.weight(&s.how, w.lowered(&s.how, score).v)));
                      });
}

} // namespace

oj_factors oj_rows_as_factors(const oj_strip &s, int input, oj_some_heads heads, oj_run rows, bool as_terms) {
    const oj_balls x = s.call->tensor(input);
    const int64_t height = oj_size_from_end(&x.desc, 2), width = oj_size_from_end(&x.desc, 1);
    const int64_t line_step = as_terms ? 1 : width, term_step = as_terms ? width : 1;
    const oj_extent size = {heads.count, as_terms ? width : rows.count, as_terms ? rows.count : width};
    return oj_factors(s.call->ref, size, {x.data || !x.planes.v, !as_terms},
                      [=] __device__(int64_t m, int64_t line, int64_t k) {
                          const int64_t first =
                              (s.heads[heads[m]].matrix[input] * height + rows.first) * width;
                          return oj_get(&s.how, &x, first + line * line_step + k * term_step);
                      });
}

void oj_multiply_by_keys(const oj_strip &s, oj_window left, int input, const oj_planes &to) {
    for (int64_t first = s.keys.first; first < s.keys.end(); first += s.keys_at_once) {
        const oj_run keys = s.keys.part(first, s.keys_at_once);
        oj_sums sums(s.call->ref, {s.head_count, s.queries.count, keys.count}, s.call->of_columns[input]);
        sums.total(left, oj_rows_as_factors(s, input, {s.head_count}, keys, false).all(),
                   {oj_planes_from(&to, s.place(0, first)), s.queries.count * s.keys.count, s.keys.count, 1});
    }
}

void oj_weigh_keys(oj_strip &s, oj_scratch &memory) {
    s.scores = memory.planes(s.rows() * s.keys.count);
    s.weighings = memory.room<oj_weighing>(s.rows());
    oj_multiply_by_keys(s, query_factors(s).all(), K, s.scores);
    if (s.call->at.softcap > 0) {
        s.cap_tanh = memory.planes(s.rows() * s.keys.count);
        cap_scores(s);
    }
    mask_scores(s);
    softmax(s);
}

/* The pulls need the mean, and so a second walk over the keys. */
void oj_mix_values(oj_strip &s, oj_scratch &memory) {
    const int64_t width = s.call->at.value_depth;
    s.y = memory.planes(s.rows() * width);
    oj_sums sums(s.call->ref, {s.head_count, s.queries.count, width}, s.call->of_rows[V]);
    for (int64_t first = s.keys.first; first < s.keys.end(); first += s.keys_at_once) {
        const oj_run keys = s.keys.part(first, s.keys_at_once);
        oj_factors weights = weight_factors(s, keys),
                   values = oj_rows_as_factors(s, V, {s.head_count}, keys, true);
        if (keys.end() < s.keys.end())
            sums.add(weights.all(), values.all());
        else
            sums.total(weights.all(), values.all(), {s.y, s.queries.count * width, width, 1});
    }
    oj_strip_pulls pulls(s);
    for (int64_t first = s.keys.first; first < s.keys.end(); first += s.keys_at_once) {
        const oj_run keys = s.keys.part(first, s.keys_at_once);
        pulls.add(keys, oj_rows_as_factors(s, V, {s.head_count}, keys, true).all().view());
    }
    pulls.apply();
}

void oj_put_rows(const oj_strip &s, int result, int input, oj_some_heads heads, oj_run rows, int64_t height,
                 int64_t width, const oj_planes &planes) {
    const int64_t each = rows.count * width;
    oj_gpu_tile tile = {};
    for (int64_t m = 0; m < heads.count; m++) {
        const int64_t first = (s.listed[heads[m]].matrix[input] * height + rows.first) * width;
        if (m == 0 || first != tile.first + tile.count) {
            oj_put_tile(s.call->ref, result, tile);
            tile = {first, 0, oj_planes_from(&planes, m * each)};
        }
        tile.count += each;
    }
    oj_put_tile(s.call->ref, result, tile);
}
