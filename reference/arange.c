#include "reference/arange.h"

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_progression terms = oj_progression_of(ref->p);
    for (int64_t i = begin; i < end; i++) oj_put(ref, 0, i, oj_progression_at(ref->how, terms, (double)i));
}

static int64_t elements(const oj_problem *p) {
    return oj_count(&p->out[0]);
}

const oj_reference oj_references_arange[] = {{"arange", {{OJ_FORWARD_RESULTS, elements, forward}}}, {0}};
