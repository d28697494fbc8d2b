/* The positions of pad's input and attributes, and the geometry of a call. */
#ifndef OJ_OPS_PAD_H
#define OJ_OPS_PAD_H

#include "ops/op.h"

enum { OJ_PAD_X };
enum { OJ_PAD_PAD, OJ_PAD_MODE, OJ_PAD_VALUE };

typedef enum oj_pad_mode { OJ_PAD_CONSTANT, OJ_PAD_REFLECT, OJ_PAD_REPLICATE, OJ_PAD_CIRCULAR } oj_pad_mode;

typedef struct oj_padded_axis {
    int64_t in, out;
    int64_t before, after; /* negative: so many are cut off */
} oj_padded_axis;

/* The axes, the last one first. Neighbours without padding are merged, and there is at least one. */
typedef struct oj_padding {
    int rank;
    oj_padded_axis axes[OJ_MAX_RANK];
    oj_pad_mode mode;
    double value;
} oj_padding;

oj_padding oj_padding_of(const oj_problem *p);

#endif
