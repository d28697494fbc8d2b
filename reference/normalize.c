#include "reference/normalize.h"

#include "reference/deviation.h"

#define EACH_RUN(population, run) for (int64_t run = 0; (run) < (population)->runs; (run)++)
#define EACH_IN_RUN(population, run, i)                                                                    \
    for (int64_t i = (population)->start + (run) * (population)->stride, end = (i) + (population)->length; \
         (i) < end; (i)++)

/* Kernels expand x - mean, as in x a + b and in sum(h x) - mean sum(h). The parts then round by their
 * own size and not by their difference's: this many u of |x| + |mean|. */
static const double EXPANSION_U = 2;

/* The slope of grad.x in x has the factor rstd^2, so it is subnormal where x nears the root of the largest
 * number. Each of its roundings then loses u of the smallest normal number. */
static const double SUBNORMAL_SLOPE_U = 4;

static oj_ball count_of(const oj_rounding *how, const oj_population *population) {
    return oj_const(how, (double)(population->runs * population->length));
}

/* A kernel may sum the distances from any one of the elements. */
OJ_INNER_LOOP static oj_ball mean_of(const oj_rounding *how, const oj_balls *x,
                                     const oj_population *population) {
    oj_sum sum = {0};
    double largest = 0;
    EACH_RUN (population, run)
        EACH_IN_RUN (population, run, i) {
            oj_ball element = oj_get(how, x, i);
            oj_sum_add(how, &sum, element);
            if (oj_reach(element) > largest) largest = oj_reach(element);
        }
    oj_ball count = count_of(how, population);
    return oj_regrouped(how, oj_div(how, oj_sum_total(how, &sum), count), count.v * largest);
}

/* Welford's update rounds the running mean at each step j, by up to u |mean|, and each such error e
 * moves the variance by 2 e D / n, where D is the sum of the first j deviations. `drift` is the sum of
 * D^2 from left to right; the term in the spread stands for other orders, and for merging in a tree. */
static double welford_error(const oj_rounding *how, double mean, double spread, double drift, double n) {
    double typical = 6 * sqrt(drift) / n + 4 * spread, worst = n * spread;
    return how->u * fabs(mean) * (how->worst || !(typical < worst) ? worst : typical);
}

/* Around the true mean. */
OJ_INNER_LOOP static oj_ball variance_of(const oj_rounding *how, const oj_balls *x,
                                         const oj_population *population, double mean) {
    oj_sum squares = {0};
    double deviations = 0, drift = 0;
    EACH_RUN (population, run)
        EACH_IN_RUN (population, run, i) {
            oj_ball deviation = oj_sub(how, oj_get(how, x, i), oj_exact(mean));
            if (mean != 0) deviation = oj_half_stage(how, deviation);
            oj_sum_add(how, &squares, oj_half_stage(how, oj_square(how, deviation)));
            deviations += deviation.v;
            drift += deviations * deviations;
        }
    oj_ball count = count_of(how, population), variance = oj_div(how, oj_sum_total(how, &squares), count);
    return oj_widen(variance, welford_error(how, mean, sqrt(variance.v), drift, count.v));
}

/* The statistics are stages, unless the call has f32 parameters, whose type they then take. */
static oj_rounding rounding_of_statistics(const oj_ref *ref) {
    oj_rounding how = *ref->how;
    for (int input = OJ_NORM_WEIGHT; input < ref->p->op->input_count; input++)
        if (ref->p->in[input].present && ref->p->in[input].dtype != ref->p->dtype)
            how.declared &= ~OJ_ROUNDS_STAGES;
    return how;
}

/* A decomposed norm stores the variance, and again with eps, which moves it by no more than eps. Some
 * store the root too, before they take its reciprocal. */
static oj_ball rstd_of(const oj_rounding *how, oj_ball variance, double eps) {
    oj_ball sum = oj_add(how, variance, oj_const(how, eps)), stored = oj_half_stage(how, sum);
    if (oj_is_finite(sum) && stored.r - sum.r > fabs(eps)) stored = oj_widen(sum, fabs(eps));
    return oj_rarely_staged(how, oj_rsqrt(how, stored));
}

/* Whether an infinite factor ends as an infinity or as NaN depends on how the products are grouped. */
static oj_ball factor(oj_ball a) {
    return isinf(a.v) ? oj_unspecified() : a;
}

oj_statistics oj_fixed_statistics(const oj_ref *ref, oj_ball mean, oj_ball variance, double eps) {
    oj_rounding own = rounding_of_statistics(ref);
    oj_ball rstd = oj_stage(&own, factor(rstd_of(&own, variance, eps)));
    return (oj_statistics){oj_stage(&own, mean), variance, oj_shared(rstd, 1), .centered = true,
                           .fixed = true};
}

/* An error d in the mean adds d^2 to the variance, as the first-order term cancels. It never lowers
 * the variance, so a constant row with a large mean still has a bounded rstd, unless the
 * square of the deviations' sum, which corrects for d, overflows. */
oj_statistics oj_measure(const oj_ref *ref, const oj_population *population, bool centered, double eps,
                         oj_common_shares common) {
    oj_rounding own = rounding_of_statistics(ref);
    const oj_rounding *how = &own;
    const oj_balls *x = &ref->in[OJ_NORM_X];
    oj_ball mean = centered ? mean_of(how, x, population) : oj_exact(0);
    oj_ball variance = oj_is_unspecified(mean) ? mean : variance_of(how, x, population, mean.v);
    double off = oj_tightened(how, mean, 1).r, count = count_of(how, population).v;
    if (isfinite(variance.v)) variance = oj_regrouped(how, variance, off * off * count * count);
    /* The radii of inexact elements add up in full, and would soon let the variance be 0. */
    if (variance.r > variance.v / 16) variance = oj_tightened(how, variance, 2);
    oj_ball rstd = rstd_of(how, oj_half_stage(how, variance), eps);
    oj_ball stored = oj_definite_stage(how, mean);
    /* A decomposed norm takes the deviations from the stored mean. */
    double excess =
        off + (oj_is_finite(stored)
                   ? oj_least(stored.r - mean.r, fabs(oj_round_to(how->storage, mean.v) - mean.v) + off)
                   : 0);
    if (rstd.v > 0) rstd = oj_widen(rstd, fabs(rstd.v - 1 / sqrt(variance.v + eps + excess * excess)));
    return (oj_statistics){oj_shared(stored, common.mean), oj_widen(variance, off * off),
                           oj_shared(oj_stage(how, rstd), common.rstd), centered};
}

static oj_ball standardized(const oj_rounding *how, oj_ball x, oj_ball mean, oj_ball rstd) {
    oj_ball deviation = oj_sub(how, x, mean);
    if (mean.v != 0) deviation = oj_half_stage(how, deviation);
    return oj_mul(how, oj_widen(deviation, EXPANSION_U * how->u * (fabs(x.v) + fabs(mean.v))), rstd);
}

static bool has(const oj_ref *ref, int input) {
    return ref->p->in[input].present;
}

static oj_ball parameter_of(const oj_ref *ref, int input, const oj_population *population, int64_t run) {
    if (!has(ref, input)) return oj_exact(input == OJ_NORM_WEIGHT);
    oj_ball value =
        oj_get(ref->how, &ref->in[input], population->parameter + run * population->parameter_step);
    return input == OJ_NORM_WEIGHT ? factor(value) : value;
}

/* What a factor can grow by where it meets x and the mean, or does not. */
static double leverage(oj_ball x, oj_ball mean) {
    return oj_most(1, oj_reach(x) + oj_reach(mean));
}

/* Kernels fold rstd and the weight into one factor. It may underflow, and then loses what it multiplies. */
static oj_ball folded(const oj_rounding *how, oj_ball result, oj_ball rstd, oj_ball weight, double operand) {
    if (rstd.v == 0 || weight.v == 0 || !(fabs(rstd.v * weight.v) < 2 * how->tiny)) return result;
    return isinf(result.v) ? oj_unspecified() : oj_widen(result, 2 * how->tiny * operand);
}

OJ_INNER_LOOP void oj_put_normalized(oj_ref *ref, const oj_population *population, const oj_statistics *s) {
    const oj_rounding *how = ref->how;
    EACH_RUN (population, run) {
        oj_ball weight = parameter_of(ref, OJ_NORM_WEIGHT, population, run);
        oj_ball bias = parameter_of(ref, OJ_NORM_BIAS, population, run);
        /* In x a + b the bias is rounded once more, as a part of b. */
        bias = oj_widen(bias, how->u * fabs(bias.v));
        double slope = oj_reach(s->rstd) * oj_reach(weight);
        EACH_IN_RUN (population, run, i) {
            oj_ball x = oj_get(how, &ref->in[OJ_NORM_X], i), y = standardized(how, x, s->mean, s->rstd);
            if (has(ref, OJ_NORM_WEIGHT)) y = oj_mul(how, oj_stage(how, y), weight);
            if (has(ref, OJ_NORM_BIAS)) y = oj_add(how, oj_stage(how, y), bias);
            double operand = leverage(x, s->mean);
            oj_put(ref, 0, i, oj_regrouped(how, folded(how, y, s->rstd, weight, operand), slope * operand));
        }
    }
}

/* grad.y, or the gradient of z. */
static oj_ball gradient_at(const oj_ref *ref, int64_t i, const oj_ball *weight) {
    const oj_rounding *how = ref->how;
    oj_ball g = oj_get(how, ref->upstream, i);
    return weight && has(ref, OJ_NORM_WEIGHT) ? oj_stage(how, oj_mul(how, g, *weight)) : g;
}

static oj_ball unrounded_sum(oj_ball a, oj_ball b) {
    return (oj_ball){a.v + b.v, a.r + b.r, a.s2 + b.s2, a.e + b.e};
}

/* The errors of the mean and of rstd are the same in every term, so they scale the sums, in which signs
 * cancel, and not the terms' magnitudes. The mean's counts twice: where h has one sign, the sums of the
 * expanded form lose as much as the mean's own sum did. */
OJ_INNER_LOOP static void project(const oj_ref *ref, const oj_population *population, const oj_statistics *s,
                                  bool weighted, oj_projection *projection) {
    const oj_rounding *how = ref->how;
    oj_ball mean = oj_exact(s->mean.v), rstd = oj_exact(s->rstd.v);
    oj_ball plain = oj_exact(0), deviations = oj_exact(0);
    EACH_RUN (population, run) {
        oj_ball weight = parameter_of(ref, OJ_NORM_WEIGHT, population, run);
        EACH_IN_RUN (population, run, i) {
            oj_ball h = gradient_at(ref, i, weighted ? &weight : NULL),
                    x = oj_get(how, &ref->in[OJ_NORM_X], i);
            oj_sum_add(how, &projection->plain, h);
            oj_ball z = standardized(how, x, mean, rstd);
            /* A weight that is applied by a broadcast of its own has its terms stored before their sum. */
            oj_sum_add(how, &projection->along,
                       weighted ? oj_half_stage(how, oj_mul(how, factor(h), z))
                                : oj_stage(how, oj_mul(how, factor(h), oj_stage(how, z))));
            projection->reach +=
                oj_most(oj_reach(h), oj_reach(oj_get(how, ref->upstream, i))) * leverage(x, mean);
            plain = unrounded_sum(plain, h);
            deviations = unrounded_sum(deviations, oj_unrounded_product(h, oj_shifted(x, -mean.v)));
        }
    }
    projection->no_rstd |= oj_is_unspecified(s->rstd);
    if (s->rstd.v == 0) return;
    oj_ball errors = oj_unrounded_product(oj_shifted(s->mean, -mean.v), plain);
    errors = oj_disturbed(oj_exact(0), oj_times(errors, -2 * (rstd.v + s->rstd.r)));
    projection->common =
        oj_disturbed(projection->common,
                     oj_disturbed(errors, oj_unrounded_product(oj_shifted(s->rstd, -rstd.v), deviations)));
}

static oj_ball total_along(const oj_rounding *how, const oj_projection *projection) {
    if (projection->no_rstd) return oj_unspecified();
    return oj_regrouped(how, oj_disturbed(oj_sum_total(how, &projection->along), projection->common),
                        projection->reach);
}

/* A decomposed backward stores the sum, and `stages` multiples of it on the way to the mean. */
static oj_ball mean_from(const oj_rounding *how, const oj_sum *sum, oj_ball total, oj_ball count,
                         int stages) {
    oj_ball mean = oj_div(how, oj_half_stage(how, total), count);
    for (int i = 0; i < stages; i++) mean = oj_half_stage(how, mean);
    return oj_shared_sum(sum, mean);
}

void oj_project(const oj_ref *ref, const oj_population *population, const oj_statistics *statistics,
                oj_projection *projection) {
    project(ref, population, statistics, false, projection);
}

void oj_project_stored(const oj_ref *ref, const oj_population *population, const oj_statistics *statistics,
                       oj_projection *projection) {
    const oj_rounding *how = ref->how;
    oj_projection own = {0};
    project(ref, population, statistics, false, &own);
    oj_sum_add(how, &projection->plain, oj_stage(how, oj_sum_total(how, &own.plain)));
    oj_sum_add(how, &projection->along, oj_stage(how, total_along(how, &own)));
}

void oj_put_parameter_gradients(oj_ref *ref, int64_t parameter, const oj_projection *projection) {
    oj_put(ref, OJ_GRAD(OJ_NORM_WEIGHT), parameter, total_along(ref->how, projection));
    oj_put(ref, OJ_GRAD(OJ_NORM_BIAS), parameter, oj_sum_total(ref->how, &projection->plain));
}

/* A decomposed backward does not take mean(h), but the mean of h - z mean(h z), whose terms it has stored:
 * the first twice more and the second four times. The mean of |z| is at most 1. */
static oj_ball with_stored_terms(const oj_rounding *how, oj_ball plain, const oj_sum *h, oj_ball along,
                                 double count) {
    if (!oj_rounds_to_half(how) || !oj_is_finite(along) || !oj_is_finite(plain)) return plain;
    double reach = 2 * h->terms.magnitude / count + 4 * fabs(along.v);
    double root = sqrt((2 * h->squares / count + 4 * along.v * along.v) / count);
    return oj_disturbed(
        plain, (oj_ball){0, oj_half_ulp(how->storage, 1) * reach, oj_half_stage(how, oj_exact(root)).s2});
}

/* With h = grad.y weight: grad.x = rstd (h - mean(h) - z mean(h z)). The means come from the statistics'
 * dependence on x. Kernels multiply it out, to g (weight rstd) + x slope + offset. */
OJ_INNER_LOOP void oj_put_input_gradient(oj_ref *ref, const oj_population *population,
                                         const oj_statistics *s) {
    const oj_rounding *how = ref->how;
    oj_projection projection = {0};
    if (!s->fixed) project(ref, population, s, true, &projection);
    oj_ball count = count_of(how, population);
    oj_ball plain = oj_exact(0), along = oj_unspecified();
    if (s->centered)
        plain = mean_from(how, &projection.plain, oj_sum_total(how, &projection.plain), count, 1);
    if (isfinite(s->variance.v))
        along = mean_from(how, &projection.along, total_along(how, &projection), count, 3);
    if (s->centered && !s->fixed) plain = with_stored_terms(how, plain, &projection.plain, along, count.v);
    double rstd = oj_reach(s->rstd), slope = oj_reach(along) * rstd * rstd;
    EACH_RUN (population, run) {
        oj_ball weight = parameter_of(ref, OJ_NORM_WEIGHT, population, run);
        EACH_IN_RUN (population, run, i) {
            oj_ball h = gradient_at(ref, i, &weight);
            double parts = (oj_reach(weight) + oj_reach(h) + oj_reach(plain)) * rstd, lost = 0;
            if (!s->fixed) {
                oj_ball x = oj_get(how, &ref->in[OJ_NORM_X], i), z = standardized(how, x, s->mean, s->rstd);
                parts += slope * leverage(x, s->mean);
                lost = how->tiny * leverage(x, s->mean) * SUBNORMAL_SLOPE_U * how->u;
                h = oj_sub(how, oj_half_stage(how, h), oj_stage(how, oj_mul(how, z, along)));
                if (s->centered) h = oj_sub(how, oj_half_stage(how, h), plain);
            }
            h = folded(how, oj_mul(how, h, s->rstd), s->rstd, weight,
                       oj_reach(oj_get(how, ref->upstream, i)));
            oj_put(ref, OJ_GRAD(OJ_NORM_X), i, oj_regrouped(how, oj_widen(h, lost), parts));
        }
    }
}
