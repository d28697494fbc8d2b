/* What the operators that reduce x over some of its axes have in common. */
#ifndef OJ_OPS_AXES_H
#define OJ_OPS_AXES_H

#include "ops/rules.h"

enum { OJ_REDUCE_X };
enum { OJ_REDUCE_DIM, OJ_REDUCE_KEEPDIM };

#define OJ_AXES_ATTR \
    { "dim", "the axes to reduce; unset or empty: all", OJ_ATTR_INTS }
#define OJ_AXIS_ATTR \
    { "dim", "the axis; unset: all of x, in row-major order", OJ_ATTR_INT }
#define OJ_KEEPDIM_ATTR \
    { "keepdim", "whether the reduced axes stay, with size 1", OJ_ATTR_BOOL, "false" }
#define OJ_REDUCED_DOC "the shape of x, less the reduced axes"

/* OJ_BIT of each axis of x that is reduced. */
unsigned oj_reduced_axes(const oj_problem *p);

/* x with each of those axes at size 1: the shape of y under `keepdim`. */
oj_desc oj_reduced_shape(const oj_problem *p);

/* How many elements of x go into one of y. */
int64_t oj_reduced_count(const oj_problem *p);

/* For a `dim` that is one axis, or unset. */
oj_lines oj_reduced_lines(const oj_problem *p);

/* Checks `dim`, and gives y its shape and that dtype. */
bool oj_reduce_shape(oj_problem *p, oj_dtype dtype, oj_error *error);

/* For a reduction that has no value on no elements. */
bool oj_expect_terms(const oj_problem *p, oj_error *error);

/* Of a sum or a product of that dtype. */
static inline oj_dtype oj_total_dtype(oj_dtype dtype) {
    return oj_is_floating(dtype) ? dtype : OJ_I64;
}

/* A `draw` hook for x and `dim`. */
void oj_draw_reduction(oj_problem *p, oj_draw *draw);

#endif
