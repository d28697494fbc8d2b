/* Scaled dot-product attention. */
#ifndef OJ_OPS_ATTENTION_H
#define OJ_OPS_ATTENTION_H

#include "ops/batches.h"

enum { OJ_ATTENTION_Q, OJ_ATTENTION_K, OJ_ATTENTION_V, OJ_ATTENTION_MASK }; /* inputs */
enum { OJ_ATTENTION_IS_CAUSAL, OJ_ATTENTION_SCALE };                        /* attributes */

typedef struct oj_attention {
    int64_t queries, keys, depth, value_depth;
    oj_desc batches;
    oj_desc own_batches[OJ_ATTENTION_MASK + 1]; /* by input */
    oj_desc scores;                             /* [batches..., queries, keys] */
    double scale;
    bool causal;
} oj_attention;

oj_attention oj_attention_of(const oj_problem *p);

#endif
