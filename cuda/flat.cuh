/* Pointwise kernels over tensors of one shape, with next to no index arithmetic. A block takes 2,048
 * neighbouring positions, and a thread HELD of them. */
#ifndef OJ_CUDA_FLAT_CUH
#define OJ_CUDA_FLAT_CUH

#include "cuda/common.cuh"

constexpr int OJ_FLAT_SPAN = 2048, OJ_FLAT_HELD = 8;

/* A thread's positions in a whole block: packs of N, which a warp moves side by side. */
template <int HELD, int N> struct oj_flat_packs {
    static constexpr int THREADS = OJ_FLAT_SPAN / HELD;
    int64_t first;

    template <class T> OJ_DEVICE oj_pack<oj_compute<T>, HELD> load(const void *from) const {
        oj_pack<oj_compute<T>, HELD> values;
        OJ_UNROLLED (i, HELD / N) {
            auto pack = oj_load_pack<N>((const T *)from + first + i * N * THREADS);
            OJ_UNROLLED (k, N) values.at[i * N + k] = pack.at[k];
        }
        return values;
    }

    template <class T> OJ_DEVICE void store(void *to, const oj_pack<oj_compute<T>, HELD> &values) const {
        OJ_UNROLLED (i, HELD / N) {
            oj_pack<oj_compute<T>, N> pack;
            OJ_UNROLLED (k, N) pack.at[k] = values.at[i * N + k];
            oj_store_pack<N>((T *)to + first + i * N * THREADS, pack);
        }
    }
};

/* The same in the last block, or in tensors that are not aligned: single elements. */
template <int HELD> struct oj_flat_elements {
    static constexpr int THREADS = OJ_FLAT_SPAN / HELD;
    int64_t first;
    int left;

    template <class T> OJ_DEVICE oj_pack<oj_compute<T>, HELD> load(const void *from) const {
        oj_pack<oj_compute<T>, HELD> values;
        T stored[HELD] = {}; /* all loads are under way before the first conversion waits for one */
        OJ_UNROLLED (i, HELD)
            if (i * THREADS < left) stored[i] = ((const T *)from + first)[i * THREADS];
        OJ_UNROLLED (i, HELD) values.at[i] = oj_to_compute(stored[i]);
        return values;
    }

    template <class T> OJ_DEVICE void store(void *to, const oj_pack<oj_compute<T>, HELD> &values) const {
        OJ_UNROLLED (i, HELD)
            if (i * THREADS < left) ((T *)to + first)[i * THREADS] = oj_narrow<T>(values.at[i]);
    }
};

template <int HELD = OJ_FLAT_HELD> struct oj_flat {
    int64_t count;
    unsigned whole_blocks;

    /* The pointers are the kernel's tensors, and may be null. */
    template <class... P> explicit oj_flat(int64_t positions, const P *...tensors) : count(positions) {
        whole_blocks = (((uintptr_t)tensors | ...) % 16 == 0) ? (unsigned)(count / OJ_FLAT_SPAN) : 0;
    }

    oj_grid grid() const { return {(unsigned)oj_ceil_div(count, OJ_FLAT_SPAN), OJ_FLAT_SPAN / HELD}; }

    /* Calls `body` with the thread's positions. Loads in one body are under way at once. A kernel's
     * loads and stores must name the same T, that of its widest tensor. */
    template <class T, class Body> OJ_DEVICE void reach(Body body) const {
        constexpr int N = oj_lanes<T>;
        int64_t start = (int64_t)blockIdx.x * OJ_FLAT_SPAN, own = start + threadIdx.x;
        if (blockIdx.x < whole_blocks)
            body(oj_flat_packs<HELD, N>{start + threadIdx.x * N});
        else
            body(oj_flat_elements<HELD>{own, (int)min(count - own, (int64_t)OJ_FLAT_SPAN)});
    }

    /* The same where the dtype is known only at run time, so that one kernel serves f32 and the half types.
     * `body` also gets a value of the stored type. C is the compute type. */
    template <class C, class Body> OJ_DEVICE void reach(oj_dtype dtype, Body body) const {
        oj_as_stored<C>(dtype,
                        [&](auto stored) { reach<decltype(stored)>([&](auto at) { body(at, stored); }); });
    }

    /* K tensors of that dtype. */
    template <class C, int K>
    OJ_DEVICE void load(oj_pack<C, HELD> (&values)[K], const void *const (&from)[K], oj_dtype dtype) const {
        reach<C>(dtype, [&](auto at, auto stored) {
            OJ_UNROLLED (k, K) values[k] = at.template load<decltype(stored)>(from[k]);
        });
    }

    template <class C> OJ_DEVICE void store(void *to, oj_dtype dtype, const oj_pack<C, HELD> &values) const {
        reach<C>(dtype, [&](auto at, auto stored) { at.template store<decltype(stored)>(to, values); });
    }
};

#endif
