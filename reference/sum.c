#include "reference/sum.h"

#include "reference/sum_total.h"

OJ_RULE oj_regularity oj_regularity_of(const oj_rhythm *rhythm) {
    if (rhythm->count < 2) return (oj_regularity){0};
    double n = (double)rhythm->count, periodic = fabs(rhythm->periodic) / rhythm->magnitude - 4 / sqrt(n);
    return (oj_regularity){oj_least((double)rhythm->equal / (n - 1), 1),
                           oj_least((double)rhythm->alike / (n - 1), 1), periodic > 0 ? periodic : 0};
}

OJ_RULE oj_ball oj_sum_total_with(const oj_rounding *how, const oj_sum *sum,
                                  const oj_regularity *regularity) {
    if (isinf(sum->r)) return oj_unspecified();
    if (isnan(sum->not_finite)) return oj_exact(NAN);
    if (oj_sum_may_overflow(how, sum)) return oj_unspecified();
    if (sum->not_finite != 0) return oj_exact(sum->not_finite);
    return oj_finite_total(how, sum, regularity, false);
}

OJ_RULE oj_ball oj_sum_total(const oj_rounding *how, const oj_sum *sum) {
    /* Of a short sum's rhythm only the terms that are alike count. */
    const bool matters = sum->terms.count > OJ_SHORT_SUM || sum->terms.alike > 0;
    oj_regularity regularity = matters ? oj_regularity_of(&sum->terms) : (oj_regularity){0};
    return oj_sum_total_with(how, sum, &regularity);
}
