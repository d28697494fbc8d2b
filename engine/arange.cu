#include "engine/family.cuh"

extern "C" {
#include "reference/arange.h"
}

namespace {

void arange(oj_ref *ref) {
    const oj_progression terms = oj_progression_of(ref->p);
    const oj_rounding how = *ref->how;
    oj_put_all(ref, 0, [=] __device__(int64_t i) { return oj_progression_at(&how, terms, (double)i); });
}

} // namespace

extern "C" const oj_engine_reference oj_engine_arange[] = {{"arange", arange}, {}};
