/* The shapes of tensors that are packed, or whose values share scales. */
#ifndef OJ_OPS_SCALING_H
#define OJ_OPS_SCALING_H

#include "ops/op.h"

/* Sets y to the values of the first input in another dtype. Where just one of the two is packed, their last
 * axes differ. */
bool oj_convert_shape(oj_problem *p, oj_dtype to, oj_error *error);

/* Each axis of a tensor is cut into blocks, of which the last may be shorter. A block has one scale. */
typedef struct oj_scaling {
    oj_desc values; /* unpacked */
    int64_t block[OJ_MAX_RANK], counts[OJ_MAX_RANK];
} oj_scaling;

/* `input` and `scale` are inputs, and `block` is an attribute. Without a scale the tensor is one block. */
oj_scaling oj_scaling_of(const oj_problem *p, int input, int scale, int block);
bool oj_expect_scales(const oj_problem *p, int input, int scale, int block, oj_error *error);

#endif
