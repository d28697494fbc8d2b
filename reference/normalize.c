#include "reference/normalize.h"

#define EACH_RUN(population, run) for (int64_t run = 0; (run) < (population)->runs; (run)++)
#define EACH_IN_RUN(population, run, i)                                                                    \
    for (int64_t i = (population)->start + (run) * (population)->stride, end = (i) + (population)->length; \
         (i) < end; (i)++)

static double count_of(const oj_population *population) {
    return (double)(population->runs * population->length);
}

OJ_INNER_LOOP static oj_mean_tally mean_tally(const oj_rounding *how, const oj_balls *x,
                                              const oj_population *population) {
    oj_mean_tally tally = {0};
    EACH_RUN (population, run)
        EACH_IN_RUN (population, run, i) oj_add_to_mean(how, &tally, oj_get(how, x, i));
    return tally;
}

OJ_INNER_LOOP static oj_variance_tally variance_tally(const oj_rounding *how, const oj_balls *x,
                                                      const oj_population *population, double mean) {
    oj_variance_tally tally = {0};
    EACH_RUN (population, run)
        EACH_IN_RUN (population, run, i) {
            oj_ball deviation = oj_deviation_from(how, oj_get(how, x, i), oj_exact(mean));
            oj_add_to_variance(how, &tally, deviation.v, oj_squared_deviation(how, deviation));
        }
    return tally;
}

oj_statistics oj_measure(const oj_ref *ref, const oj_population *population, bool centered, double eps,
                         oj_common_shares common) {
    const oj_rounding how = oj_rounding_of_statistics(ref);
    const oj_balls *x = &ref->in[OJ_NORM_X];
    oj_ball mean = oj_exact(0);
    if (centered) {
        const oj_mean_tally tally = mean_tally(&how, x, population);
        mean = oj_norm_mean(&how, &tally, count_of(population));
    }
    const oj_variance_tally tally = variance_tally(&how, x, population, mean.v);
    return oj_measured_statistics(&how, mean, &tally, count_of(population), centered, eps, common);
}

static oj_parameter parameter_of(const oj_ref *ref, int input, const oj_population *population, int64_t run) {
    if (!ref->p->in[input].present) return oj_no_weight();
    oj_ball value =
        oj_get(ref->how, &ref->in[input], population->parameter + run * population->parameter_step);
    return input == OJ_NORM_WEIGHT ? oj_weight_from(value) : oj_bias_from(ref->how, value);
}

OJ_INNER_LOOP void oj_put_normalized(oj_ref *ref, const oj_population *population, const oj_statistics *s) {
    const oj_rounding *how = ref->how;
    EACH_RUN (population, run) {
        oj_parameter weight = parameter_of(ref, OJ_NORM_WEIGHT, population, run);
        oj_parameter bias = parameter_of(ref, OJ_NORM_BIAS, population, run);
        EACH_IN_RUN (population, run, i)
            oj_put(ref, 0, i, oj_normalized(how, s, oj_get(how, &ref->in[OJ_NORM_X], i), weight, bias));
    }
}

OJ_INNER_LOOP static void project(const oj_ref *ref, const oj_population *population, const oj_statistics *s,
                                  bool for_input, oj_projection *projection) {
    const oj_rounding *how = ref->how;
    oj_unrounded_sums sums = {0};
    EACH_RUN (population, run) {
        oj_parameter weight = for_input ? parameter_of(ref, OJ_NORM_WEIGHT, population, run) : oj_no_weight();
        EACH_IN_RUN (population, run, i) {
            oj_projected term =
                oj_projected_of(how, s->mean.v, s->rstd.v, oj_get(how, &ref->in[OJ_NORM_X], i),
                                oj_get(how, ref->upstream, i), weight, for_input);
            oj_sum_add(how, &projection->plain, term.unrounded.plain);
            oj_sum_add(how, &projection->along, term.along);
            projection->reach += term.reach;
            sums = oj_both_unrounded(sums, term.unrounded);
        }
    }
    oj_end_population(projection, s, sums);
}

void oj_project(const oj_ref *ref, const oj_population *population, const oj_statistics *statistics,
                oj_projection *projection) {
    project(ref, population, statistics, false, projection);
}

void oj_put_parameter_gradients(oj_ref *ref, int64_t parameter, const oj_projection *projection) {
    oj_put(ref, OJ_GRAD(OJ_NORM_WEIGHT), parameter, oj_total_along(ref->how, projection));
    oj_put(ref, OJ_GRAD(OJ_NORM_BIAS), parameter, oj_sum_total(ref->how, &projection->plain));
}

OJ_INNER_LOOP void oj_put_input_gradient(oj_ref *ref, const oj_population *population,
                                         const oj_statistics *s) {
    const oj_rounding *how = ref->how;
    oj_projection projection = {0};
    if (!s->fixed) project(ref, population, s, true, &projection);
    const oj_gradient_means means = oj_gradient_means_of(how, s, &projection, count_of(population));
    EACH_RUN (population, run) {
        oj_parameter weight = parameter_of(ref, OJ_NORM_WEIGHT, population, run);
        EACH_IN_RUN (population, run, i)
            oj_put(ref, OJ_GRAD(OJ_NORM_X), i,
                   oj_input_gradient(how, s, &means, oj_get(how, &ref->in[OJ_NORM_X], i),
                                     oj_get(how, ref->upstream, i), weight));
    }
}
