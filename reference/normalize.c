#include "reference/normalize.h"

static int64_t count_of(const oj_population *population) {
    return population->runs * population->length;
}

static oj_runs elements_of(const oj_population *population) {
    return oj_runs_of(population->start, 1, population->length, population->stride);
}

/* ---- Statistics ---- */

OJ_INNER_LOOP static oj_ball mean_of(const oj_rounding how, const oj_balls *x,
                                     const oj_population *population) {
    oj_mean_tally tally = {0};
    oj_strip strip;
    OJ_EACH_PIECE (piece, count_of(population)) {
        oj_get_strip(&how, &strip, x, elements_of(population), piece);
        oj_mean_tally own = tally;
        for (int64_t j = 0; j < piece.count; j++) oj_add_to_mean(&how, &own, oj_strip_at(&strip, j));
        tally = own;
    }
    return oj_norm_mean(&how, &tally, (double)count_of(population));
}

static inline void square_at(const oj_rounding *how, oj_strip *x, double mean, double *deviations,
                             int64_t j) {
    const oj_ball deviation = oj_deviation_from(how, oj_strip_at(x, j), oj_exact(mean));
    deviations[j] = deviation.v;
    oj_strip_set(x, j, oj_squared_deviation(how, deviation));
}

OJ_ON_VECTORS static void square_all(const oj_rounding *given, oj_strip *x, int64_t count, double extent,
                                     double mean, double *deviations) {
    const double distance = extent + fabs(mean);
    OJ_ALONG_STRIP(given, distance * distance, count, square_at(how, x, mean, deviations, j));
}

OJ_INNER_LOOP static void add_squares(const oj_rounding how, oj_variance_tally *tally,
                                      const double *deviations, const oj_strip *squares, int64_t count) {
    oj_variance_tally own = *tally;
    for (int64_t j = 0; j < count; j++)
        oj_add_to_variance(&how, &own, deviations[j], oj_strip_at(squares, j));
    *tally = own;
}

oj_statistics oj_measure(const oj_ref *ref, const oj_population *population, bool centered, double eps,
                         oj_common_shares common) {
    const oj_rounding how = oj_rounding_of_statistics(ref);
    const oj_balls *x = &ref->in[OJ_NORM_X];
    const oj_ball mean = centered ? mean_of(how, x, population) : oj_exact(0);
    oj_variance_tally tally = {0};
    oj_strip strip;
    double deviations[OJ_STRIP_LENGTH];
    OJ_EACH_PIECE (piece, count_of(population)) {
        const double extent = oj_get_strip(&how, &strip, x, elements_of(population), piece);
        square_all(&how, &strip, piece.count, extent, mean.v, deviations);
        add_squares(how, &tally, deviations, &strip, piece.count);
    }
    return oj_measured_statistics(&how, mean, &tally, (double)count_of(population), centered, eps, common);
}

/* ---- The operands of a piece ---- */

/* With their extents. An absent weight is 1, and an absent bias is not read. */
typedef struct operands {
    oj_strip x, weight, other; /* the bias, or grad.y */
    double of_x, of_weight, of_other;
    double has_weight, has_bias; /* as flags for oj_flag_in_lane */
    int64_t count;
} operands;

static oj_runs parameters_of(const oj_population *population) {
    return oj_runs_of(population->parameter, 0, population->length, population->parameter_step);
}

static void read_operands(const oj_ref *ref, const oj_population *population, oj_piece piece, bool weighted,
                          bool backward, operands *o) {
    const oj_rounding *how = ref->how;
    o->count = piece.count;
    o->has_weight = weighted && ref->p->in[OJ_NORM_WEIGHT].present;
    o->has_bias = !backward && ref->p->in[OJ_NORM_BIAS].present;
    o->of_x = oj_get_strip(how, &o->x, &ref->in[OJ_NORM_X], elements_of(population), piece);
    o->of_weight = o->of_other = 1;
    if (o->has_weight > 0)
        o->of_weight =
            oj_get_strip(how, &o->weight, &ref->in[OJ_NORM_WEIGHT], parameters_of(population), piece);
    else if (piece.first == 0)
        oj_fill_strip(&o->weight, piece.count, 1);
    if (backward)
        o->of_other = oj_get_strip(how, &o->other, ref->upstream, elements_of(population), piece);
    else if (o->has_bias > 0)
        o->of_other = oj_get_strip(how, &o->other, &ref->in[OJ_NORM_BIAS], parameters_of(population), piece);
    else if (piece.first == 0)
        oj_fill_strip(&o->other, piece.count, 0);
}

static inline oj_parameter weight_at(const operands *o, double present, int64_t j) {
    oj_parameter weight = oj_weight_from(oj_strip_at(&o->weight, j));
    weight.present = oj_flag_in_lane(present, j);
    return weight;
}

/* Of x - mean, and of z. */
static double reach_of_z(const operands *o, const oj_statistics *s) {
    return (o->of_x + oj_extent_of(s->mean)) * oj_extent_of(s->rstd);
}

/* ---- y ---- */

static inline void normalize_at(const oj_rounding *how, operands *o, const oj_statistics *given,
                                double has_weight, double has_bias, int64_t j) {
    const oj_statistics s = {.mean = oj_ball_in_lane(given->mean, j),
                             .rstd = oj_ball_in_lane(given->rstd, j)};
    oj_parameter bias = oj_bias_from(how, oj_strip_at(&o->other, j));
    bias.present = oj_flag_in_lane(has_bias, j);
    oj_strip_set(&o->x, j, oj_normalized(how, &s, oj_strip_at(&o->x, j), weight_at(o, has_weight, j), bias));
}

OJ_ON_VECTORS static void normalize_all(const oj_rounding *given, operands *o, const oj_statistics s) {
    const double has_weight = o->has_weight, has_bias = o->has_bias;
    OJ_ALONG_STRIP(given, reach_of_z(o, &s) * o->of_weight + o->of_other, o->count,
                   normalize_at(how, o, &s, has_weight, has_bias, j));
}

void oj_put_normalized(oj_ref *ref, const oj_population *population, const oj_statistics *s) {
    operands o;
    OJ_EACH_PIECE (piece, count_of(population)) {
        read_operands(ref, population, piece, true, false, &o);
        normalize_all(ref->how, &o, *s);
        oj_put_strip(ref, 0, &o.x, elements_of(population), piece);
    }
}

/* ---- Projections ---- */

/* The members of oj_projected. */
typedef struct terms {
    oj_strip plain, deviations, along;
    double reach[OJ_STRIP_LENGTH];
} terms;

static inline void project_at(const oj_rounding *how, const operands *o, double mean, double rstd,
                              double has_weight, double for_input, terms *t, int64_t j) {
    const oj_projected term = oj_projected_of(how, mean * oj_ones[j], rstd * oj_ones[j],
                                              oj_strip_at(&o->x, j), oj_strip_at(&o->other, j),
                                              weight_at(o, has_weight, j), oj_flag_in_lane(for_input, j));
    oj_strip_set(&t->plain, j, term.unrounded.plain);
    oj_strip_set(&t->deviations, j, term.unrounded.deviations);
    oj_strip_set(&t->along, j, term.along);
    t->reach[j] = term.reach;
}

OJ_ON_VECTORS static void project_all(const oj_rounding *given, const operands *o, const oj_statistics *s,
                                      double for_input, terms *t) {
    const double mean = s->mean.v, rstd = s->rstd.v;
    const double has_weight = o->has_weight;
    OJ_ALONG_STRIP(given, reach_of_z(o, s) * o->of_weight * o->of_other, o->count,
                   project_at(how, o, mean, rstd, has_weight, for_input, t, j));
}

static inline oj_unrounded_sums add_term(const oj_rounding *how, oj_projection *projection, bool with_plain,
                                         const terms *t, int64_t j) {
    if (with_plain) oj_sum_add(how, &projection->plain, oj_strip_at(&t->plain, j));
    oj_sum_add(how, &projection->along, oj_strip_at(&t->along, j));
    projection->reach += t->reach[j]; /* NOLINT(clang-analyzer-core.uninitialized.Assign): see project_all */
    return (oj_unrounded_sums){oj_strip_at(&t->plain, j), oj_strip_at(&t->deviations, j)};
}

static bool wants_plain(const oj_ref *ref, const oj_statistics *s, bool for_input) {
    return for_input ? s->centered : oj_wants(ref, OJ_GRAD(OJ_NORM_BIAS));
}

OJ_INNER_LOOP static void project(const oj_ref *ref, const oj_population *population, const oj_statistics *s,
                                  bool for_input, oj_projection *projection) {
    const oj_rounding how = *ref->how;
    const bool with_plain = wants_plain(ref, s, for_input);
    oj_unrounded_sums sums = {0};
    oj_projection own = *projection;
    operands o;
    terms t;
    OJ_EACH_PIECE (piece, count_of(population)) {
        read_operands(ref, population, piece, for_input, true, &o);
        project_all(ref->how, &o, s, for_input, &t);
        for (int64_t j = 0; j < piece.count; j++)
            sums = oj_both_unrounded(sums, add_term(&how, &own, with_plain, &t, j));
    }
    oj_end_population(&own, s, sums);
    *projection = own;
}

void oj_project(const oj_ref *ref, const oj_population *population, const oj_statistics *statistics,
                oj_projection *projection) {
    project(ref, population, statistics, false, projection);
}

OJ_INNER_LOOP void oj_project_each(const oj_ref *ref, int64_t start, int64_t count,
                                   const oj_statistics *statistics, oj_projection *projections) {
    const oj_rounding how = *ref->how;
    const oj_statistics s = *statistics;
    const oj_population row = {start, 1, count, count};
    const bool with_plain = wants_plain(ref, &s, false);
    operands o;
    terms t;
    OJ_EACH_PIECE (piece, count) {
        read_operands(ref, &row, piece, false, true, &o);
        project_all(ref->how, &o, statistics, false, &t);
        for (int64_t j = 0; j < piece.count; j++, projections++)
            oj_end_population(projections, &s, add_term(&how, projections, with_plain, &t, j));
    }
}

void oj_put_parameter_gradients(oj_ref *ref, int64_t parameter, const oj_projection *projection) {
    oj_put(ref, OJ_GRAD(OJ_NORM_WEIGHT), parameter, oj_total_along(ref->how, projection));
    oj_put(ref, OJ_GRAD(OJ_NORM_BIAS), parameter, oj_sum_total(ref->how, &projection->plain));
}

/* ---- grad.x ---- */

static inline void differentiate_at(const oj_rounding *how, operands *o, const oj_statistics *given,
                                    const oj_gradient_means *of_row, double has_weight, double centered,
                                    double fixed, int64_t j) {
    const oj_statistics s = {.mean = oj_ball_in_lane(given->mean, j),
                             .rstd = oj_ball_in_lane(given->rstd, j),
                             .centered = oj_flag_in_lane(centered, j),
                             .fixed = oj_flag_in_lane(fixed, j)};
    const oj_gradient_means means = {oj_ball_in_lane(of_row->plain, j), oj_ball_in_lane(of_row->along, j)};
    oj_strip_set(&o->x, j,
                 oj_input_gradient(how, &s, &means, oj_strip_at(&o->x, j), oj_strip_at(&o->other, j),
                                   weight_at(o, has_weight, j)));
}

OJ_ON_VECTORS static void differentiate_all(const oj_rounding *given, operands *o, const oj_statistics s,
                                            const oj_gradient_means means) {
    const double has_weight = o->has_weight;
    const double centered = s.centered, fixed = s.fixed;
    const double terms_reach = o->of_other * o->of_weight + reach_of_z(o, &s) * oj_extent_of(means.along) +
                               oj_extent_of(means.plain);
    OJ_ALONG_STRIP(given, terms_reach * oj_extent_of(s.rstd), o->count,
                   differentiate_at(how, o, &s, &means, has_weight, centered, fixed, j));
}

void oj_put_input_gradient(oj_ref *ref, const oj_population *population, const oj_statistics *s) {
    oj_projection projection = {0};
    if (!s->fixed) project(ref, population, s, true, &projection);
    const oj_gradient_means means =
        oj_gradient_means_of(ref->how, s, &projection, (double)count_of(population));
    operands o;
    OJ_EACH_PIECE (piece, count_of(population)) {
        read_operands(ref, population, piece, true, true, &o);
        differentiate_all(ref->how, &o, *s, means);
        oj_put_strip(ref, OJ_GRAD(OJ_NORM_X), &o.x, elements_of(population), piece);
    }
}
