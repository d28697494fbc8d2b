/* Sums and extremes over some of a tensor's axes. */
#ifndef OJ_OPS_REDUCE_H
#define OJ_OPS_REDUCE_H

#include "ops/axes.h"

/* The operators' tags. The last two give the value and its position. */
typedef enum oj_reduction {
    OJ_SUM,
    OJ_MEAN,
    OJ_AMAX,
    OJ_AMIN,
    OJ_ARGMAX,
    OJ_ARGMIN,
    OJ_MAX_AT,
    OJ_MIN_AT
} oj_reduction;

static inline bool oj_seeks_least(const oj_problem *p) {
    return p->op->tag == OJ_AMIN || p->op->tag == OJ_ARGMIN || p->op->tag == OJ_MIN_AT;
}

/* The result that holds positions, or -1. */
static inline int oj_position_result(const oj_problem *p) {
    return p->op->tag >= OJ_MAX_AT ? 1 : p->op->tag >= OJ_ARGMAX ? 0 : -1;
}

#endif
