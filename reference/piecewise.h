/* Functions with kinks and jumps, on balls that may lie across one. */
#ifndef OJ_REFERENCE_PIECEWISE_H
#define OJ_REFERENCE_PIECEWISE_H

#include "reference/reference.h"

/* What an element may be: one ball, either of two, or anything between two. The first is the nominal one. */
typedef struct oj_sides {
    oj_ball at[2];
    int count;
    bool between;
    oj_ball blurred; /* as in oj_jump */
} oj_sides;

OJ_INLINE_RULE oj_sides oj_just(oj_ball a) {
    return (oj_sides){{a}, 1};
}

OJ_INLINE_RULE oj_sides oj_either(oj_ball nominal, oj_ball other) {
    return (oj_sides){{nominal, other}, 2};
}

OJ_INLINE_RULE oj_sides oj_between(oj_ball nominal, oj_ball other) {
    return oj_is_finite(nominal) && oj_is_finite(other) ? (oj_sides){{nominal, other}, 2, true}
                                                        : oj_just(oj_unspecified());
}

OJ_INLINE_RULE oj_ball oj_all_sides(oj_sides s) {
    return s.count == 1 ? s.at[0] : s.blurred.r > 0 ? s.blurred : oj_hull(s.at[0], s.at[1]);
}

OJ_INLINE_RULE oj_jump oj_jump_of(const oj_sides *s) {
    return (oj_jump){s->at, s->count, s->between, s->blurred};
}

static inline void oj_put_sides(oj_ref *ref, int result, int64_t i, const oj_sides *s) {
    if (s->count == 1) {
        oj_put(ref, result, i, s->at[0]);
        return;
    }
    const oj_jump jump = oj_jump_of(s);
    oj_put_jump(ref, result, i, &jump);
}

/* Whether a right kernel takes the second of two sides: with what chance, and whether the run does. */
typedef struct oj_doubt {
    double chance;
    bool in_run;
} oj_doubt;

/* That a and b, which overlap, stand the other way round than their values do. Where they are exact, nothing
 * is known of what a kernel makes of the tie, and the chance is 0. */
OJ_RULE oj_doubt oj_doubt_of_order(oj_ball a, oj_ball b);

/* Sets `blurred`, unless the chance is 0. */
OJ_RULE oj_sides oj_weighed(oj_sides s, oj_doubt doubt);

/* Whether a > b wherever the two lie in their balls. False beside a NaN. */
OJ_INLINE_RULE bool oj_surely_above(oj_ball a, oj_ball b) {
    if (oj_is_unspecified(a) || oj_is_unspecified(b)) return false;
    return a.v - b.v > a.r + b.r;
}

/* The larger of two, without a rounding. A NaN wins. */
OJ_RULE oj_ball oj_larger(oj_ball a, oj_ball b);

OJ_INLINE_RULE oj_ball oj_smaller(oj_ball a, oj_ball b) {
    return oj_neg(oj_larger(oj_neg(a), oj_neg(b)));
}

/* A function that never falls, and moves a value to one of a few nearby. */
typedef struct oj_stairs {
    double (*at)(const void *context, double x);
    const void *context;
} oj_stairs;

OJ_RULE oj_sides oj_stepped(oj_stairs f, oj_ball x);

/* The same for a function such as floor. */
OJ_RULE oj_sides oj_staircase(double (*f)(double), oj_ball x);

/* A bool that is `nominal`, or perhaps not. */
OJ_INLINE_RULE oj_sides oj_truth(bool nominal, bool certain) {
    return certain ? oj_just(oj_exact(nominal)) : oj_either(oj_exact(nominal), oj_exact(!nominal));
}

/* The gradient where the slope is 0. A kernel may select 0 or multiply by it, which differ if g is not
 * finite. */
OJ_INLINE_RULE oj_sides oj_flat(oj_ball g) {
    if (oj_is_finite(g)) return oj_just(oj_exact(0));
    return oj_either(oj_exact(0), oj_is_unspecified(g) ? g : oj_exact(NAN));
}

/* The gradient of a function whose slope changes where x passes `kink`. */
OJ_INLINE_RULE oj_sides oj_kinked(oj_ball x, oj_ball kink, oj_sides below, oj_sides above) {
    if (oj_surely_above(x, kink)) return above;
    if (oj_surely_above(kink, x)) return below;
    oj_ball low = oj_all_sides(below), high = oj_all_sides(above);
    return oj_weighed(x.v > kink.v ? oj_between(high, low) : oj_between(low, high),
                      oj_doubt_of_order(x, kink));
}

#endif
