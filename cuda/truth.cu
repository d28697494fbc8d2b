/* y starts undecided. A thread that finds a deciding element writes its result, and all write the same. */
#include "cuda/sweep.cuh"

extern "C" {
#include "ops/truth.h"
}

namespace {

/* `mask` leaves out the sign of a floating zero. */
template <class Unit>
__global__ void decide(bool *y, const Unit *x, oj_device_nest results, Unit mask, bool deciding) {
    OJ_GRID_LOOP(i, results.count)
    if (((x[i] & mask) != 0) == deciding) y[oj_spot<1>(results, i).at[0]] = deciding;
}

template <class Unit> oj_status truth_of(const oj_args *args) {
    const oj_desc *x = &args->p->in[OJ_REDUCE_X], y = oj_reduced_shape(args->p),
                  *operands[OJ_SWEEP_OPERANDS] = {&y};
    oj_device_nest results(oj_plan_sweep(x, x, operands).kept);
    bool deciding = args->p->op->tag == OJ_ANY;
    cudaError_t error =
        cudaMemsetAsync(args->out[0], !deciding, oj_bytes(args->p->out), (cudaStream_t)args->call->stream);
    OJ_TRY(oj_cuda_status(args->call, error, "cudaMemsetAsync"));
    return oj_launch(args->call, decide<Unit>, oj_grid_for(results.count), (bool *)args->out[0],
                     (const Unit *)args->in[OJ_REDUCE_X], results,
                     Unit(Unit(~Unit(0)) >> (oj_is_floating(x->dtype) ? 1 : 0)), deciding);
}

oj_status truth(const oj_args *args) {
    switch (oj_dtypes[args->p->in[OJ_REDUCE_X].dtype].bytes) {
    case 1: return truth_of<uint8_t>(args);
    case 2: return truth_of<uint16_t>(args);
    case 4: return truth_of<uint32_t>(args);
    default: return truth_of<uint64_t>(args);
    }
}

} // namespace

extern "C" const oj_kernel oj_cuda_truth[] = {
    {"any", truth, nullptr, nullptr, OJ_AS_STORED}, {"all", truth, nullptr, nullptr, OJ_AS_STORED}, {}};
