/* Fused attention on tensor cores, forward. The softmax is online: the weights of a tile of keys are taken
 * against the largest score so far, and what has been summed is scaled down when that grows. */
#include "cuda/tensor/attention.cuh"
#include "cuda/tensor/entry.cuh"

namespace {

/* A block is one warpgroup. Several share a multiprocessor, so that one's softmax hides behind another's
 * products. */
template <int DEPTH> struct tiling {
    static constexpr int THREADS = OJ_WARPGROUP, QUERIES = OJ_GROUP_ROWS, KEYS = 64,
                         BLOCKS = DEPTH == 64 ? 4 : 2;
    static constexpr size_t BYTES = (QUERIES + 4 * KEYS) * DEPTH * 2; /* q, and two stages of k and v */
    static_assert(BYTES >= oj_staging_bytes(QUERIES, DEPTH));
};

struct forward_job {
    oj_dense q, k, v;
    oj_scoring scoring;
    oj_target y;
    oj_walked_matrices lse;
    float *saved;
    int64_t padded_queries;
    oj_divider blocks;
};

/* The state of a thread's two rows. Four lanes share a row: each has its top, and a part of its total. */
struct online_softmax {
    float tops[2] = {-INFINITY, -INFINITY}, totals[2] = {};

    /* Turns scores into weights. A NaN is no top, and reaches the total through its weight. */
    template <int COUNT, int SUMS>
    OJ_DEVICE void take(float (&scores)[COUNT], float (&sums)[SUMS], float to_binary) {
#pragma unroll
        for (int r = 0; r < 2; r++) {
            float top = tops[r], total = 0;
#pragma unroll
            for (int n = 2 * r; n < COUNT; n += 4) top = fmaxf(top, fmaxf(scores[n], scores[n + 1]));
            top = oj_warp_reduce(
                top, [](float a, float b) { return fmaxf(a, b); }, 4);
            float shift = top == -INFINITY ? 0 : top, shrink = oj_exp2((tops[r] - shift) * to_binary);
#pragma unroll
            for (int n = 0; n < COUNT; n++)
                if (oj_row_of(n) == 8 * r) total += scores[n] = oj_exp2((scores[n] - shift) * to_binary);
#pragma unroll
            for (int n = 0; n < SUMS; n++)
                if (oj_row_of(n) == 8 * r) sums[n] *= shrink;
            tops[r] = top;
            totals[r] = totals[r] * shrink + total;
        }
    }

    template <int SUMS>
    OJ_DEVICE void finish(float (&sums)[SUMS], const forward_job &job, int batch, int first_query) {
        const oj_scoring &s = job.scoring;
#pragma unroll
        for (int r = 0; r < 2; r++) {
            float total = oj_warp_reduce(totals[r], oj_plus(), 4), reciprocal = total == 0 ? 0 : 1 / total;
#pragma unroll
            for (int n = 0; n < SUMS; n++)
                if (oj_row_of(n) == 8 * r) sums[n] *= reciprocal;
            int query = first_query + oj_own_row() + 8 * r;
            if (oj_own_column() != 0) continue;
            bool exists = query < s.own_count;
            job.saved[batch * job.padded_queries + query] =
                exists && total != 0 ? tops[r] + log2f(total) / s.to_binary : INFINITY;
            if (job.lse.data && exists)
                static_cast<float *>(job.lse.data)[job.lse.row_start(batch, query)] =
                    tops[r] * (s.is_plain ? s.scale : 1) + logf(total);
        }
    }
};

template <class T, int DEPTH>
__global__ void __launch_bounds__(tiling<DEPTH>::THREADS, tiling<DEPTH>::BLOCKS)
    attend(const __grid_constant__ forward_job job) {
    constexpr int THREADS = tiling<DEPTH>::THREADS, QUERIES = tiling<DEPTH>::QUERIES,
                  KEYS = tiling<DEPTH>::KEYS;
    using Queries = oj_row_loader<QUERIES, DEPTH, THREADS>;
    using Keys = oj_row_loader<KEYS, DEPTH, THREADS>;
    const oj_scoring &scoring = job.scoring;
    /* The last queries go first, since under a causal mask they take longest. */
    int batch = blockIdx.x, first_query = ((int)job.blocks.divisor - 1 - job.blocks.peel(batch)) * QUERIES;
    int key = scoring.first_other(first_query) / KEYS * KEYS,
        end = scoring.end_other(first_query + QUERIES - 1);
    uint32_t q = oj_shared_address(oj_tile_memory()), stage = q + Queries::BYTES,
             next = stage + 2 * Keys::BYTES;
    Keys k(job.k, batch), v(job.v, batch);
    auto fetch = [&](int first, uint32_t to) {
        k.load_from(first, to);
        v.load_from(first, to + Keys::BYTES);
        oj_commit_copies();
    };
    if (key < end) {
        Queries(job.q, batch).load_from(first_query, q);
        fetch(key, stage);
    }

    float sums[DEPTH / 2] = {};
    online_softmax softmax;
#pragma unroll 1
    for (; key < end; key += KEYS, oj_swap(stage, next)) {
        float scores[KEYS / 2];
        uint32_t weights[KEYS / 4];
        oj_await_copies<0>();
        __syncthreads();
        oj_begin_products();
        oj_score_async<T, QUERIES, DEPTH>(scores, q, stage);
        oj_commit_products();
        if (key + KEYS < end) fetch(key + KEYS, next);
        oj_await_products<0>();
        oj_pin(scores);

        scoring.shape(scores, [](int, float) {});
        scoring.hide<T, QUERIES>(scores, batch, first_query, key);
        softmax.take(scores, sums, scoring.to_binary);
        oj_round_to_pairs<T>(weights, scores);
        oj_pin(sums);
        oj_begin_products();
        oj_mix_async<T>(sums, weights, stage + Keys::BYTES);
        oj_commit_products();
        oj_await_products<0>();
        oj_pin(sums);
    }
    softmax.finish(sums, job, batch, first_query);
    oj_store_tile<T, THREADS>(sums, job.y, batch, first_query, 0);
}

template <class T, int DEPTH> oj_status forward(const oj_fused_attention &call) {
    int64_t blocks = oj_ceil_div(call.at.queries, tiling<DEPTH>::QUERIES);
    forward_job job = {call.q,
                       call.k,
                       call.v,
                       oj_scoring(call),
                       oj_target_of(call.y(), call.extent_of(call.at.queries, call.at.value_depth)),
                       call.lse(),
                       (float *)call.args->saved,
                       call.padded_queries,
                       oj_divider(blocks)};
    oj_grid grid = {(unsigned)(blocks * call.batches), tiling<DEPTH>::THREADS,
                    tiling<DEPTH>::BYTES + OJ_TILE_ALIGNMENT};
    return oj_steps_launch(call.steps, attend<T, DEPTH>, grid, job);
}

/* The answer is the same in both phases, which must agree on what is saved. The gradient of a mask is that
 * of the scores, and so has to be stored. */
bool suits(const oj_fused_attention &call) {
    const oj_attention &at = call.at;
    int64_t longest = oj_max(at.queries, at.keys);
    return oj_is_half(call.args->p->dtype) && oj_count(&at.scores) > 0 &&
           oj_min(at.depth, at.value_depth) > 0 && oj_max(at.depth, at.value_depth) <= 128 &&
           !(call.args->wanted & OJ_BIT(OJ_ATTENTION_MASK)) && longest <= OJ_MOST_TENSOR_SIZE &&
           call.batches * oj_ceil_div(longest, OJ_GROUP_ROWS) <= INT32_MAX &&
           oj_fills_tiles(call.batches, at.queries, at.keys);
}

oj_status attention_steps(oj_steps *steps) {
    oj_fused_attention call(steps);
    const oj_attention &at = call.at;
    if (!suits(call)) return OJ_DECLINED;
    if (steps->plan) steps->plan->arithmetic |= OJ_ROUNDS_STAGES;
    OJ_TRY(call.operand_of(call.input(OJ_ATTENTION_Q), at.queries, at.depth, &call.q));
    OJ_TRY(call.operand_of(call.input(OJ_ATTENTION_K), at.keys, at.depth, &call.k));
    OJ_TRY(call.operand_of(call.input(OJ_ATTENTION_V), at.keys, at.value_depth, &call.v));
    if (call.args->call->phase == OJ_BACKWARD) return oj_fused_attention_backward(call);
    if (steps->plan) steps->plan->saved_bytes = call.statistics_bytes();
    if (call.args->p->dtype == OJ_F16)
        return (call.is_shallow() ? forward<oj_f16, 64> : forward<oj_f16, 128>)(call);
    return (call.is_shallow() ? forward<oj_bf16, 64> : forward<oj_bf16, 128>)(call);
}

} // namespace

extern "C" const oj_kernel oj_tensor_attention[] = {oj_tensor_steps<attention_steps>::kernel("attention"),
                                                    {}};
