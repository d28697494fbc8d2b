/* The positions of interpolate's input and attributes, and the geometry of a call. */
#ifndef OJ_OPS_INTERPOLATE_H
#define OJ_OPS_INTERPOLATE_H

#include "ops/op.h"

enum { OJ_RESIZE_X };
enum { OJ_RESIZE_SIZE, OJ_RESIZE_SCALE_FACTOR, OJ_RESIZE_MODE, OJ_RESIZE_ALIGN_CORNERS, OJ_RESIZE_ANTIALIAS };

typedef enum oj_filter {
    OJ_FILTER_NEAREST,
    OJ_FILTER_NEAREST_EXACT,
    OJ_FILTER_LINEAR,
    OJ_FILTER_CUBIC,
    OJ_FILTER_AREA,
} oj_filter;

typedef struct oj_resized_axis {
    int64_t in, out;
    double in_steps, out_steps; /* so many pixels of x are as long as so many of y */
    oj_filter filter;
    bool align_corners, antialias;
} oj_resized_axis;

typedef struct oj_resize {
    int64_t planes;
    oj_resized_axis axes[3]; /* depth, height, width; one that x lacks has size 1 and is copied */
} oj_resize;

oj_resize oj_resize_of(const oj_problem *p);

#endif
