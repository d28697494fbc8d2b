/* Scaled dot-product attention. */
#ifndef OJ_OPS_ATTENTION_H
#define OJ_OPS_ATTENTION_H

#include "ops/batches.h"

enum { OJ_ATTENTION_Q, OJ_ATTENTION_K, OJ_ATTENTION_V, OJ_ATTENTION_MASK }; /* inputs */
enum { OJ_ATTENTION_Y, OJ_ATTENTION_LSE };                                  /* results */

/* Attributes. */
enum {
    OJ_ATTENTION_IS_CAUSAL,
    OJ_ATTENTION_SCALE,
    OJ_ATTENTION_DIAGONAL,
    OJ_ATTENTION_WINDOW,
    OJ_ATTENTION_SOFTCAP,
    OJ_ATTENTION_RETURN_LSE
};

/* Query i sees key j only if lowest <= j - i <= highest. Both lie in [-queries, keys]. */
typedef struct oj_band {
    int64_t lowest, highest;
} oj_band;

/* Grouped heads are a broadcast: in these shapes the axis of the heads is split into [heads of k, group],
 * and the second part has size 1 in k and v. That moves no element. */
typedef struct oj_attention {
    int64_t queries, keys, depth, value_depth;
    int64_t group;                         /* 1 where no axis is split */
    oj_desc shapes[OJ_ATTENTION_MASK + 1]; /* by input */
    oj_desc own_batches[OJ_ATTENTION_MASK + 1];
    oj_desc batches;
    oj_desc scores;        /* [batches..., queries, keys] */
    double scale, softcap; /* a softcap of 0 is none */
    oj_band band;
} oj_attention;

oj_attention oj_attention_of(const oj_problem *p);

/* The band leaves query i the keys in [first, end). */
OJ_INLINE_RULE int64_t oj_first_key(const oj_attention *at, int64_t i) {
    return oj_min(oj_max(i + at->band.lowest, 0), at->keys);
}

OJ_INLINE_RULE int64_t oj_end_key(const oj_attention *at, int64_t i) {
    return oj_min(oj_max(i + at->band.highest + 1, 0), at->keys);
}

#endif
