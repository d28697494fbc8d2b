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

/* How the inputs' elements move with those of y. */
typedef struct oj_operand_walk {
    const oj_problem *p;
    int64_t strides[OJ_MAX_OPERANDS][OJ_MAX_RANK];
    int64_t run_length, steps[OJ_MAX_OPERANDS]; /* within a run of y's last axes, each input moves evenly */
} oj_operand_walk;

oj_operand_walk oj_operand_walk_of(const oj_problem *p);
oj_elements oj_elements_at(const oj_operand_walk *walk, int64_t y);

/* Puts elements [begin, end) of y. In an OJ_INNER_LOOP, `value` is inlined. */
OJ_ALWAYS_INLINE void oj_put_each(oj_ref *ref, int64_t begin, int64_t end,
                                  oj_sides (*value)(const oj_ref *, const oj_elements *)) {
    const oj_operand_walk walk = oj_operand_walk_of(ref->p);
    for (int64_t i = begin; i < end;) {
        oj_elements at = oj_elements_at(&walk, i);
        for (int64_t stop = oj_min(i - i % walk.run_length + walk.run_length, end); i < stop; at.y = ++i) {
            oj_sides sides = value(ref, &at);
            if (sides.count == 1) {
                oj_put(ref, 0, i, sides.at[0]);
            } else {
                const oj_sides copy = sides; /* so that the other stays in registers */
                oj_put_sides(ref, 0, i, &copy);
            }
            for (int k = 0; k < OJ_MAX_OPERANDS; k++) at.in[k] += walk.steps[k];
        }
    }
}

/* Puts elements [begin, end) of an input's gradient: each is the sum of `term` over the elements of y that
 * it was repeated for. */
void oj_put_summed(oj_ref *ref, int input, int64_t begin, int64_t end,
                   oj_sides (*term)(const oj_ref *, int input, const oj_elements *));

/* Puts elements [begin, end) of y, of any pointwise operator but `where`, on inputs that are integers or
 * bool. */
void oj_put_integers(oj_ref *ref, int64_t begin, int64_t end);

#endif
