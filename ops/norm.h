#ifndef OJ_OPS_NORM_H
#define OJ_OPS_NORM_H

#include "ops/rules.h"

#include <float.h>

/* batch_norm's first inputs are the same. rms_norm has no bias. */
enum { OJ_NORM_X, OJ_NORM_WEIGHT, OJ_NORM_BIAS };
/* The extent is normalized_shape or num_groups. */
enum { OJ_NORM_EXTENT, OJ_NORM_EPS };

/* The operators' tags. */
enum { OJ_LAYER_NORM, OJ_RMS_NORM, OJ_GROUP_NORM, OJ_INSTANCE_NORM };

/* x seen as [outer, groups, channels, inner], with parameters of [groups, channels]. A row is the
 * [channels, inner] that share statistics. layer_norm and rms_norm have one group and inner = 1. */
typedef struct oj_norm {
    int64_t outer, groups, channels, inner;
    int64_t rows, length;
    bool centered; /* the mean is subtracted */
    double eps;
} oj_norm;

/* instance_norm has no extent. */
static inline int oj_norm_eps_attr(const oj_problem *p) {
    return p->op->tag == OJ_INSTANCE_NORM ? 0 : OJ_NORM_EPS;
}

static inline oj_norm oj_norm_of(const oj_problem *p) {
    const oj_desc *x = &p->in[OJ_NORM_X];
    oj_norm norm = {0};
    if (p->op->tag >= OJ_GROUP_NORM) {
        norm.outer = x->shape[0];
        norm.groups = p->op->tag == OJ_GROUP_NORM ? oj_int(p, OJ_NORM_EXTENT) : oj_max(x->shape[1], 1);
        norm.channels = x->shape[1] / norm.groups;
        norm.inner = oj_span(x, 2, x->rank);
    } else {
        int first = x->rank - p->attrs[OJ_NORM_EXTENT].count;
        norm.outer = oj_span(x, 0, first);
        norm.channels = oj_span(x, first, x->rank);
        norm.groups = norm.inner = 1;
    }
    norm.rows = norm.channels > 0 ? norm.outer * norm.groups : 0;
    norm.length = norm.channels * norm.inner;
    norm.centered = p->op->tag != OJ_RMS_NORM;
    norm.eps = p->dtype == OJ_F64 ? DBL_EPSILON : FLT_EPSILON;
    if (p->attrs[oj_norm_eps_attr(p)].is_set) norm.eps = oj_float(p, oj_norm_eps_attr(p));
    return norm;
}

#define OJ_NORM_INFINITIES                                                                                   \
    "What an infinite weight multiplies is unspecified, and so is a sum of grad.y times x that an infinite " \
    "grad.y enters."

static inline bool oj_expect_eps(const oj_problem *p, int attr, oj_error *error) {
    double eps = oj_float(p, attr);
    return (eps >= 0 && isfinite(eps)) ||
           oj_fail(error, "eps is %g, expected a finite number from 0 up", eps);
}

#endif
