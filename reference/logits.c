#include "reference/logits.h"

#include "reference/deviation.h"
#include "reference/logit_errors.h"

/* Many kernels fold the maximum into one constant, as x - (m + log(sum)) and exp2(c x - c m) do, which
 * costs a rounding of m. That is allowed for up to this size of m. Far beyond it the fold swallows the
 * logarithm, and a formula that gives log_softmax([1e10, 1e10]) = 0 is not the stable one. */
static const double FOLDED_MAXIMUM = 4096;

/* A one-pass kernel multiplies its sum by an exponential at each new maximum: this many u each time. */
static const double RESCALING_U = 7;

oj_logits oj_logits_of(const oj_ref *ref, const oj_balls *x, oj_lines lines, double common) {
    return (oj_logits){ref->how,
                       x,
                       lines,
                       common,
                       OJ_NEW(ref->scratch, oj_ball, lines.length),
                       OJ_NEW(ref->scratch, oj_ball, lines.length)};
}

double oj_sum_of_powers(const oj_balls *x, oj_lines lines, int64_t line) {
    int64_t start = oj_line_start(&lines, line);
    double largest = -INFINITY, sum = 0;
    for (int64_t k = 0; k < lines.length; k++)
        largest = fmax(largest, oj_value_at(x, start + k * lines.inner));
    for (int64_t k = 0; k < lines.length; k++) sum += exp(oj_value_at(x, start + k * lines.inner) - largest);
    return sum;
}

typedef struct peak {
    double largest;
    bool inexact;
} peak;

/* Puts the logits into `line`, and their values less the largest into `shifted`: their errors come in
 * later. False if the line has no softmax, which `shifted` then says. */
OJ_INNER_LOOP static bool shift(const oj_logits *l, int64_t line, oj_ball *shifted, peak *top) {
    int64_t start = oj_line_start(&l->lines, line);
    double widest = 0, largest = -INFINITY;
    for (int64_t k = 0; k < l->lines.length; k++) {
        oj_ball x = l->line[k] = oj_read(l->x, start + k * l->lines.inner);
        if (x.v > largest || isnan(x.v)) largest = x.v;
        widest = oj_most(widest, x.r);
    }
    bool defined = isfinite(largest) && isfinite(widest);
    oj_ball maximum = oj_around(largest, l->how->u * fmin(fabs(largest), FOLDED_MAXIMUM));
    for (int64_t k = 0; k < l->lines.length; k++)
        shifted[k] = defined            ? oj_sub(l->how, oj_operand(l->how, l->line[k].v), maximum)
                     : isfinite(widest) ? oj_exact(NAN)
                                        : oj_unspecified();
    *top = (peak){largest, widest > 0};
    return defined;
}

/* The sum of exp(shifted), whose terms go to `powers`. They are stages, before they are summed or after. */
OJ_INNER_LOOP static oj_ball sum_exponentials(const oj_logits *l, const oj_ball *shifted) {
    const oj_rounding *how = l->how;
    oj_sum sum = {0};
    double record = 0, rescaled = 0;
    for (int64_t k = 0; k < l->lines.length; k++) {
        /* x - m overflows only downward. */
        oj_ball term = oj_is_unspecified(shifted[k]) ? oj_exact(0) : oj_stage(how, oj_exp(how, shifted[k]));
        if (term.v > record) {
            record = term.v;
            rescaled += sum.value;
        }
        oj_sum_add(how, &sum, l->powers[k] = term);
    }
    oj_ball total = oj_widen(oj_sum_total(how, &sum), RESCALING_U * how->u * rescaled);
    /* The sum is a stage where it fits: many classes in f16 are no excuse to overflow. */
    return oj_is_unspecified(oj_stage(how, total)) ? total : oj_stage(how, total);
}

/* No probability leaves [0, 1] by more than its roundings. */
static oj_ball with_errors(oj_ball p, oj_ball errors) {
    return oj_within(oj_disturbed(p, errors), 0, 1, p.r);
}

bool oj_softmax_line(const oj_logits *l, int64_t line, oj_ball *result) {
    const oj_rounding *how = l->how;
    peak top;
    if (!shift(l, line, result, &top)) return false;
    oj_ball sum = sum_exponentials(l, result);
    oj_ball reciprocal = oj_shared(oj_div(how, oj_exact(1), sum), l->common);
    for (int64_t k = 0; k < l->lines.length; k++) result[k] = oj_mul(how, l->powers[k], reciprocal);
    if (!top.inexact) return true;
    oj_logit_errors errors = oj_logit_errors_of(l->line, result, l->lines.length, top.largest + log(sum.v));
    for (int64_t k = 0; k < l->lines.length; k++)
        result[k] = with_errors(result[k], oj_probability_errors(&errors, l->line[k], result[k].v, true));
    return true;
}

bool oj_log_softmax_line(const oj_logits *l, int64_t line, oj_ball *result) {
    const oj_rounding *how = l->how;
    peak top;
    if (!shift(l, line, result, &top)) return false;
    oj_ball sum = sum_exponentials(l, result),
            logarithm = oj_shared(oj_stage(how, oj_log(how, sum)), l->common);
    for (int64_t k = 0; k < l->lines.length; k++) result[k] = oj_sub(how, result[k], logarithm);
    if (!top.inexact) return true;
    for (int64_t k = 0; k < l->lines.length; k++) l->powers[k].v /= sum.v;
    oj_logit_errors errors =
        oj_logit_errors_of(l->line, l->powers, l->lines.length, top.largest + logarithm.v);
    for (int64_t k = 0; k < l->lines.length; k++)
        result[k] = oj_disturbed(result[k], oj_log_probability_errors(&errors, l->line[k], l->powers[k].v));
    return true;
}
