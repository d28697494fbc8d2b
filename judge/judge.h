/* Decides whether results are right. There is no tolerance to set: docs/oracle.md. */
#ifndef OJ_JUDGE_JUDGE_H
#define OJ_JUDGE_JUDGE_H

#include "judge/oracle.h"
#include "judge/verdict.h"

/* Of one result. */
typedef struct oj_judgement {
    oj_verdict verdict;
    int64_t wrong;      /* elements outside the typical bound */
    int64_t not_finite; /* of those, the ones where a NaN or an infinity came or was expected */
    double error;       /* the largest of the others' errors */
    double magnitude;   /* the largest finite value that is expected */
    int64_t at_jumps, unspecified;
    bool rejects_zero; /* some element would be wrong as 0 */
    double share;      /* the largest, which is that of the element `worst` with the ball `ball` */
    int64_t worst;
    oj_ball ball;
} oj_judgement;

/* Sets the judgements of the answers' results, in an array by result. */
bool oj_judge(oj_oracle *oracle, const oj_answers *answers, oj_judgement *judgements, oj_error *error);

/* The finding for a judgement that is not a pass. */
oj_finding *oj_finding_of(oj_arena *arena, const oj_op *op, int result, const oj_array *got,
                          const oj_judgement *judgement);

#endif
