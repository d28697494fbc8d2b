/* The two walks that give a mean and a variance. Each tally starts as {0}. */
#ifndef OJ_REFERENCE_VARIANCE_H
#define OJ_REFERENCE_VARIANCE_H

#include "reference/sum.h"

/* A kernel may sum the distances from any one of the elements, so the largest says whether it can overflow.
 */
typedef struct oj_mean_tally {
    oj_sum sum;
    double largest;
} oj_mean_tally;

OJ_INLINE_RULE void oj_add_to_mean(const oj_rounding *how, oj_mean_tally *tally, oj_ball x) {
    oj_sum_add(how, &tally->sum, x);
    tally->largest = oj_most(oj_reach(x), tally->largest);
}

typedef struct oj_variance_tally {
    oj_sum squares;
    double deviations, drift; /* their sum, and the sum of its squares from left to right */
} oj_variance_tally;

OJ_INLINE_RULE void oj_add_to_variance(const oj_rounding *how, oj_variance_tally *tally, double deviation,
                                       oj_ball square) {
    oj_sum_add(how, &tally->squares, square);
    tally->deviations += deviation;
    tally->drift += tally->deviations * tally->deviations;
}

/* Welford's update rounds the running mean at each step j, by up to u |mean|, and each such error e
 * moves the variance by 2 e D / n, where D is the sum of the first j deviations. The term in the spread
 * stands for other orders, and for merging in a tree. */
OJ_INLINE_RULE double oj_welford_error(const oj_rounding *how, double mean, double spread, double drift,
                                       double n) {
    double typical = 6 * sqrt(drift) / n + 4 * spread, worst = n * spread;
    return how->u * fabs(mean) * (how->worst || !(typical < worst) ? worst : typical);
}

#endif
