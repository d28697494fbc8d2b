/* The walks of judge/spread.c over rows that lie on the GPU. */
#include "engine/launch.cuh"

extern "C" {
#include "judge/row_group.h"
}

namespace {

constexpr int THREADS = 256, MOST_BLOCKS = 256;

/* From so many rows on, a block takes a slice. */
constexpr int64_t LONG_SLICE = 64;

struct merger {
    __host__ __device__ oj_row_group operator()(oj_row_group a, const oj_row_group &b) const {
        a.rows += b.rows;
        for (int m = 0; m < OJ_MOMENT_COUNT; m++) a.of[m] += b.of[m];
        return a;
    }

    __host__ __device__ oj_row_scatter operator()(oj_row_scatter a, oj_row_scatter b) const {
        return {a.variance + b.variance, a.leans + b.leans};
    }

    __host__ __device__ oj_excess operator()(const oj_excess &a, const oj_excess &b) const {
        return b.share > a.share || (b.share == a.share && b.index < a.index) ? b : a;
    }
};

template <class T, class F> struct gatherer {
    F own;
    T *parts;

    __device__ void operator()() const {
        T part = oj_merge_block(
            own((int64_t)blockIdx.x * THREADS + threadIdx.x, (int64_t)gridDim.x * THREADS), merger());
        if (threadIdx.x == 0) parts[blockIdx.x] = part;
    }
};

/* Merges own(thread, threads) of all threads. Their number does not depend on the GPU, and so no sum does. */
template <class T, class F> T gather(int64_t threads, F own) {
    const int blocks = (int)oj_min(oj_ceil_div(threads, THREADS), MOST_BLOCKS);
    oj_scratch scratch;
    T *parts = scratch.room<T>(blocks), all = {};
    oj_launch<THREADS>(blocks, gatherer<T, F>{own, parts});
    parts = scratch.download(parts, blocks);
    for (int block = 0; block < blocks; block++) all = merger()(all, parts[block]);
    return all;
}

} // namespace

oj_row_group oj_engine_add_rows(const oj_row_moments *rows, int64_t count) {
    return gather<oj_row_group>(count, [=] __device__(int64_t first, int64_t step) {
        oj_row_group group = {};
        for (int64_t row = first; row < count; row += step) oj_add_row(&group, &rows[row]);
        return group;
    });
}

oj_row_scatter oj_engine_scatter(const oj_row_moments *rows, int64_t count, const oj_row_group *given) {
    const oj_row_group whole = *given;
    return gather<oj_row_scatter>(count, [=] __device__(int64_t first, int64_t step) {
        oj_row_scatter scatter = {};
        for (int64_t row = first; row < count; row += step) oj_add_scatter(&scatter, &whole, &rows[row]);
        return scatter;
    });
}

oj_excess oj_engine_test_slices(const oj_slicing *slicing) {
    const oj_slicing s = *slicing;
    const int team = s.row_count / s.size >= LONG_SLICE ? THREADS : 1;
    return gather<oj_excess>(s.size * team, [=] __device__(int64_t first, int64_t step) {
        oj_excess most = {};
        for (int64_t index = first / team; index < s.size; index += step / team) {
            oj_row_group slice = oj_rows_of_slice(&s, index, first % team, team);
            if (team > 1) slice = oj_merge_block(slice, merger());
            oj_test_group(&most, &slice, &s.independence, s.axis, index, s.dtype);
        }
        return most;
    });
}
