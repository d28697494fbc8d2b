#ifndef OJ_OPS_SOFTMAX_H
#define OJ_OPS_SOFTMAX_H

#include "ops/rules.h"

enum { OJ_SOFTMAX_X };
enum { OJ_SOFTMAX_DIM };

/* The operators' tags. */
enum { OJ_SOFTMAX, OJ_LOG_SOFTMAX };

static inline oj_lines oj_softmax_lines(const oj_problem *p) {
    return oj_lines_along(&p->in[OJ_SOFTMAX_X], oj_int(p, OJ_SOFTMAX_DIM));
}

#endif
