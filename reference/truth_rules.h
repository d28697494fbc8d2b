/* The rules of any and all. `deciding` is the truth of one element that decides y. */
#ifndef OJ_REFERENCE_TRUTH_RULES_H
#define OJ_REFERENCE_TRUTH_RULES_H

#include "reference/piecewise.h"

/* What the elements of a group have shown. It starts as {0}. */
typedef struct oj_votes {
    bool decided, in_doubt;
} oj_votes;

/* It only ever sets a flag, so a GPU's threads may share the votes. */
OJ_INLINE_RULE void oj_add_vote(oj_votes *votes, bool deciding, oj_ball x) {
    if (x.r > 0 && fabs(x.v) <= x.r)
        votes->in_doubt = true;
    else if ((x.v != 0) == deciding && !votes->decided)
        votes->decided = true;
}

OJ_INLINE_RULE oj_sides oj_outcome_of_votes(oj_votes votes, bool deciding) {
    return oj_truth(votes.decided == deciding, votes.decided || !votes.in_doubt);
}

#endif
