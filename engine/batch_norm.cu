/* reference/batch_norm.c. */
#include "engine/calls.cuh"
#include "engine/normalize.cuh"

extern "C" {
#include "reference/running_statistics.h"
}

namespace {

void batch_norm(oj_ref *ref) {
    const oj_batch_norm norm = oj_batch_norm_of(ref->p);
    const oj_lines planes = {norm.outer, norm.channels, norm.inner};
    oj_norm_call call(ref, planes, oj_groups_of(planes, false));
    if (!call.fits()) return;
    oj_scratch scratch;
    oj_statistics *all = call.statistics = scratch.room<oj_statistics>(norm.channels);
    const oj_rounding how = *ref->how, of_statistics = oj_rounding_of_statistics(ref);
    const oj_balls means = ref->in[OJ_RUNNING_MEAN], variances = ref->in[OJ_RUNNING_VAR];
    if (norm.training)
        oj_measure_populations(ref, call, true, norm.eps, false);
    else
        oj_each<64>(norm.channels, [=] __device__(int64_t c) {
            all[c] = oj_fixed_statistics(&of_statistics, oj_get(&how, &means, c), oj_get(&how, &variances, c),
                                         norm.eps);
        });
    oj_put_norm(ref, call, !norm.training, false, norm.count);
    const oj_dtype dtype = ref->p->in[OJ_RUNNING_MEAN].dtype;
    for (const int result : {OJ_NEW_RUNNING_MEAN, OJ_NEW_RUNNING_VAR}) {
        const oj_balls old = result == OJ_NEW_RUNNING_MEAN ? means : variances;
        oj_put_all<64>(
            ref, result,
            [=] __device__(int64_t c) {
                return oj_running_statistic(&how, &norm, result, dtype, oj_get(&how, &old, c), &all[c]);
            },
            true);
    }
}

} // namespace

extern "C" const oj_engine_reference oj_engine_batch_norm[] = {{"batch_norm", batch_norm}, {}};
