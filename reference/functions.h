/* The rules of the unary operators, on floating dtypes. */
#ifndef OJ_REFERENCE_FUNCTIONS_H
#define OJ_REFERENCE_FUNCTIONS_H

#include "ops/unary.h"
#include "reference/piecewise.h"

/* x is as oj_read gives it. */
OJ_RULE oj_sides oj_unary_value(const oj_rounding *how, const oj_function *function, oj_ball x);

/* x and the upstream gradient g are as oj_get gives them. */
OJ_RULE oj_sides oj_unary_gradient(const oj_rounding *how, const oj_function *function, oj_ball x, oj_ball g);

#endif
