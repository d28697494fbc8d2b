/* The positions of affine_grid's input and attributes, and the geometry of a call. */
#ifndef OJ_OPS_AFFINE_GRID_H
#define OJ_OPS_AFFINE_GRID_H

#include "ops/op.h"

enum { OJ_AFFINE_THETA };
enum { OJ_AFFINE_SIZE, OJ_AFFINE_ALIGN_CORNERS };

typedef struct oj_affine {
    int axes; /* 2 or 3 */
    int64_t batch, points;
    int64_t size[3]; /* width, height, depth; an image has depth 1 */
    bool align_corners;
} oj_affine;

oj_affine oj_affine_of(const oj_problem *p);

#endif
