/* How batch_norm updates its running mean and variance. */
#ifndef OJ_REFERENCE_RUNNING_STATISTICS_H
#define OJ_REFERENCE_RUNNING_STATISTICS_H

#include "reference/normalize_rules.h"
#include "reference/piecewise.h"

/* Where the running statistics are of a half type, the factors and the product are stages. */
OJ_INLINE_RULE oj_ball oj_running_product(const oj_rounding *how, oj_dtype dtype, oj_ball a, oj_ball b) {
    return oj_is_half(dtype) ? oj_stage(how, oj_mul(how, oj_stage(how, a), oj_stage(how, b)))
                             : oj_mul(how, a, b);
}

/* The new value of `result`, whose old one is stored in `dtype`. The extra radius covers the form
 * old + momentum (batch - old). */
OJ_INLINE_RULE oj_sides oj_running_statistic(const oj_rounding *how, const oj_batch_norm *norm, int result,
                                             oj_dtype dtype, oj_ball old, const oj_statistics *s) {
    const bool is_mean = result == OJ_NEW_RUNNING_MEAN;
    oj_ball blend = old;
    if (norm->count > 0) {
        const double n = (double)norm->count;
        oj_ball batch = s->mean, share = oj_const(how, norm->momentum);
        if (!is_mean) batch = oj_mul(how, s->variance, oj_div(how, oj_const(how, n), oj_const(how, n - 1)));
        blend = oj_add(how, oj_running_product(how, dtype, oj_sub(how, oj_exact(1), share), old),
                       oj_running_product(how, dtype, share, batch));
        blend = oj_widen(blend, 2 * how->u * fabs(norm->momentum) * (fabs(old.v) + fabs(batch.v)));
    }
    /* A running update of the mean turns an infinity into NaN at the next element. */
    return is_mean && isinf(blend.v) ? oj_either(blend, oj_exact(NAN)) : oj_just(blend);
}

#endif
