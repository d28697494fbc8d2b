#ifndef OJ_OPS_BATCH_NORM_H
#define OJ_OPS_BATCH_NORM_H

#include "ops/norm.h"

enum { OJ_RUNNING_MEAN = OJ_NORM_BIAS + 1, OJ_RUNNING_VAR };
enum { OJ_NEW_RUNNING_MEAN = 1, OJ_NEW_RUNNING_VAR };
enum { OJ_BATCH_NORM_TRAINING, OJ_BATCH_NORM_MOMENTUM, OJ_BATCH_NORM_EPS };

/* x seen as [outer, channels, inner]. */
typedef struct oj_batch_norm {
    int64_t outer, channels, inner;
    int64_t count; /* of the elements of one channel */
    bool training;
    double momentum, eps;
} oj_batch_norm;

static inline oj_batch_norm oj_batch_norm_of(const oj_problem *p) {
    oj_lines lines = oj_lines_along(&p->in[OJ_NORM_X], 1);
    oj_batch_norm norm = {lines.outer, lines.length, lines.inner, lines.outer * lines.inner};
    norm.training = oj_flag(p, OJ_BATCH_NORM_TRAINING);
    norm.momentum = oj_float(p, OJ_BATCH_NORM_MOMENTUM);
    norm.eps = oj_float(p, OJ_BATCH_NORM_EPS);
    return norm;
}

#endif
