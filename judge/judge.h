/* Decides whether results are right. There is no tolerance to set: docs/oracle.md. */
#ifndef OJ_JUDGE_JUDGE_H
#define OJ_JUDGE_JUDGE_H

#include "judge/oracle.h"
#include "judge/spread.h"

/* Of one result. */
typedef struct oj_judgement {
    oj_verdict verdict;
    oj_rule rule;
    int64_t wrong;      /* elements outside the typical bound */
    int64_t not_finite; /* of those, the ones where a NaN or an infinity came or was expected */
    double error;       /* the largest of the others' errors */
    double magnitude;   /* the largest finite value that is expected */
    int64_t at_jumps, unspecified;
    const char *engine; /* from which its balls may have come, or null */
    bool rejects_zero;  /* some element would be wrong as 0 */
    double share;       /* the largest, which is that of the element `worst` with the ball `ball` */
    int64_t worst;
    oj_ball ball;
    double coherence; /* see oj_typical_radius */
    oj_excess excess;
    int64_t cut; /* how many elements were cut off, if that is how the result was rounded */
} oj_judgement;

/* The most that any rule's limit was used: above 1 for a result that does not pass. */
static inline double oj_bound_share(const oj_judgement *judgement) {
    return fmax(judgement->share, judgement->excess.share);
}

/* Sets the judgements of the answers' results, in an array by result. */
bool oj_judge(oj_oracle *oracle, const oj_answers *answers, oj_judgement *judgements, oj_error *error);

/* The same, where what an engine's balls fail is not judged again by the scalar reference. */
bool oj_judge_unconfirmed(oj_oracle *oracle, const oj_answers *answers, oj_judgement *judgements,
                          oj_error *error);

/* Whether the scalar reference accepts the worst element of a result that lies on the host. It is asked only
 * where it can give that element without the others: in a primitive product or convolution. */
bool oj_accepts_worst(const oj_oracle *oracle, const oj_answers *answers, int result, const oj_judgement *j);

/* The finding for a judgement that is not a pass. */
oj_finding *oj_finding_of(oj_arena *arena, const oj_op *op, int result, const oj_array *got,
                          const oj_judgement *j);

#endif
