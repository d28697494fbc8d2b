/* What the operators that work element by element have in common. */
#ifndef OJ_OPS_POINTWISE_H
#define OJ_OPS_POINTWISE_H

#include "ops/op.h"

/* Where each family's tags begin, so that a kernel for integers can serve all three. */
enum { OJ_FIRST_BINARY = 0, OJ_FIRST_LOGIC = 32, OJ_FIRST_UNARY = 64 };

/* Sets y to the shape to which all inputs broadcast, and to the dtype of the last. */
bool oj_broadcast_inputs(oj_problem *p, oj_error *error);

/* Arithmetic takes every dtype but bool. */
bool oj_expect_numbers(const oj_problem *p, oj_error *error);

/* Beside integer inputs, a number must be one that their dtype holds. Unset passes. */
bool oj_expect_whole(const oj_problem *p, int attr, oj_error *error);

/* Draws inputs that broadcast against each other. */
void oj_draw_operands(oj_problem *p, oj_draw *draw);

#endif
