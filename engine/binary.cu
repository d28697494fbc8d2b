/* The arithmetic of reference/binary.c. */
#include "engine/calls.cuh"
#include "engine/summed.cuh"

extern "C" {
#include "reference/arithmetic.h"
}

namespace {

void binary(oj_ref *ref) {
    if (!oj_is_floating(ref->p->out[0].dtype)) return oj_put_all_integers(ref);
    const oj_operation op = oj_operation_of(ref->p);
    const oj_operands x(ref);
    const oj_positions positions(ref->p);
    oj_put_all(ref, 0, [=] __device__(int64_t i) {
        const oj_elements at = positions.at(i);
        return oj_binary_value(&x.how, op, oj_read(&x.in[OJ_BINARY_A], at.in[OJ_BINARY_A]),
                               oj_read(&x.in[OJ_BINARY_B], at.in[OJ_BINARY_B]));
    });
    for (const int input : {OJ_BINARY_A, OJ_BINARY_B})
        oj_put_all_summed(ref, input, [=] __device__(const oj_elements &at) {
            return oj_binary_term(&x.how, op, x.in, &x.upstream, input, &at);
        });
}

} // namespace

extern "C" const oj_engine_reference oj_engine_binary[] = {
    {"add", binary}, {"sub", binary},     {"mul", binary},     {"div", binary},
    {"pow", binary}, {"maximum", binary}, {"minimum", binary}, {},
};
