/* Every element's ball and share for one result: what a heat map, a dump and a diagnosis read. */
#ifndef OJ_JUDGE_SURVEY_H
#define OJ_JUDGE_SURVEY_H

#include "judge/weigh.h"

/* A survey takes 20 bytes an element, so callers leave out larger results. */
enum { OJ_MOST_SURVEYED = 1 << 26 };

typedef struct oj_survey {
    oj_array expected, radius; /* f64; at a jump, of the side that suits the result */
    oj_array share;            /* f32; above 1 where the element is wrong */
} oj_survey;

/* Either of `survey` and `map` may be null. The map has a size: see oj_heat_map_for. */
bool oj_survey_make(oj_survey *survey, oj_heat_map *map, oj_arena *arena, oj_oracle *oracle,
                    const oj_answers *answers, int result, const oj_judgement *judgement, oj_error *error);

/* With cells of 0. */
oj_heat_map *oj_heat_map_for(oj_arena *arena, const oj_desc *desc);

/* ---- On the host or the GPU ---- */

typedef struct oj_surveyor {
    oj_gauge gauge;
    int64_t first;             /* the element with which the arrays start */
    double *expected, *radius; /* these three may be null, and so may the map's cells */
    float *share;
    oj_heat_map map;
} oj_surveyor;

/* `jump` is null for a plain ball. Returns the share, for the element's cell. */
OJ_INLINE_RULE float oj_survey_element(const oj_surveyor *s, int64_t i, oj_ball ball, const oj_jump *jump) {
    const oj_gauge *g = &s->gauge;
    const double got = oj_at(&g->got, i);
    if (!jump) ball = oj_as_judged(ball, g->more, g->coherence);
    const double share = jump ? oj_share_at_jump(jump, g->more, g->got.desc.dtype, got, &ball)
                              : oj_share_of(ball, g->got.desc.dtype, got);
    const float rounded = share > 1 ? fmaxf((float)share, 1 + FLT_EPSILON) : (float)share;
    if (s->share) {
        s->expected[i - s->first] = ball.v;
        s->radius[i - s->first] = ball.r;
        s->share[i - s->first] = rounded;
    }
    return rounded;
}

OJ_INLINE_RULE float *oj_cell_of(const oj_surveyor *s, int64_t i) {
    const oj_desc *desc = &s->gauge.got.desc;
    const int64_t width = desc->rank > 0 ? desc->shape[desc->rank - 1] : 1;
    const int64_t height = desc->rank > 1 ? desc->shape[desc->rank - 2] : 1;
    return s->map.cells + i / width % height * s->map.rows / height * s->map.columns +
           i % width * s->map.columns / width;
}

OJ_ENGINE_EXPORT void oj_engine_survey(const oj_surveyor *surveyor, const oj_gpu_tile *tile);

#endif
