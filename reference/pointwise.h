/* What the references of the pointwise families share: the walk over inputs that broadcast, and integers. */
#ifndef OJ_REFERENCE_POINTWISE_H
#define OJ_REFERENCE_POINTWISE_H

#include "reference/piecewise.h"

enum { OJ_MAX_OPERANDS = 3 };

/* An element of y, and the element of each input that it is computed from. */
typedef struct oj_elements {
    int64_t y, in[OJ_MAX_OPERANDS];
} oj_elements;

static inline int64_t oj_elements_of_y(const oj_problem *p) {
    return oj_count(&p->out[0]);
}

/* Puts elements [begin, end) of y. */
void oj_put_each(oj_ref *ref, int64_t begin, int64_t end,
                 oj_sides (*value)(const oj_ref *, const oj_elements *));

/* Puts elements [begin, end) of an input's gradient: each is the sum of `term` over the elements of y that
 * it was repeated for. */
void oj_put_summed(oj_ref *ref, int input, int64_t begin, int64_t end,
                   oj_sides (*term)(const oj_ref *, int input, const oj_elements *));

/* The value of any pointwise operator but `where`, on inputs that are integers or bool. */
oj_sides oj_integer_value(const oj_ref *ref, const oj_elements *at);

#endif
