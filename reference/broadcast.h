/* Positions in a tensor to which others are broadcast. */
#ifndef OJ_REFERENCE_BROADCAST_H
#define OJ_REFERENCE_BROADCAST_H

#include "ops/rules.h"

/* Moves `index` to the next position in row-major order, along the axes in the mask alone. After the
 * last position those axes are back at 0. */
OJ_INLINE_RULE void oj_step(const oj_desc *whole, unsigned axes, int64_t *index) {
    for (int axis = oj_min(whole->rank, OJ_MAX_RANK) - 1; axis >= 0; axis--) {
        if (!(axes & OJ_BIT(axis))) continue;
        if (++index[axis] < whole->shape[axis]) return;
        index[axis] = 0;
    }
}

/* The element at `index` of a tensor that has these oj_broadcast_strides. */
OJ_INLINE_RULE int64_t oj_element_at(const oj_desc *whole, const int64_t *strides, const int64_t *index) {
    int64_t element = 0;
    for (int axis = 0; axis < whole->rank; axis++) element += index[axis] * strides[axis];
    return element;
}

/* The positions that one element of `part` stands for. Step `count` times along `repeated` to visit
 * them, then once along the other axes for the next element. */
typedef struct oj_repeats {
    unsigned repeated;
    int64_t count;
    int64_t index[OJ_MAX_RANK];
} oj_repeats;

OJ_INLINE_RULE oj_repeats oj_repeats_of(const oj_desc *part, int64_t element, const oj_desc *whole) {
    oj_repeats repeats = {.count = 1};
    int missing = whole->rank - part->rank;
    oj_unravel(part, element, repeats.index + missing);
    for (int axis = 0; axis < whole->rank; axis++) {
        if (axis >= missing && part->shape[axis - missing] != 1) continue;
        repeats.repeated |= OJ_BIT(axis);
        repeats.count *= whole->shape[axis];
    }
    return repeats;
}

#endif
