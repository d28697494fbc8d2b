#include "kernels/sweep.h"

#include "ops/axes.h"

static void add_outer_loop(oj_nest *nest, oj_loop loop) {
    oj_loop *last = &nest->loops[nest->depth - 1];
    bool continues = true;
    for (int k = 0; k < OJ_SWEEP_OPERANDS; k++) continues &= loop.strides[k] == last->strides[k] * last->size;
    if (last->size == 1)
        *last = loop;
    else if (continues)
        last->size *= loop.size;
    else
        nest->loops[nest->depth++] = loop;
    nest->count *= loop.size;
}

oj_sweep oj_plan_sweep(const oj_desc *space, const oj_desc *result, const oj_desc *const *operands) {
    int64_t strides[OJ_SWEEP_OPERANDS][OJ_MAX_RANK] = {{0}};
    for (int k = 0; k < OJ_SWEEP_OPERANDS; k++)
        if (operands[k]) oj_broadcast_strides(operands[k], space, strides[k]);

    const oj_nest once = {.depth = 1, .count = 1, .loops = {{.size = 1}}};
    oj_sweep sweep = {once, once, false};
    int missing = space->rank - result->rank;
    for (int axis = space->rank - 1; axis >= 0; axis--) {
        oj_loop loop = {.size = space->shape[axis]};
        if (loop.size == 1) continue;
        for (int k = 0; k < OJ_SWEEP_OPERANDS; k++) loop.strides[k] = strides[k][axis];
        bool reduced = axis < missing || result->shape[axis - missing] == 1;
        sweep.along_rows |= reduced && sweep.kept.count == 1;
        add_outer_loop(reduced ? &sweep.reduced : &sweep.kept, loop);
    }
    return sweep;
}

oj_sweep oj_reducing_sweep(const oj_problem *p) {
    const oj_desc x = p->in[OJ_REDUCE_X], y = oj_reduced_shape(p), *operands[OJ_SWEEP_OPERANDS] = {&x};
    return oj_plan_sweep(&x, &y, operands);
}
