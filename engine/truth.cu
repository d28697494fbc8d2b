/* reference/truth.c. */
#include "engine/calls.cuh"
#include "engine/reduction.cuh"

extern "C" {
#include "ops/truth.h"
#include "reference/truth_rules.h"
}

namespace {

void truth(oj_ref *ref) {
    const oj_reduction_call c(ref);
    const bool deciding = ref->p->op->tag == OJ_ANY;
    oj_scratch scratch;
    oj_votes *votes = scratch.zeros<oj_votes>(oj_count(ref->p->out));
    oj_each(oj_count(&c.x.desc), [=] __device__(int64_t i) {
        oj_add_vote(&votes[c.groups.across.position_of(i)], deciding, oj_get(&c.how, &c.x, i));
    });
    oj_put_all(
        ref, 0, [=] __device__(int64_t group) { return oj_outcome_of_votes(votes[group], deciding); }, true);
}

} // namespace

extern "C" const oj_engine_reference oj_engine_truth[] = {{"any", truth}, {"all", truth}, {}};
