#include "ops/logic.h"
#include "reference/pointwise.h"

static bool holds(oj_logic f, double a, double b) {
    switch (f) {
    case OJ_EQ: return a == b;
    case OJ_NE: return a != b;
    case OJ_LT: return a < b;
    case OJ_LE: return a <= b;
    case OJ_GT: return a > b;
    case OJ_GE: return a >= b;
    case OJ_ISNAN: return isnan(a);
    default: return isinf(a);
    }
}

/* Operands that overlap may stand either way, so the comparison is tried at both ends of their difference. */
static oj_sides compared(oj_logic f, oj_ball a, oj_ball b) {
    bool nominal = holds(f, a.v, b.v);
    if (isnan(a.v) || isnan(b.v)) return oj_truth(nominal, true);
    if (oj_is_unspecified(a) || oj_is_unspecified(b)) return oj_truth(nominal, false);
    double gap = a.v - b.v, r = a.r + b.r;
    if (f >= OJ_ISNAN || r == 0 || fabs(gap) > r) return oj_truth(nominal, true);
    if (f <= OJ_NE) return oj_truth(nominal, false);
    oj_doubt doubt = {oj_doubt_of_order(a, b).chance, holds(f, gap + a.e - b.e, 0) != nominal};
    return oj_weighed(oj_truth(nominal, holds(f, gap - r, 0) == holds(f, gap + r, 0)), doubt);
}

static oj_sides comparison(const oj_ref *ref, const oj_elements *at) {
    oj_ball b = ref->p->op->input_count > 1 ? oj_get(ref->how, &ref->in[1], at->in[1]) : oj_exact(0);
    return compared(ref->p->op->tag, oj_get(ref->how, &ref->in[0], at->in[0]), b);
}

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    oj_put_each(ref, begin, end, oj_is_floating(ref->p->in[0].dtype) ? comparison : oj_integer_value);
}

/* A doubtful condition leaves both sides open. */
static oj_sides chosen(const oj_ref *ref, const oj_elements *at, oj_ball a, oj_ball b) {
    oj_ball condition = oj_read(&ref->in[OJ_WHERE_CONDITION], at->in[OJ_WHERE_CONDITION]);
    bool takes_a = condition.v >= 0.5;
    if (condition.r == 0) return oj_just(takes_a ? a : b);
    oj_doubt doubt = {condition.v == takes_a ? condition.s2 : 0, condition.e != 0};
    return oj_weighed(oj_either(takes_a ? a : b, takes_a ? b : a), doubt);
}

static oj_sides choice(const oj_ref *ref, const oj_elements *at) {
    return chosen(ref, at, oj_read(&ref->in[OJ_WHERE_A], at->in[OJ_WHERE_A]),
                  oj_read(&ref->in[OJ_WHERE_B], at->in[OJ_WHERE_B]));
}

static oj_sides share(const oj_ref *ref, int input, const oj_elements *at) {
    oj_ball g = oj_get(ref->how, ref->upstream, at->y), none = oj_exact(0);
    return input == OJ_WHERE_A ? chosen(ref, at, g, none) : chosen(ref, at, none, g);
}

static void where(oj_ref *ref, int64_t begin, int64_t end) {
    oj_put_each(ref, begin, end, choice);
}

static void gradient_of_a(oj_ref *ref, int64_t begin, int64_t end) {
    oj_put_summed(ref, OJ_WHERE_A, begin, end, share);
}

static void gradient_of_b(oj_ref *ref, int64_t begin, int64_t end) {
    oj_put_summed(ref, OJ_WHERE_B, begin, end, share);
}

static int64_t elements_of_a(const oj_problem *p) {
    return oj_count(&p->in[OJ_WHERE_A]);
}

static int64_t elements_of_b(const oj_problem *p) {
    return oj_count(&p->in[OJ_WHERE_B]);
}

#define ROW(op)                                               \
    {                                                         \
        op, {                                                 \
            { OJ_FORWARD_RESULTS, oj_elements_of_y, forward } \
        }                                                     \
    }

const oj_reference oj_references_logic[] = {
    OJ_EACH_LOGIC(ROW),
    {"where",
     {{OJ_FORWARD_RESULTS, oj_elements_of_y, where},
      {OJ_BIT(OJ_GRAD(OJ_WHERE_A)), elements_of_a, gradient_of_a},
      {OJ_BIT(OJ_GRAD(OJ_WHERE_B)), elements_of_b, gradient_of_b}}},
    {0},
};
