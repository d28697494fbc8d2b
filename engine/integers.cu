/* The pointwise operators on integers and bools. */
#include "engine/pointwise.cuh"

extern "C" {
#include "reference/integers.c"
}

void oj_put_all_integers(oj_ref *ref) {
    const oj_integer_function f = oj_integer_function_of(ref->p);
    const oj_operands x(ref);
    const oj_positions positions(ref->p);
    oj_put_all(
        ref, 0,
        [=] __device__(int64_t i) {
            const oj_elements at = positions.at(i);
            return oj_integer_value(&f, x.in, &at);
        },
        true);
}
