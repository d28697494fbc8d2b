/* Judges or surveys a tile where it lies. */
#include "engine/launch.cuh"

extern "C" {
#include "judge/element.c"
#include "judge/survey.h"
#include "judge/tally.h"
}

namespace {

/* One block has all registers of a multiprocessor. */
constexpr int THREADS = 512, WARPS = THREADS / OJ_WARP, PIECE = 1024;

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
        return oj_cuts{a.cut + b.cut, a.others + b.others, a.slight + b.slight, a.parts | b.parts};
    });
    if (threadIdx.x % OJ_WARP != 0) return;
    add_atomically(&cuts->cut, own.cut);
    add_atomically(&cuts->others, own.others);
    add_atomically(&cuts->slight, own.slight);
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

/* Most elements are passed over, as they cannot beat the largest share so far. So a thread takes over the
 * share that another has found, whose own element stays the worst. */
__device__ void take_over(oj_judgement *j, double share) {
    if (share <= j->share) return;
    j->share = share;
    j->worst = INT64_MAX;
}

/* A warp takes a piece of one row at a time. Piece k is the (k % pieces)th of row first_row + k / pieces.
 * DTYPE is the result's, or else OJ_DTYPE_COUNT. */
template <oj_dtype DTYPE> struct tile_judge {
    oj_gpu_tally tally;
    oj_gpu_tile tile;
    int64_t first_row, pieces, count;

    /* The next ball is on its way while one is judged. */
    __device__ oj_row_moments judge(oj_judgement *j, oj_cuts *cuts, bool may_be_cut, int64_t begin,
                                    int64_t end) const {
        const oj_gauge *gauge = &tally.gauge;
        const oj_dtype dtype = DTYPE == OJ_DTYPE_COUNT ? gauge->got.desc.dtype : DTYPE;
        oj_row_moments moments = {};
        int64_t i = begin + threadIdx.x % OJ_WARP;
        for (oj_ball next = oj_planes_at(&tile.planes, oj_min(i, end - 1) - tile.first); i < end;
             i += OJ_WARP) {
            const oj_ball ball = next;
            next = oj_planes_at(&tile.planes, oj_min(i + OJ_WARP, end - 1) - tile.first);
            if (oj_is_jump_mark(ball)) {
                const oj_judgement one = judgement_of_jump(gauge, i, &tile.jumps[i - tile.first]);
                oj_add_judgement(j, &one);
                continue;
            }
            oj_weigh_ball(j, gauge, dtype, i, ball);
            if (dtype == OJ_I64) oj_weigh_long_integer(j, gauge, i, ball);
            if (tally.rows)
                oj_add_to_row(&moments, gauge->got.data, dtype, tally.row_length, i, ball, gauge->more);
            if (may_be_cut) oj_add_to_cuts(cuts, dtype, oj_load(gauge->got.data, dtype, i), ball);
        }
        return moments;
    }

    __device__ void operator()() const {
        oj_judgement j = {}, *part = &tally.parts[blockIdx.x];
        oj_cuts cuts = {};
        const bool may_be_cut = tally.cuts && tally.cuts->others <= oj_most_uncut(&tally.gauge.got.desc);
        j.rejects_zero = part->rejects_zero;
        take_over(&j, part->share);
        for (int64_t k = blockIdx.x * WARPS + threadIdx.x / OJ_WARP; k < count; k += gridDim.x * WARPS) {
            const int64_t row = first_row + k / pieces, start = row * tally.row_length + k % pieces * PIECE;
            const int64_t begin = oj_max(start, tile.first);
            const int64_t end =
                oj_min(oj_min(start + PIECE, (row + 1) * tally.row_length), tile.first + tile.count);
            if (end <= begin) continue;
            const oj_row_moments moments = judge(&j, &cuts, may_be_cut, begin, end);
            if (tally.rows) add_to_row(&tally.rows[row], moments);
            take_over(&j, oj_merge_warp(j.share, [](double a, double b) { return fmax(a, b); }));
        }
        if (tally.cuts) add_cuts(tally.cuts, cuts);
        j = oj_merge_block(j, [](oj_judgement a, const oj_judgement &b) {
            oj_add_judgement(&a, &b);
            return a;
        });
        if (threadIdx.x == 0) oj_add_judgement(part, &j);
    }
};

template <oj_dtype DTYPE> void judge_as(const oj_gpu_tally *tally, const oj_gpu_tile *tile) {
    const int64_t first_row = tile->first / tally->row_length, pieces = oj_ceil_div(tally->row_length, PIECE);
    const int64_t rows = (tile->first + tile->count - 1) / tally->row_length + 1 - first_row;
    const int64_t resident = oj_gpu_now()->multiprocessors;
    oj_launch<THREADS>(oj_min(oj_min(oj_ceil_div(rows * pieces, WARPS), resident), OJ_GPU_PARTS),
                       tile_judge<DTYPE>{*tally, *tile, first_row, pieces, rows * pieces});
}

} // namespace

void oj_engine_tally(const oj_gpu_tally *tally, const oj_gpu_tile *tile) {
    const oj_dtype dtype = tally->gauge.got.desc.dtype;
    (dtype == OJ_BF16  ? judge_as<OJ_BF16>
     : dtype == OJ_F32 ? judge_as<OJ_F32>
                       : judge_as<OJ_DTYPE_COUNT>)(tally, tile);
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
