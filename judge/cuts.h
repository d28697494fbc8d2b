/* Whether a half-precision result is the exact one, cut off where it should be rounded. That loses half a
 * step on average, as a rounded statistic may; but a statistic's error is relative, and cannot match the cut
 * in every part of a binade. */
#ifndef OJ_JUDGE_CUTS_H
#define OJ_JUDGE_CUTS_H

#include "reference/reference.h"

/* It starts as {0}. */
typedef struct oj_cuts {
    int64_t cut;    /* elements that equal the cut value, where the nearest is another */
    int64_t others; /* those that do not equal it */
    uint64_t parts; /* a bit for each 64th of a binade in which one was cut */
} oj_cuts;

/* Several threads may call it at once. */
void oj_cuts_add(oj_cuts *cuts, const oj_array *got, const oj_tile *tile);

bool oj_is_cut_off(const oj_cuts *cuts);

#endif
