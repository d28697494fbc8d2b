/* What the errors of a line of logits do to its softmax. Ball arithmetic would count each error twice, in
 * a term and in the sum, where it cancels; and it would lose all bounds once the radii reach 1. */
#ifndef OJ_REFERENCE_LOGIT_ERRORS_H
#define OJ_REFERENCE_LOGIT_ERRORS_H

#include "reference/ball.h"

typedef struct oj_logit_errors {
    double log_sum;   /* the value of log(sum(exp(logits))) */
    oj_ball shift;    /* its errors, if those of the logits are independent */
    double deviation; /* its deviation if they are not */
    bool are_small; /* set for a loop in which no radius passes 1 with the shift's, so that it runs on vectors
                     */
} oj_logit_errors;

/* No less than p (exp(by) - 1), also where p has underflowed. */
OJ_INLINE_RULE double oj_rise(double p, double log_p, double by, bool is_small) {
    return is_small || by <= 1 ? p * by * (1 + by * (0.5 + by / 4)) : exp(log_p + by);
}

/* Of a line's logits, or of a part of them. It starts as {0}. */
typedef struct oj_logit_tally {
    double risen, widest, deviation, s2, e;
} oj_logit_tally;

/* `p` is the value of the logit's probability. */
OJ_INLINE_RULE void oj_logit_tally_add(oj_logit_tally *tally, oj_ball logit, double p, double log_sum) {
    if (logit.r == 0) return;
    tally->risen += oj_rise(p, logit.v - log_sum, logit.r, false);
    tally->widest = oj_most(tally->widest, logit.r);
    tally->deviation += p * sqrt(logit.s2);
    tally->s2 += p * p * logit.s2;
    tally->e += p * logit.e;
}

OJ_INLINE_RULE oj_logit_tally oj_logit_tally_of_both(oj_logit_tally a, oj_logit_tally b) {
    return (oj_logit_tally){a.risen + b.risen, oj_most(a.widest, b.widest), a.deviation + b.deviation,
                            a.s2 + b.s2, a.e + b.e};
}

OJ_INLINE_RULE oj_logit_errors oj_logit_errors_from(const oj_logit_tally *tally, double log_sum) {
    double r = oj_least(log1p(tally->risen), tally->widest);
    if (r > 1) return (oj_logit_errors){log_sum, oj_around(0, r), r};
    return (oj_logit_errors){log_sum, {0, r, tally->s2, tally->e}, tally->deviation};
}

/* The errors of p exp(d), where p is the probability of `logit`, and d has the errors of `exponent`. Far from
 * linear, only the radius is known. */
OJ_INLINE_RULE oj_ball oj_through_exponential(const oj_logit_errors *errors, double logit, double p,
                                              oj_ball exponent) {
    double r = oj_least(oj_rise(p, logit - errors->log_sum, exponent.r, errors->are_small), 1);
    if (!(r > 0x1p-500)) return (oj_ball){0, r}; /* its square would be subnormal, and slow */
    if (exponent.r > 1 && !errors->are_small) return oj_around(0, r);
    return (oj_ball){0, r, r * r * (exponent.s2 / exponent.r / exponent.r), p * exponent.e};
}

/* The errors of a probability, as a ball around 0. The radius is whole, but the deviation and the run have
 * only the part of its own logit. The rest is one factor of the whole line. */
OJ_INLINE_RULE oj_ball oj_own_errors(const oj_logit_errors *errors, oj_ball logit, double p) {
    logit.r += errors->shift.r;
    return oj_through_exponential(errors, logit.v, p, logit);
}

/* Those of its logarithm, with that rest. */
OJ_INLINE_RULE oj_ball oj_log_probability_errors(const oj_logit_errors *errors, oj_ball logit, double p) {
    oj_ball y = oj_disturbed(oj_shifted(logit, -logit.v), oj_neg(errors->shift));
    if (y.r <= 1) y.s2 = fmax(y.s2 - 2 * p * logit.s2, 0) + DBL_MIN;
    return y;
}

/* Its own, with that rest. Where the logit `cancels`, the sum was taken of the same rounded logit. */
OJ_INLINE_RULE oj_ball oj_probability_errors(const oj_logit_errors *errors, oj_ball logit, double p,
                                             bool cancels) {
    if (logit.v == -INFINITY) return oj_exact(0);
    oj_ball exponent =
        cancels ? oj_log_probability_errors(errors, logit, p) : oj_disturbed(logit, oj_neg(errors->shift));
    return oj_through_exponential(errors, logit.v, p, exponent);
}

#endif
