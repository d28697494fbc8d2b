/* Every element's ball and share for one result: what a heat map, a dump and a diagnosis read. */
#ifndef OJ_JUDGE_SURVEY_H
#define OJ_JUDGE_SURVEY_H

#include "judge/judge.h"

/* A survey takes 20 bytes an element, so callers leave out larger results. */
enum { OJ_MOST_SURVEYED = 1 << 26 };

typedef struct oj_survey {
    oj_array expected, radius; /* f64; at a jump, of the side that suits the result */
    oj_array share;            /* f32; above 1 where the element is wrong */
} oj_survey;

bool oj_survey_make(oj_survey *survey, oj_arena *arena, oj_oracle *oracle, const oj_answers *answers,
                    int result, const oj_judgement *judgement, oj_error *error);

const oj_heat_map *oj_heat_map_of(oj_arena *arena, const oj_survey *survey);

#endif
