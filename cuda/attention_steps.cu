/* Attention as two products with a softmax between them. The scores stay in the compute type. The
 * weights have the type of the other factors, and are saved for backward. */
#include "cuda/steps.cuh"

extern "C" {
#include "ops/attention.h"
}

namespace {

enum { Q = OJ_ATTENTION_Q, K = OJ_ATTENTION_K, V = OJ_ATTENTION_V, MASK = OJ_ATTENTION_MASK };
constexpr int THREADS = 128;

/* A warp, or a part of one, takes a row. It reads it more than once, but from the cache. */
struct score_rows {
    int64_t count, keys;
    oj_divider queries;
    bool causal;
    oj_dtype weight_dtype;
    int shift = 0;   /* a row has 2^shift lanes */
    int64_t threads; /* in whole warps, so that all lanes meet in the reductions */

    score_rows(const oj_attention &at, oj_dtype dtype)
        : count(oj_count(&at.batches) * at.queries), keys(at.keys), queries(at.queries), causal(at.causal),
          weight_dtype(dtype) {
        while ((1 << shift) < OJ_WARP && (4 << shift) < keys) shift++;
        threads = oj_ceil_div(count << shift, OJ_WARP) * OJ_WARP;
    }
};

struct mask_view {
    const void *data; /* may be null */
    oj_dtype dtype;
    oj_batch_walk batches;
    int64_t row, column;

    template <class C> OJ_DEVICE C applied(C score, int64_t start, int64_t j) const {
        if (!data) return score;
        if (dtype == OJ_BOOL)
            return static_cast<const uint8_t *>(data)[start + j * column] ? score : -INFINITY;
        return score + oj_load_any<C>(data, dtype, start + j * column);
    }
};

/* `weights` may be `scores`. */
template <class C>
__global__ void __launch_bounds__(THREADS)
    softmax_rows(const C *scores, void *weights, score_rows rows, mask_view mask) {
    int lanes = 1 << rows.shift;
    OJ_GRID_LOOP(thread, rows.threads) {
        int64_t lane = thread & (lanes - 1), batch = thread >> rows.shift, first = batch * rows.keys;
        int64_t keys = batch < rows.count ? rows.keys : 0;
        int64_t i = rows.queries.peel(batch), seen = rows.causal ? min(i + 1, keys) : keys;
        int64_t start = mask.batches.offset(batch) + i * mask.row;
        auto score = [&](int64_t j) { return mask.applied(scores[first + j], start, j); };
        C top = -INFINITY, sum = 0;
#pragma unroll 8
        for (int64_t j = lane; j < seen; j += lanes) top = oj_larger()(top, score(j));
        top = oj_warp_reduce(top, oj_larger(), lanes);
        if (top == -INFINITY) seen = 0;
#pragma unroll 4
        for (int64_t j = lane; j < seen; j += lanes) sum += exp(score(j) - top);
        C reciprocal = 1 / oj_warp_reduce(sum, oj_plus(), lanes);
#pragma unroll 4
        for (int64_t j = lane; j < keys; j += lanes)
            oj_store_any<C>(weights, rows.weight_dtype, first + j,
                            j < seen ? exp(score(j) - top) * reciprocal : 0);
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

template <class C> struct attention {
    oj_steps *steps;
    const oj_args *args;
    oj_attention at;
    oj_extent extent; /* of the scores */
    oj_gemm scoring, mixing;
    score_rows rows;
    bool has_scores;

    explicit attention(oj_steps *of)
        : steps(of), args(of->args), at(oj_attention_of(args->p)),
          extent(oj_extent_of(&at.scores)), scoring{extent, at.depth, input(Q), oj_transposed(input(K))},
          mixing{oj_extent_of(&args->p->out[0]), at.keys,
                 oj_matrices_packed(args->saved, input(V).dtype, &extent), input(V)},
          rows(at, mixing.a.dtype), has_scores(oj_count(&at.scores) > 0) {
        scoring.alpha = at.scale;
        mixing.alpha = 1;
    }

    oj_matrices input(int i) const {
        return oj_matrices_of(args->call->inputs[i], args->in[i], steps->staging);
    }

    oj_matrices gradient(int i) const {
        return oj_matrices_of(args->call->grad_inputs[i], args->grad[i], steps->staging);
    }

    oj_grid grid() const { return oj_grid_for(rows.threads, THREADS); }

    /* A buffer with the shape of the scores in the compute type: `narrow` itself if it is one. */
    oj_matrices widened(const oj_matrices &narrow) {
        return oj_is_half(narrow.dtype) ? oj_steps_take_matrices(steps, OJ_F32, &extent) : narrow;
    }

    oj_status find_weights() {
        if (!has_scores) return OJ_OK;
        scoring.c = widened(mixing.a);
        OJ_TRY(oj_steps_multiply(steps, &scoring));
        mask_view mask = {};
        if (args->p->in[MASK].present) {
            oj_matrices m = input(MASK);
            mask = {m.data, m.dtype, oj_batch_walk_of(m, extent), m.row, m.column};
        }
        return oj_steps_launch(steps, softmax_rows<C>, grid(), (const C *)scoring.c.data, mixing.a.data, rows,
                               mask);
    }

    oj_status forward() {
        if (oj_count(&args->p->out[0]) == 0) return OJ_OK;
        if (steps->plan) steps->plan->saved_bytes = oj_count(&at.scores) * oj_dtypes[rows.weight_dtype].bytes;
        OJ_TRY(find_weights());
        mixing.c = oj_matrices_of(args->call->outputs[0], args->out[0], steps->staging);
        return oj_steps_multiply(steps, &mixing);
    }

    oj_status find_gradient(const oj_gemm &product, int side, const oj_matrices &upstream,
                            const oj_matrices &to) {
        oj_gemm gemm = oj_gemm_gradient(&product, side, upstream, to);
        return oj_steps_multiply(steps, &gemm);
    }

    oj_status find_score_grads(const oj_matrices &upstream, const oj_matrices &score_grads) {
        if (!has_scores) return OJ_OK;
        /* An empty y has no weights saved, and depends on no score. */
        if (at.value_depth == 0) {
            size_t bytes = oj_count(&at.scores) * oj_dtypes[rows.weight_dtype].bytes;
            return steps->plan ? OJ_OK : oj_cuda_zero(args, score_grads.data, bytes);
        }
        oj_matrices weight_grads = widened(score_grads);
        OJ_TRY(find_gradient(mixing, 0, upstream, weight_grads));
        return oj_steps_launch(steps, softmax_rows_backward<C>, grid(), mixing.a.data,
                               (const C *)weight_grads.data, score_grads.data, rows);
    }

    oj_status backward() {
        oj_matrices upstream = oj_matrices_of(args->call->grad_outputs[0], args->grad_y, steps->staging);
        if (oj_fills_gradient(args, V)) OJ_TRY(find_gradient(mixing, 1, upstream, gradient(V)));
        if (args->wanted == OJ_BIT(V)) return OJ_OK;
        oj_matrices score_grads = oj_steps_take_matrices(steps, rows.weight_dtype, &extent);
        OJ_TRY(find_score_grads(upstream, score_grads));
        if (oj_fills_gradient(args, Q)) OJ_TRY(find_gradient(scoring, 0, score_grads, gradient(Q)));
        if (oj_fills_gradient(args, K))
            OJ_TRY(find_gradient(scoring, 1, score_grads, oj_transposed(gradient(K))));
        if (!oj_fills_gradient(args, MASK)) return OJ_OK;
        oj_matrices mask_grads = gradient(MASK);
        return oj_steps_sum(steps, &extent, &mask_grads, &score_grads);
    }

    oj_status run() { return args->call->phase == OJ_FORWARD ? forward() : backward(); }
};

} // namespace

oj_status oj_attention_steps(oj_steps *steps) {
    return steps->args->p->dtype == OJ_F64 ? attention<double>(steps).run() : attention<float>(steps).run();
}
