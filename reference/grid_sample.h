/* Where the samples of grid_sample lie.
 *
 * A coordinate is a ball. Its taps are all the pixels that any position in the ball would touch, so
 * a ball that holds a cell's edge or a tie has one tap more than a kernel uses. */
#ifndef OJ_REFERENCE_GRID_SAMPLE_H
#define OJ_REFERENCE_GRID_SAMPLE_H

#include "reference/grid_sample_cells.h"

enum { OJ_MOST_TAPS = 5, OJ_MOST_PIXELS = 27 };

#define OJ_SAMPLER_KEYS_A (-0.75)

typedef struct oj_axis_taps {
    oj_ball position; /* in pixels */
    double scale;     /* its derivative by the coordinate */
    int64_t first;    /* the first tap's position, before padding */
    int count;
    oj_tap taps[OJ_MOST_TAPS];
} oj_axis_taps;

typedef enum oj_sample_kind {
    SHARP,     /* every position is known to half a pixel */
    EMPTY,     /* zero padding and nothing else */
    VAGUE,     /* rounding could put it anywhere in the plane */
    UNDEFINED, /* a coordinate is not finite */
} oj_sample_kind;

typedef struct oj_sample {
    oj_sample_kind kind;
    oj_axis_taps along[3];
    int count;
    int64_t offsets[OJ_MOST_PIXELS]; /* in a plane, or OUTSIDE; the first axis varies fastest */
} oj_sample;

/* Neighbouring samples. Those that `cells` leaves open are located as they are asked for. */
typedef struct oj_samples {
    oj_cells cells;
    uint64_t located; /* a bit for each */
    oj_sample samples[OJ_MOST_CELLS];
} oj_samples;

/* As oj_cells_find. */
void oj_start_samples(oj_samples *b, const oj_ref *ref, const oj_sampler *s, int64_t begin, int64_t end);

const oj_sample *oj_sample_of(oj_samples *b, int64_t k);

/* A bit for each sample whose ball is open. */
static inline uint64_t oj_open_among(const oj_cell_balls *balls, int64_t count) {
    uint64_t open = 0;
    for (int64_t k = 0; k < count; k++) open |= (uint64_t)isnan(balls->r[k]) << k;
    return open;
}

/* A linear sample is reflected before it has taps, so one beyond the edge weighs zero. A kernel may clamp
 * its index, not mirror it, and an infinite `term` of the edge's pixel then meets that weight too. */
static inline oj_ball oj_with_clamped_taps(const oj_sampler *s, const oj_sample *at, oj_ball term) {
    if (!isinf(term.v) || s->mode != OJ_SAMPLE_LINEAR || s->padding != OJ_BEYOND_REFLECTION) return term;
    for (int axis = 0; axis < s->axes; axis++) {
        const oj_axis_taps *a = &at->along[axis];
        if (a->first < 0 || a->first + a->count > s->size[axis]) return oj_unspecified();
    }
    return term;
}

/* The most that the magnitudes of a sample's weights add up to. */
static inline double oj_weight_gain(const oj_sampler *s) {
    return s->mode == OJ_SAMPLE_CUBIC ? 1.375 * 1.375 : 1;
}

/* The pass for the gradient of x. */
int64_t oj_sampled_bands(const oj_problem *p);
const void *oj_prepare_sampled_bands(oj_ref *ref);
void oj_scatter_samples(oj_ref *ref, int64_t begin, int64_t end);

#endif
