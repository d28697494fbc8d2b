/* A merge sort of (key, position) pairs. No two pairs are equal, so it is stable.
 *
 * A block sorts a tile, which holds several short lines or a piece of a long one: each thread sorts a few
 * pairs in registers, and then the runs are merged in shared memory, every thread finding the start of its
 * part by bisection. Further launches merge the pieces of long lines in the same way. topk is the same
 * with every run cut off after k pairs, and of a long line it sorts only the pairs that may be among those.
 */
#include "cuda/common.cuh"

extern "C" {
#include "ops/sort.h"
}

namespace {

constexpr int THREADS = 256, ITEMS = 8, TILE = THREADS * ITEMS;
constexpr int64_t LONGEST_LINE = 1 << 29;

/* The bits of a number as an unsigned integer of the same order. Both zeros get one key, and so do all NaNs.
 */
template <class U, class T> OJ_DEVICE U key_of(T value, bool descending) {
    constexpr U sign = ~(~U(0) >> 1);
    U bits;
    memcpy(&bits, &value, sizeof bits);
    U key = value != value ? ~U(0) : value < 0 ? ~bits : bits | sign;
    return descending ? ~key : key;
}

template <class U> OJ_DEVICE U key_of(int64_t value, bool descending) {
    U key = (U)value ^ (U)INT64_MIN;
    return descending ? ~key : key;
}

template <class T> struct alignas(16) entry {
    uint64_t key, place;

    OJ_DEVICE static entry of(T value, int position, bool descending) {
        return {key_of<uint64_t>(value, descending), (uint64_t)position};
    }
    OJ_DEVICE static entry last() { return {~UINT64_C(0), ~UINT64_C(0)}; }
    OJ_DEVICE int position() const { return (int)place; }
    OJ_DEVICE bool operator<(entry other) const {
        return key < other.key || (key == other.key && place < other.place);
    }
};

template <> struct entry<float> {
    uint64_t bits;

    OJ_DEVICE static entry of(float value, int position, bool descending) {
        return {(uint64_t)key_of<uint32_t>(value, descending) << 32 | (uint32_t)position};
    }
    OJ_DEVICE static entry last() { return {~UINT64_C(0)}; }
    OJ_DEVICE int position() const { return (int)(uint32_t)bits; }
    OJ_DEVICE bool operator<(entry other) const { return bits < other.bits; }
};

template <class T> struct job {
    const void *x;
    void *y;
    oj_dtype dtype; /* of those two; T is their compute type */
    int64_t *indices;
    int64_t lines;
    int length, k;
    oj_divider inner;
    bool descending;

    /* Where a position of a line lies in a tensor whose lines have `size` elements. */
    OJ_DEVICE int64_t at(int64_t line, int size, int position) const {
        if (inner.divisor == 1) return line * size + position;
        int64_t within = inner.peel(line);
        return (line * size + position) * inner.divisor + within;
    }

    OJ_DEVICE T value(int64_t line, int position) const {
        return oj_load_any<T>(x, dtype, at(line, length, position));
    }

    /* A thread's ITEMS values, whose offsets `offset_of` gives. Their loads are under way at once. */
    template <class F> OJ_DEVICE void load(T (&values)[ITEMS], F offset_of) const {
        int64_t offsets[ITEMS];
        OJ_UNROLLED (i, ITEMS) offsets[i] = offset_of(i);
        oj_as_stored<T>(dtype, [&](auto stored) {
            OJ_UNROLLED (i, ITEMS)
                values[i] = oj_to_compute(static_cast<const decltype(stored) *>(x)[offsets[i]]);
        });
    }

    /* An entry goes to `runs`, where a run starts at the position of its first element. Without `runs`
     * the line is done. */
    OJ_DEVICE void put(entry<T> *runs, int64_t line, int rank, entry<T> e) const {
        if (runs) {
            runs[line * length + rank] = e;
            return;
        }
        oj_store_any(y, dtype, at(line, k, rank), value(line, e.position()));
        indices[at(line, k, rank)] = e.position();
    }
};

/* A gap after each thread's entries spreads the threads over the banks. */
template <class E> struct tile {
    E slots[TILE + THREADS + 1];

    OJ_DEVICE E &operator[](unsigned slot) { return slots[slot + slot / ITEMS]; }
};

template <class E> OJ_DEVICE void sort_items(E (&items)[ITEMS]) {
    static_assert(ITEMS == 8, "this is Batcher's network for 8");
    auto order = [&](int i, int j) {
        E a = items[i], b = items[j];
        items[i] = b < a ? b : a;
        items[j] = b < a ? a : b;
    };
    order(0, 1), order(2, 3), order(4, 5), order(6, 7), order(0, 2), order(1, 3), order(4, 6), order(5, 7);
    order(1, 2), order(5, 6), order(0, 4), order(1, 5), order(2, 6), order(3, 7), order(2, 4), order(3, 5);
    order(1, 2), order(3, 4), order(5, 6);
}

/* The entries from rank `rank` on in the merge of the runs [a, a_end) and [b, b_end) of a tile. */
template <class E>
OJ_DEVICE void merge_items(E (&items)[ITEMS], tile<E> &t, int a, int a_end, int b, int b_end, int rank) {
    int low = max(rank - (b_end - b), 0), high = min(rank, a_end - a);
    while (low < high) {
        int middle = (low + high) / 2;
        if (t[a + middle] < t[b + rank - 1 - middle])
            low = middle + 1;
        else
            high = middle;
    }
    a += low;
    b += rank - low;
    E from_a = a < a_end ? t[a] : E::last(), from_b = b < b_end ? t[b] : E::last();
#pragma unroll
    for (E &item : items) {
        bool takes_b = from_b < from_a;
        item = takes_b ? from_b : from_a;
        int next = takes_b ? ++b : ++a;
        E following = next < (takes_b ? b_end : a_end) ? t[next] : E::last();
        from_a = takes_b ? from_a : following;
        from_b = takes_b ? following : from_b;
    }
}

template <class E> OJ_DEVICE void store_items(tile<E> &t, const E (&items)[ITEMS]) {
#pragma unroll
    for (int i = 0; i < ITEMS; i++) t[threadIdx.x * ITEMS + i] = items[i];
}

/* Waits for the threads that share `slots` aligned slots of the tile. */
OJ_DEVICE void wait_for(int slots) {
    if (slots <= OJ_WARP * ITEMS)
        __syncwarp();
    else
        __syncthreads();
}

/* Sorts each `span` slots, as far as their first k. */
template <class E> OJ_DEVICE void sort_tile(tile<E> &t, int span, int k) {
    int own = threadIdx.x * ITEMS;
    E items[ITEMS];
#pragma unroll
    for (int i = 0; i < ITEMS; i++) items[i] = t[own + i];
    sort_items(items);
    store_items(t, items);
    for (int run = ITEMS; run < span; run *= 2) {
        int a = own & -2 * run, kept = min(run, k);
        wait_for(2 * run);
        if (own - a < k) merge_items(items, t, a, a + kept, a + run, a + run + kept, own - a);
        wait_for(2 * run);
        if (own - a < k) store_items(t, items);
    }
}

/* Lines are cut into pieces of 2^span_bits positions. */
template <class T>
__global__ void __launch_bounds__(THREADS)
    sort_pieces(job<T> j, entry<T> *runs, int span_bits, oj_divider pieces, int64_t tiles) {
    __shared__ tile<entry<T>> t;
    int span = 1 << span_bits;
    for (int64_t number = blockIdx.x; number < tiles; number += gridDim.x) {
        int64_t first_line = number * (TILE >> span_bits);
        int start = (int)pieces.peel(first_line) * TILE;
        T values[ITEMS];
        j.load(values, [&](int i) {
            int slot = i * THREADS + threadIdx.x, position = start + (slot & (span - 1));
            int64_t line = first_line + (slot >> span_bits);
            return line < j.lines && position < j.length ? j.at(line, j.length, position) : 0;
        });
#pragma unroll
        for (int i = 0; i < ITEMS; i++) {
            int slot = i * THREADS + threadIdx.x, position = start + (slot & (span - 1));
            t[slot] =
                position < j.length ? entry<T>::of(values[i], position, j.descending) : entry<T>::last();
        }
        __syncthreads();
        sort_tile(t, span, j.k);
        __syncthreads();
#pragma unroll 4
        for (int slot = threadIdx.x; slot < TILE; slot += THREADS) {
            int rank = slot & (span - 1);
            int64_t line = first_line + (slot >> span_bits);
            if (line < j.lines && rank < min(j.k, j.length - start)) j.put(runs, line, start + rank, t[slot]);
        }
        __syncthreads();
    }
}

/* Sorts the first `count` slots, as far as the first k. */
template <class E> __device__ __noinline__ void sort_candidates(tile<E> &t, int count, int k) {
    int span = ITEMS;
    while (span < count) span *= 2;
    for (int slot = count + threadIdx.x; slot < TILE; slot += THREADS) t[slot] = E::last();
    __syncthreads();
    sort_tile(t, span, k);
    __syncthreads();
}

/* The first k of each piece of `run` positions, for k up to half a tile. A block gathers the entries that
 * come before the k-th so far, and sorts them only when its tile is full: in a shuffled piece about twice.
 * Slots are handed out in any order, but no two entries are equal, so the result is always the same. */
template <class T>
__global__ void __launch_bounds__(THREADS)
    select_in_pieces(job<T> j, entry<T> *runs, int run, oj_divider pieces, int64_t piece_count) {
    __shared__ tile<entry<T>> t;
    __shared__ int count;
    for (int64_t number = blockIdx.x; number < piece_count; number += gridDim.x) {
        int64_t line = number;
        const int start = (int)pieces.peel(line) * run, end = min(start + run, j.length);
        const int64_t origin = j.at(line, j.length, 0);
        entry<T> limit = entry<T>::last();
        if (threadIdx.x == 0) count = 0;
        __syncthreads();
        for (int first = start + threadIdx.x; first - (int)threadIdx.x < end; first += TILE) {
            T values[ITEMS];
            j.load(values,
                   [&](int i) { return origin + min(first + i * THREADS, end - 1) * j.inner.divisor; });
            for (unsigned waiting = (1 << ITEMS) - 1;;) {
                unsigned turned_away = 0;
                OJ_UNROLLED (i, ITEMS) {
                    entry<T> e = entry<T>::of(values[i], first + i * THREADS, j.descending);
                    if (!(waiting >> i & 1) || first + i * THREADS >= end || !(e < limit)) continue;
                    int slot = atomicAdd(&count, 1);
                    if (slot < TILE) t[slot] = e;
                    if (slot >= TILE) turned_away |= 1 << i;
                }
                waiting = turned_away;
                if (!__syncthreads_or(waiting)) break;
                sort_candidates(t, TILE, j.k);
                limit = t[j.k - 1];
                if (threadIdx.x == 0) count = j.k;
                __syncthreads();
            }
        }
        sort_candidates(t, count, j.k);
        for (int rank = threadIdx.x; rank < min(j.k, end - start); rank += THREADS)
            j.put(runs, line, start + rank, t[rank]);
        __syncthreads();
    }
}

/* How many of the first `rank` entries in the merge of two runs come from `a`. A warp probes 32 places at
 * once, since each step waits for global memory. */
template <class E> OJ_DEVICE int split_runs(const E *a, int a_count, const E *b, int b_count, int rank) {
    int low = max(rank - b_count, 0), high = min(rank, a_count);
    while (low < high) {
        int step = (high - low + OJ_WARP - 1) / OJ_WARP, probe = low + (int)(threadIdx.x % OJ_WARP) * step;
        int before = __popc(__ballot_sync(OJ_ALL_LANES, probe < high && a[probe] < b[rank - 1 - probe]));
        high = min(high, low + before * step);
        if (before > 0) low += (before - 1) * step + 1;
    }
    return low;
}

/* Merges each pair of runs of `run` positions. A block makes one tile of the result. */
template <class T>
__global__ void __launch_bounds__(THREADS) merge_runs(job<T> j, entry<T> *to, const entry<T> *from, int run,
                                                      oj_divider parts, oj_divider pairs, int64_t tiles) {
    __shared__ tile<entry<T>> t;
    __shared__ int splits[2];
    for (int64_t number = blockIdx.x; number < tiles; number += gridDim.x) {
        int64_t line = number;
        int begin = (int)parts.peel(line) * TILE, start = (int)pairs.peel(line) * 2 * run;
        int a_count = min(min(run, j.k), j.length - start);
        int b_count = min(min(run, j.k), max(j.length - start - run, 0));
        int count = min(TILE, min(j.k, a_count + b_count) - begin), warp = threadIdx.x / OJ_WARP;
        if (count <= 0) continue;
        const entry<T> *a = from + line * j.length + start, *b = a + run;
        if (warp < 2) splits[warp] = split_runs(a, a_count, b, b_count, begin + warp * count);
        __syncthreads();
        int from_a = splits[1] - splits[0], own = threadIdx.x * ITEMS;
        a += splits[0];
        b += begin - splits[0];
        entry<T> items[ITEMS] = {};
#pragma unroll
        for (int i = 0, slot = threadIdx.x; i < ITEMS; i++, slot += THREADS)
            if (slot < count) items[i] = *(slot < from_a ? a + slot : b + (slot - from_a));
#pragma unroll
        for (int i = 0; i < ITEMS; i++) t[i * THREADS + threadIdx.x] = items[i];
        __syncthreads();
        if (own < count) merge_items(items, t, 0, from_a, from_a, count, own);
        __syncthreads();
        store_items(t, items);
        __syncthreads();
#pragma unroll 4
        for (int slot = threadIdx.x; slot < count; slot += THREADS)
            j.put(to, line, start + begin + slot, t[slot]);
    }
}

/* The positions that one block takes first: a tile, or for a small k as many as leave the GPU busy. */
int first_run_of(int64_t lines, int64_t length, int64_t k) {
    int run = TILE;
    while (k <= TILE / 2 && run < length && lines * oj_ceil_div(length, 2 * run) >= oj_gpu.multiprocessors)
        run *= 2;
    return run;
}

template <class T> oj_status forward(const oj_args *args) {
    oj_sort s = oj_sort_of(args->p);
    job<T> j = {
        args->in[OJ_SORT_X],   args->out[OJ_SORT_Y], args->dtype,     (int64_t *)args->out[OJ_SORT_INDICES],
        s.x.outer * s.x.inner, (int)s.x.length,      (int)s.y.length, oj_divider(s.x.inner),
        s.descending};
    int first_run = first_run_of(j.lines, j.length, j.k), span_bits = 0;
    entry<T> *runs = j.length > first_run ? (entry<T> *)args->workspace : nullptr;
    entry<T> *spare = j.length > 2 * first_run ? runs + j.lines * j.length : nullptr;
    while ((1 << span_bits) < oj_min(oj_max(j.length, ITEMS), TILE)) span_bits++;
    int64_t pieces = oj_ceil_div(j.length, first_run),
            tiles = oj_ceil_div(j.lines * pieces, TILE >> span_bits);
    oj_grid grid = {oj_blocks(tiles), THREADS};
    OJ_TRY(
        first_run > TILE
            ? oj_launch(args->call, select_in_pieces<T>, grid, j, runs, first_run, oj_divider(pieces), tiles)
            : oj_launch(args->call, sort_pieces<T>, grid, j, runs, span_bits, oj_divider(pieces), tiles));
    for (int run = first_run; run < j.length; run *= 2) {
        int64_t parts = oj_ceil_div(oj_min(2 * run, j.k), TILE), pairs = oj_ceil_div(j.length, 2 * run);
        entry<T> *merged = pairs > 1 ? spare : nullptr;
        tiles = j.lines * pairs * parts;
        OJ_TRY(oj_launch(args->call, merge_runs<T>, {oj_blocks(tiles), THREADS}, j, merged, runs, run,
                         oj_divider(parts), oj_divider(pairs), tiles));
        spare = runs;
        runs = merged;
    }
    return OJ_OK;
}

template <class T>
__global__ void put_back(T *grad_x, const T *grad_y, const int64_t *indices, int64_t count, int64_t length,
                         oj_divider k, oj_divider inner) {
    OJ_GRID_LOOP(i, count) {
        int64_t outer = i, within = inner.peel(outer);
        grad_x[(k.quotient(outer) * length + indices[i]) * inner.divisor + within] = grad_y[i];
    }
}

template <class T> oj_status backward(const oj_args *args) {
    oj_sort s = oj_sort_of(args->p);
    int64_t count = oj_count(&args->p->out[OJ_SORT_Y]);
    T *grad_x = (T *)args->grad[OJ_SORT_X];
    if (s.y.length < s.x.length)
        OJ_TRY(oj_cuda_zero(args, grad_x, oj_count(&args->p->in[OJ_SORT_X]) * sizeof(T)));
    return oj_launch(args->call, put_back<T>, oj_grid_for(count), grad_x, (const T *)args->grad_y,
                     (const int64_t *)args->out[OJ_SORT_INDICES], count, s.x.length, oj_divider(s.y.length),
                     oj_divider(s.x.inner));
}

oj_status plan(const oj_args *args, oj_support *support) {
    oj_sort s = oj_sort_of(args->p);
    int64_t length = s.x.length;
    if (length > LONGEST_LINE)
        return oj_refuse(args->call, OJ_DECLINED, "sorts no line beyond 2^29 elements");
    size_t entry_bytes = oj_dtypes[args->dtype].bytes <= 4 ? sizeof(entry<float>) : sizeof(entry<double>);
    int64_t run = first_run_of(s.x.outer * s.x.inner, length, s.y.length);
    int buffers = args->call->phase == OJ_FORWARD ? (length > run) + (length > 2 * run) : 0;
    support->workspace_bytes = buffers * oj_count(&args->p->in[OJ_SORT_X]) * entry_bytes;
    return OJ_OK;
}

} // namespace

extern "C" const oj_kernel oj_cuda_sort[] = {
    oj_with_integers({"sort", OJ_WIDENED_TYPES(forward), OJ_STORED_TYPES(backward), plan, OJ_AS_STORED},
                     forward<int64_t>),
    oj_with_integers({"topk", OJ_WIDENED_TYPES(forward), OJ_STORED_TYPES(backward), plan, OJ_AS_STORED},
                     forward<int64_t>),
    {},
};
