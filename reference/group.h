/* For reductions: the group of elements of x that go into one element of y. */
#ifndef OJ_REFERENCE_GROUP_H
#define OJ_REFERENCE_GROUP_H

#include "ops/axes.h"
#include "reference/broadcast.h"
#include "reference/reference.h"

typedef struct oj_group {
    const oj_balls *x;
    int64_t strides[OJ_MAX_RANK];
    oj_repeats at;
    int64_t slice; /* the element of y */

    /* The innermost reduced axis is walked by counting. */
    unsigned outer_axes;
    int64_t run_length, step, left, next;
} oj_group;

/* The group's next element of x. After `at.count` of them it starts over. */
static inline int64_t oj_next_member(oj_group *g) {
    if (g->left == 0) {
        g->next = oj_element_at(&g->x->desc, g->strides, g->at.index);
        oj_step(&g->x->desc, g->outer_axes, g->at.index);
        g->left = g->run_length;
    }
    g->left--;
    g->next += g->step;
    return g->next - g->step;
}

/* A pass's `slices`. */
static inline int64_t oj_group_count(const oj_problem *p) {
    return oj_count(&p->out[0]);
}

static inline oj_group oj_group_at(const oj_ref *ref, int64_t slice) {
    oj_group g = {.x = &ref->in[OJ_REDUCE_X], .slice = slice};
    oj_desc y = oj_reduced_shape(ref->p);
    oj_broadcast_strides(&g.x->desc, &g.x->desc, g.strides);
    g.at = oj_repeats_of(&y, slice, &g.x->desc);
    g.run_length = 1;
    for (int axis = 0; axis < y.rank; axis++) {
        if (!(g.at.repeated & OJ_BIT(axis)) || g.x->desc.shape[axis] == 1) continue;
        g.outer_axes = g.at.repeated & ~OJ_BIT(axis);
        g.run_length = g.x->desc.shape[axis];
        g.step = g.strides[axis];
    }
    return g;
}

/* `put` must go through the group a whole number of times. */
static inline void oj_each_group(oj_ref *ref, int64_t begin, int64_t end, void (*put)(oj_ref *, oj_group *)) {
    for (oj_group g = oj_group_at(ref, begin); g.slice < end; g.slice++) {
        put(ref, &g);
        oj_step(&g.x->desc, ~g.at.repeated, g.at.index);
    }
}

/* Defines a pass's `eval`, whose body follows and sees one group at a time. */
#define OJ_FOR_GROUP(name, ref, g)                                \
    static void name##_of_group(oj_ref *, oj_group *);            \
    static void name(oj_ref *(ref), int64_t begin, int64_t end) { \
        oj_each_group(ref, begin, end, name##_of_group);          \
    }                                                             \
    static void name##_of_group(oj_ref *(ref), oj_group *(g))

#define OJ_GROUP_FORWARD(eval) \
    { OJ_FORWARD_RESULTS, oj_group_count, eval }
#define OJ_GROUP_BACKWARD(...) \
    { OJ_BACKWARD_RESULTS, oj_group_count, __VA_ARGS__ }

#endif
