/* The walks of all norms. */
#ifndef OJ_ENGINE_NORMALIZE_CUH
#define OJ_ENGINE_NORMALIZE_CUH

#include "engine/groups.cuh"

extern "C" {
#include "reference/normalize_rules.h"
}

/* x is `planes`: a parameter's elements are the planes of its number. A population has common statistics. */
struct oj_norm_call {
    oj_rounding how;
    oj_balls x, weight, bias, upstream;
    bool has_weight, has_bias;
    oj_groups populations, parameters;
    oj_statistics *statistics; /* by population */

    oj_norm_call(const oj_ref *ref, oj_lines planes, const oj_groups &populations);

    /* Whether what the walks keep of each population fits. */
    bool fits() const {
        return oj_can_keep(populations, x, sizeof(oj_statistics) + sizeof(oj_gradient_means));
    }
};

/* Sets the statistics. Unless they are `sampled`, they have all of their errors in common. */
void oj_measure_populations(oj_ref *ref, const oj_norm_call &call, bool centered, double eps, bool sampled);

/* Puts y and the gradients. Each `run` of a parameter's elements lies in one population. For `by_item`, see
 * oj_stores_items. */
void oj_put_norm(oj_ref *ref, const oj_norm_call &call, bool fixed, bool by_item, int64_t run);

#endif
