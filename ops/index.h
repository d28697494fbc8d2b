/* Reading from and adding to the places that an index tensor names. */
#ifndef OJ_OPS_INDEX_H
#define OJ_OPS_INDEX_H

#include "ops/rules.h"

/* gather and scatter_add */
enum { OJ_INDEXED_X, OJ_INDEXED_INDEX, OJ_INDEXED_SRC };
enum { OJ_INDEXED_DIM };

enum { OJ_EMBEDDING_INDEX, OJ_EMBEDDING_WEIGHT };
enum { OJ_EMBEDDING_PADDING_IDX };

/* An axis of `index`, with the strides that it has in three contiguous tensors. For gather, `src` is y. */
typedef struct oj_index_axis {
    int64_t size, index, x, src;
} oj_index_axis;

/* How kernels walk `index`: its axes in order, merged where all three tensors allow. */
typedef struct oj_index_walk {
    int rank;
    int along; /* the axis `dim`, where x is addressed by the index's value and not by its position */
    oj_index_axis axes[OJ_MAX_RANK];
} oj_index_walk;

oj_index_walk oj_index_walk_of(const oj_problem *p);

/* The row of weight that gets no gradient, or -1. */
int64_t oj_padding_row(const oj_problem *p);

#endif
