/* The walks of judge/spread.c over rows that lie on the GPU. */
#include "engine/gather.cuh"

extern "C" {
#include "judge/row_group.h"
}

namespace {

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

} // namespace

oj_row_group oj_engine_add_rows(const oj_row_moments *rows, int64_t count) {
    return oj_gather<oj_row_group, merger>(count, [=] __device__(int64_t first, int64_t step) {
        oj_row_group group = {};
        for (int64_t row = first; row < count; row += step) oj_add_row(&group, &rows[row]);
        return group;
    });
}

oj_row_scatter oj_engine_scatter(const oj_row_moments *rows, int64_t count, const oj_row_group *given) {
    const oj_row_group whole = *given;
    return oj_gather<oj_row_scatter, merger>(count, [=] __device__(int64_t first, int64_t step) {
        oj_row_scatter scatter = {};
        for (int64_t row = first; row < count; row += step) oj_add_scatter(&scatter, &whole, &rows[row]);
        return scatter;
    });
}

oj_excess oj_engine_test_slices(const oj_slicing *slicing) {
    const oj_slicing s = *slicing;
    const int team = s.row_count / s.size >= LONG_SLICE ? OJ_GATHERING_THREADS : 1;
    return oj_gather<oj_excess, merger>(s.size * team, [=] __device__(int64_t first, int64_t step) {
        oj_excess most = {};
        for (int64_t index = first / team; index < s.size; index += step / team) {
            oj_row_group slice = oj_rows_of_slice(&s, index, first % team, team);
            if (team > 1) slice = oj_merge_block(slice, merger());
            oj_test_group(&most, &slice, &s.independence, s.axis, index, s.dtype);
        }
        return most;
    });
}
