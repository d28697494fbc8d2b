/* The unary functions that networks use as activations. */
#ifndef OJ_REFERENCE_ACTIVATIONS_H
#define OJ_REFERENCE_ACTIVATIONS_H

#include "ops/unary.h"
#include "reference/piecewise.h"

#define OJ_GELU_CUBIC 0.044715
#define OJ_ROOT_2_OVER_PI (M_2_SQRTPI * M_SQRT1_2)

/* Beyond this, on either side, both forms of GELU's P are flat to well within their radius, even in f64. */
#define OJ_GELU_FLAT 10.0

/* Kernels also take (1 + tanh u) / 2 as sigmoid(2u). Near 0 that has 9u of 1/2, where tanh has none. */
OJ_INLINE_RULE oj_ball oj_as_tanh_of_gelu(const oj_rounding *how, oj_ball t) {
    return oj_widen(t, 9 * how->u * (1 - t.v * t.v));
}

/* x is specified. */
OJ_RULE oj_sides oj_activation(const oj_rounding *how, const oj_function *function, oj_ball x);

/* For an upstream gradient g. x is specified, and not NaN. */
OJ_RULE oj_sides oj_activation_gradient(const oj_rounding *how, const oj_function *function, oj_ball x,
                                        oj_ball g);

#endif
