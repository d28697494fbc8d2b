#include "reference/sum.h"

/* Equal terms round the same way each time, in any order, and the serial order's own error may
 * cancel by chance. One addition loses at most the term's distance from a multiple of the last
 * partial sum's ulp, and two or more lanes together at most a quarter of the worst case. */
static double bias_of_equal_terms(const oj_rounding *how, const oj_sum *sum, double worst) {
    double n = (double)sum->count;
    if (sum->peak < 0.999 * sum->magnitude || sum->magnitude * sum->magnitude < 0.999 * n * sum->squares)
        return 0;
    double ulp = 2 * how->sum_u * ldexp(1, ilogb(sum->peak));
    return fmin(n * fabs(remainder(sum->magnitude / n, ulp)), worst / 4);
}

static double rounding_radius(const oj_rounding *how, const oj_sum *sum, double serial_error) {
    double n = (double)sum->count, u = how->sum_u;
    if (how->integers && sum->radius == 0 && sum->magnitude <= fmin(1 / u, 0x1p53)) return 0;
    /* A narrow accumulator rounds each term as it enters, and has subnormals of its own. */
    bool narrow = how->sum_huge < how->huge;
    double entering = narrow ? u * sum->magnitude + n * oj_ulp(how->storage, 0) : 0;
    if (sum->count < 2 || sum->magnitude == 0) return entering;
    double worst = (n - 1) * u * (sum->magnitude + sum->radius);
    /* The typical radius is at least 12 u of the magnitude, so a short sum needs no more. */
    if (how->worst || worst < 12 * u * sum->magnitude) return worst + entering + n * how->tiny;
    /* The second operand is never the larger, except where the squares have underflowed. */
    double root_n = sqrt(n), norm = fmax(sqrt(sum->squares), sum->magnitude / root_n);
    double typical = 4 * root_n * u * (sum->peak + 3 * norm) + 2 * fabs(serial_error);
    if (typical < worst / 4) typical = fmax(typical, bias_of_equal_terms(how, sum, worst));
    return (worst < typical ? worst : typical) + entering + n * how->tiny;
}

oj_ball oj_sum_total(const oj_rounding *how, const oj_sum *sum) {
    if (isinf(sum->radius)) return oj_unspecified();
    if (isnan(sum->not_finite)) return oj_exact(NAN);
    /* Some order may overflow: the one that takes all the terms of one sign first. */
    double one_sign = sum->magnitude / 2 + fabs(sum->value) / 2 + sum->radius;
    if (!(one_sign <= how->sum_huge)) return oj_unspecified();
    if (sum->not_finite != 0) return oj_exact(sum->not_finite);
    bool wide = how->storage == OJ_F64;
    double value = wide ? sum->value + sum->serial : sum->value;
    return oj_around(value,
                     sum->radius + rounding_radius(how, sum, wide ? sum->serial : sum->serial - sum->value));
}
