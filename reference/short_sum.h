/* What the accumulator of fp8 tensor cores loses. docs/formats.md derives the bound. */
#ifndef OJ_REFERENCE_SHORT_SUM_H
#define OJ_REFERENCE_SHORT_SUM_H

#include "reference/submatrix.h"

/* Puts a part of y, which is the sum of those terms, with the losses if they are declared. */
void oj_put_product(const oj_submatrix *part, oj_ref *ref, oj_stack stack, const oj_summands *terms);

#endif
