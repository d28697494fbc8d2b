/* Every pointwise operator on integers, in one kernel. A thread takes one element: eight bytes are a wide
 * enough access. */
#include "cuda/elementwise.cuh"
#include "cuda/sweep.cuh"

extern "C" {
#include "kernels/elementwise.h"
}

namespace {

__global__ void integer_terms(oj_elementwise job, oj_device_nest nest) {
    OJ_GRID_LOOP(i, nest.count) {
        oj_spot<OJ_SWEEP_OPERANDS> spot(nest, i);
        auto operand = [&](int k) { return ((const int64_t *)job.operands[k])[spot.at[k]]; };
        ((int64_t *)job.y)[i] = oj_integer_term(&job, operand(0), operand(1), operand(2));
    }
}

} // namespace

oj_status oj_cuda_integers(const oj_args *args) {
    oj_elementwise job = oj_elementwise_of(args);
    oj_device_nest nest(job.sweep.kept);
    return oj_launch(args->call, integer_terms, oj_grid_for(nest.count), job, nest);
}
