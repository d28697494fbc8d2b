#include "reference/attention_lines.h"

#include "reference/vectors.h"

/* Of floats, to which a run is rounded. */
enum { MOST_LANES = 2 * OJ_LANES };

/* A weight passes 1 only by its radius. */
static const double MOST_WEIGHT = 4;

/* Room for a few roundings, a sum of two, and log2(e). */
static const double MARGIN = 4;

typedef enum rule {
    LOWER,
    NORMALIZE,
    STAGE_WEIGHT,
    PULL,
    RECOMPUTE,
    STAGE,
    MULTIPLY,
    DIFFERENTIATE,
    SCALE
} rule;

/* A rule takes ball j of `a`, and those of the others that it needs. `to` may be `a` or `b`. */
typedef struct line {
    int64_t count;
    oj_ball *to;
    const oj_ball *a, *b;
    oj_ball common;
    double x, y;
    oj_query_softmax softmax;
} line;

/* Balls are read and written by their parts, since a copy of a whole one keeps a loop from vectors. */
static inline oj_ball at(const oj_ball *balls, int64_t j) {
    return (oj_ball){balls[j].v, balls[j].r, balls[j].s2, balls[j].e};
}

static inline oj_ball ball_at(rule r, const oj_rounding *how, const line *l, int64_t j) {
    switch (r) {
    case LOWER: return oj_lowered_score(how, at(l->a, j), l->x);
    case NORMALIZE: return oj_normalized_weight(how, at(l->a, j), at(&l->common, 0));
    case STAGE_WEIGHT: return oj_unless_hidden(oj_staged(how, at(l->a, j)));
    case PULL: return oj_pull_of_score(&l->softmax, at(l->a, j), l->b[j].v);
    case RECOMPUTE: return oj_recomputed_weight(how, &l->softmax, at(l->a, j), at(l->b, j));
    case STAGE: return oj_half_stage(how, at(l->a, j));
    case MULTIPLY: return oj_mul(how, at(l->a, j), at(l->b, j));
    case DIFFERENTIATE: return oj_score_grad(how, at(l->a, j), at(l->b, j), at(&l->common, 0));
    default: return oj_grad_factor(how, at(&l->common, 0), at(l->a, j), l->x, l->y);
    }
}

static inline void set_at(rule r, const oj_rounding *how, const line *l, int64_t j) {
    const oj_ball ball = ball_at(r, how, l, j);
    l->to[j].v = ball.v;
    l->to[j].r = ball.r;
    l->to[j].s2 = ball.s2;
    l->to[j].e = ball.e;
}

/* The compiler must know all that the rules ask of the arithmetic. Stages in f32 are none to them. */
static inline void set_all_in(oj_dtype stages, rule r, oj_rounding how, line l) {
    how.storage = stages;
    how.declared |= OJ_ROUNDS_STAGES;
    how.integers = false;
    how.in_range = l.softmax.errors.are_small = true;
#pragma omp simd
    for (int64_t j = 0; j < (l.count & -MOST_LANES); j++) set_at(r, &how, &l, j);
}

static inline void set_all(rule r, const oj_rounding *how, const line *l) {
    if (r == LOWER || r == NORMALIZE || r == PULL || r == MULTIPLY || !oj_rounds_to_half(how))
        set_all_in(OJ_F32, r, *how, *l);
    else if (how->storage == OJ_F16)
        set_all_in(OJ_F16, r, *how, *l);
    else
        set_all_in(OJ_BF16, r, *how, *l);
}

OJ_ON_VECTORS static void set_whole_vectors(rule r, const oj_rounding *how, const line *l) {
    switch (r) {
    case LOWER: set_all(LOWER, how, l); break;
    case NORMALIZE: set_all(NORMALIZE, how, l); break;
    case STAGE_WEIGHT: set_all(STAGE_WEIGHT, how, l); break;
    case PULL: set_all(PULL, how, l); break;
    case RECOMPUTE: set_all(RECOMPUTE, how, l); break;
    case STAGE: set_all(STAGE, how, l); break;
    case MULTIPLY: set_all(MULTIPLY, how, l); break;
    case DIFFERENTIATE: set_all(DIFFERENTIATE, how, l); break;
    case SCALE: set_all(SCALE, how, l); break;
    }
}

OJ_INNER_LOOP static void apply(rule r, const oj_rounding *how, bool in_range, line l) {
    const bool fits = in_range && how->storage != OJ_F64 && !how->integers;
    if (fits) set_whole_vectors(r, how, &l);
    for (int64_t j = fits ? l.count & -MOST_LANES : 0; j < l.count; j++) set_at(r, how, &l, j);
}

OJ_FOR_EACH_INSTRUCTION_SET static bool are_within(const oj_ball *balls, int64_t count, double most) {
    int64_t beyond = 0;
#pragma omp simd reduction(+ : beyond)
    for (int64_t j = 0; j < count; j++) beyond += !(fabs(balls[j].v) + balls[j].r <= most);
    return beyond == 0;
}

OJ_FOR_EACH_INSTRUCTION_SET static bool are_small(const oj_ball *scores, int64_t count, double shift) {
    int64_t beyond = 0;
#pragma omp simd reduction(+ : beyond)
    for (int64_t j = 0; j < count; j++) beyond += !(scores[j].r + shift <= 1);
    return beyond == 0;
}

/* What no stage overflows from. */
static double most_staged(const oj_rounding *how) {
    return (oj_rounds_to_half(how) ? oj_dtypes[how->storage].highest : how->huge) / MARGIN;
}

void oj_lower_scores(const oj_rounding *how, oj_ball *scores, int64_t count, double top) {
    apply(LOWER, how, true, (line){count, scores, scores, .x = top});
}

void oj_normalize_weights(const oj_rounding *how, oj_ball *weights, int64_t count, oj_ball reciprocal) {
    apply(NORMALIZE, how, are_within(weights, count, MOST_WEIGHT) && are_within(&reciprocal, 1, MOST_WEIGHT),
          (line){count, weights, weights, .common = reciprocal});
}

void oj_weight_factors(const oj_rounding *how, const oj_ball *weights, int64_t count, oj_ball *factors) {
    apply(STAGE_WEIGHT, how, are_within(weights, count, MOST_WEIGHT), (line){count, factors, weights});
}

void oj_pulls_of_scores(const oj_rounding *how, const oj_query_softmax *softmax, const oj_ball *scores,
                        const oj_ball *weights, int64_t count, oj_ball *pulls) {
    apply(PULL, how, are_small(scores, count, softmax->errors.shift.r),
          (line){count, pulls, scores, weights, .softmax = *softmax});
}

/* The exponent's error is below 2. */
void oj_recompute_weights(const oj_rounding *how, const oj_query_softmax *softmax, const oj_ball *scores,
                          oj_ball *weights, int64_t count) {
    apply(RECOMPUTE, how,
          are_within(weights, count, MOST_WEIGHT) && are_small(scores, count, softmax->errors.shift.r),
          (line){count, weights, scores, weights, .softmax = *softmax});
}

void oj_weigh_grads(const oj_rounding *how, const oj_ball *weights, oj_ball *grads, int64_t count,
                    oj_ball *terms) {
    const bool in_range =
        are_within(weights, count, MOST_WEIGHT) && are_within(grads, count, most_staged(how) / MOST_WEIGHT);
    apply(STAGE, how, in_range, (line){count, grads, grads});
    apply(MULTIPLY, how, in_range, (line){count, terms, weights, grads});
}

void oj_differentiate_scores(const oj_rounding *how, const oj_ball *weights, oj_ball *grads, int64_t count,
                             oj_ball mean) {
    const double most = most_staged(how) / MOST_WEIGHT;
    apply(DIFFERENTIATE, how,
          are_within(weights, count, MOST_WEIGHT) && are_within(grads, count, most) &&
              are_within(&mean, 1, most),
          (line){count, grads, weights, grads, mean});
}

void oj_grad_factors(const oj_rounding *how, const oj_ball *grads, int64_t count, oj_ball scale,
                     double largest, double terms, oj_ball *factors) {
    const double size = fabs(scale.v) + scale.r, room = how->huge / MARGIN;
    const double most = fmin(most_staged(how) / size, room / fmax(largest * terms, 1));
    apply(SCALE, how, size > 0 && size * largest <= room && are_within(grads, count, most),
          (line){count, factors, grads, .common = scale, .x = largest, .y = terms});
}
