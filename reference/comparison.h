/* The rules of the comparisons, on floating dtypes, and of `where`. */
#ifndef OJ_REFERENCE_COMPARISON_H
#define OJ_REFERENCE_COMPARISON_H

#include "ops/logic.h"
#include "reference/pointwise.h"

OJ_INLINE_RULE bool oj_compares(oj_logic f, double a, double b) {
    switch (f) {
    case OJ_EQ: return a == b;
    case OJ_NE: return a != b;
    case OJ_LT: return a < b;
    case OJ_LE: return a <= b;
    case OJ_GT: return a > b;
    case OJ_GE: return a >= b;
    case OJ_ISNAN: return isnan(a);
    default: return isinf(a);
    }
}

/* Operands that overlap may stand either way, so the comparison is tried at both ends of their difference. */
OJ_INLINE_RULE oj_sides oj_compared(oj_logic f, oj_ball a, oj_ball b) {
    bool nominal = oj_compares(f, a.v, b.v);
    if (isnan(a.v) || isnan(b.v)) return oj_truth(nominal, true);
    if (oj_is_unspecified(a) || oj_is_unspecified(b)) return oj_truth(nominal, false);
    double gap = a.v - b.v, r = a.r + b.r;
    if (f >= OJ_ISNAN || r == 0 || fabs(gap) > r) return oj_truth(nominal, true);
    if (f <= OJ_NE) return oj_truth(nominal, false);
    oj_doubt doubt = {oj_doubt_of_order(a, b).chance, oj_compares(f, gap + a.e - b.e, 0) != nominal};
    return oj_weighed(oj_truth(nominal, oj_compares(f, gap - r, 0) == oj_compares(f, gap + r, 0)), doubt);
}

/* A doubtful condition leaves both sides open. */
OJ_INLINE_RULE oj_sides oj_chosen(oj_ball condition, oj_ball a, oj_ball b) {
    bool takes_a = condition.v >= 0.5;
    if (condition.r == 0) return oj_just(takes_a ? a : b);
    oj_doubt doubt = {condition.v == takes_a ? condition.s2 : 0, condition.e != 0};
    return oj_weighed(oj_either(takes_a ? a : b, takes_a ? b : a), doubt);
}

OJ_INLINE_RULE oj_sides oj_choice(const oj_balls *in, const oj_elements *at) {
    return oj_chosen(oj_read(&in[OJ_WHERE_CONDITION], at->in[OJ_WHERE_CONDITION]),
                     oj_read(&in[OJ_WHERE_A], at->in[OJ_WHERE_A]),
                     oj_read(&in[OJ_WHERE_B], at->in[OJ_WHERE_B]));
}

/* What one element of y adds to the gradient of `input`. */
OJ_INLINE_RULE oj_sides oj_choice_term(const oj_rounding *how, const oj_balls *in, const oj_balls *upstream,
                                       int input, const oj_elements *at) {
    oj_ball condition = oj_read(&in[OJ_WHERE_CONDITION], at->in[OJ_WHERE_CONDITION]);
    oj_ball g = oj_get(how, upstream, at->y), none = oj_exact(0);
    return input == OJ_WHERE_A ? oj_chosen(condition, g, none) : oj_chosen(condition, none, g);
}

#endif
