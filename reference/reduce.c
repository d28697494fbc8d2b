/* A slice is an element of y, with the group of elements of x that go into it. */
#include "ops/reduce.h"
#include "reference/group.h"
#include "reference/peak.h"
#include "reference/totals.h"

enum { GRAD_X = OJ_GRAD(OJ_REDUCE_X), MOST_SIDES = 16 };

OJ_FOR_GROUP(sum_forward, ref, g) {
    const oj_rounding *how = ref->how;
    oj_tally tally = {ref->p->out[0].dtype};
    for (int64_t k = 0; k < g->at.count; k++) oj_tally_add(how, &tally, oj_get(how, g->x, oj_next_member(g)));
    oj_put(ref, 0, g->slice,
           ref->p->op->tag == OJ_MEAN ? oj_mean_of(how, &tally.sum, g->at.count)
                                      : oj_tally_total(how, &tally));
}

OJ_FOR_GROUP(sum_backward, ref, g) {
    const oj_rounding *how = ref->how;
    oj_ball each = oj_get(how, ref->upstream, g->slice);
    if (ref->p->op->tag == OJ_MEAN) each = oj_div(how, each, oj_const(how, (double)g->at.count));
    for (int64_t k = 0; k < g->at.count; k++) oj_put(ref, GRAD_X, oj_next_member(g), each);
}

static oj_peak peak_of(const oj_ref *ref, oj_group *g) {
    oj_peak peak = {oj_seeks_least(ref->p)};
    for (int64_t k = 0; k < g->at.count; k++) oj_peak_add(&peak, oj_read(g->x, oj_next_member(g)));
    return peak;
}

/* The positions in the group that may hold the first extreme value, the nominal one first. */
typedef struct winners {
    oj_ball positions[MOST_SIDES];
    int64_t count;
} winners;

static winners winners_of(oj_group *g, const oj_peak *peak) {
    winners w = {{oj_exact((double)peak->first)}, 1};
    for (int64_t k = 0; peak->inexact && k < g->at.count; k++)
        if (oj_may_win(peak, oj_read(g->x, oj_next_member(g)), k) && k != peak->first)
            w.positions[w.count++ % MOST_SIDES] = oj_exact((double)k);
    return w;
}

OJ_FOR_GROUP(max_forward, ref, g) {
    const oj_peak peak = peak_of(ref, g);
    const int result = oj_position_result(ref->p);
    if (result != 0) oj_put(ref, 0, g->slice, oj_flushable(ref->how, oj_peak_value(&peak)));
    if (result < 0) return;
    const winners w = winners_of(g, &peak);
    if (w.count > MOST_SIDES)
        oj_put(ref, result, g->slice, oj_unspecified());
    else
        oj_put_any(ref, result, g->slice, w.positions, (int)w.count);
}

OJ_FOR_GROUP(amax_backward, ref, g) {
    const oj_peak peak = peak_of(ref, g);
    int64_t contenders = 0;
    for (int64_t k = 0; k < g->at.count; k++)
        contenders += oj_contends(&peak, oj_read(g->x, oj_next_member(g)));
    oj_shares shares = oj_share_out(ref->how, &peak, contenders, oj_get(ref->how, ref->upstream, g->slice));
    for (int64_t k = 0; k < g->at.count; k++) {
        int64_t i = oj_next_member(g);
        oj_put_share(ref, GRAD_X, i, &shares, oj_contends(&peak, oj_read(g->x, i)), 1);
    }
}

OJ_FOR_GROUP(max_backward, ref, g) {
    const oj_peak peak = peak_of(ref, g);
    const oj_ball upstream = oj_get(ref->how, ref->upstream, g->slice);
    const double named = ref->got && ref->got[1].data ? oj_at(&ref->got[1], g->slice) : -1;
    oj_rivals rivals = {0};
    for (int64_t k = 0; peak.inexact && k < g->at.count; k++)
        oj_add_rival(&rivals, &peak, oj_read(g->x, oj_next_member(g)), k, named);
    for (int64_t k = 0; k < g->at.count; k++) {
        const int64_t i = oj_next_member(g);
        const oj_sides sides = oj_gradient_of_winner(&peak, rivals, named, oj_read(g->x, i), k, upstream);
        oj_put_sides(ref, GRAD_X, i, &sides);
    }
}

const oj_reference oj_references_reduce[] = {
    {"sum", {OJ_GROUP_FORWARD(sum_forward), OJ_GROUP_BACKWARD(sum_backward)}},
    {"mean", {OJ_GROUP_FORWARD(sum_forward), OJ_GROUP_BACKWARD(sum_backward)}},
    {"amax", {OJ_GROUP_FORWARD(max_forward), OJ_GROUP_BACKWARD(amax_backward, .follows = true)}},
    {"amin", {OJ_GROUP_FORWARD(max_forward), OJ_GROUP_BACKWARD(amax_backward, .follows = true)}},
    {"argmax", {OJ_GROUP_FORWARD(max_forward)}},
    {"argmin", {OJ_GROUP_FORWARD(max_forward)}},
    {"max", {OJ_GROUP_FORWARD(max_forward), OJ_GROUP_BACKWARD(max_backward, .follows = true)}},
    {"min", {OJ_GROUP_FORWARD(max_forward), OJ_GROUP_BACKWARD(max_backward, .follows = true)}},
    {0},
};
