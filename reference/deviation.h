/* The statistical bound of a ball, and what a reference must say for it to hold. */
#ifndef OJ_REFERENCE_DEVIATION_H
#define OJ_REFERENCE_DEVIATION_H

#include "reference/reference.h"

/* A normal error passes this many deviations less than once in 10^11 times. */
#define OJ_DEVIATIONS 7.0

/* The radius that a right kernel stays within. `coherence` is the root mean square of e / s over the
 * tensor, and at least 1: by that much its errors are known to exceed independent ones. */
OJ_INLINE_RULE double oj_typical_radius(oj_ball a, double coherence) {
    double typical = OJ_DEVIATIONS * coherence * sqrt(a.s2) + 2 * fabs(a.e);
    return typical < a.r && a.r < INFINITY ? typical : a.r;
}

/* By how much an element may pass that many deviations. Winograd's noise gathers at the corners of its tiles.
 */
OJ_INLINE_RULE double oj_tail_of(unsigned declared) {
    return (declared & OJ_TRANSFORM) && (declared & (OJ_TF32 | OJ_TRUNCATES)) ? 4 : 1;
}

/* `a` with that radius, so that it does not grow from step to step. */
OJ_INLINE_RULE oj_ball oj_tightened(const oj_rounding *how, oj_ball a, double coherence) {
    if (!how->worst && a.s2 > 0) a.r = oj_typical_radius(a, coherence * oj_tail_of(how->declared));
    return a;
}

/* A stage that few kernels have, and none beside all the others. It adds to the radius alone. */
OJ_INLINE_RULE oj_ball oj_rarely_staged(const oj_rounding *how, oj_ball a) {
    if (oj_rounds_to_half(how) && oj_is_finite(a)) a.r += oj_half_ulp(how->storage, 1) * (fabs(a.v) + a.r);
    return a;
}

/* A stage that is the same number in every kernel. If the storage type holds it, all that is near rounds to
 * it. */
OJ_INLINE_RULE oj_ball oj_definite_stage(const oj_rounding *how, oj_ball a) {
    bool is_held = oj_rounds_to_half(how) && oj_is_finite(a) && oj_round_to(how->storage, a.v) == a.v;
    return is_held && 2 * a.r < oj_half_ulp(how->storage, a.v) ? a : oj_stage(how, a);
}

/* A value that many elements use, as a row does its mean. `common` is the share of its error that all such
 * values may have in common. The run takes that share at 3 deviations, the most that three roundings come to,
 * since a kernel may round elsewhere. A run that is farther off got there by its operands, and stays. */
OJ_INLINE_RULE oj_ball oj_shared(oj_ball a, double common) {
    double far = fmin(a.r, 3 * sqrt(a.s2));
    if (oj_is_finite(a) && fabs(a.e) < far) a.e = common * far + (1 - common) * a.e;
    return a;
}

/* The same for `a`, which comes from `sum`. Long sums of terms that lean to one side are all alike. */
OJ_INLINE_RULE oj_ball oj_shared_sum(const oj_sum *sum, oj_ball a) {
    return oj_shared(a, sum->value * sum->value > 16 * sum->squares);
}

/* That share, for a statistic of each of `count` rows that is a stage. */
double oj_common_share(const oj_ref *ref, int64_t count, double (*statistic)(const oj_ref *ref, int64_t row));

/* `a`, whose exact value is known to lie from `low` to `high`, and a kernel's within `slack` of that. A ball
 * that is much smaller than the range keeps its centre, and with it its deviation. */
OJ_INLINE_RULE oj_ball oj_within(oj_ball a, double low, double high, double slack) {
    low -= slack;
    high += slack;
    if (!isfinite(a.v) || !isfinite(high - low) || 8 * oj_typical_radius(a, 1) <= high - low) return a;
    if (a.v - a.r >= low && a.v + a.r <= high) return a;
    low = fmax(low, a.v - a.r);
    high = fmin(high, a.v + a.r);
    double reach = fmax(high - a.v, a.v - low);
    if (reach <= 2 * slack) return (oj_ball){a.v, reach, fmin(a.s2, reach * reach), fmin(fabs(a.e), reach)};
    return oj_around(low / 2 + high / 2, high / 2 - low / 2);
}

#endif
