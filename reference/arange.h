/* The rule of arange. */
#ifndef OJ_REFERENCE_ARANGE_H
#define OJ_REFERENCE_ARANGE_H

#include "ops/arange.h"
#include "reference/reference.h"

typedef struct oj_progression {
    oj_dtype dtype;
    double start, step;
} oj_progression;

static inline oj_progression oj_progression_of(const oj_problem *p) {
    return (oj_progression){p->out[0].dtype, oj_float(p, OJ_ARANGE_START), oj_float(p, OJ_ARANGE_STEP)};
}

OJ_INLINE_RULE oj_ball oj_progression_at(const oj_rounding *how, oj_progression terms, double i) {
    const double start = terms.start, step = terms.step;
    /* Whole numbers are exact as far as the compute type counts, which positions rely on. */
    const double exact_reach = oj_compute_dtype(terms.dtype) == OJ_F32 ? 0x1p24 : 0x1p53;
    if (!oj_is_floating(terms.dtype) ||
        (start == floor(start) && step == floor(step) && fabs(start) + fabs(i * step) <= exact_reach))
        return oj_exact(start + i * step);
    /* A vector kernel rounds its first lane's value, and adds a multiple of the step to that. */
    oj_ball distance = oj_mul(how, oj_const(how, i), oj_const(how, step));
    return oj_widen(oj_add(how, oj_const(how, start), distance), how->u * (fabs(start) + oj_reach(distance)));
}

#endif
