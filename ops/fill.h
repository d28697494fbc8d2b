/* How a tensor's values are generated: by a case, or by default for an operator's input. */
#ifndef OJ_OPS_FILL_H
#define OJ_OPS_FILL_H

#include <stdint.h>

typedef enum oj_fill_kind {
    OJ_FILL_UNIFORM,  /* in [a, b] */
    OJ_FILL_NORMAL,   /* mean a, standard deviation b */
    OJ_FILL_INTEGERS, /* in [a, b], times `scale` */
    OJ_FILL_CONST,    /* a */
    OJ_FILL_RAMP,     /* a + i b */
    OJ_FILL_CHOICE,   /* any of `choices` */
} oj_fill_kind;

/* Overwrites `count` elements from row-major position `first`, which may count from the end.
 * Positions outside the tensor are passed over. */
typedef struct oj_patch {
    int64_t first, count;
    double value;
} oj_patch;

typedef struct oj_fill {
    oj_fill_kind kind;
    double a, b, scale;
    const double *choices;
    const oj_patch *patches;
    int choice_count, patch_count;
} oj_fill;

/* Of an upstream gradient that names none. */
#define OJ_UPSTREAM_FILL ((oj_fill){OJ_FILL_UNIFORM, -1, 1})

/* A scale that was left at 0 is 1. */
static inline double oj_fill_scale(const oj_fill *fill) {
    return fill->scale == 0 ? 1 : fill->scale;
}

#endif
