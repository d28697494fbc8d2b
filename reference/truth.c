#include "ops/truth.h"
#include "reference/group.h"
#include "reference/truth_rules.h"

OJ_FOR_GROUP(forward, ref, g) {
    const bool deciding = ref->p->op->tag == OJ_ANY;
    oj_votes votes = {0};
    for (int64_t k = 0; k < g->at.count; k++)
        oj_add_vote(&votes, deciding, oj_get(ref->how, g->x, oj_next_member(g)));
    const oj_sides y = oj_outcome_of_votes(votes, deciding);
    oj_put_sides(ref, 0, g->slice, &y);
}

const oj_reference oj_references_truth[] = {
    {"any", {OJ_GROUP_FORWARD(forward)}}, {"all", {OJ_GROUP_FORWARD(forward)}}, {0}};
