/* Each result looks at runs of its elements until one decides it. */
#include "ops/truth.h"
#include "cpu/family.h"
#include "kernels/sweep.h"

static bool is_decided(const oj_array *x, const oj_nest *reduced, int64_t start, bool deciding) {
    const oj_loop run = reduced->loops[0];
    for (int64_t first = 0; first < reduced->count; first += run.size) {
        const int64_t offset = start + oj_nest_offset(reduced, first);
        for (int64_t k = 0; k < run.size; k++)
            if ((oj_at(x, offset + k * run.strides[0]) != 0) == deciding) return true;
    }
    return false;
}

static oj_status truth(const oj_args *args) {
    const oj_sweep sweep = oj_reducing_sweep(args->p);
    const oj_array x = {args->p->in[OJ_REDUCE_X], (void *)args->in[OJ_REDUCE_X]};
    const bool deciding = args->p->op->tag == OJ_ANY;
    uint8_t *y = args->out[0];
    OJ_PARALLEL_FOR(oj_count(&x.desc))
    for (int64_t i = 0; i < sweep.kept.count; i++)
        y[i] = is_decided(&x, &sweep.reduced, oj_nest_offset(&sweep.kept, i), deciding) == deciding;
    return OJ_OK;
}

OJ_CPU_KERNELS(truth) = {
    {"any", truth, .staging = OJ_AS_STORED}, {"all", truth, .staging = OJ_AS_STORED}, {0}};
