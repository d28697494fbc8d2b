/* A double holds every value of an integer range, and gives a floating one its best rounding. */
#include "cuda/common.cuh"

extern "C" {
#include "ops/arange.h"
}

namespace {

template <class T> __global__ void count_up(T *y, int64_t count, double start, double step) {
    OJ_GRID_LOOP(i, count) y[i] = (T)(start + (double)i * step);
}

template <class T> oj_status arange(const oj_args *args) {
    int64_t count = oj_count(&args->p->out[0]);
    return oj_launch(args->call, count_up<T>, oj_grid_for(count), (T *)args->out[0], count,
                     oj_float(args->p, OJ_ARANGE_START), oj_float(args->p, OJ_ARANGE_STEP));
}

} // namespace

extern "C" const oj_kernel oj_cuda_arange[] = {
    oj_with_integers({"arange", OJ_WIDENED_TYPES(arange)}, arange<int64_t>), {}};
