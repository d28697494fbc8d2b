/* The comparisons and the choice of reference/logic.c. */
#include "engine/calls.cuh"
#include "engine/summed.cuh"

extern "C" {
#include "reference/comparison.h"
}

namespace {

void logic(oj_ref *ref) {
    if (!oj_is_floating(ref->p->in[0].dtype)) return oj_put_all_integers(ref);
    const oj_logic f = (oj_logic)ref->p->op->tag;
    const oj_operands x(ref); /* an operand that the operator lacks is 0 */
    const oj_positions positions(ref->p);
    oj_put_all(
        ref, 0,
        [=] __device__(int64_t i) {
            const oj_elements at = positions.at(i);
            return oj_compared(f, oj_get(&x.how, &x.in[0], at.in[0]), oj_get(&x.how, &x.in[1], at.in[1]));
        },
        true);
}

void where(oj_ref *ref) {
    const oj_operands x(ref);
    const oj_positions positions(ref->p);
    oj_put_all(
        ref, 0,
        [=] __device__(int64_t i) {
            const oj_elements at = positions.at(i);
            return oj_choice(x.in, &at);
        },
        true);
    for (const int input : {OJ_WHERE_A, OJ_WHERE_B})
        oj_put_all_summed(ref, input, [=] __device__(const oj_elements &at) {
            return oj_choice_term(&x.how, x.in, &x.upstream, input, &at);
        });
}

} // namespace

#define ROW(op) \
    { op, logic }

extern "C" const oj_engine_reference oj_engine_logic[] = {OJ_EACH_LOGIC(ROW), {"where", where}, {}};
