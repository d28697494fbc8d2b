/* The unary functions that networks use as activations. */
#ifndef OJ_REFERENCE_ACTIVATIONS_H
#define OJ_REFERENCE_ACTIVATIONS_H

#include "ops/unary.h"
#include "reference/piecewise.h"

/* x is specified. */
OJ_RULE oj_sides oj_activation(const oj_rounding *how, const oj_function *function, oj_ball x);

/* For an upstream gradient g. x is specified, and not NaN. */
OJ_RULE oj_sides oj_activation_gradient(const oj_rounding *how, const oj_function *function, oj_ball x,
                                        oj_ball g);

#endif
