/* The two numbers of a line's stable softmax, in one pass over memory. */
#ifndef OJ_CUDA_LOGITS_CUH
#define OJ_CUDA_LOGITS_CUH

#include "cuda/team.cuh"

#include <float.h>

/* The hardware's exponential is good to 2 ULP and a rounding of the argument. */
OJ_DEVICE float oj_quick_exp(float x) {
    return oj_exp2(x * float(M_LOG2E));
}

OJ_DEVICE double oj_quick_exp(double x) {
    return exp(x);
}

template <class A> struct oj_partition { A maximum, sum; /* the sum of exp(x - maximum) */ };

/* Each thread sums below its own maximum, which starts finite so that a stretch of -inf adds 0 and not
 * NaN. A NaN is passed over by the maximum, and reaches the sum. `held` is left with the last chunk. */
template <class F, class T = typename F::T, class A = typename F::A>
OJ_DEVICE oj_partition<A> oj_partition_of(const oj_team<F> &team, const T *x, typename F::held &held) {
    const A lowest = sizeof(A) == sizeof(float) ? -FLT_MAX : -DBL_MAX;
    A maximum = lowest, sum = 0;
    for (int64_t c = 0; c < team.walk.chunks; c++) {
        held = team.load(x, team.chunk(c), -INFINITY);
        A before = maximum;
        OJ_UNROLLED (j, F::HELD) maximum = fmax(maximum, held.at[j]);
        sum *= oj_quick_exp(before - maximum);
        OJ_UNROLLED (j, F::HELD) sum += oj_quick_exp(held.at[j] - maximum);
    }
    A largest = team.reduce(maximum, oj_larger(), lowest);
    return {largest, team.sum(sum * oj_quick_exp(maximum - largest))};
}

#endif
