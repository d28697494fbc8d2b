#ifndef OJ_OPS_CROSS_ENTROPY_H
#define OJ_OPS_CROSS_ENTROPY_H

#include "ops/rules.h"

enum { OJ_LOSS_X, OJ_LOSS_TARGET, OJ_LOSS_WEIGHT };
enum { OJ_LOSS_REDUCTION, OJ_LOSS_IGNORE_INDEX, OJ_LOSS_SMOOTHING };
enum { OJ_LOSS_NONE, OJ_LOSS_MEAN, OJ_LOSS_SUM };

/* The classes of each position. Line number i has target number i. */
static inline oj_lines oj_loss_lines(const oj_problem *p) {
    return oj_lines_along(&p->in[OJ_LOSS_X], p->in[OJ_LOSS_X].rank > 1);
}

#endif
