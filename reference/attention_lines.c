#include "reference/attention_lines.h"

#include "reference/rows.h"

/* Of floats, to which a run is rounded. */
enum { MOST_LANES = 2 * OJ_LANES };

/* A weight passes 1 only by its radius. */
static const double MOST_WEIGHT = 4;

/* Room for a few roundings, a sum of two, and log2(e). */
static const double MARGIN = 4;

#define ON_VECTORS OJ_FOR_EACH_INSTRUCTION_SET OJ_INNER_LOOP

/* The same arithmetic, for these rules, in which the compiler knows all that they ask. */
OJ_ALWAYS_INLINE oj_rounding known(oj_rounding how, oj_dtype stages) {
    how.storage = stages;
    how.declared = OJ_ROUNDS_STAGES;
    how.integers = false;
    how.in_range = true;
    return how;
}

#define ON_ALL_LANES(stages, statement)                                       \
    do {                                                                      \
        const oj_rounding local = known(*given, stages), *const how = &local; \
        _Pragma("omp simd") for (int64_t j = 0; j < done; j++) statement;     \
    } while (0)

/* Runs a statement of `how` for each j below `count`, in the arithmetic `given`. */
#define FOR_EACH_KEY(in_range, statement)                                             \
    do {                                                                              \
        const bool fits = given->storage != OJ_F64 && !given->integers && (in_range); \
        const int64_t done = (fits ? count : 0) & -MOST_LANES;                        \
        if (!oj_rounds_to_half(given))                                                \
            ON_ALL_LANES(OJ_F32, statement);                                          \
        else if (given->storage == OJ_F16)                                            \
            ON_ALL_LANES(OJ_F16, statement);                                          \
        else                                                                          \
            ON_ALL_LANES(OJ_BF16, statement);                                         \
        const oj_rounding *const how = given;                                         \
        for (int64_t j = done; j < count; j++) statement;                             \
    } while (0)

OJ_FOR_EACH_INSTRUCTION_SET static bool are_within(const oj_ball *balls, int64_t count, double most) {
    int64_t beyond = 0;
#pragma omp simd reduction(+ : beyond)
    for (int64_t j = 0; j < count; j++) beyond += !(fabs(balls[j].v) + balls[j].r <= most);
    return beyond == 0;
}

/* What no stage overflows from. */
static double most_staged(const oj_rounding *how) {
    return (oj_rounds_to_half(how) ? oj_dtypes[how->storage].highest : how->huge) / MARGIN;
}

OJ_ALWAYS_INLINE void set(oj_ball *to, oj_ball ball) {
    to->v = ball.v;
    to->r = ball.r;
    to->s2 = ball.s2;
    to->e = ball.e;
}

ON_VECTORS void oj_lower_scores(const oj_rounding *given, oj_ball *scores, int64_t count, double top) {
    const oj_rounding how = *given;
#pragma omp simd
    for (int64_t j = 0; j < count; j++) set(&scores[j], oj_lowered_score(&how, scores[j], top));
}

ON_VECTORS void oj_normalize_weights(const oj_rounding *given, oj_ball *weights, int64_t count,
                                     oj_ball reciprocal) {
    FOR_EACH_KEY(are_within(weights, count, MOST_WEIGHT) && are_within(&reciprocal, 1, MOST_WEIGHT),
                 set(&weights[j], oj_normalized_weight(how, weights[j], reciprocal)));
}

ON_VECTORS void oj_weight_factors(const oj_rounding *given, const oj_ball *weights, int64_t count,
                                  oj_ball *factors) {
    FOR_EACH_KEY(are_within(weights, count, MOST_WEIGHT),
                 set(&factors[j], oj_unless_hidden(oj_staged(how, weights[j]))));
}

/* The exponent's error is below 2, and the radius of the others at most 1. */
ON_VECTORS void oj_recompute_weights(const oj_rounding *given, oj_ball *weights, int64_t count,
                                     double exponent_error, const oj_ball *errors) {
    FOR_EACH_KEY(are_within(weights, count, MOST_WEIGHT),
                 set(&weights[j], oj_recomputed_weight(how, weights[j], exponent_error, errors[j])));
}

ON_VECTORS void oj_weigh_grads(const oj_rounding *given, const oj_ball *weights, oj_ball *grads,
                               int64_t count, oj_ball *terms) {
    const bool in_range =
        are_within(weights, count, MOST_WEIGHT) && are_within(grads, count, most_staged(given) / MOST_WEIGHT);
    FOR_EACH_KEY(in_range, set(&grads[j], oj_half_stage(how, grads[j])));
    FOR_EACH_KEY(in_range, set(&terms[j], oj_mul(how, weights[j], grads[j])));
}

ON_VECTORS void oj_differentiate_scores(const oj_rounding *given, const oj_ball *weights, oj_ball *grads,
                                        int64_t count, oj_ball mean) {
    const double most = most_staged(given) / MOST_WEIGHT;
    FOR_EACH_KEY(are_within(weights, count, MOST_WEIGHT) && are_within(grads, count, most) &&
                     are_within(&mean, 1, most),
                 set(&grads[j], oj_score_grad(how, weights[j], grads[j], mean)));
}

ON_VECTORS void oj_grad_factors(const oj_rounding *given, const oj_ball *grads, int64_t count, oj_ball scale,
                                double largest, double terms, oj_ball *factors) {
    const double size = fabs(scale.v) + scale.r, room = given->huge / MARGIN;
    const double most = fmin(most_staged(given) / size, room / fmax(largest * terms, 1));
    FOR_EACH_KEY(size > 0 && size * largest <= room && are_within(grads, count, most),
                 set(&factors[j], oj_grad_factor(how, scale, grads[j], largest, terms)));
}
