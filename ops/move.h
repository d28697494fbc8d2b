/* Operators whose every element of y is a copy of one element of an input, or 0. */
#ifndef OJ_OPS_MOVE_H
#define OJ_OPS_MOVE_H

#include "ops/rules.h"

/* The operators' tags. stop_gradient is a reshape, and expand a repeat. */
typedef enum oj_movement {
    OJ_RESHAPE,
    OJ_PERMUTE,
    OJ_SLICE,
    OJ_FLIP,
    OJ_ROLL,
    OJ_REPEAT,
    OJ_SLICE_SCATTER,
    OJ_CAT,
    OJ_TRIL,
    OJ_TRIU
} oj_movement;

enum { OJ_MOVE_X, OJ_MOVE_SRC };
enum { OJ_MOVE_ATTR }; /* the first attribute, which is most operators' only one */
enum { OJ_SLICE_DIM, OJ_SLICE_START, OJ_SLICE_END, OJ_SLICE_STEP };
enum { OJ_ROLL_SHIFTS, OJ_ROLL_DIMS };

/* Positions start, start + step, ... along an axis. */
typedef struct oj_slice {
    int axis;
    int64_t start, step, count;
} oj_slice;

/* What slice takes from x, or the part of y that an input of cat or slice_scatter fills. */
oj_slice oj_slice_of(const oj_problem *p, int input);

/* How roll sees x, which is flat without `dims`, and each axis's shift, in [0, size). */
typedef struct oj_roll {
    oj_desc shape;
    int64_t shifts[OJ_MAX_RANK];
} oj_roll;

oj_roll oj_roll_of(const oj_problem *p);

/* For flip: OJ_BIT of each axis in `dims`. */
unsigned oj_flipped_axes(const oj_problem *p);

/* For repeat: x with leading axes of size 1, up to the rank of y. */
oj_desc oj_repeated_shape(const oj_problem *p);

#endif
