/* A tensor of balls, as a reference reads it. */
#ifndef OJ_REFERENCE_BALLS_H
#define OJ_REFERENCE_BALLS_H

#include "reference/integer.h"

/* Its elements lie in row-major order. With neither `data` nor planes, all are 0. */
typedef struct oj_balls {
    oj_desc desc;
    const void *data; /* exact values, stored in the dtype */
    oj_planes planes; /* else: what an earlier step computed */
} oj_balls;

/* Shares the array's data. */
static inline oj_balls oj_balls_of(const oj_array *array) {
    return (oj_balls){array->desc, array->data};
}

/* An element as it is, for an operator that only moves it. */
static inline oj_ball oj_read(const oj_balls *x, int64_t i) {
    if (x->desc.dtype == OJ_I64 && x->data) return oj_exact_integer(((const int64_t *)x->data)[i]);
    if (__builtin_expect(x->data != NULL, 1)) return oj_exact(oj_load(x->data, x->desc.dtype, i));
    return x->planes.v ? oj_planes_at(&x->planes, i) : oj_exact(0);
}

/* An element as an operand of arithmetic. */
static inline oj_ball oj_get(const oj_rounding *how, const oj_balls *x, int64_t i) {
    return oj_flushable(how, oj_read(x, i));
}

/* An element's value. The caller answers for its radius. */
static inline double oj_value_at(const oj_balls *x, int64_t i) {
    return oj_read(x, i).v;
}

/* The same of an integer tensor. */
static inline int64_t oj_index_at(const oj_balls *x, int64_t i) {
    return x->data ? oj_load_int(x->data, x->desc.dtype, i) : oj_integer_of(oj_read(x, i));
}

#endif
