/* reference/pad.c. Where an element has several copies, its gradient is left to the host. */
#include "engine/calls.cuh"
#include "engine/family.cuh"

extern "C" {
#include "reference/pad_rules.h"
}

namespace {

/* The constant padding that undoes one. */
oj_padding inverse_of(oj_padding g) {
    for (oj_padded_axis &a : g.axes) a = {a.out, a.in, -a.before, -a.after};
    return g;
}

void pad(oj_ref *ref) {
    const oj_padding g = oj_padding_of(ref->p), back = inverse_of(g);
    const oj_sides constant = oj_pad_constant(ref->p->out[0].dtype, g.value);
    const oj_balls x = ref->in[OJ_PAD_X];
    oj_put_all(
        ref, 0,
        [=] __device__(int64_t i) {
            const int64_t source = oj_pad_sources(&g, 0, i);
            return source == OJ_IN_PADDING ? constant : oj_just(oj_read(&x, source));
        },
        constant.count > 1);
    if (g.mode != OJ_PAD_CONSTANT || !oj_wants(ref, OJ_GRAD(OJ_PAD_X))) return;
    const oj_rounding how = *ref->how;
    const oj_balls upstream = ref->upstream[0];
    oj_put_all<128>(ref, OJ_GRAD(OJ_PAD_X), [=] __device__(int64_t i) {
        const int64_t copy = oj_pad_sources(&back, 0, i);
        oj_sum sum = {};
        if (copy != OJ_IN_PADDING) oj_sum_add(&how, &sum, oj_read(&upstream, copy));
        return oj_sum_total(&how, &sum);
    });
}

} // namespace

extern "C" const oj_engine_reference oj_engine_pad[] = {{"pad", pad}, {}};
