#include "judge/weigh.h"

#include "reference/vectors.h"

enum { FEWEST_SIFTED = 16 };

/* 0 for an element that oj_weigh_ball would pass over, and else 1. */
OJ_ALWAYS_INLINE double may_matter(const oj_judgement *j, const oj_gauge *g, oj_dtype dtype, oj_ball ball,
                                   double got) {
    const double typical = oj_typical_radius(ball, g->coherence),
                 r = (ball.s2 > 0 ? typical : ball.r) + g->more;
    const double error = fabs(got - ball.v), room = oj_least(j->share, 1) * r;
    /* No more than oj_rounding_reach, on either side of a power of two. */
    const double reach = oj_half_ulp(dtype, got * (1 - DBL_EPSILON));
    /* Each comparison is false for a NaN. */
    const double outside = error <= room ? 0.0 : error - reach < room ? 0.0 : 1.0;
    const double ordinary = r < INFINITY ? outside : 1.0;
    return fabs(ball.v) <= j->magnitude ? ordinary : 1.0;
}

OJ_ALWAYS_INLINE bool sift_as(oj_dtype dtype, bool exact, const oj_judgement *j, const oj_gauge *g,
                              const oj_tile *tile, double *marks) {
    const oj_judgement so_far = {.share = j->share, .magnitude = j->magnitude};
    const oj_gauge gauge = {.more = g->more, .coherence = g->coherence};
    const oj_planes planes = tile->planes;
    const int64_t count = tile->count;
    double marked = 0;
#pragma omp simd reduction(+ : marked)
    for (int64_t k = 0; k < count; k++)
        marked += marks[k] = may_matter(&so_far, &gauge, dtype,
                                        exact ? oj_exact(planes.v[k]) : oj_planes_at(&planes, k), marks[k]);
    return marked > 0;
}

/* Marks the elements that may change a judgement whose `rejects_zero` is settled. False if there is none. */
OJ_ON_VECTORS static bool sift(const oj_judgement *j, const oj_gauge *g, const oj_tile *tile, double *marks) {
    const oj_dtype dtype = g->got.desc.dtype;
    oj_load_all(marks, g->got.data, dtype, tile->first, tile->step, tile->count);
    if (dtype == OJ_F32 && oj_vector_is_exact(tile->planes)) return sift_as(OJ_F32, true, j, g, tile, marks);
    return dtype == OJ_F32   ? sift_as(OJ_F32, false, j, g, tile, marks)
           : dtype == OJ_F16 ? sift_as(OJ_F16, false, j, g, tile, marks)
                             : sift_as(OJ_BF16, false, j, g, tile, marks);
}

OJ_ALWAYS_INLINE void weigh_marked(oj_judgement *whole, oj_gauge gauge, oj_dtype dtype, oj_tile tile,
                                   const double *marks) {
    oj_judgement j = *whole;
    for (int64_t k = 0, i = tile.first; k < tile.count; k++, i += tile.step) {
        if (marks && marks[k] == 0) continue;
        oj_ball ball = oj_planes_at(&tile.planes, k);
        if (oj_is_jump_mark(ball)) continue;
        oj_weigh_ball(&j, &gauge, dtype, i, ball);
        if (dtype == OJ_I64) oj_weigh_long_integer(&j, &gauge, i, ball);
    }
    *whole = j;
}

void oj_weigh_tile(oj_judgement *j, const oj_gauge *g, const oj_tile *tile) {
    const oj_dtype dtype = g->got.desc.dtype;
    _Alignas(64) double room[OJ_VECTOR_LENGTH];
    /* A sieve is as fine as the worst element so far, so the first parts are short. */
    int64_t length = j->magnitude == 0 ? FEWEST_SIFTED : OJ_VECTOR_LENGTH;
    for (int64_t k = 0; k < tile->count; k += length, length = oj_min(4 * length, OJ_VECTOR_LENGTH)) {
        const oj_tile part = {tile->first + k * tile->step, tile->step, oj_min(tile->count - k, length),
                              oj_planes_from(&tile->planes, k)};
        /* Until a value is not 0, any other has a larger magnitude, and so is marked. */
        const bool sifts = oj_compute_dtype(dtype) == OJ_F32 && part.count >= FEWEST_SIFTED &&
                           (j->rejects_zero || j->magnitude == 0);
        if (sifts && !sift(j, g, &part, room)) continue;
        if (dtype == OJ_F32)
            weigh_marked(j, *g, OJ_F32, part, sifts ? room : NULL);
        else
            weigh_marked(j, *g, dtype, part, sifts ? room : NULL);
    }
}
