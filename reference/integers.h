/* Pointwise operators on integers and bools, computed in 128 bits and then wrapped to the dtype. */
#ifndef OJ_REFERENCE_INTEGERS_H
#define OJ_REFERENCE_INTEGERS_H

#include "ops/binary.h"
#include "ops/unary.h"
#include "reference/pointwise.h"

/* Any pointwise operator but `where`. */
typedef struct oj_integer_function {
    int tag, inputs;
    oj_dtype from, to;
    int64_t alpha;       /* of add and sub */
    int64_t least, most; /* of clamp */
} oj_integer_function;

static inline oj_integer_function oj_integer_function_of(const oj_problem *p) {
    oj_integer_function f = {p->op->tag, p->op->input_count, p->in[0].dtype, p->out[0].dtype,
                             1,          INT64_MIN,          INT64_MAX};
    if (f.tag == OJ_ADD || f.tag == OJ_SUB) f.alpha = (int64_t)oj_float(p, OJ_ADD_ALPHA);
    if (f.tag == OJ_CLAMP && p->attrs[OJ_CLAMP_MIN].is_set) f.least = (int64_t)oj_float(p, OJ_CLAMP_MIN);
    if (f.tag == OJ_CLAMP && p->attrs[OJ_CLAMP_MAX].is_set) f.most = (int64_t)oj_float(p, OJ_CLAMP_MAX);
    return f;
}

OJ_RULE oj_sides oj_integer_value(const oj_integer_function *f, const oj_balls *in, const oj_elements *at);

#endif
