/* Why a result is wrong, as far as the reference can tell. Each adds whole lines to `text`. */
#ifndef OJ_JUDGE_DIAGNOSIS_H
#define OJ_JUDGE_DIAGNOSIS_H

#include "judge/judge.h"
#include "judge/survey.h"

/* Tries the reference under neighbouring assumptions: other attributes, an input left out, coarser
 * arithmetic. */
void oj_try_neighbours(oj_text *text, const oj_oracle *oracle, const oj_answers *answers, int result,
                       const oj_judgement *judgement);

/* What the wrong elements have in common: their values, and where they lie. */
void oj_describe_wrong_values(oj_text *text, const oj_array *got, const oj_survey *survey);
void oj_describe_wrong_places(oj_text *text, const oj_survey *survey);

#endif
