/* What Winograd's or Fourier's transform adds to the errors of a convolution. docs/calibration.md derives it.
 */
#ifndef OJ_REFERENCE_TRANSFORM_H
#define OJ_REFERENCE_TRANSFORM_H

#include "reference/reference.h"

/* A tensor that is transformed a plane at a time. */
typedef struct oj_transformed {
    const oj_balls *tensor;
    int64_t plane_size;
} oj_transformed;

typedef struct oj_transform {
    double radius;                                 /* of every element; 0 without the declaration */
    double own;                                    /* the part of it that the compute type's roundings make */
    double unit;                                   /* the unit roundoff of the transformed factors */
    double underflow;                              /* a deviation that does not scale with the data */
    const struct oj_plane_summary *data, *filters; /* null if those are not rounded */
} oj_transform;

/* Each result is a sum of `terms` products of an element of `data` and one of `filters`. */
oj_transform oj_transform_of(const oj_ref *ref, oj_transformed data, oj_transformed filters, int64_t terms);

/* Planes of a tensor: `first`, and each `step`-th after it. */
typedef struct oj_plane_run {
    int64_t first, step;
} oj_plane_run;

/* The deviation, over the radius, of a result that adds up the convolutions of `count` pairs of planes. */
double oj_transform_share(const oj_transform *t, oj_plane_run data, oj_plane_run filters, int64_t count);

#endif
