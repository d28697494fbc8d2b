/* A sum that a kernel may take in any order. It has two radii, a typical and a worst-case one:
 * docs/oracle.md derives them. A sum starts as {0}. */
#ifndef OJ_REFERENCE_SUM_H
#define OJ_REFERENCE_SUM_H

#include "reference/ball.h"

typedef struct oj_sum {
    double value;
    double serial;     /* left to right in the accumulator's type; for f64, what `value` has lost */
    double magnitude;  /* sum of |term| */
    double squares;    /* sum of term^2 */
    double peak;       /* largest |partial sum| */
    double radius;     /* sum of the terms' radii */
    double not_finite; /* sum of the infinite and NaN terms */
    int64_t count;
} oj_sum;

/* Rounds as an accumulator that truncates, or is narrower than f32, does. */
static inline double oj_accumulator_round(const oj_rounding *how, double v) {
    uint64_t bits = oj_double_bits(v), unit = UINT64_C(1) << how->sum_dropped_bits;
    if (!(how->declared & OJ_TRUNCATES)) bits += unit / 2 - 1 + (bits >> how->sum_dropped_bits & 1);
    return oj_bits_double(bits & ~(unit - 1));
}

static inline void oj_sum_add(const oj_rounding *how, oj_sum *sum, oj_ball term) {
    sum->radius += term.r;
    if (__builtin_expect(!isfinite(term.v), 0)) {
        sum->not_finite += term.v;
        return;
    }
    double next = sum->value + term.v;
    if (how->storage == OJ_F64) {
        double taken = next - sum->value; /* Knuth's two-sum */
        sum->serial += (sum->value - (next - taken)) + (term.v - taken);
    } else if (how->sum_dropped_bits) {
        sum->serial = oj_accumulator_round(how, sum->serial + term.v);
    } else {
        sum->serial = (float)(sum->serial + term.v);
    }
    sum->value = next;
    sum->magnitude += fabs(term.v);
    sum->squares += term.v * term.v;
    sum->peak = fabs(next) > sum->peak ? fabs(next) : sum->peak;
    sum->count++;
}

oj_ball oj_sum_total(const oj_rounding *how, const oj_sum *sum);

#endif
