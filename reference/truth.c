#include "ops/truth.h"
#include "reference/group.h"

OJ_FOR_GROUP(forward, ref, g) {
    const bool deciding = ref->p->op->tag == OJ_ANY;
    bool decided = false, in_doubt = false;
    for (int64_t k = 0; k < g->at.count; k++) {
        oj_ball x = oj_get(ref->how, g->x, oj_next_member(g));
        bool open = x.r > 0 && fabs(x.v) <= x.r;
        in_doubt |= open;
        decided |= !open && (x.v != 0) == deciding;
    }
    oj_ball sides[] = {oj_exact(decided == deciding), oj_exact(deciding)};
    oj_put_any(ref, 0, g->slice, sides, in_doubt ? 2 : 1);
}

const oj_reference oj_references_truth[] = {
    {"any", {OJ_GROUP_FORWARD(forward)}}, {"all", {OJ_GROUP_FORWARD(forward)}}, {0}};
