/* The rules of one sum of products, which the scalar reference and the engines share. */
#ifndef OJ_REFERENCE_PRODUCT_SUM_H
#define OJ_REFERENCE_PRODUCT_SUM_H

#include "reference/sum.h"

/* The sizes of a stack of matrices. */
typedef struct oj_stack {
    int64_t matrices, height, width;
} oj_stack;

/* ---- Terms ---- */

/* A factor that is 0 by construction: padding, or a masked weight. A kernel may multiply by it or skip it,
 * which differs only where the other factor is not finite. Such a sum is unspecified. */
OJ_INLINE_RULE oj_ball oj_absent(void) {
    return (oj_ball){0, -1};
}

OJ_INLINE_RULE bool oj_is_absent(oj_ball factor) {
    return factor.r < 0;
}

/* No product of two such factors overflows, and in the exact probe none is rounded: TF32 has 11 bits. */
OJ_INLINE_RULE bool oj_is_ordinary(const oj_rounding *how, oj_ball factor) {
    double reach = fabs(factor.v) + factor.r;
    if (how->integers) return factor.r == 0 && reach <= 2048 && factor.v == (int32_t)factor.v;
    return 2 * reach * reach <= how->huge;
}

/* oj_round_bits without a branch, and for plain f32 too. */
typedef struct oj_bit_rounding {
    uint64_t dropped, half, odd, kept;
} oj_bit_rounding;

OJ_INLINE_RULE oj_bit_rounding oj_accumulator_rounding(const oj_rounding *how) {
    int dropped = how->sum_dropped_bits ? how->sum_dropped_bits : DBL_MANT_DIG - FLT_MANT_DIG;
    uint64_t unit = UINT64_C(1) << dropped;
    bool nearest = !(how->declared & OJ_TRUNCATES);
    return (oj_bit_rounding){(uint64_t)dropped, nearest ? unit / 2 - 1 : 0, nearest, ~(unit - 1)};
}

/* The fields of oj_sum that the values of ordinary factors change. */
typedef struct oj_plain_sum {
    double value, serial, magnitude, squares, peak;
} oj_plain_sum;

/* What oj_sum_add does to them. */
OJ_ALWAYS_INLINE oj_plain_sum oj_with_term(oj_plain_sum s, double term, bool f64, oj_bit_rounding r) {
    double next = s.value + term, taken = next - s.value;
    uint64_t bits = oj_double_bits(s.serial + term);
    return (oj_plain_sum){next,
                          f64 ? s.serial + ((s.value - (next - taken)) + (term - taken))
                              : oj_bits_double((bits + r.half + (bits >> r.dropped & r.odd)) & r.kept),
                          s.magnitude + fabs(term), s.squares + term * term, oj_most(fabs(next), s.peak)};
}

/* What the errors of one factor add to a product's: those of `a` times a number, and of `b` times a ball. */
OJ_ALWAYS_INLINE oj_ball oj_errors_of_left(oj_ball a, double b) {
    return (oj_ball){0, a.r * fabs(b), a.s2 * b * b, a.e * b};
}

OJ_ALWAYS_INLINE oj_ball oj_errors_of_right(oj_ball a, oj_ball b) {
    return (oj_ball){0, (fabs(a.v) + a.r) * b.r, (a.v * a.v + a.s2) * b.s2, (a.v + a.e) * b.e};
}

/* ---- Totals ---- */

/* Terms repeat where both factors do, and their errors where either inexact one does. */
OJ_INLINE_RULE oj_regularity oj_regularity_of_products(oj_regularity a, bool inexact_a, oj_regularity b,
                                                       bool inexact_b) {
    double equal = oj_least(a.equal, b.equal);
    double alike = oj_most(inexact_a ? a.alike : equal, inexact_b ? b.alike : equal);
    return (oj_regularity){equal, alike, a.periodic * b.periodic};
}

/* `count` includes the bias. */
OJ_INLINE_RULE oj_regularity oj_regularity_with_bias(oj_regularity terms, int64_t count) {
    terms.equal *= 1 - 1 / (double)count;
    return terms;
}

/* The right factors' regularity is the most that some columns show: the first, and every so many. */
OJ_INLINE_RULE int64_t oj_columns_apart(int64_t width) {
    return oj_max((width - 1) / 2, 1);
}

OJ_INLINE_RULE oj_regularity oj_most_regular(oj_regularity a, oj_regularity b) {
    return (oj_regularity){fmax(a.equal, b.equal), fmax(a.alike, b.alike), fmax(a.periodic, b.periodic)};
}

/* The products' own roundings follow from their magnitudes and squares. */
OJ_ALWAYS_INLINE void oj_add_product_roundings(const oj_rounding *how, oj_sum *sum, bool wide) {
    double underflow = (double)sum->terms.count * how->tiny;
    sum->r += how->u * (sum->terms.magnitude + sum->r) + underflow;
    sum->s2 += how->u * how->u * (1.0 / 3) * sum->squares + (wide ? DBL_MIN : underflow * underflow);
}

/* The same unless there are none. */
OJ_ALWAYS_INLINE void oj_round_products(const oj_rounding *how, oj_sum *sum) {
    if (!how->integers && sum->terms.magnitude + sum->r > 0)
        oj_add_product_roundings(how, sum, how->storage == OJ_F64);
}

typedef struct oj_stages {
    double marked;  /* the sum's value at the last stage */
    oj_ball errors; /* of all stages */
} oj_stages;

/* What was added since the last stage may be stored. The sum has come to this value and radius. */
OJ_ALWAYS_INLINE void oj_mark_stage(const oj_rounding *how, oj_stages *s, double value, double radius) {
    oj_ball part = {value - s->marked, radius}, stored = oj_stored(how, part);
    stored.r -= part.r;
    if (oj_is_finite(part)) s->errors = oj_disturbed(s->errors, stored);
    s->marked = value;
}

/* Anything within `radius`; or where `share` is not null, noise whose deviation is that share of it. */
OJ_INLINE_RULE oj_ball oj_slack(double radius, const double *share) {
    return share ? (oj_ball){0, radius, radius * radius * *share * *share} : oj_around(0, radius);
}

/* If the slack is infinite, even an infinity or a NaN is unspecified. */
OJ_INLINE_RULE oj_ball oj_with_slack(oj_ball total, oj_ball slack) {
    return isfinite(slack.r) ? oj_disturbed(total, slack) : oj_unspecified();
}

OJ_INLINE_RULE oj_ball oj_with_stages(oj_ball total, oj_ball errors, int64_t stages, double alike) {
    errors.s2 *= 1 + alike * (double)(stages - 1);
    return oj_with_slack(total, errors);
}

/* ---- Estimates, for an engine that multiplies whole matrices ---- */

/* It sees a sum's partial values only this many terms apart. */
enum { OJ_PANEL_DEPTH = 512 };

OJ_INLINE_RULE bool oj_may_be_estimated(const oj_rounding *how) {
    return how->storage != OJ_F64 && how->sum_huge == how->huge;
}

/* Terms that repeat this much round in step, which only a real serial sum shows. */
OJ_INLINE_RULE bool oj_rounds_in_step(const oj_rounding *how, double equal) {
    return equal > 0.05 && !how->integers;
}

/* A serial sum that rounds to nearest is no further off than the noise that every radius has. One that
 * truncates drifts toward zero: for each term by 1 / (4 log 2) of u times its partial sum. */
OJ_INLINE_RULE double oj_drift_per_term(const oj_rounding *how) {
    return (how->declared & OJ_TRUNCATES) && !how->integers ? 0.3607 * how->sum_u : 0;
}

/* Adds the value of a run of terms, whose drifts come to `drift`. */
OJ_ALWAYS_INLINE oj_plain_sum oj_with_run(oj_plain_sum s, double more, double drift) {
    s.serial += more - drift * (s.value + more / 2);
    s.value += more;
    s.peak = oj_most(fabs(s.value), s.peak);
    return s;
}

/* A random walk's peak lies about 0.58 times the norm of a run beyond the largest end of its runs. */
OJ_ALWAYS_INLINE double oj_likely_peak(double seen, double squares_of_a_run, double magnitude) {
    return oj_least(seen + 0.58 * sqrt(squares_of_a_run), magnitude);
}

/* A library cannot vouch for itself, so some runs are summed by the scalar rule too. Nor does it show partial
 * sums. A random walk strays 4 times its norm beyond its ends less than once in 10^13 times. */
OJ_INLINE_RULE bool oj_run_agrees(double value, oj_plain_sum own) {
    return fabs(value - own.value) <= 2 * OJ_PANEL_DEPTH * DBL_EPSILON * own.magnitude &&
           own.peak <= fabs(own.value) + 4 * sqrt(own.squares);
}

/* An error in a factor grows by |v| in the radius, by v^2 in the variance, and by v in the run. A factor's
 * form is one of these parts, plus OJ_GROWTH for that growth, OJ_OWN for its own error, or OJ_BOTH. */
enum { OJ_RADIUS, OJ_VARIANCE, OJ_RUN, OJ_PARTS };
enum { OJ_GROWTH = 0, OJ_OWN = OJ_PARTS, OJ_BOTH = 2 * OJ_PARTS, OJ_FORMS = 3 * OJ_PARTS };

OJ_ALWAYS_INLINE double oj_in_form(oj_ball a, int form) {
    int part = form % OJ_PARTS;
    double growth = part == OJ_RADIUS ? fabs(a.v) : part == OJ_VARIANCE ? a.v * a.v : a.v;
    double error = part == OJ_RADIUS ? a.r : part == OJ_VARIANCE ? a.s2 : a.e;
    return form < OJ_OWN ? growth : form < OJ_BOTH ? error : error + growth;
}

#endif
