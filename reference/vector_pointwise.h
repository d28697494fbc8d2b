/* The commonest pointwise rules as formulas on vectors. Each is null where only the scalar rule exists. */
#ifndef OJ_REFERENCE_VECTOR_POINTWISE_H
#define OJ_REFERENCE_VECTOR_POINTWISE_H

#include "ops/unary.h"
#include "reference/stretch.h"

oj_formula *oj_unary_formula(oj_unary f, int result);
oj_formula *oj_binary_formula(const oj_ref *ref, int result);
oj_formula *oj_cast_formula(const oj_problem *p); /* of either result */
oj_formula oj_where_formula;

#endif
