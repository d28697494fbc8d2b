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

static bool may_win(const oj_peak *peak, oj_ball x, int64_t k) {
    return k == peak->first || (oj_contends(peak, x) && !(oj_is_certain(x) && oj_is_certain(peak->top)));
}

static winners winners_of(oj_group *g, const oj_peak *peak) {
    winners w = {{oj_exact((double)peak->first)}, 1};
    for (int64_t k = 0; peak->inexact && k < g->at.count; k++)
        if (may_win(peak, oj_read(g->x, oj_next_member(g)), k) && k != peak->first)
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

/* Where more than one element may win, the backend's position decides, if it shows one of them. */
OJ_FOR_GROUP(max_backward, ref, g) {
    const oj_peak peak = peak_of(ref, g);
    const winners w = winners_of(g, &peak);
    const oj_ball sides[] = {oj_get(ref->how, ref->upstream, g->slice), oj_exact(0)};
    int64_t winner = w.count == 1 ? peak.first : -1;
    for (int k = 0; ref->got && ref->got[1].data && k < oj_min(w.count, MOST_SIDES); k++)
        if (w.positions[k].v == oj_at(&ref->got[1], g->slice)) winner = (int64_t)w.positions[k].v;
    for (int64_t k = 0; k < g->at.count; k++) {
        int64_t i = oj_next_member(g);
        if (winner < 0 && may_win(&peak, oj_read(g->x, i), k))
            oj_put_any(ref, GRAD_X, i, sides, 2);
        else
            oj_put(ref, GRAD_X, i, sides[k != winner]);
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
