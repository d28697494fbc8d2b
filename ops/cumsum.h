#ifndef OJ_OPS_CUMSUM_H
#define OJ_OPS_CUMSUM_H

#include "ops/rules.h"

enum { OJ_CUMSUM_X };
enum { OJ_CUMSUM_DIM };

static inline oj_lines oj_cumsum_lines(const oj_problem *p) {
    return oj_lines_along(&p->in[OJ_CUMSUM_X], oj_int(p, OJ_CUMSUM_DIM));
}

#endif
