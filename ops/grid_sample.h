/* The positions of grid_sample's inputs and attributes, and the geometry of a call. */
#ifndef OJ_OPS_GRID_SAMPLE_H
#define OJ_OPS_GRID_SAMPLE_H

#include "ops/op.h"

enum { OJ_SAMPLER_X, OJ_SAMPLER_GRID };
enum { OJ_SAMPLER_MODE, OJ_SAMPLER_PADDING_MODE, OJ_SAMPLER_ALIGN_CORNERS };

typedef enum oj_sampler_mode { OJ_SAMPLE_LINEAR, OJ_SAMPLE_NEAREST, OJ_SAMPLE_CUBIC } oj_sampler_mode;
typedef enum oj_sampler_padding {
    OJ_BEYOND_ZEROS,
    OJ_BEYOND_BORDER,
    OJ_BEYOND_REFLECTION
} oj_sampler_padding;

typedef struct oj_sampler {
    int axes; /* 2 or 3 */
    int64_t batch, channels;
    int64_t pixels, samples;    /* in one plane of x, and of y */
    int64_t size[3], stride[3]; /* of a plane of x, in the grid's order: width, height, depth */
    oj_sampler_mode mode;
    oj_sampler_padding padding;
    bool align_corners;
} oj_sampler;

oj_sampler oj_sampler_of(const oj_problem *p);

#endif
