/* Reductions that take several passes over x. */
#ifndef OJ_OPS_STATISTIC_H
#define OJ_OPS_STATISTIC_H

#include "ops/axes.h"

enum { OJ_VAR, OJ_LOGSUMEXP, OJ_VECTOR_NORM }; /* tags */
enum { OJ_VAR_CORRECTION = OJ_REDUCE_KEEPDIM + 1, OJ_NORM_ORD = OJ_VAR_CORRECTION };

/* What var divides by. */
static inline double oj_degrees_of_freedom(const oj_problem *p) {
    return fmax((double)oj_reduced_count(p) - oj_float(p, OJ_VAR_CORRECTION), 0);
}

#endif
