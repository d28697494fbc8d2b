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

/* ---- Planes ---- */

/* About the width of a tile. */
enum { OJ_NEIGHBOURS = 8 };

typedef struct oj_plane_tally {
    double largest, sum, squares;
    double heaviest; /* the largest sum of squares of some neighbours */
} oj_plane_tally;

OJ_INLINE_RULE oj_plane_tally oj_joined_tallies(oj_plane_tally a, oj_plane_tally b) {
    return (oj_plane_tally){oj_most(b.largest, a.largest), a.sum + b.sum, a.squares + b.squares,
                            oj_most(b.heaviest, a.heaviest)};
}

/* Of the neighbours from `first` on, in a plane that ends before `end`. Each counts as at least `smallest`.
 */
OJ_INLINE_RULE oj_plane_tally oj_tally_of_neighbours(const oj_balls *tensor, int64_t first, int64_t end,
                                                     double smallest) {
    oj_plane_tally t = {0};
    for (int64_t i = first; i < oj_min(first + OJ_NEIGHBOURS, end); i++) {
        oj_ball element = oj_read(tensor, i);
        t.largest = oj_most(fabs(element.v) + element.r, t.largest);
        t.sum += element.v;
        t.squares +=
            element.v * element.v + oj_least(element.s2, element.r * element.r) + smallest * smallest;
    }
    t.heaviest = t.squares;
    return t;
}

/* Winograd's transform makes parts of a filter up to 576 times smaller, and so subnormal in f16. */
OJ_INLINE_RULE double oj_smallest_filter(const oj_rounding *how) {
    return how->storage == OJ_F16 ? 0x1p-10 : 0;
}

typedef struct oj_plane_summary {
    double first, mean, sum;
    double norm;     /* the root of the sum of squares */
    double heaviest; /* the largest root mean square of some neighbours */
} oj_plane_summary;

OJ_INLINE_RULE oj_plane_summary oj_summary_of(oj_plane_tally t, double first, int64_t size) {
    return (oj_plane_summary){first, t.sum / (double)size, t.sum, sqrt(t.squares),
                              sqrt(t.heaviest / (double)oj_min(OJ_NEIGHBOURS, size))};
}

/* What is known of a whole tensor. */
typedef struct oj_plane_survey {
    double largest, mean;
    const oj_plane_summary *planes;
} oj_plane_survey;

/* ---- Results ---- */

typedef struct oj_transform {
    double radius;                          /* of every element; 0 without the declaration */
    double own;                             /* the part of it that the compute type's roundings make */
    double unit;                            /* the unit roundoff of the transformed factors */
    double underflow;                       /* a deviation that does not scale with the data */
    const oj_plane_summary *data, *filters; /* null if those are not rounded */
} oj_transform;

/* Each result is a sum of `terms` products of an element of `data` and one of `filters`. */
oj_transform oj_transform_of(const oj_ref *ref, oj_transformed data, oj_transformed filters, int64_t terms);

/* The same where it is declared, from what is known of the two. */
oj_transform oj_transform_from(const oj_rounding *how, oj_plane_survey data, oj_plane_survey filters,
                               int64_t terms);

/* Planes of a tensor: `first`, and each `step`-th after it. */
typedef struct oj_plane_run {
    int64_t first, step;
} oj_plane_run;

OJ_INLINE_RULE bool oj_planes_are_alike(const oj_plane_summary *a, const oj_plane_summary *b, double unit) {
    return fabs(a->first - b->first) + fabs(a->mean - b->mean) + fabs(a->heaviest - b->heaviest) <=
           2 * unit * a->heaviest;
}

/* The deviation, over the radius, of a result that adds up the convolutions of `count` pairs of planes. The
 * rounded factors are noise, which does not follow the result. Planes that repeat have the same noise. */
OJ_INLINE_RULE double oj_transform_share(const oj_transform *t, oj_plane_run data, oj_plane_run filters,
                                         int64_t count) {
    /* Winograd's F(4x4, 3x3) has 8 over a tile, 14 in its worst row and 24 at its worst corner. */
    const double noise_gain = 12;
    /* A plane's mean goes through Fourier's transform as one number, whose roundings scale the result. */
    const double mean_gain = 2;
    double variance = 0, repeated = 0, of_means = 0;
    for (int64_t k = 0; k < count; k++) {
        const oj_plane_summary *a = &t->data[data.first + k * data.step],
                               *b = &t->filters[filters.first + k * filters.step];
        double size = a->heaviest * b->norm;
        variance += size * size;
        of_means += a->mean * b->sum;
        if (k > 0 && (oj_planes_are_alike(a, a - data.step, t->unit) ||
                      oj_planes_are_alike(b, b - filters.step, t->unit)))
            repeated += copysign(size, a->mean * b->mean);
    }
    double deviation =
        t->unit * hypot(noise_gain * sqrt(variance + repeated * repeated), mean_gain * of_means);
    return fmin((t->own + hypot(deviation, t->underflow)) / t->radius, 1);
}

#endif
