/* var, logsumexp and vector_norm as a few sweeps each. A backend brings the terms. */
#ifndef OJ_KERNELS_STATISTIC_H
#define OJ_KERNELS_STATISTIC_H

#include "kernels/kernel.h"
#include "kernels/sweep.h"

/* Of the operands x, a and b, and the parameter c. shift(a) is a, or 0 where that is infinite. */
typedef enum oj_statistic_term {
    OJ_TERM_SCALED,      /* c x */
    OJ_TERM_SCALED_SIZE, /* c |x| */
    OJ_TERM_POWER,       /* |x|^c; for c = 0, whether x is not 0 */
    OJ_TERM_SQUARED_GAP, /* (x - a)^2 */
    OJ_TERM_SHIFTED_EXP, /* exp(x - shift(a)) */
    OJ_TERM_SHIFTED_LOG, /* log(x) + shift(a) */
    OJ_TERM_IS_SIZE,     /* whether |x| = a */
    OJ_TERM_QUOTIENT,    /* x / a^c, or 0 where a is */
    OJ_TERM_GAP_TIMES,   /* (x - a) b c */
    OJ_TERM_EXP_TIMES,   /* exp(x - a) b */
    OJ_TERM_SIZE_SHARE,  /* sign(x) b where |x| = a, else 0 */
    OJ_TERM_SLOPE,       /* sign(x) |x|^c a, or 0 where x is */
} oj_statistic_term;

/* An operand that the term does not use repeats x. */
typedef struct oj_statistic_pass {
    oj_sweep sweep;
    oj_statistic_term term;
    double parameter;
    bool largest; /* combines by the maximum, which a NaN wins, not by the sum */
    const void *operands[OJ_SWEEP_OPERANDS];
    void *result;
} oj_statistic_pass;

typedef struct oj_statistic_passes {
    int count;
    oj_statistic_pass passes[4];
    size_t bytes; /* of the workspace, for their intermediates. The sweeps' own part follows. */
} oj_statistic_passes;

/* For the call's phase. The intermediates have `args->dtype`. */
oj_statistic_passes oj_statistic_passes_of(const oj_args *args);

#endif
