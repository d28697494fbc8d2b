/* Teams of threads that work along lines, for softmax, cross_entropy, the norms and cumsum.
 *
 * A team has 1 to 1,024 threads. It takes its line in chunks, of which each thread holds a few packs in
 * registers, so a line of one chunk is read from memory once however many passes it needs. Where
 * neighbouring lines lie side by side in memory, their teams are interleaved in the warp, which keeps
 * the accesses whole. Lines too few to fill the GPU can be cut into pieces, with a team for each. */
#ifndef OJ_CUDA_TEAM_CUH
#define OJ_CUDA_TEAM_CUH

#include "cuda/common.cuh"

#include <type_traits>

extern "C" {
#include "ops/rules.h"
}

constexpr int OJ_WIDE_PACK = 4, OJ_LARGEST_TEAM = 1024;

/* ---- Formats ---- */

/* What a kernel is compiled for: elements of T, moved in packs of 1 or OJ_WIDE_PACK. */
template <class Stored, int N> struct oj_packs_of {
    using T = Stored;
    using A = oj_compute<T>;
    static constexpr int PACK = N, PACKS = N > 1 ? 4 : 8, HELD = PACK * PACKS, LARGEST_TEAM = OJ_LARGEST_TEAM;
    using held = oj_pack<A, HELD>; /* a thread's values of one chunk */
};

/* `instances`: f32, f16 and bf16, each without and with packs, then f64, whose elements are wide as they are.
 */
template <int64_t (*run_of)(const oj_problem *), auto... instances, class... More>
oj_status oj_by_format(const oj_args *args, More... more) {
    static constexpr oj_status (*table[])(const oj_args *, More...) = {instances...};
    oj_dtype dtype = args->p->dtype;
    bool packs = run_of(args->p) % OJ_WIDE_PACK == 0 && args->call->alignment >= 16;
    return table[dtype == OJ_F64 ? 6
                                 : (dtype == OJ_F16    ? 2
                                    : dtype == OJ_BF16 ? 4
                                                       : 0) +
                                       packs](args, more...);
}

/* An oj_kernel's phase or plan from `template <class F> oj_status phase(const oj_args *, ...)`, where F is
 * an oj_packs_of. `run_of` gives the number of neighbouring elements in a line. */
#define OJ_BY_FORMAT(run_of, phase)                                                     \
    oj_by_format<run_of, OJ_BOTH_FORMATS(phase, float), OJ_BOTH_FORMATS(phase, oj_f16), \
                 OJ_BOTH_FORMATS(phase, oj_bf16), phase<oj_packs_of<double, 1>>>
#define OJ_BOTH_FORMATS(phase, T) phase<oj_packs_of<T, 1>>, phase<oj_packs_of<T, OJ_WIDE_PACK>>

inline int64_t oj_run_of(oj_lines lines) {
    return lines.inner == 1 ? lines.length : 1;
}

/* ---- Sharing out the lines ---- */

struct oj_walk {
    int64_t length, stride;        /* a line is made of runs of neighbouring elements, `stride` apart */
    oj_divider run;                /* the length of a run */
    oj_divider abreast;            /* lines that begin one run apart */
    oj_divider line;               /* takes a team's number apart */
    int64_t lines, pieces, chunks; /* `chunks` in each piece */
    int size_bits, interleave_bits;

    oj_grid grid(int least_threads = 128) const {
        int threads = (int)oj_max(1 << (size_bits + interleave_bits), least_threads);
        return {(unsigned)oj_ceil_div(lines * pieces, threads >> size_bits), threads};
    }
};

/* Only OJ_CUT_FREELY gives up holding a line at once, for blocks of at most OJ_CUT_THREADS. */
enum oj_cutting { OJ_WHOLE_LINES, OJ_CUT_IF_LONG, OJ_CUT_FREELY };
constexpr int OJ_CUT_THREADS = 256;

inline int oj_bits_for(int64_t count, int most) {
    int bits = 0;
    while ((INT64_C(1) << bits) < oj_min(count, most)) bits++;
    return bits;
}

template <class F> void oj_form_teams(oj_walk &walk, bool side_by_side, oj_cutting cutting) {
    const int64_t enough_threads = (int64_t)oj_gpu.multiprocessors * 4096;
    int64_t wanted = oj_ceil_div(walk.length, F::HELD);
    if (side_by_side) {
        bool few = cutting == OJ_WHOLE_LINES && walk.lines * OJ_WARP < enough_threads / 4;
        walk.interleave_bits = oj_bits_for(walk.abreast.divisor, few ? 8 : OJ_WARP);
    } else {
        wanted = oj_max(wanted, oj_min(oj_ceil_div(walk.length, F::PACK), 8)); /* whole sectors */
    }
    bool fits = wanted << walk.interleave_bits <= F::LARGEST_TEAM && cutting != OJ_CUT_FREELY;
    int threads = fits || cutting == OJ_WHOLE_LINES ? F::LARGEST_TEAM : OJ_CUT_THREADS;
    walk.size_bits = oj_bits_for(wanted, threads >> walk.interleave_bits);

    int64_t size = INT64_C(1) << walk.size_bits;
    int64_t chunks = oj_max(oj_ceil_div(walk.length, size * F::HELD), 1);
    int64_t pieces = oj_ceil_div(enough_threads, oj_max(walk.lines, 1) * size);
    /* Each team may have to read a partial result from every piece of its line. */
    pieces = cutting == OJ_WHOLE_LINES ? 1 : oj_min(pieces, 8 * size);
    walk.chunks = oj_ceil_div(chunks, pieces);
    walk.pieces = oj_ceil_div(chunks, walk.chunks);
    walk.line = oj_divider(walk.lines);
}

/* The lines along the middle axis. */
template <class F> oj_walk oj_walk_lines(oj_lines lines, oj_cutting cutting) {
    oj_walk walk = {lines.length, lines.inner, oj_divider(1), oj_divider(lines.inner)};
    walk.lines = lines.outer * lines.inner;
    oj_form_teams<F>(walk, lines.inner > 1, cutting);
    return walk;
}

/* Of [outer, channels, inner], each channel as one line. Its team is an oj_team<F, true>. */
template <class F> oj_walk oj_walk_channels(int64_t outer, int64_t channels, int64_t inner) {
    oj_walk walk = {outer * inner, channels * inner, oj_divider(inner), oj_divider(channels)};
    walk.lines = channels;
    oj_form_teams<F>(walk, inner == 1, OJ_CUT_IF_LONG);
    return walk;
}

/* ---- On the device ---- */

/* Two sums that are taken together. */
template <class A> struct alignas(2 * sizeof(A)) oj_pair {
    A first, second;
    OJ_DEVICE oj_pair operator+(oj_pair other) const { return {first + other.first, second + other.second}; }
};

/* A thread's part of a chunk: packs from position `first` of the line on, `step` apart. */
template <class F> struct oj_chunk {
    int64_t first;
    int step, left; /* `left`: the positions from `first` to the line's end */

    OJ_DEVICE int offset(int j) const { return j / F::PACK * step + j % F::PACK; }
    OJ_DEVICE bool has(int j) const { return j / F::PACK * step < left; }

    /* (first + offset) / by. The only division that may need 64 bits is common to the whole chunk. */
    OJ_DEVICE int64_t quotient(const oj_divider &by, int offset) const {
        int64_t whole = first, rest = by.peel(whole) + offset;
        return whole + (by.divisor > INT32_MAX / 2 ? rest >= by.divisor : by.quotient((int)rest));
    }

    /* The packs at `place(offset)`, and `filler` past the line's end. */
    template <class P> OJ_DEVICE typename F::held load(P place, typename F::A filler) const {
        using stored = oj_raw_pack<F::PACK, std::decay_t<decltype(*place(0))>>;
        stored packs[F::PACKS] = {}; /* all loads are under way before the first conversion waits for one */
        OJ_UNROLLED (i, F::PACKS)
            if (has(i * F::PACK)) packs[i] = stored::at(place(i * step));
        typename F::held values;
        OJ_UNROLLED (j, F::HELD)
            values.at[j] = filler == 0 || has(j) ? packs[j / F::PACK][j % F::PACK] : filler;
        return values;
    }

    /* From a vector with an element for each position. */
    template <class T> OJ_DEVICE typename F::held by_position(const T *vector) const {
        return load([&](int offset) { return vector + first + offset; }, 0);
    }
};

/* A thread's view of its team. A team past the last line has nothing to load or store, and must still take
 * part in the reductions. RUNS: the walk is oj_walk_channels'. */
template <class F, bool RUNS = false> struct oj_team {
    using T = typename F::T;
    using A = typename F::A;

    const oj_walk &walk;
    int64_t line, piece, start;
    int size, member;
    bool active;

    OJ_DEVICE explicit oj_team(const oj_walk &of, int64_t block = blockIdx.x)
        : walk(of), size(1 << of.size_bits) {
        int thread = (int)threadIdx.x, bits = interleave_bits();
        member = (thread >> bits) & (size - 1);
        piece = block * (blockDim.x >> walk.size_bits) + (thread >> (bits + walk.size_bits) << bits) +
                (thread & ((1 << bits) - 1));
        line = walk.line.peel(piece);
        active = piece < walk.pieces;
        int64_t outer = line, inner = RUNS || F::PACK > 1 ? 0 : walk.abreast.peel(outer);
        start = RUNS ? line * walk.run.divisor : outer * walk.length * stride() + inner;
    }

    OJ_DEVICE int interleave_bits() const { return F::PACK > 1 ? 0 : walk.interleave_bits; }
    OJ_DEVICE int64_t stride() const { return F::PACK > 1 && !RUNS ? 1 : walk.stride; }

    /* The one thread that writes its piece's result, and its line's. */
    OJ_DEVICE bool leads() const { return active && member == 0; }
    OJ_DEVICE bool leads_line() const { return leads() && piece == 0; }

    OJ_DEVICE oj_chunk<F> chunk(int64_t number) const {
        int64_t first = (piece * walk.chunks + number) * (size * F::HELD) + member * F::PACK;
        int64_t left = active ? walk.length - first : 0;
        return {first, size * F::PACK, (int)(left < 0 ? 0 : left > INT32_MAX ? INT32_MAX : left)};
    }

    /* Where an element of a chunk lies in the tensor. */
    OJ_DEVICE int64_t place(oj_chunk<F> chunk, int offset) const {
        if (!RUNS) return start + (chunk.first + offset) * stride();
        return start + chunk.first + offset +
               chunk.quotient(walk.run, offset) * (walk.stride - walk.run.divisor);
    }

    OJ_DEVICE typename F::held load(const T *from, oj_chunk<F> chunk, A filler = 0) const {
        return chunk.load([&](int offset) { return from + place(chunk, offset); }, filler);
    }

    OJ_DEVICE void store(T *to, oj_chunk<F> chunk, const typename F::held &values) const {
        OJ_UNROLLED (i, F::PACKS) {
            oj_pack<A, F::PACK> pack;
            OJ_UNROLLED (k, F::PACK) pack.at[k] = values.at[i * F::PACK + k];
            if (chunk.has(i * F::PACK)) oj_store_pack<F::PACK>(to + place(chunk, i * chunk.step), pack);
        }
    }

    /* Combines the team's values, for each member. The whole block calls it. */
    template <class V, class C> OJ_DEVICE V reduce(V value, C combine, V identity) const {
        int interleave = 1 << interleave_bits(), threads = size * interleave;
        value = across_warp(value, combine, threads);
        if (threads <= OJ_WARP) return value;

        __shared__ V partial[F::PACK > 1 ? OJ_WARP : OJ_LARGEST_TEAM];
        int thread = (int)threadIdx.x, lane = thread % OJ_WARP, count = threads / OJ_WARP * interleave;
        if (lane < interleave) partial[thread / OJ_WARP * interleave + lane] = value;
        __syncthreads();
        const V *own = partial + (thread & -threads) / OJ_WARP * interleave;
        value = identity;
#pragma unroll 1
        for (int i = lane & (count - 1); i < count; i += OJ_WARP) value = combine(value, own[i]);
        __syncthreads();
        return across_warp(value, combine, count);
    }

    template <class V> OJ_DEVICE V sum(V value) const {
        return reduce(value, oj_plus(), V{});
    }

  private:
    /* Over the team's lanes in each aligned group of `width`. */
    template <class V, class C> OJ_DEVICE V across_warp(V value, C combine, int width) const {
        OJ_UNROLLED (bit, 5)
            if (bit >= interleave_bits() && 1 << bit < width)
                value = combine(value, oj_shuffle_xor(value, 1 << bit));
        return value;
    }
};

#endif
