/* Each result of a binary operator as a sweep over the positions of y. The backends bring the arithmetic. */
#ifndef OJ_KERNELS_BINARY_TERMS_H
#define OJ_KERNELS_BINARY_TERMS_H

#include "kernels/kernel.h"
#include "kernels/sweep.h"
#include "ops/binary.h"

/* The kinds of term after those of oj_binary, with their operands; g is the upstream gradient. */
enum {
    OJ_SCALED_SUM = OJ_MINIMUM + 1, /* a, b: a + factor b */
    OJ_COPIED,                      /* g */
    OJ_SCALED,                      /* g: factor g */
    OJ_BY_DIVISOR,                  /* g, a, b */
    OJ_BY_BASE,                     /* g, a, b */
    OJ_BY_EXPONENT,                 /* g, a, y */
    OJ_IF_LARGER,                   /* g, p, q: g where p > q, and half of it at a tie */
};

typedef struct oj_binary_result {
    oj_sweep sweep;
    int kind;
    const void *operands[OJ_SWEEP_OPERANDS];
    double factor;
    void *data;
    void *copy; /* where not null, the other gradient: it is g itself, so the same pass can write it */
} oj_binary_result;

/* The results that the call's phase has to write, less empty ones. Returns their number, at most 2. */
int oj_binary_results(const oj_args *args, oj_binary_result *results);

#endif
