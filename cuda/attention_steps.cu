/* Attention as two products with a softmax between them. The scores stay in the compute type. The
 * weights have the type of the other factors, and are saved for backward. */
#include "cuda/attention.cuh"

namespace {

enum { Q = OJ_ATTENTION_Q, K = OJ_ATTENTION_K, V = OJ_ATTENTION_V, MASK = OJ_ATTENTION_MASK };
constexpr int THREADS = 128;

/* A warp, or a part of one, takes a row. It reads it more than once, but from the cache. */
struct score_rows {
    int64_t count, keys;
    oj_divider queries;
    oj_band band;
    oj_dtype weight_dtype;
    int shift = 0;   /* a row has 2^shift lanes */
    int64_t threads; /* in whole warps, so that all lanes meet in the reductions */

    score_rows(const oj_attention &at, oj_dtype dtype)
        : count(oj_count(&at.batches) * at.queries), keys(at.keys), queries(at.queries), band(at.band),
          weight_dtype(dtype) {
        while ((1 << shift) < OJ_WARP && (4 << shift) < keys) shift++;
        threads = oj_ceil_div(count << shift, OJ_WARP) * OJ_WARP;
    }
};

template <class C> OJ_DEVICE C masked(const oj_walked_matrices &mask, C score, int64_t at) {
    if (!mask.data) return score;
    if (mask.dtype == OJ_BOOL) return static_cast<const uint8_t *>(mask.data)[at] ? score : -INFINITY;
    return score + oj_load_any<C>(mask.data, mask.dtype, at);
}

template <class C> __global__ void cap_scores(C *scores, C cap, int64_t count) {
    OJ_GRID_LOOP(i, count) scores[i] = cap * tanh(scores[i] / cap);
}

template <class C>
__global__ void cap_scores_backward(const C *scores, C cap, void *grads, oj_dtype dtype, int64_t count) {
    OJ_GRID_LOOP(i, count) {
        C t = tanh(scores[i] / cap);
        oj_store_any(grads, dtype, i, oj_load_any<C>(grads, dtype, i) * (1 - t * t));
    }
}

/* `weights` may be `scores`. */
template <class C>
__global__ void __launch_bounds__(THREADS) softmax_rows(const C *scores, void *weights, score_rows rows,
                                                        oj_walked_matrices mask, oj_walked_matrices lse) {
    int lanes = 1 << rows.shift;
    OJ_GRID_LOOP(thread, rows.threads) {
        int64_t lane = thread & (lanes - 1), batch = thread >> rows.shift, first = batch * rows.keys;
        bool exists = batch < rows.count;
        int64_t keys = exists ? rows.keys : 0, i = rows.queries.peel(batch);
        int64_t from = max(i + rows.band.lowest, (int64_t)0), to = min(i + rows.band.highest + 1, keys);
        int64_t start = mask.row_start(batch, i);
        auto score = [&](int64_t j) { return masked(mask, scores[first + j], start + j * mask.column); };
        C top = -INFINITY, sum = 0;
#pragma unroll 8
        for (int64_t j = from + lane; j < to; j += lanes) top = oj_larger()(top, score(j));
        top = oj_warp_reduce(top, oj_larger(), lanes);
        if (top == -INFINITY) to = 0;
#pragma unroll 4
        for (int64_t j = from + lane; j < to; j += lanes) sum += exp(score(j) - top);
        sum = oj_warp_reduce(sum, oj_plus(), lanes);
        __syncwarp(); /* a weight may overwrite a score that another lane has read */
        if (lse.data && exists && lane == 0)
            static_cast<C *>(lse.data)[lse.row_start(batch, i)] = top + log(sum);
        C reciprocal = 1 / sum;
#pragma unroll 4
        for (int64_t j = lane; j < keys; j += lanes)
            oj_store_any<C>(weights, rows.weight_dtype, first + j,
                            j >= from && j < to ? exp(score(j) - top) * reciprocal : 0);
    }
}

/* `score_grads` may be `weight_grads`. */
template <class C>
__global__ void __launch_bounds__(THREADS)
    softmax_rows_backward(const void *weights, const C *weight_grads, void *score_grads, score_rows rows) {
    int lanes = 1 << rows.shift;
    OJ_GRID_LOOP(thread, rows.threads) {
        int64_t row = thread >> rows.shift, first = row * rows.keys + (thread & (lanes - 1));
        int64_t end = row < rows.count ? (row + 1) * rows.keys : 0;
        C mean = 0;
#pragma unroll 8
        for (int64_t j = first; j < end; j += lanes)
            mean += oj_load_any<C>(weights, rows.weight_dtype, j) * weight_grads[j];
        mean = oj_warp_reduce(mean, oj_plus(), lanes);
#pragma unroll 4
        for (int64_t j = first; j < end; j += lanes)
            oj_store_any(score_grads, rows.weight_dtype, j,
                         oj_load_any<C>(weights, rows.weight_dtype, j) * (weight_grads[j] - mean));
    }
}

template <class C> struct attention : oj_attention_call {
    oj_steps *steps;
    oj_gemm scoring, mixing;
    score_rows rows;
    int64_t score_count;

    explicit attention(oj_steps *of)
        : oj_attention_call(of), steps(of), scoring{extent, at.depth, input(Q), oj_transposed(input(K))},
          mixing{extent_of(at.queries, at.value_depth), at.keys,
                 oj_matrices_packed(args->saved, input(V).dtype, &extent), input(V)},
          rows(at, mixing.a.dtype), score_count(oj_count(&at.scores)) {
        scoring.alpha = at.scale;
        mixing.alpha = 1;
    }

    oj_grid grid() const { return oj_grid_for(rows.threads, THREADS); }

    /* A buffer with the shape of the scores in the compute type: `narrow` itself if it is one. */
    oj_matrices widened(const oj_matrices &narrow) {
        return oj_is_half(narrow.dtype) ? oj_steps_take_matrices(steps, OJ_F32, &extent) : narrow;
    }

    oj_status find_weights() {
        scoring.c = widened(mixing.a);
        C *scores = (C *)scoring.c.data;
        if (score_count > 0) OJ_TRY(oj_steps_multiply(steps, &scoring));
        if (at.softcap > 0)
            OJ_TRY(oj_steps_launch(steps, cap_scores<C>, oj_grid_for(score_count), scores, (C)at.softcap,
                                   score_count));
        return oj_steps_launch(steps, softmax_rows<C>, grid(), scores, mixing.a.data, rows, mask(), lse());
    }

    oj_status forward() {
        bool has_y = oj_count(&args->p->out[OJ_ATTENTION_Y]) > 0;
        if (!has_y && oj_count(&args->p->out[OJ_ATTENTION_LSE]) == 0) return OJ_OK;
        if (steps->plan) steps->plan->saved_bytes = score_count * oj_dtypes[rows.weight_dtype].bytes;
        OJ_TRY(find_weights());
        mixing.c = y();
        return has_y ? oj_steps_multiply(steps, &mixing) : OJ_OK;
    }

    oj_status find_gradient(const oj_gemm &product, int side, const oj_matrices &upstream,
                            const oj_matrices &to) {
        oj_gemm gemm = oj_gemm_gradient(&product, side, upstream, to);
        return oj_steps_multiply(steps, &gemm);
    }

    oj_status find_score_grads(const oj_matrices &upstream, const oj_matrices &score_grads) {
        if (score_count == 0) return OJ_OK;
        /* An empty y has no weights saved, and depends on no score. */
        if (at.value_depth == 0) {
            size_t bytes = score_count * oj_dtypes[rows.weight_dtype].bytes;
            return steps->plan ? OJ_OK : oj_cuda_zero(args, score_grads.data, bytes);
        }
        oj_matrices weight_grads = widened(score_grads);
        OJ_TRY(find_gradient(mixing, 0, upstream, weight_grads));
        return oj_steps_launch(steps, softmax_rows_backward<C>, grid(), mixing.a.data,
                               (const C *)weight_grads.data, score_grads.data, rows);
    }

    /* The cap's slope needs the scores, which are not saved. */
    oj_status pass_through_cap(const oj_matrices &score_grads) {
        scoring.c = oj_steps_take_matrices(steps, oj_compute_dtype(rows.weight_dtype), &extent);
        OJ_TRY(oj_steps_multiply(steps, &scoring));
        return oj_steps_launch(steps, cap_scores_backward<C>, oj_grid_for(score_count),
                               (const C *)scoring.c.data, (C)at.softcap, score_grads.data, score_grads.dtype,
                               score_count);
    }

    oj_status backward() {
        if (oj_fills_gradient(args, V)) OJ_TRY(find_gradient(mixing, 1, upstream(), gradient(V)));
        if (args->wanted == OJ_BIT(V)) return OJ_OK;
        oj_matrices score_grads = oj_steps_take_matrices(steps, rows.weight_dtype, &extent);
        size_t used = steps->used;
        OJ_TRY(find_score_grads(upstream(), score_grads));
        steps->used = used;
        if (oj_fills_gradient(args, MASK)) {
            oj_matrices mask_grads = gradient(MASK);
            OJ_TRY(oj_steps_sum(steps, &extent, &mask_grads, &score_grads));
        }
        if (at.softcap > 0 && score_count > 0) OJ_TRY(pass_through_cap(score_grads));
        if (oj_fills_gradient(args, Q)) OJ_TRY(find_gradient(scoring, 0, score_grads, gradient(Q)));
        if (!oj_fills_gradient(args, K)) return OJ_OK;
        return find_gradient(scoring, 1, score_grads, oj_transposed(gradient(K)));
    }

    oj_status run() { return args->call->phase == OJ_FORWARD ? forward() : backward(); }
};

} // namespace

oj_status oj_attention_steps(oj_steps *steps) {
    return steps->args->p->dtype == OJ_F64 ? attention<double>(steps).run() : attention<float>(steps).run();
}
