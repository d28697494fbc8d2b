#include "reference/sum.h"

#include "reference/deviation.h"

/* Up to this many terms the worst case is no larger than the typical one. */
enum { SHORT_SUM = 12 };

oj_regularity oj_regularity_of(const oj_rhythm *rhythm) {
    if (rhythm->count < 2) return (oj_regularity){0};
    double n = (double)rhythm->count, periodic = fabs(rhythm->periodic) / rhythm->magnitude - 4 / sqrt(n);
    return (oj_regularity){oj_least((double)rhythm->equal / (n - 1), 1),
                           oj_least((double)rhythm->alike / (n - 1), 1), periodic > 0 ? periodic : 0};
}

/* Equal terms round the same way each time, in any order, and the serial order's own error may cancel by
 * chance. Two or more lanes together lose at most a quarter of the worst case, and g different values the
 * root of g less. If all terms are equal, an addition loses at most their distance from a multiple of the
 * last place. */
static double bias_of_equal_terms(const oj_rounding *how, const oj_sum *sum, double equal, double peak) {
    double n = (double)sum->terms.count, magnitude = sum->terms.magnitude;
    double each = sqrt(equal) * how->sum_u * peak / 4, one_sided = oj_least(2 * peak / magnitude, 1);
    if (equal == 1)
        each = oj_least(each, fabs(remainder(magnitude / n, 2 * how->sum_u * ldexp(1, ilogb(peak)))));
    return n * each * one_sided;
}

/* The errors of the additions, as a ball around 0. */
static oj_ball rounding_of(const oj_rounding *how, const oj_sum *sum, const oj_regularity *regularity,
                           double serial_error) {
    double n = (double)sum->terms.count, magnitude = sum->terms.magnitude, u = how->sum_u;
    double step = u * (magnitude + sum->r), worst = (n - 1) * step, s2 = (n - 1) * step * step / 3;
    if (sum->terms.count <= SHORT_SUM)
        return (oj_ball){0, worst, s2 + serial_error * serial_error, serial_error};
    /* The second operand is never the larger, except where the squares have underflowed. */
    double root_n = sqrt(n), norm = oj_most(sqrt(sum->squares), magnitude / root_n), peak = sum->peak;
    /* Where signs repeat, a lane takes terms of one sign. */
    if (regularity->periodic > 0) peak = oj_most(peak, sqrt(regularity->periodic) * magnitude / 2);
    double noise = 4 * root_n * u * (peak + 3 * norm), bias = fabs(serial_error), typical = noise + 2 * bias;
    if (regularity->equal > 0) {
        bias = oj_most(bias, bias_of_equal_terms(how, sum, regularity->equal, peak));
        typical = oj_most(typical, noise + bias);
    }
    /* A sum must keep a third of its digits, whatever the order. */
    double r = oj_least(how->worst ? worst : oj_least(typical, worst), how->sum_loss * magnitude);
    s2 = oj_least(s2, noise * noise / (OJ_DEVIATIONS * OJ_DEVIATIONS)) + bias * bias;
    return (oj_ball){0, r, oj_least(s2, r * r) + DBL_MIN,
                     copysign(oj_least(fabs(serial_error), r), serial_error)};
}

/* Terms that are alike have one error, which adds up as they do. */
static double variance_of_terms(const oj_sum *sum, double alike) {
    if (alike == 0 || sum->s2 == 0) return sum->s2;
    double in_step = fmin(sum->value * sum->value / sum->squares, (double)sum->terms.count);
    return sum->s2 * (1 + alike * oj_most(in_step - 1, 0));
}

oj_ball oj_sum_total_with(const oj_rounding *how, const oj_sum *sum, const oj_regularity *regularity) {
    if (isinf(sum->r)) return oj_unspecified();
    if (isnan(sum->not_finite)) return oj_exact(NAN);
    /* Some order may overflow: the one that takes all the terms of one sign first. */
    double n = (double)sum->terms.count, magnitude = sum->terms.magnitude;
    if (!(magnitude / 2 + fabs(sum->value) / 2 + sum->r <= how->sum_huge)) return oj_unspecified();
    if (sum->not_finite != 0) return oj_exact(sum->not_finite);
    bool wide = how->storage == OJ_F64;
    oj_ball total = {wide ? sum->value + sum->serial : sum->value, sum->r,
                     variance_of_terms(sum, regularity->alike), sum->e};
    if (how->integers && sum->r == 0 && magnitude <= oj_least(1 / how->sum_u, 0x1p53)) return total;
    /* A narrow accumulator rounds each term as it enters, and has subnormals of its own. */
    if (how->sum_huge < how->huge)
        total = oj_widen(total, how->sum_u * magnitude + n * oj_ulp(how->storage, 0));
    if (n < 2 || magnitude == 0) return total;
    total = oj_disturbed(total,
                         rounding_of(how, sum, regularity, wide ? -sum->serial : sum->serial - sum->value));
    /* The square of a double's `tiny` would underflow, slowly. */
    return wide ? oj_disturbed(total, (oj_ball){0, n * how->tiny, DBL_MIN}) : oj_widen(total, n * how->tiny);
}

oj_ball oj_sum_total(const oj_rounding *how, const oj_sum *sum) {
    oj_regularity regularity = oj_regularity_of(&sum->terms);
    return oj_sum_total_with(how, sum, &regularity);
}
