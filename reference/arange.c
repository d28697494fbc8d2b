#include "ops/arange.h"
#include "reference/reference.h"

/* A vector kernel rounds its first lane's value, and adds a multiple of the step to that. */
static oj_ball value_at(const oj_rounding *how, double start, double step, double i) {
    oj_ball distance = oj_mul(how, oj_const(how, i), oj_const(how, step));
    return oj_widen(oj_add(how, oj_const(how, start), distance), how->u * (fabs(start) + oj_reach(distance)));
}

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_dtype dtype = ref->p->out[0].dtype;
    const double start = oj_float(ref->p, OJ_ARANGE_START), step = oj_float(ref->p, OJ_ARANGE_STEP);
    const double exact_reach = oj_compute_dtype(dtype) == OJ_F32 ? 0x1p24 : 0x1p53;
    for (int64_t i = begin; i < end; i++) {
        /* Whole numbers are exact as far as the compute type counts, which positions rely on. */
        bool exact = !oj_is_floating(dtype) || (start == floor(start) && step == floor(step) &&
                                                fabs(start) + fabs((double)i * step) <= exact_reach);
        oj_put(ref, 0, i,
               exact ? oj_exact(start + (double)i * step) : value_at(ref->how, start, step, (double)i));
    }
}

static int64_t elements(const oj_problem *p) {
    return oj_count(&p->out[0]);
}

const oj_reference oj_references_arange[] = {{"arange", {{OJ_FORWARD_RESULTS, elements, forward}}}, {0}};
