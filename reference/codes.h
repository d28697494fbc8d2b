/* Values of narrow and packed dtypes. Rounding to one is a staircase: where a ball lies across a step, the
 * code on either side is right. */
#ifndef OJ_REFERENCE_CODES_H
#define OJ_REFERENCE_CODES_H

#include "reference/piecewise.h"

/* Value i of a tensor, which for a packed dtype is half of element i / 2. */
oj_ball oj_value_of(const oj_balls *x, int64_t i);

typedef struct oj_coding {
    const oj_dtype_info *format; /* narrow, or a small integer */
    bool saturates;
    double (*to_whole)(double); /* for an integer */
    double zero_point;
} oj_coding;

/* The values that x may get in the format. */
oj_sides oj_coded(const oj_coding *coding, oj_ball x);

/* Puts elements [begin, end) of y from its values, of which a packed element takes two. */
void oj_put_values(oj_ref *ref, int64_t begin, int64_t end, oj_sides (*value)(const oj_ref *ref, int64_t i));

#endif
