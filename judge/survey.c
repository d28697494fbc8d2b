#include "judge/survey.h"

#include "judge/element.h"
#include "judge/place.h"

#include <float.h>

enum { MOST_ROWS = 16, MOST_COLUMNS = 32 };

typedef struct surveyor {
    const oj_survey *survey;
    const oj_array *got;
    double more, coherence;
} surveyor;

static void record(const oj_survey *survey, int64_t i, oj_ball ball, double share) {
    ((double *)survey->expected.data)[i] = ball.v;
    ((double *)survey->radius.data)[i] = ball.r;
    ((float *)survey->share.data)[i] = share > 1 ? fmaxf((float)share, 1 + FLT_EPSILON) : (float)share;
}

static void survey_tile(void *context, int thread, int result, const oj_tile *tile) {
    (void)thread;
    (void)result;
    const surveyor *s = context;
    for (int64_t k = 0, i = tile->first; k < tile->count; k++, i += tile->step) {
        oj_ball ball = oj_planes_at(&tile->planes, k);
        if (oj_is_jump_mark(ball)) continue;
        ball = oj_as_judged(ball, s->more, s->coherence);
        record(s->survey, i, ball, oj_share_of(ball, s->got->desc.dtype, oj_at(s->got, i)));
    }
}

static void survey_jump(void *context, int thread, int result, int64_t i, const oj_jump *jump) {
    (void)thread;
    (void)result;
    const surveyor *s = context;
    oj_ball side;
    double share = oj_share_at_jump(jump, s->more, s->got->desc.dtype, oj_at(s->got, i), &side);
    record(s->survey, i, side, share);
}

static bool visit(void *context, oj_oracle *oracle, const oj_answers *answers, oj_error *error) {
    return oj_oracle_visit(oracle, answers, false, &(oj_sink){survey_tile, survey_jump, context}, error);
}

bool oj_survey_make(oj_survey *survey, oj_arena *arena, oj_oracle *oracle, const oj_answers *answers,
                    int result, const oj_judgement *judgement, oj_error *error) {
    oj_desc desc = answers->got[result].desc;
    desc.dtype = OJ_F64;
    survey->expected = oj_array_new(arena, &desc);
    survey->radius = oj_array_new(arena, &desc);
    desc.dtype = OJ_F32;
    survey->share = oj_array_new(arena, &desc);
    oj_answers one = *answers;
    one.results = oj_set_of(result);
    oj_array got = answers->got[result];
    surveyor s = {survey, &got, answers->resolution ? answers->resolution[result] : 0,
                  fmax(judgement->coherence, 1)};
    return oj_array_move(&got, false, arena, error) && oj_in_best_place(oracle, &one, visit, &s, error);
}

const oj_heat_map *oj_heat_map_of(oj_arena *arena, const oj_survey *survey) {
    const oj_desc *desc = &survey->share.desc;
    int64_t width = desc->rank > 0 ? desc->shape[desc->rank - 1] : 1;
    int64_t height = desc->rank > 1 ? desc->shape[desc->rank - 2] : 1;
    oj_heat_map *map = OJ_NEW(arena, oj_heat_map, 1);
    map->rows = (int)oj_min(height, MOST_ROWS);
    map->columns = (int)oj_min(width, MOST_COLUMNS);
    map->cells = OJ_NEW(arena, float, (int64_t)map->rows * map->columns);
    const float *shares = survey->share.data;
    for (int64_t line = 0; line * width < oj_count(desc); line++) {
        float *row = map->cells + line % height * map->rows / height * map->columns;
        for (int64_t x = 0; x < width; x++) {
            float *cell = &row[x * map->columns / width];
            *cell = fmaxf(*cell, shares[line * width + x]);
        }
    }
    return map;
}
