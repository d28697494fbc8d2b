/* The functions of reference/unary.c. */
#include "engine/calls.cuh"
#include "engine/pointwise.cuh"

extern "C" {
#include "reference/activations.c"
#include "reference/functions.c"
}

namespace {

/* So many limit a thread's registers, of which the rarest rule would take twice as many. */
constexpr int THREADS = 512;

void unary(oj_ref *ref) {
    if (!oj_is_floating(ref->p->out[0].dtype)) return oj_put_all_integers(ref);
    const oj_function function = oj_function_of(ref->p);
    const oj_operands x(ref);
    for (const int result : {0, OJ_GRAD(OJ_UNARY_X)})
        oj_put_all<THREADS>(
            ref, result,
            [=] __device__(int64_t i) {
                const oj_ball a = oj_read(&x.in[OJ_UNARY_X], i);
                return result == 0 ? oj_unary_value(&x.how, &function, a)
                                   : oj_unary_gradient(&x.how, &function, oj_flushable(&x.how, a),
                                                       oj_get(&x.how, &x.upstream, i));
            },
            true);
}

} // namespace

#define ROW(op) \
    { op, unary }

extern "C" const oj_engine_reference oj_engine_unary[] = {OJ_EACH_UNARY(ROW), {}};
