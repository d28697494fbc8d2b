/* A double holds every value of an integer range, and gives a floating one its best rounding. */
#include "ops/arange.h"
#include "cpu/family.h"

static oj_status OJ_TYPED(arange)(const oj_args *args) {
    const double start = oj_float(args->p, OJ_ARANGE_START), step = oj_float(args->p, OJ_ARANGE_STEP);
    const int64_t count = oj_count(&args->p->out[0]);
    OJ_PARALLEL_FOR(count)
    for (int64_t i = 0; i < count; i++) {
        const double value = start + (double)i * step;
        if (args->dtype == OJ_I64)
            ((int64_t *)args->out[0])[i] = (int64_t)value;
        else
            ((real *)args->out[0])[i] = (real)value;
    }
    return OJ_OK;
}

OJ_CPU_KERNELS(arange) = {{"arange", OJ_TYPED(arange), .integers = OJ_TYPED(arange)}, {0}};
