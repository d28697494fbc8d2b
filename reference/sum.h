/* A sum that a kernel may take in any order. It has two radii, a typical and a worst-case one:
 * docs/oracle.md derives them. A sum starts as {0}. */
#ifndef OJ_REFERENCE_SUM_H
#define OJ_REFERENCE_SUM_H

#include "reference/ball.h"

/* What a sequence of terms shows of two things that make roundings worse than chance would: values
 * that repeat, and signs that repeat in step with a kernel's lanes. It starts as {0}. */
typedef struct oj_rhythm {
    int64_t count;        /* of the terms that are not exactly 0 */
    double magnitude;     /* sum of |term| */
    double anchor;        /* the magnitude of a recent term */
    int64_t equal, alike; /* terms of that magnitude; and those that are as near to it as their error */
    uint64_t signs;       /* of the last 64 terms */
    double periodic;      /* sum of each term times the sign of the one 64 before */
    int64_t zeros;        /* the other terms, which take their place in the parts of a split sum */
} oj_rhythm;

/* What a total needs of the terms, which have this magnitude and as many as `factors` has. */
OJ_INLINE_RULE oj_rhythm oj_terms_like(const oj_rhythm *factors, double magnitude) {
    oj_rhythm terms = {factors->count, magnitude};
    terms.zeros = factors->zeros;
    return terms;
}

/* False for a term that is exactly 0, which no addition rounds. */
OJ_INLINE_RULE bool oj_rhythm_add(oj_rhythm *rhythm, oj_ball term) {
    uint64_t bits = oj_double_bits(term.v);
    rhythm->periodic += oj_bits_double(bits ^ (rhythm->signs & UINT64_C(1) << 63));
    rhythm->signs = rhythm->signs << 1 | bits >> 63;
    double size = fabs(term.v), gap = size - rhythm->anchor;
    if (size + term.r == 0) {
        rhythm->zeros++;
        return false;
    }
    rhythm->magnitude += size;
    rhythm->equal += gap == 0;
    rhythm->alike += gap * gap <= 4 * term.s2;
    if (rhythm->count++ % 16 == 0) rhythm->anchor = size;
    return true;
}

/* The same as shares from 0 to 1. */
typedef struct oj_regularity {
    double equal, alike, periodic;
} oj_regularity;

OJ_RULE oj_regularity oj_regularity_of(const oj_rhythm *rhythm);

typedef struct oj_sum {
    double value;
    double serial;     /* left to right in the accumulator's type; for f64, what `value` has lost */
    double squares;    /* sum of term^2 */
    double peak;       /* largest |partial sum| */
    double r, s2, e;   /* sums of the terms' errors */
    double not_finite; /* sum of the infinite and NaN terms */
    oj_rhythm terms;
} oj_sum;

OJ_INLINE_RULE void oj_sum_add(const oj_rounding *how, oj_sum *sum, oj_ball term) {
    sum->r += term.r;
    if (__builtin_expect(!isfinite(term.v), 0)) {
        sum->not_finite += term.v;
        return;
    }
    if (!oj_rhythm_add(&sum->terms, term)) return;
    double next = sum->value + term.v;
    if (how->storage == OJ_F64) {
        double taken = next - sum->value; /* Knuth's two-sum */
        sum->serial += (sum->value - (next - taken)) + (term.v - taken);
    } else if (how->sum_dropped_bits) {
        sum->serial =
            oj_round_bits(sum->serial + term.v, how->sum_dropped_bits, how->declared & OJ_TRUNCATES);
    } else {
        sum->serial = (float)(sum->serial + term.v);
    }
    sum->value = next;
    sum->squares += term.v * term.v;
    sum->peak = oj_most(fabs(next), sum->peak);
    sum->s2 += term.s2;
    sum->e += term.e;
}

OJ_RULE oj_ball oj_sum_total(const oj_rounding *how, const oj_sum *sum);

/* The same for a sum whose `terms` has only the count and the magnitude. */
OJ_RULE oj_ball oj_sum_total_with(const oj_rounding *how, const oj_sum *sum, const oj_regularity *regularity);

#endif
