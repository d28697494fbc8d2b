/* The gradient of an operand that may have been broadcast. */
#ifndef OJ_ENGINE_SUMMED_CUH
#define OJ_ENGINE_SUMMED_CUH

#include "engine/pointwise.cuh"
#include "engine/sums.cuh"

/* A sum has two kernels, which share this. */
template <class F> struct oj_repeated_term {
    F term;
    oj_positions own, repeats;
    oj_rounding how;

    __device__ __noinline__ oj_ball operator()(int64_t i, int64_t k) const {
        return oj_stage(&how, oj_all_sides(term(repeats.at(k, own.at(i)))));
    }
};

/* What oj_put_summed does on the host. An element of y adds `[=] __device__(const oj_elements &at) { return
 * sides; }`. */
template <class F> void oj_put_all_summed(oj_ref *ref, int input, F term) {
    if (!oj_wants(ref, OJ_GRAD(input))) return;
    const oj_problem *p = ref->p;
    const unsigned repeated = oj_repeats_of(&p->in[input], 0, &p->out[0]).repeated;
    const oj_positions own(p, ~repeated), repeats(p, repeated);
    if (repeats.count == 1)
        oj_put_all(
            ref, OJ_GRAD(input), [=] __device__(int64_t i) { return term(own.at(i)); }, true);
    else
        oj_put_sums(ref, OJ_GRAD(input), repeats.count, oj_repeated_term<F>{term, own, repeats, *ref->how});
}

#endif
