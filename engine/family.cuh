/* How a family gives its balls. engine/F.cu defines `extern "C" const oj_engine_reference oj_engine_F[]`,
 * which ends with {}. All operands lie on the GPU. */
#ifndef OJ_ENGINE_FAMILY_CUH
#define OJ_ENGINE_FAMILY_CUH

#include "engine/launch.cuh"

struct oj_engine_reference {
    const char *op;
    /* Puts each wanted result wholly or not at all. The host's reference does those that it leaves. */
    void (*evaluate)(oj_ref *ref);
};

/* The sink may change the tile's balls. Their memory may be used again at once. */
void oj_put_tile(oj_ref *ref, int result, const oj_gpu_tile &tile);

/* Before each part of long work, with the share that is done. False after an interruption or a failure. */
bool oj_goes_on(oj_ref *ref, double share);

/* What oj_put_sides does on the host. */
__device__ inline void oj_set_sides(const oj_gpu_tile &tile, int64_t k, const oj_sides &sides) {
    oj_ball ball = sides.at[0];
    const oj_jump jump = oj_jump_of(&sides);
    if (sides.count > 1 && oj_is_jump(&jump, &ball)) {
        tile.jumps[k] = sides;
        ball = oj_jump_mark();
    }
    oj_planes_set(&tile.planes, k, ball);
}

__device__ inline void oj_set_sides(const oj_gpu_tile &tile, int64_t k, oj_ball ball) {
    oj_planes_set(&tile.planes, k, ball);
}

template <class F> struct oj_tile_filler {
    F value;
    oj_gpu_tile tile;

    __device__ void operator()(int64_t k) const { oj_set_sides(tile, k, value(tile.first + k)); }
};

/* Puts a result, if it is wanted, whose element i is `[=] __device__(int64_t i) { return ...; }`. That is an
 * oj_ball, or an oj_sides if it `may_jump`. */
template <int THREADS = 256, class F>
void oj_put_all(oj_ref *ref, int result, F value, bool may_jump = false) {
    constexpr int64_t ENOUGH = 1 << 23;
    if (!oj_wants(ref, result)) return;
    const int64_t count = oj_count(oj_result_desc(ref->p, result));
    const int64_t length = oj_min(oj_at_once(count, sizeof(oj_ball) + may_jump * sizeof(oj_sides)), ENOUGH);
    oj_scratch scratch;
    oj_gpu_tile tile = {0, 0, scratch.planes(length), may_jump ? scratch.room<oj_sides>(length) : nullptr};
    for (; tile.first < count && oj_goes_on(ref, (double)tile.first / count); tile.first += tile.count) {
        tile.count = oj_min(count - tile.first, length);
        oj_each<THREADS>(tile.count, oj_tile_filler<F>{value, tile});
        oj_put_tile(ref, result, tile);
    }
}

#endif
