/* Functions on vectors. An exponential, a logarithm or a cube comes from plain arithmetic and not from libm,
 * so values may differ from the scalar rule's by 10^-13 of themselves, far below the errors that they are
 * given. */
#ifndef OJ_REFERENCE_VECTOR_FUNCTIONS_H
#define OJ_REFERENCE_VECTOR_FUNCTIONS_H

#include "reference/vectors.h"

oj_planes oj_vector_sqrt(oj_vectors *w, oj_planes a);
oj_planes oj_vector_exp(oj_vectors *w, oj_planes a);
oj_planes oj_vector_sigmoid(oj_vectors *w, oj_planes a);
oj_planes oj_vector_tanh(oj_vectors *w, oj_planes a);
oj_planes oj_vector_tanh_of_gelu(oj_vectors *w, oj_planes a);
oj_planes oj_vector_erf(oj_vectors *w, oj_planes a);

/* The exponent is 1, 2 or 3. */
oj_planes oj_vector_pow(oj_vectors *w, oj_planes base, double exponent);

#endif
