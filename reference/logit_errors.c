#include "reference/logit_errors.h"

/* No less than p (exp(by) - 1), also where p has underflowed. */
OJ_RULE static double rise(double p, double log_p, double by) {
    return by <= 1 ? p * by * (1 + by * (0.5 + by / 4)) : exp(log_p + by);
}

OJ_RULE void oj_logit_tally_add(oj_logit_tally *tally, oj_ball logit, double p, double log_sum) {
    if (logit.r == 0) return;
    tally->risen += rise(p, logit.v - log_sum, logit.r);
    tally->widest = oj_most(tally->widest, logit.r);
    tally->deviation += p * sqrt(logit.s2);
    tally->s2 += p * p * logit.s2;
    tally->e += p * logit.e;
}

OJ_RULE oj_logit_tally oj_logit_tally_of_both(oj_logit_tally a, oj_logit_tally b) {
    return (oj_logit_tally){a.risen + b.risen, oj_most(a.widest, b.widest), a.deviation + b.deviation,
                            a.s2 + b.s2, a.e + b.e};
}

OJ_RULE oj_logit_errors oj_logit_errors_from(const oj_logit_tally *tally, double log_sum) {
    double r = oj_least(log1p(tally->risen), tally->widest);
    if (r > 1) return (oj_logit_errors){log_sum, oj_around(0, r), r};
    return (oj_logit_errors){log_sum, {0, r, tally->s2, tally->e}, tally->deviation};
}

OJ_RULE oj_logit_errors oj_logit_errors_of(const oj_ball *logits, const oj_ball *p, int64_t count,
                                           double log_sum) {
    oj_logit_tally tally = {0};
    for (int64_t k = 0; k < count; k++) oj_logit_tally_add(&tally, logits[k], p[k].v, log_sum);
    return oj_logit_errors_from(&tally, log_sum);
}

/* The errors of p exp(d), where d is the ball `exponent`. Far from linear, only the radius is known. */
OJ_RULE static oj_ball through_exponential(double p, double log_p, oj_ball exponent) {
    double r = oj_least(rise(p, log_p, exponent.r), 1);
    if (!(r > 0x1p-500)) return (oj_ball){0, r}; /* its square would be subnormal, and slow */
    return exponent.r > 1 ? oj_around(0, r)
                          : (oj_ball){0, r, r * r * (exponent.s2 / exponent.r / exponent.r), p * exponent.e};
}

OJ_RULE oj_ball oj_own_errors(const oj_logit_errors *errors, oj_ball logit, double p) {
    logit.r += errors->shift.r;
    return through_exponential(p, logit.v - errors->log_sum, logit);
}

OJ_RULE oj_ball oj_log_probability_errors(const oj_logit_errors *errors, oj_ball logit, double p) {
    oj_ball y = oj_disturbed(oj_shifted(logit, -logit.v), oj_neg(errors->shift));
    if (y.r <= 1) y.s2 = fmax(y.s2 - 2 * p * logit.s2, 0) + DBL_MIN;
    return y;
}

OJ_RULE oj_ball oj_probability_errors(const oj_logit_errors *errors, oj_ball logit, double p, bool cancels) {
    if (logit.v == -INFINITY) return oj_exact(0);
    oj_ball exponent =
        cancels ? oj_log_probability_errors(errors, logit, p) : oj_disturbed(logit, oj_neg(errors->shift));
    return through_exponential(p, logit.v - errors->log_sum, exponent);
}
