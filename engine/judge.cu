/* Judges or surveys a tile where it lies. */
#include "engine/launch.cuh"

extern "C" {
#include "judge/element.c"
#include "judge/survey.h"
#include "judge/tally.h"
}

namespace {

constexpr int THREADS = 256, WARPS = THREADS / OJ_WARP, PIECE = 1024;

template <class T> __device__ void add_atomically(T *to, T value) {
    if (value) atomicAdd((unsigned long long *)to, (unsigned long long)value);
}

__device__ int64_t sum_of_lanes(int64_t value) {
    return oj_merge_warp(value, [](int64_t a, int64_t b) { return a + b; });
}

__device__ void add_to_row(oj_row_moments *row, const oj_row_moments &own) {
#pragma unroll
    for (int m = 0; m < OJ_MOMENT_COUNT; m++) {
        int64_t sum = sum_of_lanes(own.of[m]);
        if (threadIdx.x % OJ_WARP == 0) add_atomically(&row->of[m], sum);
    }
}

__device__ void add_cuts(oj_cuts *cuts, oj_cuts own) {
    own = oj_merge_warp(own, [](oj_cuts a, oj_cuts b) {
        return oj_cuts{a.cut + b.cut, a.others + b.others, a.parts | b.parts};
    });
    if (threadIdx.x % OJ_WARP != 0) return;
    add_atomically(&cuts->cut, own.cut);
    add_atomically(&cuts->others, own.others);
    atomicOr((unsigned long long *)&cuts->parts, (unsigned long long)own.parts);
}

/* Rare, so it is kept out of the loop's registers. */
__device__ __noinline__ oj_judgement judgement_of_jump(const oj_gauge *gauge, int64_t i,
                                                       const oj_sides *sides) {
    oj_judgement j = {};
    const oj_jump jump = oj_jump_of(sides);
    oj_weigh_jump(&j, gauge, i, &jump);
    return j;
}

/* A warp takes a piece of one row at a time. Piece k is the (k % pieces)th of row first_row + k / pieces. */
struct tile_judge {
    oj_gpu_tally tally;
    oj_gpu_tile tile;
    int64_t first_row, pieces, count;

    __device__ void operator()() const {
        const oj_gauge *gauge = &tally.gauge;
        const oj_dtype dtype = gauge->got.desc.dtype;
        oj_judgement j = {};
        oj_cuts cuts = {};
        for (int64_t k = blockIdx.x * WARPS + threadIdx.x / OJ_WARP; k < count; k += gridDim.x * WARPS) {
            const int64_t row = first_row + k / pieces, start = row * tally.row_length + k % pieces * PIECE;
            const int64_t end =
                oj_min(oj_min(start + PIECE, (row + 1) * tally.row_length), tile.first + tile.count);
            if (end <= oj_max(start, tile.first)) continue;
            oj_row_moments moments = {};
            for (int64_t i = oj_max(start, tile.first) + threadIdx.x % OJ_WARP; i < end; i += OJ_WARP) {
                const oj_ball ball = oj_planes_at(&tile.planes, i - tile.first);
                if (oj_is_jump_mark(ball)) {
                    const oj_judgement one = judgement_of_jump(gauge, i, &tile.jumps[i - tile.first]);
                    oj_add_judgement(&j, &one);
                    continue;
                }
                oj_weigh_ball(&j, gauge, dtype, i, ball);
                if (dtype == OJ_I64) oj_weigh_long_integer(&j, gauge, i, ball);
                if (tally.rows)
                    oj_add_to_row(&moments, gauge->got.data, dtype, tally.row_length, i, ball, gauge->more);
                if (tally.cuts) oj_add_to_cuts(&cuts, dtype, oj_at(&gauge->got, i), ball);
            }
            if (tally.rows) add_to_row(&tally.rows[row], moments);
        }
        if (tally.cuts) add_cuts(tally.cuts, cuts);
        j = oj_merge_block(j, [](oj_judgement a, const oj_judgement &b) {
            oj_add_judgement(&a, &b);
            return a;
        });
        if (threadIdx.x == 0) oj_add_judgement(&tally.parts[blockIdx.x], &j);
    }
};

} // namespace

void oj_engine_tally(const oj_gpu_tally *tally, const oj_gpu_tile *tile) {
    const int64_t first_row = tile->first / tally->row_length, pieces = oj_ceil_div(tally->row_length, PIECE);
    const int64_t rows = (tile->first + tile->count - 1) / tally->row_length + 1 - first_row;
    tile_judge body = {*tally, *tile, first_row, pieces, rows * pieces};
    oj_launch<THREADS>(oj_min(oj_blocks_for(oj_ceil_div(body.count, WARPS)), OJ_GPU_PARTS), body);
}

/* Shares are not negative, so their bits are in their order. */
void oj_engine_survey(const oj_surveyor *surveyor, const oj_gpu_tile *given) {
    const oj_surveyor s = *surveyor;
    const oj_gpu_tile tile = *given;
    oj_each(tile.count, [=] __device__(int64_t k) {
        const oj_ball ball = oj_planes_at(&tile.planes, k);
        const oj_jump jump = oj_is_jump_mark(ball) ? oj_jump_of(&tile.jumps[k]) : oj_jump{};
        const float share = oj_survey_element(&s, tile.first + k, ball, jump.sides ? &jump : nullptr);
        float *cell = s.map.cells ? oj_cell_of(&s, tile.first + k) : nullptr;
        if (cell && share > __ldcg(cell)) atomicMax((int *)cell, __float_as_int(share));
    });
}
