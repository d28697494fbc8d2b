/* The tests of many elements at once: of the whole tensor, each row, and each slice along an outer axis.
 * They see a result that is a little wrong everywhere, which no element shows. docs/calibration.md derives
 * their limits. */
#ifndef OJ_JUDGE_SPREAD_H
#define OJ_JUDGE_SPREAD_H

#include "base/text.h"
#include "judge/moments.h"
#include "judge/verdict.h"

enum { OJ_WHOLE_TENSOR = -1, OJ_ONE_ROW = -2 };

/* The test that came nearest to its limit, or went farthest beyond. */
typedef struct oj_excess {
    double share; /* of the limit */
    oj_rule rule; /* OJ_RULE_SPREAD or OJ_RULE_BIAS */
    int axis;     /* of a slice; or one of the two above */
    int64_t index, count;
    int outer_axes; /* a row's */
    double spread;  /* the error over a right kernel's */
    double gain;    /* the mean error away from 0, over the mean magnitude */
    bool uniform;   /* the gain is most of the error */
    bool clamped;   /* many errors were beyond OJ_MOST_DEVIATIONS */
} oj_excess;

/* `coherence` is set as oj_typical_radius takes it. Unless `values` is 0, no more errors are independent. */
oj_excess oj_test_moments(const oj_moments *moments, int values, double *coherence);

/* Adds "the error is 6 times a right kernel's", or the like. */
void oj_describe_excess(oj_text *text, const oj_excess *excess, const oj_desc *desc);

#endif
