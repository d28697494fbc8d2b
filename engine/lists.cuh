/* Sums whose terms an index sends to them. Each is taken by one thread, along a list. */
#ifndef OJ_ENGINE_LISTS_CUH
#define OJ_ENGINE_LISTS_CUH

#include "engine/groups.cuh"

/* All of a line may go to one sum, at half a microsecond a term. */
constexpr int64_t OJ_LONGEST_LIST = 1 << 21;

constexpr int64_t OJ_NOWHERE = -1;

/* For each place, the elements of the index that name it, in their line's order and counted from 1. */
struct oj_lists {
    int32_t *first; /* by place */
    int32_t *next;  /* by element of the index */
    double *astray; /* by line: what may land anywhere on it */
};

struct oj_entry {
    int64_t element, place;
    double astray;
};

inline bool oj_lists_fit(int64_t places, int64_t lines, int64_t length) {
    const double bytes = ((double)places + (double)lines * length) * sizeof(int32_t) + lines * sizeof(double);
    return length > 0 && length <= OJ_LONGEST_LIST && lines > 0 && lines < INT32_MAX / length &&
           bytes <= oj_gpu_now()->budget;
}

/* A warp goes backward through a line, whose entries are `[=] __device__(int64_t line, int64_t j)`. */
template <class F>
oj_lists oj_list_places(int64_t places, int64_t lines, int64_t length, oj_scratch &scratch, F entry_at) {
    const oj_lists l = {scratch.zeros<int32_t>(places), scratch.room<int32_t>(lines * length),
                        scratch.room<double>(lines)};
    oj_launch<OJ_WARP>(oj_blocks_for(lines), [=] __device__ {
        const unsigned lane = threadIdx.x;
        for (int64_t line = blockIdx.x; line < lines; line += gridDim.x) {
            double astray = 0;
            for (int64_t base = (length - 1) / OJ_WARP * OJ_WARP; base >= 0; base -= OJ_WARP) {
                const oj_entry e =
                    base + lane < length ? entry_at(line, base + lane) : oj_entry{0, OJ_NOWHERE};
                const unsigned same = __match_any_sync(~0U, (long long)e.place), later = same >> lane >> 1;
                astray += e.astray;
                const int32_t own = (int32_t)e.element + 1,
                              following = oj_from_lane(own, lane + __ffs(later));
                if (e.place != OJ_NOWHERE) l.next[e.element] = later ? following : l.first[e.place];
                __syncwarp();
                if (e.place != OJ_NOWHERE && __ffs(same) == (int)lane + 1) l.first[e.place] = own;
                __syncwarp();
            }
            astray = oj_merge_warp(astray, [](double a, double b) { return a + b; });
            if (lane == 0) l.astray[line] = astray;
        }
    });
    return l;
}

#endif
