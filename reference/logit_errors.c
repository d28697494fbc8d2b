#include "reference/logit_errors.h"

/* No less than p (exp(by) - 1), also where p has underflowed. */
OJ_RULE static double rise(double p, double log_p, double by) {
    return by <= 1 ? p * by * (1 + by * (0.5 + by / 4)) : exp(log_p + by);
}

OJ_RULE oj_logit_errors oj_logit_errors_of(const oj_ball *logits, const oj_ball *p, int64_t count,
                                           double log_sum) {
    oj_logit_errors errors = {log_sum};
    double risen = 0, widest = 0;
    for (int64_t k = 0; k < count; k++) {
        if (logits[k].r == 0) continue;
        risen += rise(p[k].v, logits[k].v - log_sum, logits[k].r);
        widest = oj_most(widest, logits[k].r);
        errors.deviation += p[k].v * sqrt(logits[k].s2);
        errors.shift.s2 += p[k].v * p[k].v * logits[k].s2;
        errors.shift.e += p[k].v * logits[k].e;
    }
    errors.shift.r = oj_least(log1p(risen), widest);
    if (errors.shift.r > 1) errors.shift = oj_around(0, errors.deviation = errors.shift.r);
    return errors;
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
