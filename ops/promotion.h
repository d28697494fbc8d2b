/* The dtype in which a step of a definition takes operands that differ. These are PyTorch's rules. */
#ifndef OJ_OPS_PROMOTION_H
#define OJ_OPS_PROMOTION_H

#include "ops/op.h"

typedef struct oj_promotion {
    oj_dtype result;  /* of the floating results */
    oj_dtype working; /* of the operands: f32 where a half type cannot hold a number or a 0-d tensor */
} oj_promotion;

/* `p` has the tensors among the operands, and the dtype of the defined call. `numbers` has the others, by
 * input, and null for each tensor. */
oj_promotion oj_promote(const oj_problem *p, const double *const *numbers);

/* The dtype that an operand is to be given. */
oj_dtype oj_promoted_dtype(const oj_problem *p, oj_promotion promotion, int input, const double *number);

#endif
