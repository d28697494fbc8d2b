#include "reference/peak.h"

oj_ball oj_peak_value(const oj_peak *peak) {
    const double reach = (peak->least ? -peak->top.v : peak->top.v) + peak->top.r;
    return peak->ceiling > reach ? oj_widen_to(peak->top, peak->tallest) : peak->top;
}

/* An even split divides by the number of ties, which a stage may have rounded. */
oj_shares oj_share_out(const oj_rounding *how, const oj_peak *peak, int64_t contenders, oj_ball upstream) {
    oj_ball count = oj_stage(how, oj_const(how, (double)contenders));
    return (oj_shares){upstream, oj_mul(how, oj_div(how, upstream, count), oj_exact((double)contenders)),
                       contenders, contenders, isnan(peak->top.v)};
}

static oj_ball times(double sign, oj_ball a) {
    return sign < 0 ? oj_neg(a) : a;
}

static void put_part(oj_ref *ref, int result, int64_t i, oj_shares *s, double sign) {
    const oj_array *got = ref->got && ref->got[result].data ? &ref->got[result] : NULL;
    double taken = got ? sign * oj_at(got, i) : NAN;
    bool is_part = taken >= fmin(s->whole.v, 0) && taken <= fmax(s->whole.v, 0);
    if (--s->to_come == 0 && is_part)
        oj_put(ref, result, i, times(sign, s->left));
    else
        oj_put_between(ref, result, i, times(sign, s->whole), oj_exact(0));
    if (!got) s->to_come = -1; /* what is left cannot be known */
    if (!is_part) return;
    /* The share was rounded to its dtype, or flushed; the subtraction here rounds in double. */
    double rounding = oj_ulp(ref->how->storage, taken) / 2 + ref->how->tiny + 0x1p-53 * fabs(s->left.v);
    s->left = oj_widen(oj_shifted(s->left, -taken), rounding);
}

void oj_put_share(oj_ref *ref, int result, int64_t i, oj_shares *shares, bool contends, double sign) {
    bool ties = contends && shares->contenders > 1, finite = isfinite(shares->whole.v);
    if (shares->at_nan || (ties && !finite))
        oj_put(ref, result, i, oj_unspecified());
    else if (ties)
        put_part(ref, result, i, shares, sign);
    else if (contends || finite)
        oj_put(ref, result, i, contends ? times(sign, shares->whole) : oj_exact(0));
    else /* a kernel may multiply by a mask */
        oj_put_any(ref, result, i, (oj_ball[]){oj_exact(0), oj_exact(NAN)}, 2);
}
