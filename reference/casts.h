/* The rules of cast, bitcast and fill. */
#ifndef OJ_REFERENCE_CASTS_H
#define OJ_REFERENCE_CASTS_H

#include "ops/cast.h"
#include "reference/piecewise.h"

typedef struct oj_cast {
    oj_dtype from, to;
    bool saturates;
    oj_dtype_info format; /* of one value of `to` */
} oj_cast;

static inline oj_cast oj_cast_of(const oj_problem *p) {
    return (oj_cast){p->in[OJ_CAST_X].dtype, p->out[0].dtype, oj_flag(p, OJ_CAST_SATURATE),
                     *oj_format_of(p->out[0].dtype)};
}

OJ_RULE oj_sides oj_cast_value(const oj_cast *cast, oj_ball x);

/* The same without saturation, to a dtype that is not coded, and to a floating one. */
OJ_RULE oj_sides oj_converted(oj_dtype from, oj_dtype to, oj_ball x);
OJ_RULE oj_sides oj_cast_to_floating(oj_dtype from, oj_dtype to, oj_ball x);

/* The bits of x, which is an element of `array`, as a `to`. */
OJ_RULE oj_sides oj_reinterpreted(const oj_balls *array, oj_dtype to, oj_ball x);

#endif
