/* Integers as balls. From 2^53 on, `v` is the nearest double, and the rest rides in a radius far too
 * small to mean anything else. So whatever only moves a ball keeps every digit. */
#ifndef OJ_REFERENCE_INTEGER_H
#define OJ_REFERENCE_INTEGER_H

#include "reference/ball.h"

#define OJ_REST_UNIT 0x1p-1000
enum { OJ_REST_BIAS = 3072, OJ_MOST_REST = 512 }; /* no sum of two such radii is a third */

/* Modulo 2^64, since the largest integers round to 2^63. */
OJ_INLINE_RULE uint64_t oj_wrapped(double whole) {
    return whole < 0 ? (uint64_t)(int64_t)whole : (uint64_t)whole;
}

OJ_INLINE_RULE oj_ball oj_exact_integer(int64_t value) {
    double v = (double)value;
    if (fabs(v) < 0x1p53) return oj_exact(v);
    return oj_around(v, (double)((int64_t)((uint64_t)value - oj_wrapped(v)) + OJ_REST_BIAS) * OJ_REST_UNIT);
}

OJ_INLINE_RULE bool oj_is_long_integer(oj_ball a) {
    return fabs(a.v) >= 0x1p53 && fabs(a.v) <= 0x1p63 &&
           fabs(a.r - OJ_REST_BIAS * OJ_REST_UNIT) <= OJ_MOST_REST * OJ_REST_UNIT;
}

/* Whether a ball of an integer tensor is one integer, and no doubt between several. */
OJ_INLINE_RULE bool oj_is_certain(oj_ball a) {
    return a.r == 0 || oj_is_long_integer(a);
}

OJ_INLINE_RULE int64_t oj_integer_of(oj_ball a) {
    int64_t rest = oj_is_long_integer(a) ? (int64_t)(a.r / OJ_REST_UNIT) - OJ_REST_BIAS : 0;
    return fabs(a.v) <= 0x1p63 ? (int64_t)(oj_wrapped(a.v) + (uint64_t)rest) : 0;
}

#endif
