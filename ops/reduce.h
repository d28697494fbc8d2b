/* Reductions over some of a tensor's axes. */
#ifndef OJ_OPS_REDUCE_H
#define OJ_OPS_REDUCE_H

#include "ops/op.h"

/* The operators' tags. */
typedef enum oj_reduction { OJ_SUM, OJ_MEAN, OJ_AMAX, OJ_ARGMAX } oj_reduction;

enum { OJ_REDUCE_X };
enum { OJ_REDUCE_DIM, OJ_REDUCE_KEEPDIM };

/* OJ_BIT of each axis of x that is reduced. */
unsigned oj_reduced_axes(const oj_problem *p);

/* x with each of those axes at size 1: the shape of y under `keepdim`. */
oj_desc oj_reduced_shape(const oj_problem *p);

/* How many elements of x go into one of y. */
int64_t oj_reduced_count(const oj_problem *p);

#endif
