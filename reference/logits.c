#include "reference/logits.h"

/* Many kernels fold the maximum into one constant, as x - (m + log(sum)) and exp2(c x - c m) do, which
 * costs a rounding of m. That is allowed for up to this size of m. Far beyond it the fold swallows the
 * logarithm, and a formula that gives log_softmax([1e10, 1e10]) = 0 is not the stable one. */
static const double FOLDED_MAXIMUM = 4096;

/* A one-pass kernel multiplies its sum by an exponential at each new maximum: this many u each time. */
static const double RESCALING_U = 7;

/* Puts x - m. False if that is NaN somewhere. */
static bool shift(const oj_rounding *how, const oj_balls *x, const oj_lines *lines, int64_t line,
                  oj_ball *shifted) {
    int64_t start = oj_line_start(lines, line);
    double largest = -INFINITY;
    for (int64_t k = 0; k < lines->length; k++) {
        shifted[k] = oj_get(how, x, start + k * lines->inner);
        if (shifted[k].v > largest || isnan(shifted[k].v)) largest = shifted[k].v;
    }
    oj_ball maximum = oj_around(largest, how->u * fmin(fabs(largest), FOLDED_MAXIMUM));
    for (int64_t k = 0; k < lines->length; k++)
        shifted[k] = isfinite(largest) ? oj_sub(how, shifted[k], maximum) : oj_exact(NAN);
    return isfinite(largest);
}

/* The sum of exp(shifted). The terms go to `terms`, which may be null or `shifted` itself. */
static oj_ball sum_exponentials(const oj_rounding *how, const oj_ball *shifted, int64_t length,
                                oj_ball *terms) {
    oj_sum sum = {0};
    double record = 0, rescaled = 0;
    for (int64_t k = 0; k < length; k++) {
        /* x - m overflows only downward. */
        oj_ball term = oj_is_unspecified(shifted[k]) ? oj_exact(0) : oj_exp(how, shifted[k]);
        if (term.v > record) {
            record = term.v;
            rescaled += sum.value;
        }
        oj_sum_add(how, &sum, term);
        if (terms) terms[k] = term;
    }
    return oj_widen(oj_sum_total(how, &sum), RESCALING_U * how->u * rescaled);
}

bool oj_softmax_line(const oj_rounding *how, const oj_balls *x, const oj_lines *lines, int64_t line,
                     oj_ball *result) {
    if (!shift(how, x, lines, line, result)) return false;
    oj_ball reciprocal = oj_div(how, oj_exact(1), sum_exponentials(how, result, lines->length, result));
    for (int64_t k = 0; k < lines->length; k++) result[k] = oj_mul(how, oj_stage(how, result[k]), reciprocal);
    return true;
}

bool oj_log_softmax_line(const oj_rounding *how, const oj_balls *x, const oj_lines *lines, int64_t line,
                         oj_ball *result) {
    if (!shift(how, x, lines, line, result)) return false;
    oj_ball sum = sum_exponentials(how, result, lines->length, NULL);
    /* The sum is a stage where it fits: many classes in f16 are no excuse to overflow. */
    oj_ball logarithm =
        oj_stage(how, oj_log(how, oj_is_unspecified(oj_stage(how, sum)) ? sum : oj_stage(how, sum)));
    for (int64_t k = 0; k < lines->length; k++) result[k] = oj_sub(how, result[k], logarithm);
    return true;
}
