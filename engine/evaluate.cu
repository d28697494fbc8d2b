/* From a request to its family. */
#include "engine/family.cuh"
#include "engine_families.h"

extern "C" {
#include "base/parallel.h"

#define DECLARE(family) extern const oj_engine_reference oj_engine_##family[];
OJ_ENGINE_FAMILIES(DECLARE)
}

namespace {

#define LIST(family) oj_engine_##family,
const oj_engine_reference *const families[] = {OJ_ENGINE_FAMILIES(LIST) nullptr};

/* The host runs this many parts ahead of the GPU at most, or it would see no time pass. */
constexpr int PARTS_AHEAD = 4;

struct {
    double started;
    int parts;
} work;

const oj_engine_reference *reference_of(const oj_op *op) {
    for (const oj_engine_reference *const *family = families; *family; family++)
        for (const oj_engine_reference *reference = *family; reference->op; reference++)
            if (strcmp(reference->op, op->name) == 0) return reference;
    return nullptr;
}

void show_progress(const oj_ref *ref, double share) {
    if (ref->sink->means.progress)
        ref->sink->means.progress(ref->p, ref->wanted & OJ_BACKWARD_RESULTS, share,
                                  oj_seconds() - work.started);
}

} // namespace

bool oj_goes_on(oj_ref *ref, double share) {
    if (++work.parts % PARTS_AHEAD == 0) {
        oj_engine_wait();
        show_progress(ref, share);
    }
    return !oj_engine_has_failed() && !oj_is_interrupted(ref->sink);
}

void oj_put_tile(oj_ref *ref, int result, const oj_gpu_tile &tile) {
    if (!oj_wants(ref, result) || tile.count == 0) return;
    ref->outlets[result].put += tile.count;
    ref->sink->gpu_tile(ref->sink->context, result, &tile);
}

bool oj_engine_knows(const oj_op *op) {
    return reference_of(op);
}

unsigned oj_engine_evaluate(oj_ref *ref) {
    const oj_engine_reference *reference = reference_of(ref->p->op);
    if (!reference || !ref->wanted) return 0;
    work = {oj_seconds()};
    reference->evaluate(ref);
    if (work.parts >= PARTS_AHEAD) show_progress(ref, 1);
    unsigned done = 0;
    for (int result = 0; result < OJ_MAX_RESULTS; result++)
        if (ref->outlets[result].put > 0) done |= OJ_BIT(result);
    return done;
}
