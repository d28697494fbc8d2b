/* Fused attention on tensor cores, backward. One kernel finds the weights and the gradients of the scores
 * again, and runs twice: over blocks of queries for the gradient of q, and over blocks of keys for those of k
 * and v. That is seven products where atomics would need five, and the same bits in every run. */
#include "cuda/tensor/attention.cuh"

namespace {

enum { Q = OJ_ATTENTION_Q, K = OJ_ATTENTION_K, V = OJ_ATTENTION_V };
constexpr int THREADS = OJ_WARPGROUP, ROWS = OJ_GROUP_ROWS, COUNT = ROWS / 2, ROW_LANES = 8;
constexpr int STATISTICS_BYTES = 2 * ROWS * sizeof(float);

/* The products of the `scored` are the scores, and those of the `mixed` the gradients of the weights. */
struct side {
    oj_dense scored, mixed; /* q and the gradient of y, or k and v */
};

struct backward_job {
    side own, other;
    oj_scoring scoring;
    oj_target scored_gradient, mixed_gradient; /* of the own side; without lines where it is not wanted */
    const float *lse, *means;
    int64_t padded_queries;
    oj_divider blocks;
};

/* A query's mean of the gradients of its weights is the product of its rows of y and of y's gradient. */
template <class T>
__global__ void __launch_bounds__(256)
    find_means(const __grid_constant__ oj_dense y, const __grid_constant__ oj_dense upstream, float *means,
               oj_divider padded_queries, int64_t rows) {
    OJ_GRID_LOOP(thread, rows * ROW_LANES) {
        int64_t batch = thread / ROW_LANES;
        int i = (int)padded_queries.peel(batch);
        const T *a = (const T *)y.row(y.matrix((int)batch), i).start,
                *b = (const T *)upstream.row(upstream.matrix((int)batch), i).start;
        float sum = 0;
        for (int j = thread % ROW_LANES; j < y.chunks && i < y.rows; j += ROW_LANES) {
            auto left = oj_load_pack<oj_lanes<T>>(a + j * oj_lanes<T>),
                 right = oj_load_pack<oj_lanes<T>>(b + j * oj_lanes<T>);
#pragma unroll
            for (int e = 0; e < oj_lanes<T>; e++) sum += left.at[e] * right.at[e];
        }
        sum = oj_warp_reduce(sum, oj_plus(), ROW_LANES);
        if (thread % ROW_LANES == 0) means[thread / ROW_LANES] = sum;
    }
}

/* Each query's lse and mean. A thread has them in registers for its own rows, or else they come with a tile.
 */
template <bool OF_KEYS> struct statistics {
    float own[2][2];
    const float *passing = nullptr;

    OJ_DEVICE statistics(const backward_job &job, int batch, int first_row) {
        int64_t at = batch * job.padded_queries + first_row + oj_own_row();
#pragma unroll
        for (int r = 0; r < 2 && !OF_KEYS; r++)
            own[0][r] = job.lse[at + 8 * r], own[1][r] = job.means[at + 8 * r];
    }

    static OJ_DEVICE void load(const backward_job &job, int batch, int first_query, uint32_t to) {
        constexpr int CHUNKS = ROWS / oj_lanes<float>;
        if (!OF_KEYS || threadIdx.x >= 2 * CHUNKS) return;
        const float *from =
            (threadIdx.x < CHUNKS ? job.lse : job.means) + batch * job.padded_queries + first_query;
        oj_copy_async<OJ_CHUNK>(to + threadIdx.x * OJ_CHUNK, from + threadIdx.x % CHUNKS * oj_lanes<float>,
                                true);
    }

    OJ_DEVICE float at(int which, int n) const {
        if (!OF_KEYS) return own[which][oj_row_of(n) / 8];
        return oj_load_pack<2>(passing + which * ROWS + oj_own_column() + oj_column_of(n & ~1)).at[n % 2];
    }

    OJ_DEVICE float lse(int n) const {
        return at(0, n);
    }
    OJ_DEVICE float mean(int n) const {
        return at(1, n);
    }
};

template <int DEPTH> constexpr int TILE_BYTES = ROWS *DEPTH * 2;

/* Shared memory holds the own two tiles, two stages of the other two, and two of the statistics. */
template <int DEPTH> constexpr size_t SHARED_BYTES = 6 * TILE_BYTES<DEPTH> + 2 * STATISTICS_BYTES;

template <class T, int DEPTH, bool OF_KEYS>
__global__ void __launch_bounds__(THREADS, DEPTH == 64 ? 3 : 2)
    differentiate(const __grid_constant__ backward_job job) {
    using Loader = oj_row_loader<ROWS, DEPTH, THREADS>;
    constexpr int TILE = TILE_BYTES<DEPTH>;
    const oj_scoring &scoring = job.scoring;
    /* The first keys and the last queries go first, since under a causal mask they take longest. */
    int batch = blockIdx.x, block = job.blocks.peel(batch);
    int first_row = (OF_KEYS ? block : (int)job.blocks.divisor - 1 - block) * ROWS;
    int other = scoring.first_other(first_row) / ROWS * ROWS, end = scoring.end_other(first_row + ROWS - 1);
    uint32_t own = oj_shared_address(oj_tile_memory());
    Loader scored(job.other.scored, batch), mixed(job.other.mixed, batch);
    statistics<OF_KEYS> queries(job, batch, first_row);
    auto fetch = [&](int first, int stage) {
        scored.load_from(first, own + (2 + 2 * stage) * TILE);
        mixed.load_from(first, own + (3 + 2 * stage) * TILE);
        queries.load(job, batch, first, own + 6 * TILE + stage * STATISTICS_BYTES);
        oj_commit_copies();
    };
    if (other < end) {
        Loader(job.own.scored, batch).load_from(first_row, own);
        Loader(job.own.mixed, batch).load_from(first_row, own + TILE);
        fetch(other, 0);
    }

    float scored_sums[DEPTH / 2] = {}, mixed_sums[DEPTH / 2] = {};
#pragma unroll 1
    for (int stage = 0; other < end; other += ROWS, stage ^= 1) {
        float scores[COUNT], grads[COUNT];
        uint32_t weights[COUNT / 2], score_grads[COUNT / 2], tiles = own + (2 + 2 * stage) * TILE;
        oj_await_copies<0>();
        __syncthreads();
        oj_begin_products();
        oj_score_async<T, ROWS, DEPTH>(scores, own, tiles);
        oj_score_async<T, ROWS, DEPTH>(grads, own + TILE, tiles + TILE);
        oj_commit_products();
        if (other + ROWS < end) fetch(other + ROWS, stage ^ 1);
        oj_await_products<0>();
        oj_pin(scores);
        oj_pin(grads);

        queries.passing =
            reinterpret_cast<const float *>(oj_tile_memory() + 6 * TILE + stage * STATISTICS_BYTES);
#pragma unroll
        for (int n = 0; n < COUNT; n++) grads[n] -= queries.mean(n);
        scoring.shape(scores, [&](int n, float slope) { grads[n] *= slope; });
        scoring.hide<T, ROWS>(scores, batch, first_row, other);
#pragma unroll
        for (int n = 0; n < COUNT; n++)
            grads[n] *= scores[n] = oj_exp2((scores[n] - queries.lse(n)) * scoring.to_binary);
        oj_round_to_pairs<T>(score_grads, grads);
        if (OF_KEYS) oj_round_to_pairs<T>(weights, scores);

        oj_begin_products();
        oj_mix_async<T>(scored_sums, score_grads, tiles);
        if (OF_KEYS) oj_mix_async<T>(mixed_sums, weights, tiles + TILE);
        oj_commit_products();
        oj_await_products<0>();
        oj_pin(scored_sums);
        if (OF_KEYS) oj_pin(mixed_sums);
    }
    oj_store_tile<T, THREADS>(scored_sums, job.scored_gradient, batch, first_row, 0);
    if (OF_KEYS) oj_store_tile<T, THREADS>(mixed_sums, job.mixed_gradient, batch, first_row, 0);
}

/* Each batch writes its share of a gradient: to the workspace, if the input is broadcast. */
struct gradient_shares {
    const oj_fused_attention &call;
    oj_extent extent;
    oj_matrices total = {}, shares = {};
    bool needs_sum = false;

    gradient_shares(const oj_fused_attention &of, int input)
        : call(of), extent(of.extent_of(0, oj_size_from_end(&of.at.shapes[input], 1))) {
        if (!oj_fills_gradient(call.args, input)) return;
        extent.rows = oj_size_from_end(&call.at.shapes[input], 2);
        total = call.gradient(input);
        needs_sum = oj_count(&call.at.own_batches[input]) != call.batches;
        shares = needs_sum ? oj_steps_take_matrices(call.steps, OJ_F32, &extent) : total;
    }

    oj_target target(double factor) const {
        oj_target to = oj_target_of(shares, extent);
        to.alpha = (float)factor;
        return to;
    }

    oj_status sum() const { return needs_sum ? oj_steps_sum(call.steps, &extent, &total, &shares) : OJ_OK; }
};

template <class T, int DEPTH, bool OF_KEYS>
oj_status launch(const oj_fused_attention &call, backward_job job) {
    static_assert(SHARED_BYTES<DEPTH> >= oj_staging_bytes(ROWS, DEPTH));
    job.blocks = oj_divider(oj_ceil_div(job.scoring.own_count, ROWS));
    oj_grid grid = {(unsigned)(job.blocks.divisor * call.batches), THREADS,
                    SHARED_BYTES<DEPTH> + OJ_TILE_ALIGNMENT};
    return oj_steps_launch(call.steps, differentiate<T, DEPTH, OF_KEYS>, grid, job);
}

template <class T, int DEPTH> oj_status backward(const oj_fused_attention &call) {
    const oj_attention &at = call.at;
    oj_dense y, upstream;
    OJ_TRY(call.operand_of(call.y(), at.queries, at.value_depth, &y));
    OJ_TRY(call.operand_of(call.upstream(), at.queries, at.value_depth, &upstream));
    float *means = (float *)oj_steps_take(call.steps, call.statistics_bytes());
    const float *lse = (const float *)call.args->saved;
    int64_t rows = call.batches * call.padded_queries;
    OJ_TRY(oj_steps_launch(call.steps, find_means<T>, oj_grid_for(rows * ROW_LANES), y, upstream, means,
                           oj_divider(call.padded_queries), rows));

    side queries = {call.q, upstream}, keys = {call.k, call.v};
    oj_scoring scoring(call);
    gradient_shares of_q(call, Q), of_k(call, K), of_v(call, V);
    if (call.args->wanted & (OJ_BIT(K) | OJ_BIT(V)))
        OJ_TRY((launch<T, DEPTH, true>(call, {keys, queries, scoring.of_keys(), of_k.target(at.scale),
                                              of_v.target(1), lse, means, call.padded_queries})));
    if (call.args->wanted & OJ_BIT(Q))
        OJ_TRY((launch<T, DEPTH, false>(
            call, {queries, keys, scoring, of_q.target(at.scale), {}, lse, means, call.padded_queries})));
    OJ_TRY(of_q.sum());
    OJ_TRY(of_k.sum());
    return of_v.sum();
}

} // namespace

oj_status oj_fused_attention_backward(const oj_fused_attention &call) {
    if (call.args->p->dtype == OJ_F16)
        return (call.is_shallow() ? backward<oj_f16, 64> : backward<oj_f16, 128>)(call);
    return (call.is_shallow() ? backward<oj_bf16, 64> : backward<oj_bf16, 128>)(call);
}
