/* Contiguous rows that fit in a team's registers, as most models' do. Their kernels need a third of the
 * instructions of team.cuh's, which in a half type would not hide behind memory. A row moves in packs of N
 * elements, where N is oj_lanes<T> or 1. */
#ifndef OJ_CUDA_ROWS_CUH
#define OJ_CUDA_ROWS_CUH

#include "cuda/common.cuh"

constexpr int OJ_ROW_MOST_THREADS = 1024;

template <class T, int N = oj_lanes<T>> struct oj_rows {
    static constexpr int HELD_PACKS = N > 1 ? 4 : 16;
    int64_t count;
    int packs; /* in a row; 0 if the rows do not suit */

    oj_rows(const oj_args *args, int64_t rows, int64_t length) : count(rows) {
        bool suit = length % N == 0 && (N == 1 || args->call->alignment >= 16) &&
                    length / N <= HELD_PACKS * OJ_ROW_MOST_THREADS && rows <= INT32_MAX;
        packs = suit ? (int)(length / N) : 0;
    }

    /* A team lies along x. It is a part of a warp, or else the block. */
    oj_grid grid() const {
        const int least_threads = 128, for_a_sector = N > 1 ? 4 : 8;
        bool few = count * packs < (int64_t)oj_gpu.multiprocessors * 1024;
        int wanted = (int)oj_max(oj_ceil_div(packs, HELD_PACKS), oj_min(packs, few ? 256 : for_a_sector)),
            team = 1;
        if (wanted > OJ_WARP) return {(unsigned)count, (unsigned)oj_ceil_div(wanted, OJ_WARP) * OJ_WARP};
        while (team < wanted) team *= 2;
        return {(unsigned)oj_ceil_div(count, least_threads / team), dim3(team, least_threads / team)};
    }
};

/* A thread's view of its team's row. A team past the last row has no packs, and must still reduce. */
template <class T, int N = oj_lanes<T>> struct oj_row_team {
    using A = oj_compute<T>;
    static constexpr int PACKS = oj_rows<T, N>::HELD_PACKS;

    int64_t row, start;
    int packs;

    OJ_DEVICE explicit oj_row_team(oj_rows<T, N> rows)
        : row((int64_t)blockIdx.x * blockDim.y + threadIdx.y), start(row * rows.packs * N),
          packs(row < rows.count ? rows.packs : 0) {}

    OJ_DEVICE bool leads() const { return threadIdx.x == 0 && packs > 0; }

    /* Of the thread's pack i. */
    OJ_DEVICE bool has(int i) const { return (int)(threadIdx.x + i * blockDim.x) < packs; }
    OJ_DEVICE unsigned position(int i) const { return (threadIdx.x + i * blockDim.x) * N; }

    /* `filler` stands in the packs that the row lacks. */
    OJ_DEVICE void load(oj_raw_pack<N, T> (&raw)[PACKS], const T *from, A filler = 0) const {
        oj_pack<T, N> absent;
        for (T &element : absent.at) element = oj_narrow<T>(filler);
        from += start;
        OJ_UNROLLED (i, PACKS) {
            memcpy(&raw[i], &absent, sizeof absent);
            if (has(i)) raw[i] = oj_raw_pack<N, T>::at(from + position(i));
        }
    }

    /* All loads are under way before the first conversion waits for one. */
    OJ_DEVICE void load(oj_pack<A, N> (&values)[PACKS], const T *from, A filler = 0) const {
        oj_raw_pack<N, T> raw[PACKS];
        load(raw, from, filler);
        OJ_UNROLLED (i, PACKS)
            OJ_UNROLLED (k, N) values[i].at[k] = raw[i][k];
    }

    OJ_DEVICE void store(T *to, int i, const oj_pack<A, N> &values) const {
        if (has(i)) oj_store_pack<N>(to + start + position(i), values);
    }

    /* Combines term(i, k), for element k of pack i, over the row and its filler. The whole block calls it. */
    template <class Term, class C> OJ_DEVICE A reduce(Term term, C combine, A identity) const {
        A own = identity;
        OJ_UNROLLED (i, PACKS) {
            A part = term(i, 0);
#pragma unroll
            for (int k = 1; k < N; k++) part = combine(part, term(i, k));
            own = combine(own, part);
        }
        return blockDim.x > OJ_WARP ? oj_block_reduce(own, combine, identity)
                                    : oj_warp_reduce(own, combine, (int)blockDim.x);
    }

    template <class Term> OJ_DEVICE A sum(Term term) const {
        return reduce(term, oj_plus(), 0);
    }

    struct spread {
        A center, squares;
    };

    /* Takes the mean, or 0, from the values, and sums the squares of what is left. */
    OJ_DEVICE spread center(oj_pack<A, N> (&values)[PACKS], bool on_mean) const {
        A mean = on_mean ? sum([&](int i, int k) { return values[i].at[k]; }) / (A)(packs * N) : 0;
        return {mean, sum([&](int i, int k) {
                    A gap = values[i].at[k] -= has(i) ? mean : 0;
                    return gap * gap;
                })};
    }
};

#endif
