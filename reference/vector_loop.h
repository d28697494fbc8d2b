/* How a scalar rule becomes an operation on vectors. */
#ifndef OJ_REFERENCE_VECTOR_LOOP_H
#define OJ_REFERENCE_VECTOR_LOOP_H

#include "reference/vectors.h"

/* No rule treats a ball that reaches no further in a special way. */
#define OJ_ORDINARY (FLT_MAX / 4.0)

typedef oj_ball oj_rule_of_two(const oj_rounding *how, oj_ball a, oj_ball b);

OJ_ALWAYS_INLINE double oj_extent(oj_ball a) {
    return fabs(a.v) + a.r;
}

/* With these known to the compiler, the rules have no calls, and their branches become selections. */
OJ_ALWAYS_INLINE oj_rounding oj_plain_rounding(const oj_rounding *how, oj_dtype storage) {
    return (oj_rounding){
        .storage = storage, .declared = how->declared, .in_range = true, .u = how->u, .tiny = how->tiny};
}

OJ_ALWAYS_INLINE void oj_apply_at(const oj_rounding *how, oj_rule_of_two *rule, const oj_planes *a,
                                  const oj_planes *b, double most, const oj_planes *to, int64_t k) {
    const oj_ball first = oj_planes_at(a, k), second = oj_planes_at(b, k);
    oj_ball y = rule(how, first, second);
    y.r = oj_extent(first) + oj_extent(second) + oj_extent(y) <= most ? y.r : NAN;
    oj_planes_set(to, k, y);
}

OJ_ALWAYS_INLINE oj_planes oj_apply_in(oj_vectors *w, oj_dtype storage, double most, oj_rule_of_two *rule,
                                       oj_planes a, oj_planes b) {
    const oj_rounding how = oj_plain_rounding(w->how, storage);
    const oj_planes room = oj_vector_new(w), y = {room.v, room.r, room.s2, room.e};
    const int64_t length = w->length;
#pragma omp simd
    for (int64_t k = 0; k < length; k++) oj_apply_at(&how, rule, &a, &b, most, &y, k);
    return y;
}

/* For a rule that is the same in all storage types that are computed in f32. */
OJ_ALWAYS_INLINE oj_planes oj_apply(oj_vectors *w, oj_rule_of_two *rule, oj_planes a, oj_planes b) {
    return oj_apply_in(w, OJ_F32, OJ_ORDINARY, rule, a, b);
}

/* Defines NAME_all. */
#define OJ_FOR_ALL(name, rule)                                                           \
    OJ_ON_VECTORS static oj_planes name##_all(oj_vectors *w, oj_planes a, oj_planes b) { \
        return oj_apply(w, rule, a, b);                                                  \
    }

/* The rules of one operand get it twice. */
#define OJ_AS_RULE(name, result)                                                     \
    OJ_ALWAYS_INLINE oj_ball name(const oj_rounding *how, oj_ball a, oj_ball same) { \
        (void)how;                                                                   \
        (void)same;                                                                  \
        return result;                                                               \
    }

OJ_ALWAYS_INLINE oj_ball oj_open_if(bool is_open, oj_ball a) {
    return (oj_ball){a.v, is_open ? NAN : a.r, a.s2, a.e};
}

OJ_ALWAYS_INLINE oj_ball oj_select(bool first, oj_ball a, oj_ball b) {
    return (oj_ball){first ? a.v : b.v, first ? a.r : b.r, first ? a.s2 : b.s2, first ? a.e : b.e};
}

#endif
