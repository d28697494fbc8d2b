/* A slice is an element of y, with the group of elements of x that go into it. */
#include "ops/statistic.h"
#include "reference/deviation.h"
#include "reference/group.h"
#include "reference/peak.h"
#include "reference/totals.h"

enum { GRAD_X = OJ_GRAD(OJ_REDUCE_X) };

static oj_ball next_of(const oj_ref *ref, oj_group *g) {
    return oj_get(ref->how, g->x, oj_next_member(g));
}

/* ---- var ---- */

/* A kernel may sum the distances from any one of the elements. Infinities make the variance NaN. */
static oj_ball mean_of(const oj_ref *ref, oj_group *g) {
    oj_sum sum = {0};
    double largest = 0;
    for (int64_t k = 0; k < g->at.count; k++) {
        oj_ball x = next_of(ref, g);
        oj_sum_add(ref->how, &sum, x);
        largest = fmax(largest, oj_reach(x));
    }
    return oj_regrouped(ref->how, oj_mean_of(ref->how, &sum, g->at.count), (double)g->at.count * largest);
}

/* Welford's update rounds the running mean at each step. `drift` is the sum of the squared partial sums of
 * the deviations. */
static double welford_error(const oj_rounding *how, double mean, double spread, double drift, double n) {
    return how->u * fabs(mean) *
           (how->worst ? n * spread : fmin(6 * sqrt(drift) / n + 4 * spread, n * spread));
}

/* The squares are taken around the true mean. An error d in a kernel's mean adds d^2 to each. */
static oj_ball variance_of(const oj_ref *ref, oj_group *g) {
    const oj_rounding *how = ref->how;
    const double n = (double)g->at.count, freedom = oj_degrees_of_freedom(ref->p);
    const oj_ball mean = mean_of(ref, g);
    if (oj_is_unspecified(mean)) return mean;
    if (!isfinite(mean.v) || (n == 1 && freedom == 0)) return oj_exact(NAN);
    oj_sum squares = {0};
    double deviations = 0, drift = 0;
    for (int64_t k = 0; k < g->at.count; k++) {
        oj_ball deviation = oj_sub(how, next_of(ref, g), oj_exact(mean.v));
        oj_sum_add(how, &squares, oj_square(how, deviation));
        deviations += deviation.v;
        drift += deviations * deviations;
    }
    oj_ball total = oj_sum_total(how, &squares);
    total = oj_widen(total, n * (welford_error(how, mean.v, sqrt(total.v / n), drift, n) + mean.r * mean.r));
    return oj_div(how, oj_regrouped(how, total, oj_reach(total)), oj_const(how, freedom));
}

OJ_FOR_GROUP(var_forward, ref, g) {
    oj_put(ref, 0, g->slice, variance_of(ref, g));
}

OJ_FOR_GROUP(var_backward, ref, g) {
    const oj_rounding *how = ref->how;
    const double freedom = oj_degrees_of_freedom(ref->p);
    const oj_ball mean = oj_stage(how, mean_of(ref, g)), upstream = oj_get(how, ref->upstream, g->slice);
    const oj_ball slope =
        oj_stage(how, oj_mul(how, upstream, oj_div(how, oj_exact(2), oj_const(how, freedom))));
    for (int64_t k = 0; k < g->at.count; k++) {
        int64_t i = oj_next_member(g);
        oj_ball deviation = oj_stage(how, oj_sub(how, oj_get(how, g->x, i), mean));
        oj_ball gradient =
            oj_regrouped(how, oj_mul(how, deviation, slope), 2 * oj_reach(deviation) * oj_reach(upstream));
        oj_put(ref, GRAD_X, i, freedom > 0 && isfinite(mean.v) ? gradient : oj_unspecified());
    }
}

/* ---- logsumexp ---- */

/* A one-pass kernel multiplies its sum by an exponential at each new maximum: this many u each time. */
static const double RESCALING_U = 7;

/* Any shift gives the same value, so the maximum's radius does not count. A kernel may fold the shift into
 * a constant, which rounds it. */
static oj_ball logsumexp_of(const oj_ref *ref, oj_group *g) {
    const oj_rounding *how = ref->how;
    oj_peak peak = {false};
    for (int64_t k = 0; k < g->at.count; k++) oj_peak_add(&peak, oj_read(g->x, oj_next_member(g)));
    if (peak.count == 0) return oj_exact(-INFINITY);
    if (!oj_is_finite(oj_peak_value(&peak))) return oj_peak_value(&peak);
    const double m = peak.top.v;
    oj_sum sum = {0};
    double record = 0, rescaled = 0;
    for (int64_t k = 0; k < g->at.count; k++) {
        /* x - m overflows only downward. */
        oj_ball shifted = oj_stage(how, oj_sub(how, next_of(ref, g), oj_exact(m)));
        oj_ball term = oj_is_unspecified(shifted) ? oj_exact(0) : oj_stage(how, oj_exp(how, shifted));
        if (term.v > record) rescaled += sum.value;
        record = fmax(record, term.v);
        oj_sum_add(how, &sum, term);
    }
    oj_ball total = oj_widen(oj_sum_total(how, &sum), RESCALING_U * how->u * rescaled);
    /* The sum is a stage where it fits: many terms in f16 are no excuse to overflow. */
    if (!oj_is_unspecified(oj_stage(how, total))) total = oj_stage(how, total);
    return oj_widen(oj_add(how, oj_stage(how, oj_log(how, total)), oj_exact(m)), 3 * how->u * fabs(m));
}

OJ_FOR_GROUP(logsumexp_forward, ref, g) {
    oj_put(ref, 0, g->slice, logsumexp_of(ref, g));
}

OJ_FOR_GROUP(logsumexp_backward, ref, g) {
    const oj_rounding *how = ref->how;
    /* Its error is the same in every share, and a later sum of those adds it up in full. */
    const oj_ball y =
        oj_shared(oj_stored(how, logsumexp_of(ref, g)), fmin(2 / sqrt((double)oj_count(ref->p->out)), 1));
    const oj_ball upstream = oj_get(how, ref->upstream, g->slice);
    for (int64_t k = 0; k < g->at.count; k++) {
        int64_t i = oj_next_member(g);
        oj_ball share = oj_stage(how, oj_exp(how, oj_stage(how, oj_sub(how, oj_get(how, g->x, i), y))));
        oj_put(ref, GRAD_X, i, isfinite(y.v) ? oj_mul(how, share, upstream) : oj_unspecified());
    }
}

/* ---- vector_norm ---- */

/* Of a ball that stands for no negative number, though it may reach below 0. */
static oj_ball power(const oj_rounding *how, oj_ball size, double exponent) {
    if (exponent == 0 || exponent == 1) return exponent == 0 ? oj_exact(1) : size;
    if (exponent == 2) return oj_square(how, size);
    if (exponent > 0 && oj_is_finite(size) && size.r > size.v)
        return oj_hull(oj_exact(0), power(how, oj_exact(size.v + size.r), exponent));
    return exponent == 0.5 ? oj_sqrt(how, size) : oj_pow(how, size, oj_const(how, exponent));
}

static bool may_be_zero(oj_ball x) {
    return fabs(x.v) <= x.r;
}

static oj_ball norm_term(const oj_rounding *how, oj_ball x, double ord) {
    if (ord != 0) return power(how, oj_abs(x), ord);
    return x.r > 0 && may_be_zero(x) ? oj_around(0.5, 0.5) : oj_exact(x.v != 0);
}

static oj_peak largest_size(const oj_ref *ref, oj_group *g) {
    oj_peak peak = {oj_float(ref->p, OJ_NORM_ORD) < 0};
    for (int64_t k = 0; k < g->at.count; k++) oj_peak_add(&peak, oj_abs(next_of(ref, g)));
    return peak;
}

static oj_ball norm_of(const oj_ref *ref, oj_group *g) {
    const double ord = oj_float(ref->p, OJ_NORM_ORD);
    if (isinf(ord)) {
        const oj_peak peak = largest_size(ref, g);
        return oj_peak_value(&peak);
    }
    oj_sum sum = {0};
    for (int64_t k = 0; k < g->at.count; k++)
        oj_sum_add(ref->how, &sum, norm_term(ref->how, next_of(ref, g), ord));
    return power(ref->how, oj_sum_total(ref->how, &sum), ord == 0 ? 1 : 1 / ord);
}

OJ_FOR_GROUP(norm_forward, ref, g) {
    oj_put(ref, 0, g->slice, norm_of(ref, g));
}

static void put_shares(oj_ref *ref, oj_group *g) {
    const oj_peak peak = largest_size(ref, g);
    int64_t contenders = 0;
    for (int64_t k = 0; k < g->at.count; k++) contenders += oj_contends(&peak, oj_abs(next_of(ref, g)));
    oj_shares shares = oj_share_out(ref->how, &peak, contenders, oj_get(ref->how, ref->upstream, g->slice));
    for (int64_t k = 0; k < g->at.count; k++) {
        int64_t i = oj_next_member(g);
        oj_ball x = oj_get(ref->how, g->x, i);
        bool contends = oj_contends(&peak, oj_abs(x));
        if (!isfinite(shares.whole.v) || (contends && x.r > 0 && may_be_zero(x))) shares.at_nan = true;
        oj_put_share(ref, GRAD_X, i, &shares, contends && x.v != 0, x.v < 0 ? -1 : 1);
    }
}

/* sign(x) |x|^(ord - 1), which a kernel may take as x |x|^(ord - 2). */
static oj_ball slope_of(const oj_rounding *how, oj_ball x, double ord) {
    oj_ball size = oj_stage(how, power(how, oj_abs(x), ord - 1));
    if (ord > 2)
        size = oj_widen_to(
            size, oj_stage(how, oj_mul(how, oj_abs(x), oj_stage(how, power(how, oj_abs(x), ord - 2)))));
    if (ord != 2 && may_be_zero(x)) return oj_hull(size, oj_neg(size));
    return x.v < 0 ? oj_neg(size) : size;
}

/* A quotient that a kernel holds on its way, and that may overflow though the result does not. */
static oj_ball held_quotient(const oj_rounding *how, oj_ball a, oj_ball b) {
    const oj_ball quotient = oj_stage(how, oj_div(how, a, b));
    return fabs(quotient.v) + quotient.r > how->huge ? oj_unspecified() : quotient;
}

/* grad.x = slope g / y^(ord - 1), whichever of the two a kernel divides. */
OJ_FOR_GROUP(norm_backward, ref, g) {
    const oj_rounding *how = ref->how;
    const double ord = oj_float(ref->p, OJ_NORM_ORD);
    if (isinf(ord)) {
        put_shares(ref, g);
        return;
    }
    const oj_ball y = ord == 0 || ord == 1 ? oj_exact(1) : oj_stored(how, norm_of(ref, g));
    const oj_ball upstream = oj_get(how, ref->upstream, g->slice),
                  divisor = oj_stage(how, power(how, y, ord - 1));
    const oj_ball scale = oj_regrouped(how, held_quotient(how, upstream, divisor), oj_reach(divisor));
    for (int64_t k = 0; k < g->at.count; k++) {
        int64_t i = oj_next_member(g);
        oj_ball x = oj_get(how, g->x, i), slope = slope_of(how, x, ord);
        oj_ball gradient =
            oj_widen_to(oj_mul(how, slope, scale), oj_mul(how, held_quotient(how, slope, divisor), upstream));
        if (ord == 0 || (x.v == 0 && x.r == 0) || (y.v == 0 && y.r == 0)) gradient = oj_exact(0);
        bool specified = isfinite(x.v) && isfinite(y.v) && isfinite(upstream.v);
        oj_put(ref, GRAD_X, i, specified ? gradient : oj_unspecified());
    }
}

const oj_reference oj_references_statistic[] = {
    {"var", {OJ_GROUP_FORWARD(var_forward), OJ_GROUP_BACKWARD(var_backward)}},
    {"logsumexp", {OJ_GROUP_FORWARD(logsumexp_forward), OJ_GROUP_BACKWARD(logsumexp_backward)}},
    {"vector_norm", {OJ_GROUP_FORWARD(norm_forward), OJ_GROUP_BACKWARD(norm_backward, .follows = true)}},
    {0},
};
