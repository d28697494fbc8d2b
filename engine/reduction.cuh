/* What the operators that reduce x over some of its axes have in common. */
#ifndef OJ_ENGINE_REDUCTION_CUH
#define OJ_ENGINE_REDUCTION_CUH

#include "engine/tallies.cuh"

extern "C" {
#include "ops/axes.h"
}

struct oj_reduction_call {
    oj_rounding how;
    oj_balls x, upstream;
    oj_groups groups;

    explicit oj_reduction_call(const oj_ref *ref)
        : how(*ref->how), x(ref->in[OJ_REDUCE_X]),
          upstream(ref->wanted & OJ_BACKWARD_RESULTS ? ref->upstream[0] : oj_balls{}),
          groups(ref->p->in[OJ_REDUCE_X], oj_reduced_axes(ref->p)) {}

    __device__ oj_ball operand(int64_t group, int64_t k) const {
        return oj_get(&how, &x, groups.element(group, k));
    }
};

/* The peak of each group, or `of_sizes`, of its magnitudes. */
const oj_peak *oj_peaks_of(oj_ref *ref, const oj_reduction_call &call, bool least, bool of_sizes,
                           oj_scratch &scratch);

#endif
