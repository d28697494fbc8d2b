/* The largest or the smallest of some balls, and which of them may be it. */
#ifndef OJ_REFERENCE_PEAK_H
#define OJ_REFERENCE_PEAK_H

#include "reference/integer.h"
#include "reference/piecewise.h"

/* It starts as {least}. */
typedef struct oj_peak {
    bool least;
    int64_t count, first;  /* of the balls seen, and the first with the extreme value, which a NaN is */
    oj_ball top, tallest;  /* the latter reaches furthest */
    double floor, ceiling; /* the largest lower and upper ends; with `least`, of the negated balls */
    bool inexact;          /* some ball is in doubt */
} oj_peak;

OJ_INLINE_RULE bool oj_beats(const oj_peak *peak, oj_ball x) {
    if (isnan(x.v)) return !isnan(peak->top.v);
    oj_ball low = peak->least ? x : peak->top, high = peak->least ? peak->top : x;
    return low.v < high.v ||
           (low.v == high.v && oj_is_long_integer(x) && oj_integer_of(low) < oj_integer_of(high));
}

OJ_INLINE_RULE void oj_peak_add(oj_peak *peak, oj_ball x) {
    const double height = peak->least ? -x.v : x.v;
    if (peak->count == 0 || oj_beats(peak, x)) {
        peak->top = x;
        peak->first = peak->count;
    }
    if (peak->count == 0 || height - x.r > peak->floor) peak->floor = height - x.r;
    if (peak->count == 0 || height + x.r > peak->ceiling) {
        peak->ceiling = height + x.r;
        peak->tallest = x;
    }
    peak->inexact |= !oj_is_certain(x);
    peak->count++;
}

/* Of at least one ball. */
OJ_INLINE_RULE oj_ball oj_peak_value(const oj_peak *peak) {
    const double reach = (peak->least ? -peak->top.v : peak->top.v) + peak->top.r;
    return peak->ceiling > reach ? oj_widen_to(peak->top, peak->tallest) : peak->top;
}

/* Whether a ball that was added may be the extreme one. */
OJ_INLINE_RULE bool oj_contends(const oj_peak *peak, oj_ball x) {
    if (isnan(peak->top.v)) return isnan(x.v) || oj_is_unspecified(x);
    return (peak->least ? -x.v : x.v) + x.r >= peak->floor;
}

/* Whether a ball that was added may be the first extreme one. */
OJ_INLINE_RULE bool oj_may_win(const oj_peak *peak, oj_ball x, int64_t k) {
    return k == peak->first || (oj_contends(peak, x) && !(oj_is_certain(x) && oj_is_certain(peak->top)));
}

/* Of the others that may be that, beside the position that the backend has named. It starts as {0}. */
typedef struct oj_rivals {
    bool any, is_named;
} oj_rivals;

OJ_INLINE_RULE void oj_add_rival(oj_rivals *rivals, const oj_peak *peak, oj_ball x, int64_t k, double named) {
    if (k == peak->first || !oj_may_win(peak, x, k)) return;
    rivals->any = true;
    rivals->is_named |= named == (double)k;
}

/* Where more than one ball may win, the backend's position decides, if it shows one of them. */
OJ_INLINE_RULE oj_sides oj_gradient_of_winner(const oj_peak *peak, oj_rivals rivals, double named, oj_ball x,
                                              int64_t k, oj_ball upstream) {
    if (rivals.any && !rivals.is_named && named != (double)peak->first)
        return oj_may_win(peak, x, k) ? oj_either(upstream, oj_exact(0)) : oj_just(oj_exact(0));
    return oj_just(k == (rivals.is_named ? (int64_t)named : peak->first) ? upstream : oj_exact(0));
}

/* Each contender may take any part of the upstream gradient, and the last must take what the others
 * have left. */
typedef struct oj_shares {
    oj_ball whole, left;
    int64_t contenders, to_come;
    bool at_nan;
} oj_shares;

/* An even split divides by the number of ties, which a stage may have rounded. */
OJ_INLINE_RULE oj_shares oj_share_out(const oj_rounding *how, const oj_peak *peak, int64_t contenders,
                                      oj_ball upstream) {
    oj_ball count = oj_stage(how, oj_const(how, (double)contenders));
    return (oj_shares){upstream, oj_mul(how, oj_div(how, upstream, count), oj_exact((double)contenders)),
                       contenders, contenders, isnan(peak->top.v)};
}

OJ_INLINE_RULE bool oj_is_part(oj_ball whole, double taken) {
    return taken >= fmin(whole.v, 0) && taken <= fmax(whole.v, 0);
}

/* `left` less a part, which was rounded to its dtype, or flushed. The subtraction rounds in double. */
OJ_INLINE_RULE oj_ball oj_less_part(const oj_rounding *how, oj_ball left, double taken) {
    double rounding = oj_ulp(how->storage, taken) / 2 + how->tiny + 0x1p-53 * fabs(left.v);
    return oj_widen(oj_shifted(left, -taken), rounding);
}

/* The gradient of one ball, which is `sign` times its share. */
OJ_INLINE_RULE oj_sides oj_share_of_peak(const oj_shares *s, bool contends, bool takes_rest, double sign) {
    const bool ties = contends && s->contenders > 1, finite = isfinite(s->whole.v);
    oj_ball share = ties && takes_rest ? s->left : s->whole;
    if (sign < 0) share = oj_neg(share);
    if (s->at_nan || (ties && !finite)) return oj_just(oj_unspecified());
    if (ties && !takes_rest) return (oj_sides){{share, oj_exact(0)}, 2, true};
    if (contends || finite) return oj_just(contends ? share : oj_exact(0));
    return oj_either(oj_exact(0), oj_exact(NAN)); /* a kernel may multiply by a mask */
}

/* Puts that, for each ball in its turn. The pass `follows`. */
void oj_put_share(oj_ref *ref, int result, int64_t i, oj_shares *shares, bool contends, double sign);

#endif
