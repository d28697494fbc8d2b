/* A tensor of balls, as a reference reads it. */
#ifndef OJ_REFERENCE_BALLS_H
#define OJ_REFERENCE_BALLS_H

#include "reference/integer.h"

/* Its elements lie in row-major order. With neither `data` nor planes, all are 0. */
typedef struct oj_balls {
    oj_desc desc;
    const void *data; /* exact values, stored in the dtype */
    oj_planes planes; /* else: what an earlier step computed */
    bool on_gpu;      /* as in oj_array */
} oj_balls;

/* Shares the array's data. */
OJ_INLINE_RULE oj_balls oj_balls_of(const oj_array *array) {
    return (oj_balls){array->desc, array->data, {NULL}, array->on_gpu};
}

/* An element as it is, for an operator that only moves it. */
OJ_INLINE_RULE oj_ball oj_read(const oj_balls *x, int64_t i) {
    if (x->desc.dtype == OJ_I64 && x->data) return oj_exact_integer(((const int64_t *)x->data)[i]);
    if (__builtin_expect(x->data != NULL, 1)) return oj_exact(oj_load(x->data, x->desc.dtype, i));
    return x->planes.v ? oj_planes_at(&x->planes, i) : oj_exact(0);
}

/* An element as an operand of arithmetic. */
OJ_INLINE_RULE oj_ball oj_get(const oj_rounding *how, const oj_balls *x, int64_t i) {
    return oj_flushable(how, oj_read(x, i));
}

/* An element's value. The caller answers for its radius. */
OJ_INLINE_RULE double oj_value_at(const oj_balls *x, int64_t i) {
    return oj_read(x, i).v;
}

/* The same of an integer tensor. */
OJ_INLINE_RULE int64_t oj_index_at(const oj_balls *x, int64_t i) {
    return x->data ? oj_load_int(x->data, x->desc.dtype, i) : oj_integer_of(oj_read(x, i));
}

/* The same balls on the GPU or on the host: a copy, unless they lie there. Between oj_gpu_enter and its end.
 */
oj_balls oj_balls_on(bool on_gpu, oj_arena *arena, const oj_balls *x);

/* oj_planes_new, there. */
oj_planes oj_planes_on(bool on_gpu, oj_arena *arena, int64_t count);

#endif
