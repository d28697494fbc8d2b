/* The kernels that run an oj_sweep. A thread takes packs of four positions along the innermost axis, or of
 * eight in a type of one or two bytes.
 *
 * - Nothing reduced: a pack for each thread.
 * - The innermost axis reduced: a group of threads, from one to a block, for each result.
 * - The innermost axis kept: a block's threads form rows, and each column sums a pack of results.
 *
 * Where that leaves the GPU idle, the reduced positions are cut into chunks and one more kernel combines
 * the chunks' results. Nothing is atomic, so the bits are the same in every run.
 *
 * A `Terms` gives the pack of terms at some offsets, and a `Reducer` gathers them: see oj_elements and
 * oj_summation. */
#ifndef OJ_CUDA_SWEEP_CUH
#define OJ_CUDA_SWEEP_CUH

#include "cuda/common.cuh"

extern "C" {
#include "kernels/sweep.h"
}

constexpr int OJ_SWEEP_THREADS = 256;
template <class T> constexpr int oj_sweep_pack = sizeof(T) <= 2 ? 8 : 4;

template <class T, int N = oj_sweep_pack<T>> using oj_terms = oj_pack<oj_compute<T>, N>;

/* The positions in a pack of `Terms`. */
template <class Terms> constexpr int oj_pack_of = std::extent_v<decltype(Terms::pack::at)>;

/* A tensor along the innermost axis: consecutive elements, or one that is repeated. */
template <class T> struct oj_operand {
    const T *data;
    bool moves;

    oj_operand() = default;
    oj_operand(const oj_sweep &sweep, int position, const void *tensor)
        : data((const T *)tensor),
          moves((sweep.along_rows ? sweep.reduced : sweep.kept).loops[0].strides[position] != 0) {}

    /* For lanes > 0. */
    template <int N = oj_sweep_pack<T>> OJ_DEVICE oj_terms<T, N> load(int64_t at, int lanes) const {
        if (moves) return oj_load_some<N>(data + at, lanes);
        oj_terms<T, N> values;
        for (auto &value : values.at) value = oj_to_compute(data[at]);
        return values;
    }
};

/* The terms are a tensor's elements. */
template <class T> struct oj_elements {
    static constexpr int operands = 1;
    using pack = oj_terms<T>;
    oj_operand<T> x;
    T *copy = nullptr; /* gets x on the way to a sum, and must then have the space's shape */

    OJ_DEVICE pack load(const int64_t *at, int lanes) const {
        pack values = x.load(at[0], lanes);
        if (copy) oj_store_some<oj_sweep_pack<T>>(copy + at[0], lanes, values);
        return values;
    }
};

template <class T> struct oj_summation {
    using state = oj_compute<T>;
    T *result;
    state scale;

    OJ_DEVICE static state empty() { return 0; }
    /* A state meets its terms in order. `offset` is the first operand's, from the result's first term. */
    OJ_DEVICE static void add(state &sum, state term, int64_t /* offset */) { sum += term; }
    OJ_DEVICE state operator()(state a, state b) const { return a + b; }
    OJ_DEVICE void finish(int64_t i, state sum) const { result[i] = oj_narrow<T>(sum * scale); }
};

template <class Reducer> constexpr bool oj_is_summation = false;
template <class T> constexpr bool oj_is_summation<oj_summation<T>> = true;

/* An oj_nest whose innermost loop may count packs of several positions. */
struct oj_device_nest {
    int depth, pack;
    int64_t count, length; /* of steps in all, and of elements in the innermost loop */
    oj_divider sizes[OJ_MAX_RANK];
    int64_t strides[OJ_MAX_RANK][OJ_SWEEP_OPERANDS];

    oj_device_nest() = default;
    explicit oj_device_nest(const oj_nest &nest, int in_pack = 1)
        : depth(nest.depth), pack(in_pack), count(1), length(nest.loops[0].size) {
        for (int level = 0; level < depth; level++) {
            int step = level == 0 ? pack : 1;
            int64_t size = oj_ceil_div(nest.loops[level].size, step);
            count *= size;
            sizes[level] = oj_divider(size);
            for (int k = 0; k < OJ_SWEEP_OPERANDS; k++)
                strides[level][k] = nest.loops[level].strides[k] * step;
        }
    }
};

/* Step `i` of a nest: the offsets of K operands and, if the nest is packed, the pack's extent. */
template <int K> struct oj_spot {
    int64_t at[K], first;
    int lanes;

    OJ_DEVICE oj_spot(const oj_device_nest &nest, int64_t i, const int64_t *base = nullptr) {
        int64_t inner = i;
        first = 0;
        if (nest.depth > 1) {
            inner = nest.sizes[0].peel(i);
            first = i * nest.length;
        }
        first += inner * nest.pack;
        int64_t left = nest.length - inner * nest.pack;
        lanes = left < nest.pack ? (int)left : nest.pack;
        for (int k = 0; k < K; k++) at[k] = (base ? base[k] : 0) + inner * nest.strides[0][k];
#pragma unroll 1
        for (int level = 1; level < nest.depth; level++) {
            int64_t position = level + 1 < nest.depth ? nest.sizes[level].peel(i) : i;
            for (int k = 0; k < K; k++) at[k] += position * nest.strides[level][k];
        }
    }
};

/* How a reduction is spread over the GPU. 2^team_bits threads share the reduced steps of a chunk. */
struct oj_reduction_plan {
    static constexpr int STEPS_A_THREAD = 8; /* the fewest that are worth a thread */
    oj_device_nest kept, reduced;
    int team_bits;
    int64_t chunk, chunks, blocks;
    oj_divider by_chunks;
    bool regular; /* one reduced loop, over whole packs */

    static int bits_for(int64_t count, int most) {
        int bits = 0;
        while (bits < most && (INT64_C(1) << bits) < count) bits++;
        return bits;
    }

    /* A quarter of the threads that a GPU can hold keep its memory busy. */
    static int64_t enough_threads() { return (int64_t)oj_gpu.multiprocessors * 512; }

    int choose_team_bits(bool along_rows) const {
        const int warp_bits = 5, block_bits = 8;
        if (!along_rows)
            return bits_for(reduced.count / STEPS_A_THREAD, block_bits - bits_for(kept.count, warp_bits));
        if (reduced.count >= 2 * OJ_SWEEP_THREADS && kept.count * OJ_WARP < enough_threads())
            return block_bits;
        /* Short rows take four threads, if they can, to read whole sectors. */
        return bits_for(oj_max(reduced.count / 4, oj_min(reduced.count, 4)), warp_bits);
    }

    oj_reduction_plan() = default;
    /* `streams`: each thread keeps several loads in flight. */
    oj_reduction_plan(const oj_sweep &sweep, int pack, bool streams = false)
        : kept(sweep.kept, sweep.along_rows ? 1 : pack), reduced(sweep.reduced, sweep.along_rows ? pack : 1),
          team_bits(choose_team_bits(sweep.along_rows)) {
        const int64_t team = INT64_C(1) << team_bits, teams = OJ_SWEEP_THREADS / team;
        const int64_t threads = oj_max(kept.count * team, 1);
        /* Chunks cost a kernel. Where they are needed, several waves of blocks even out the load. But threads
         * that stream would spend as long on their partial results, and get one wave of three blocks. */
        int64_t most = threads >= enough_threads() ? 1 : (streams ? 3 : 16) * enough_threads() / 2 / threads;
        most = oj_min(most, reduced.count / (team * STEPS_A_THREAD));
        chunk = oj_ceil_div(oj_ceil_div(oj_max(reduced.count, 1), oj_max(most, 1)), team) * team;
        chunks = oj_ceil_div(oj_max(reduced.count, 1), chunk);
        by_chunks = oj_divider(chunks);
        regular = reduced.depth == 1 && (sweep.along_rows ? reduced : kept).length % pack == 0;
        blocks = sweep.along_rows ? oj_ceil_div(kept.count * chunks, teams)
                                  : oj_ceil_div(kept.count, teams) * chunks;
    }
};

/* Enough for every dtype. */
template <class Reducer> size_t oj_sweep_workspace(const oj_sweep &sweep) {
    int64_t chunks = oj_max(oj_reduction_plan(sweep, oj_sweep_pack<float>).chunks,
                            oj_reduction_plan(sweep, oj_sweep_pack<oj_f16>).chunks);
    return chunks > 1 ? (size_t)(chunks * sweep.kept.count) * sizeof(typename Reducer::state) : 0;
}

/* Along rows all lanes go to states[0], and else each to its own. */
template <bool along_rows, class Reducer, class C, int N>
OJ_DEVICE void oj_add_pack(typename Reducer::state *states, const oj_pack<C, N> &pack, int lanes,
                           int64_t offset) {
#pragma unroll
    for (int lane = 0; lane < N; lane++)
        if (lane < lanes)
            Reducer::add(states[along_rows ? 0 : lane], pack.at[lane], offset + (along_rows ? lane : 0));
}

/* One thread's part of a chunk. Whole packs at even distances are loaded four at a time, to keep enough
 * of them in flight. */
template <bool along_rows, class Reducer, class Terms>
OJ_DEVICE void oj_gather_chunk(typename Reducer::state *states, const Terms &terms,
                               const oj_reduction_plan &plan, const oj_spot<Terms::operands> &result,
                               int64_t chunk, int member) {
    constexpr int N = oj_pack_of<Terms>;
    const int team = 1 << plan.team_bits;
    const int64_t end = min((chunk + 1) * plan.chunk, plan.reduced.count);
    int64_t step = chunk * plan.chunk + member;
    if constexpr (Terms::operands == 1) {
        const int64_t stride = plan.reduced.strides[0][0];
        const auto *x = terms.x.data + result.at[0];
        auto *copy = oj_is_summation<Reducer> && terms.copy ? terms.copy + result.at[0] : nullptr;
        const bool regular = plan.regular && terms.x.moves && oj_aligned<N>(x, copy);
#pragma unroll 1
        for (; regular && step + 3 * team < end; step += 4 * team) {
            typename Terms::pack packs[4];
#pragma unroll
            for (int u = 0; u < 4; u++) packs[u] = oj_load_pack<N>(x + (step + u * team) * stride);
#pragma unroll
            for (int u = 0; u < 4; u++)
                if (copy) oj_store_pack<N>(copy + (step + u * team) * stride, packs[u]);
#pragma unroll
            for (int u = 0; u < 4; u++)
                oj_add_pack<along_rows, Reducer>(states, packs[u], N, (step + u * team) * stride);
        }
    }
#pragma unroll 1
    for (; step < end; step += team) {
        oj_spot<Terms::operands> spot(plan.reduced, step, result.at);
        int lanes = along_rows ? spot.lanes : result.lanes;
        oj_add_pack<along_rows, Reducer>(states, terms.load(spot.at, lanes), lanes,
                                         spot.at[0] - result.at[0]);
    }
}

template <class Reducer>
OJ_DEVICE typename Reducer::state oj_team_reduce(const Reducer &reducer, typename Reducer::state state,
                                                 int team) {
    return team > OJ_WARP ? oj_block_reduce(state, reducer, Reducer::empty())
                          : oj_warp_reduce(state, reducer, team);
}

template <class Reducer>
OJ_DEVICE void oj_deliver(const Reducer &reducer, typename Reducer::state *partial, int64_t chunks,
                          int64_t result, int64_t chunk, typename Reducer::state state) {
    if (chunks > 1)
        partial[result * chunks + chunk] = state;
    else
        reducer.finish(result, state);
}

/* The same for neighbouring results. Whole sums are stored as one. */
template <class Reducer, class State, int N>
OJ_DEVICE void oj_deliver_pack(const Reducer &reducer, State *partial, int64_t chunks, int64_t first,
                               int lanes, int64_t chunk, const State (&states)[N]) {
    if constexpr (oj_is_summation<Reducer>) {
        oj_pack<State, N> sums;
        OJ_UNROLLED (lane, N) sums.at[lane] = states[lane] * reducer.scale;
        if (chunks == 1) return oj_store_some<N>(reducer.result + first, lanes, sums);
    }
    OJ_UNROLLED (lane, N)
        if (lane < lanes) oj_deliver(reducer, partial, chunks, first + lane, chunk, states[lane]);
}

template <class Terms, class Reducer>
__global__ void oj_reduce_rows(Terms terms, Reducer reducer, oj_reduction_plan plan,
                               typename Reducer::state *partial) {
    const int team = 1 << plan.team_bits, member = threadIdx.x & (team - 1);
    for (int64_t block = blockIdx.x; block < plan.blocks; block += gridDim.x) {
        int64_t result = (block * OJ_SWEEP_THREADS + threadIdx.x) >> plan.team_bits;
        int64_t chunk = plan.by_chunks.peel(result);
        bool exists = result < plan.kept.count;
        typename Reducer::state state = Reducer::empty();
        if (exists) oj_gather_chunk<true, Reducer>(&state, terms, plan, {plan.kept, result}, chunk, member);
        state = oj_team_reduce(reducer, state, team);
        if (exists && member == 0) oj_deliver(reducer, partial, plan.chunks, result, chunk, state);
    }
}

template <class Terms, class Reducer>
__global__ void oj_reduce_columns(Terms terms, Reducer reducer, oj_reduction_plan plan,
                                  typename Reducer::state *partial) {
    constexpr int N = oj_pack_of<Terms>;
    __shared__ typename Reducer::state shared[N][OJ_SWEEP_THREADS];
    const int thread = threadIdx.y * blockDim.x + threadIdx.x, member = threadIdx.y;
    for (int64_t block = blockIdx.x; block < plan.blocks; block += gridDim.x) {
        int64_t tile = block, chunk = plan.by_chunks.peel(tile), column = tile * blockDim.x + threadIdx.x;
        bool exists = column < plan.kept.count;
        oj_spot<Terms::operands> results(plan.kept, exists ? column : 0);
        typename Reducer::state states[N];
        for (auto &state : states) state = Reducer::empty();
        if (exists) oj_gather_chunk<false, Reducer>(states, terms, plan, results, chunk, member);
            /* Each row of `shared` is written once and then read once, so one barrier a level will do. */
#pragma unroll 1
        for (int half = blockDim.y / 2; half > 0; half /= 2) {
            if (member >= half && member < 2 * half)
                for (int lane = 0; lane < N; lane++) shared[lane][thread] = states[lane];
            __syncthreads();
            if (member < half)
                for (int lane = 0; lane < N; lane++)
                    states[lane] = reducer(states[lane], shared[lane][thread + half * blockDim.x]);
        }
        if (exists && member == 0)
            oj_deliver_pack(reducer, partial, plan.chunks, results.first, results.lanes, chunk, states);
        if (block + gridDim.x < plan.blocks) __syncthreads();
    }
}

/* A team for each result. The grid covers them all: there are chunks only where results are few. */
template <class Reducer>
__global__ void oj_combine_chunks(Reducer reducer, const typename Reducer::state *partial, int64_t results,
                                  int chunks, int team) {
    int result = (blockIdx.x * OJ_SWEEP_THREADS + threadIdx.x) / team, member = threadIdx.x % team;
    typename Reducer::state state = Reducer::empty();
#pragma unroll 4
    for (int chunk = member; chunk < chunks && result < results; chunk += team)
        state = reducer(state, partial[(int64_t)result * chunks + chunk]);
    state = oj_team_reduce(reducer, state, team);
    if (member == 0 && result < results) reducer.finish(result, state);
}

template <class T, class Terms> __global__ void oj_map(Terms terms, oj_summation<T> to, oj_device_nest nest) {
#pragma unroll 1
    OJ_GRID_LOOP(i, nest.count) {
        oj_spot<Terms::operands> spot(nest, i);
        oj_terms<T> values = terms.load(spot.at, spot.lanes);
        for (auto &value : values.at) value *= to.scale;
        oj_store_some<oj_sweep_pack<T>>(to.result + spot.first, spot.lanes, values);
    }
}

/* Needs oj_sweep_workspace<Reducer>. */
template <class Terms, class Reducer>
oj_status oj_sweep_reduce(const oj_args *args, const oj_sweep &sweep, Terms terms, Reducer reducer) {
    oj_reduction_plan plan(sweep, oj_pack_of<Terms>, Terms::operands == 1);
    auto *partial = (typename Reducer::state *)args->workspace;
    dim3 threads = sweep.along_rows ? dim3(OJ_SWEEP_THREADS)
                                    : dim3(OJ_SWEEP_THREADS >> plan.team_bits, 1 << plan.team_bits);
    OJ_TRY(oj_launch(args->call,
                     sweep.along_rows ? oj_reduce_rows<Terms, Reducer> : oj_reduce_columns<Terms, Reducer>,
                     {oj_blocks(plan.blocks), threads}, terms, reducer, plan, partial));
    if (plan.chunks == 1) return OJ_OK;
    int team =
        plan.chunks > 4 * OJ_WARP ? OJ_SWEEP_THREADS : 1 << oj_reduction_plan::bits_for(plan.chunks, 5);
    oj_grid grid = {(unsigned)oj_ceil_div(sweep.kept.count * team, OJ_SWEEP_THREADS), OJ_SWEEP_THREADS};
    return oj_launch(args->call, oj_combine_chunks<Reducer>, grid, reducer, partial, sweep.kept.count,
                     (int)plan.chunks, team);
}

/* Each result is `scale` times the sum of its terms. */
template <class T, class Terms>
oj_status oj_sweep_sum(const oj_args *args, const oj_sweep &sweep, Terms terms, void *result,
                       double scale = 1) {
    oj_summation<T> sum = {(T *)result, (oj_compute<T>)scale};
    if (sweep.reduced.count != 1) return oj_sweep_reduce(args, sweep, terms, sum);
    oj_device_nest nest(sweep.kept, oj_sweep_pack<T>);
    return oj_launch(args->call, oj_map<T, Terms>, oj_grid_for(nest.count), terms, sum, nest);
}

/* The same of oj_elements, in the call's floating dtype. */
oj_status oj_cuda_sum(const oj_args *args, const oj_sweep &sweep, const void *x, void *result,
                      double scale = 1, void *copy = nullptr);

/* Whether a sweep reduces nothing, and those of its first `count` operands that exist have the shape of its
 * result. */
inline bool oj_is_flat(const oj_sweep &sweep, const void *const *operands, int count) {
    bool flat = sweep.reduced.count == 1 && sweep.kept.depth == 1;
    for (int k = 0; k < count; k++) flat &= !operands[k] || sweep.kept.loops[0].strides[k] == 1;
    return flat;
}

#endif
