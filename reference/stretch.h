/* The walk of a pointwise operator on vectors. */
#ifndef OJ_REFERENCE_STRETCH_H
#define OJ_REFERENCE_STRETCH_H

#include "reference/pointwise.h"
#include "reference/vectors.h"

/* A vector's length of neighbouring elements of y. */
typedef struct oj_stretch {
    oj_vectors *w;
    const oj_ref *ref;
    int result;
    const oj_operand_walk *walk;
    int64_t first;
} oj_stretch;

/* The elements of an input that it is computed from, and its upstream gradient, as oj_read gives them. */
oj_planes oj_stretch_input(const oj_stretch *s, int input);
oj_planes oj_stretch_upstream(const oj_stretch *s);

typedef oj_planes oj_formula(const oj_stretch *s);

/* The scalar rule of the same, for an element of y. */
typedef oj_sides oj_open_value(const oj_ref *ref, int result, const oj_elements *at);

/* Puts elements [begin, end) of y, or of a gradient as oj_put_summed does: by `formula`, and by `value` where
 * that leaves a ball open. It puts nothing and is false if there is no formula, or if vectors do not suit. */
bool oj_put_on_vectors(oj_ref *ref, int result, int64_t begin, int64_t end, oj_formula *formula,
                       oj_open_value *value);

#endif
