/* From a sum to its ball. A loop over plain sums has no branch, and so runs on vectors. */
#ifndef OJ_REFERENCE_SUM_TOTAL_H
#define OJ_REFERENCE_SUM_TOTAL_H

#include "reference/deviation.h"

/* Up to this many terms the worst case is no larger than the typical one. */
enum { OJ_SHORT_SUM = 12 };

/* A split sum has parts of at least this many terms, and at most this many are added one after the other. */
enum { OJ_SHORTEST_PART = 8, OJ_MOST_PARTS = 32 };

/* Whether sums of so many terms are plain, if their own numbers are. */
OJ_INLINE_RULE bool oj_sums_are_plain(const oj_rounding *how, int64_t count,
                                      const oj_regularity *regularity) {
    return how->storage != OJ_F64 && !how->integers && how->sum_huge == how->huge && count > OJ_SHORT_SUM &&
           regularity->equal < 1;
}

/* Some order may overflow: the one that takes all the terms of one sign first. */
OJ_INLINE_RULE bool oj_sum_may_overflow(const oj_rounding *how, const oj_sum *sum) {
    return !(sum->terms.magnitude / 2 + fabs(sum->value) / 2 + sum->r <= how->sum_huge);
}

OJ_INLINE_RULE bool oj_sum_is_plain(const oj_rounding *how, const oj_sum *sum) {
    return !oj_sum_may_overflow(how, sum) && sum->not_finite == 0 && sum->terms.magnitude > 0;
}

/* Equal terms round the same way each time, in any order, and the serial order's own error may cancel by
 * chance. Two or more lanes together lose at most a quarter of the worst case, and g different values the
 * root of g less. If all terms are equal, an addition loses at most their distance from a multiple of the
 * last place. */
OJ_ALWAYS_INLINE double oj_bias_of_equal_terms(const oj_rounding *how, const oj_sum *sum, double equal,
                                               double peak, bool is_plain) {
    double n = (double)sum->terms.count, magnitude = sum->terms.magnitude;
    double each = sqrt(equal) * how->sum_u * peak / 4, one_sided = oj_least(2 * peak / magnitude, 1);
    if (!is_plain && equal == 1)
        each = oj_least(each, fabs(remainder(magnitude / n, 2 * how->sum_u * ldexp(1, ilogb(peak)))));
    return n * each * one_sided;
}

/* The errors of the additions, as a ball around 0. */
OJ_ALWAYS_INLINE oj_ball oj_rounding_of_sum(const oj_rounding *how, const oj_sum *sum,
                                            const oj_regularity *regularity, double serial_error,
                                            bool is_plain) {
    double n = (double)sum->terms.count, magnitude = sum->terms.magnitude, u = how->sum_u;
    double step = u * (magnitude + sum->r), worst = (n - 1) * step, s2 = (n - 1) * step * step * (1.0 / 3);
    if (!is_plain && sum->terms.count <= OJ_SHORT_SUM)
        return (oj_ball){0, worst, s2 + serial_error * serial_error, serial_error};
    /* The second operand is never the larger, except where the squares have underflowed. */
    double root_n = sqrt(n), norm = oj_most(sqrt(sum->squares), magnitude * (1 / root_n)), peak = sum->peak;
    /* Where signs repeat, a lane takes terms of one sign. */
    peak = oj_most(peak, sqrt(regularity->periodic) * magnitude / 2);
    /* A kernel may take a term's copies in a run. They then round alike, and stray as their sum would. */
    const double copied = how->root_copies;
    s2 *= copied * copied;
    double noise = 4 * root_n * copied * u * (peak + 3 * copied * norm), bias = fabs(serial_error),
           typical = noise + 2 * bias;
    bias = oj_most(bias, oj_bias_of_equal_terms(how, sum, regularity->equal, peak, is_plain));
    typical = oj_most(typical, noise + bias);
    /* A sum must keep a third of its digits, whatever the order. */
    double r = oj_least(oj_least(typical + (how->worst ? INFINITY : 0), worst), how->sum_loss * magnitude);
    s2 = oj_least(s2, noise * noise * (1 / (OJ_DEVIATIONS * OJ_DEVIATIONS))) + bias * bias;
    return (oj_ball){0, r, oj_least(s2, r * r) + DBL_MIN,
                     copysign(oj_least(fabs(serial_error), r), serial_error)};
}

/* Terms that are alike have one error, which adds up as they do. */
OJ_ALWAYS_INLINE double oj_variance_of_terms(const oj_sum *sum, double alike) {
    double in_step = oj_least(sum->value * sum->value / sum->squares, (double)sum->terms.count);
    return sum->s2 * (1 + alike * oj_most(in_step - 1, 0));
}

OJ_INLINE_RULE bool oj_may_be_split(const oj_rounding *how, const oj_rhythm *terms) {
    return how->part_u != 0 && terms->count + terms->zeros > OJ_SHORTEST_PART;
}

/* Each part is rounded, and so is their running sum. That goes to its end in a line, and wanders about it. */
OJ_ALWAYS_INLINE oj_ball oj_rounding_of_parts(const oj_rounding *how, const oj_sum *sum) {
    if (!oj_may_be_split(how, &sum->terms)) return oj_exact(0);
    const double n = (double)sum->terms.count, length = (double)(sum->terms.count + sum->terms.zeros);
    double parts = oj_least(oj_least(length / OJ_SHORTEST_PART, n), OJ_MOST_PARTS), u = how->part_u;
    double underflow = oj_half_ulp(how->storage, 0), r = (parts + 1) * u * (sum->terms.magnitude + sum->r);
    double squares = parts * (sum->peak * sum->peak / 3 + sum->squares / 6) + sum->squares;
    return (oj_ball){0, 2 * sum->peak > oj_dtypes[how->storage].highest ? INFINITY : r + parts * underflow,
                     OJ_MEAN_ROUNDING_VARIANCE * u * u * squares + parts * underflow * underflow / 3};
}

/* Of a sum that is finite in any order. */
OJ_ALWAYS_INLINE oj_ball oj_finite_total(const oj_rounding *how, const oj_sum *sum,
                                         const oj_regularity *regularity, bool is_plain) {
    double n = (double)sum->terms.count, magnitude = sum->terms.magnitude;
    bool wide = !is_plain && how->storage == OJ_F64;
    oj_ball total = {wide ? sum->value + sum->serial : sum->value, sum->r,
                     oj_variance_of_terms(sum, regularity->alike), sum->e};
    if (!is_plain) {
        double whole = oj_least(1 / oj_most(how->sum_u, how->part_u), 0x1p53);
        if (how->integers && sum->r == 0 && magnitude <= whole) return total;
        /* A narrow accumulator rounds each term as it enters, and has subnormals of its own. */
        if (how->sum_huge < how->huge)
            total = oj_widen(total, how->sum_u * magnitude + n * oj_ulp(how->storage, 0));
        if (n < 2 || magnitude == 0) return total;
    }
    oj_ball own =
        oj_rounding_of_sum(how, sum, regularity, wide ? -sum->serial : sum->serial - sum->value, is_plain);
    /* The square of a double's `tiny` would underflow, slowly. */
    oj_ball underflow = wide ? (oj_ball){0, n * how->tiny, DBL_MIN} : oj_around(0, n * how->tiny);
    oj_ball parts = oj_rounding_of_parts(how, sum);
    return (oj_ball){total.v, total.r + own.r + underflow.r + parts.r,
                     total.s2 + own.s2 + underflow.s2 + parts.s2, total.e + own.e + underflow.e};
}

#endif
