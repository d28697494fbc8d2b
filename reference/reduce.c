/* A slice is an element of y, with the group of elements of x that go into it. */
#include "ops/reduce.h"
#include "reference/broadcast.h"
#include "reference/reference.h"

enum { GRAD_X = OJ_GRAD(OJ_REDUCE_X) };

typedef struct group {
    const oj_balls *x;
    int64_t strides[OJ_MAX_RANK];
    oj_repeats at;
} group;

static group group_of(const oj_ref *ref, int64_t slice) {
    group g = {.x = &ref->in[OJ_REDUCE_X]};
    oj_desc y = oj_reduced_shape(ref->p);
    oj_broadcast_strides(&g.x->desc, &g.x->desc, g.strides);
    g.at = oj_repeats_of(&y, slice, &g.x->desc);
    return g;
}

static void next_group(group *g) {
    oj_step(&g->x->desc, ~g->at.repeated, g->at.index);
}

/* The group's next element of x. After `at.count` of them it starts over. */
static int64_t next_member(group *g) {
    int64_t i = oj_element_at(&g->x->desc, g->strides, g->at.index);
    oj_step(&g->x->desc, g->at.repeated, g->at.index);
    return i;
}

/* A kernel may as well divide each term, which rounds each. */
static oj_ball mean(const oj_rounding *how, const oj_sum *sum, int64_t count) {
    if (count == 0) return oj_exact(NAN);
    return oj_div(how, oj_widen(oj_sum_total(how, sum), how->u * sum->terms.magnitude),
                  oj_const(how, (double)count));
}

static void sum_forward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_rounding *how = ref->how;
    group g = group_of(ref, begin);
    for (int64_t slice = begin; slice < end; slice++, next_group(&g)) {
        oj_sum sum = {0};
        for (int64_t k = 0; k < g.at.count; k++) oj_sum_add(how, &sum, oj_get(how, g.x, next_member(&g)));
        oj_put(ref, 0, slice,
               ref->p->op->tag == OJ_MEAN ? mean(how, &sum, g.at.count) : oj_sum_total(how, &sum));
    }
}

static void sum_backward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_rounding *how = ref->how;
    group g = group_of(ref, begin);
    for (int64_t slice = begin; slice < end; slice++, next_group(&g)) {
        oj_ball each = oj_get(how, ref->upstream, slice);
        if (ref->p->op->tag == OJ_MEAN) each = oj_div(how, each, oj_const(how, (double)g.at.count));
        for (int64_t k = 0; k < g.at.count; k++) oj_put(ref, GRAD_X, next_member(&g), each);
    }
}

typedef struct peak {
    double value;
    int64_t first, ties; /* `first` counts within the group */
} peak;

static peak peak_of(group *g) {
    peak top = {-INFINITY, 0, 0};
    for (int64_t k = 0; k < g->at.count; k++) {
        double x = oj_value_at(g->x, next_member(g));
        if (x > top.value || (isnan(x) && !isnan(top.value))) top = (peak){x, k, 0};
        top.ties += x == top.value;
    }
    return top;
}

static void max_forward(oj_ref *ref, int64_t begin, int64_t end) {
    group g = group_of(ref, begin);
    for (int64_t slice = begin; slice < end; slice++, next_group(&g)) {
        peak top = peak_of(&g);
        oj_put(ref, 0, slice,
               ref->p->op->tag == OJ_AMAX ? oj_operand(ref->how, top.value) : oj_exact((double)top.first));
    }
}

/* Each tied element may take any part of the upstream gradient, and the last must take what the others
 * have left. An even split divides by the number of ties, which a stage may have rounded. */
typedef struct shares {
    oj_ball whole, left;
    int64_t to_come;
} shares;

static shares share_out(const oj_rounding *how, oj_ball upstream, int64_t ties) {
    oj_ball count = oj_stage(how, oj_const(how, (double)ties));
    return (shares){upstream, oj_mul(how, oj_div(how, upstream, count), oj_exact((double)ties)), ties};
}

static void put_share(oj_ref *ref, int64_t i, shares *s) {
    const oj_array *got = ref->got && ref->got[GRAD_X].data ? &ref->got[GRAD_X] : NULL;
    double taken = got ? oj_at(got, i) : NAN;
    bool is_part = taken >= fmin(s->whole.v, 0) && taken <= fmax(s->whole.v, 0);
    if (--s->to_come == 0 && is_part)
        oj_put(ref, GRAD_X, i, s->left);
    else
        oj_put_between(ref, GRAD_X, i, s->whole, oj_exact(0));
    if (!is_part) return;
    /* The share was rounded to its dtype, or flushed; the subtraction here rounds in double. */
    double rounding = oj_ulp(ref->how->storage, taken) / 2 + ref->how->tiny + 0x1p-53 * fabs(s->left.v);
    s->left = oj_widen(oj_shifted(s->left, -taken), rounding);
}

static void amax_backward(oj_ref *ref, int64_t begin, int64_t end) {
    group g = group_of(ref, begin);
    for (int64_t slice = begin; slice < end; slice++, next_group(&g)) {
        peak top = peak_of(&g);
        oj_ball upstream = oj_get(ref->how, ref->upstream, slice);
        shares s = share_out(ref->how, upstream, top.ties);
        for (int64_t k = 0; k < g.at.count; k++) {
            int64_t i = next_member(&g);
            bool is_top = oj_value_at(g.x, i) == top.value;
            if (isnan(top.value) || (is_top && top.ties > 1 && !isfinite(upstream.v)))
                oj_put(ref, GRAD_X, i, oj_unspecified());
            else if (is_top && top.ties > 1)
                put_share(ref, i, &s);
            else if (is_top || isfinite(upstream.v))
                oj_put(ref, GRAD_X, i, is_top ? upstream : oj_exact(0));
            else /* a kernel may multiply by a mask */
                oj_put_any(ref, GRAD_X, i, (oj_ball[]){oj_exact(0), oj_exact(NAN)}, 2);
        }
    }
}

static int64_t groups(const oj_problem *p) {
    return oj_count(&p->out[0]);
}

const oj_reference oj_references_reduce[] = {
    {"sum", {{OJ_FORWARD_RESULTS, groups, sum_forward}, {OJ_BACKWARD_RESULTS, groups, sum_backward}}},
    {"mean", {{OJ_FORWARD_RESULTS, groups, sum_forward}, {OJ_BACKWARD_RESULTS, groups, sum_backward}}},
    {"amax",
     {{OJ_FORWARD_RESULTS, groups, max_forward},
      {OJ_BACKWARD_RESULTS, groups, amax_backward, .follows = true}}},
    {"argmax", {{OJ_FORWARD_RESULTS, groups, max_forward}}},
    {0},
};
