/* The walks of reference/transform.c. */
#ifndef OJ_ENGINE_TRANSFORM_CUH
#define OJ_ENGINE_TRANSFORM_CUH

#include "engine/family.cuh"

extern "C" {
#include "reference/transform.h"
}

/* A thread takes a small plane, and a warp a large one. The summaries lie in `kept`. */
inline oj_plane_survey oj_survey_planes(oj_transformed t, double smallest, oj_scratch &kept) {
    constexpr int THREADS = 512;
    const oj_balls tensor = *t.tensor;
    const int64_t size = t.plane_size, count = size > 0 ? oj_count(&tensor.desc) / size : 0;
    const int team = size > 16 * OJ_NEIGHBOURS ? OJ_WARP : 1;
    oj_scratch scratch;
    oj_plane_summary *planes = kept.room<oj_plane_summary>(count);
    oj_plane_tally *tallies = scratch.room<oj_plane_tally>(count + 1);
    oj_each(count * team, [=] __device__(int64_t k) {
        const int64_t start = k / team * size;
        oj_plane_tally own = {};
        for (int64_t first = start + k % team * OJ_NEIGHBOURS; first < start + size;
             first += team * OJ_NEIGHBOURS)
            own = oj_joined_tallies(own, oj_tally_of_neighbours(&tensor, first, start + size, smallest));
        if (team > 1) own = oj_merge_warp(own, oj_joined_tallies);
        if (k % team != 0) return;
        tallies[k / team] = own;
        planes[k / team] = oj_summary_of(own, oj_value_at(&tensor, start), size);
    });
    oj_launch<THREADS>(1, [=] __device__ {
        oj_plane_tally own = {};
#pragma unroll 8
        for (int64_t plane = threadIdx.x; plane < count; plane += THREADS)
            own = oj_joined_tallies(own, tallies[plane]);
        own = oj_merge_block(own, oj_joined_tallies);
        if (threadIdx.x == 0) tallies[count] = own;
    });
    const oj_plane_tally all = *scratch.download(tallies + count, 1);
    return {all.largest, all.sum / (double)oj_max(count * size, 1), planes};
}

#endif
