/* One diagnosis in progress: a wrong result, judged again under one assumption after another. */
#ifndef OJ_JUDGE_INQUIRY_H
#define OJ_JUDGE_INQUIRY_H

#include "judge/judge.h"

typedef struct oj_inquiry {
    oj_text *text;
    const oj_oracle *oracle;
    oj_answers answers;
    int result;
    int64_t unspecified;
    double spent;
    int found;
    oj_arena arena;
} oj_inquiry;

bool oj_inquiry_has_time(const oj_inquiry *q);

/* Whether the result is right under this oracle, and no less specified. */
bool oj_inquiry_passes(oj_inquiry *q, oj_oracle oracle, const oj_answers *answers);

/* Says "matches CHANGE" if the result is right for that call, which has been inferred, on the same data. */
void oj_inquiry_try(oj_inquiry *q, const oj_problem *p, const char *change);

/* "eps=0" */
const char *oj_spell_attr(oj_arena *arena, const oj_attr *attr);

/* arithmetic.c. What would make the result pass, or null. Most are tried only for a `widespread` error. */
const char *oj_coarser_arithmetic(oj_inquiry *q, bool widespread);

/* packing.c. Whether the call, or a step of it, takes a narrow or packed tensor. */
bool oj_has_coded_tensor(const oj_problem *p);

/* Tries each input of a quantized call as if the kernel had read it in another order. */
void oj_try_packings(oj_inquiry *q);

/* variations.c. Tries a defined operator with one step left out or changed. */
void oj_try_variations(oj_inquiry *q);

#endif
