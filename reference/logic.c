#include "reference/comparison.h"
#include "reference/vector_pointwise.h"

static oj_sides comparison(const oj_ref *ref, const oj_elements *at) {
    oj_ball b = ref->p->op->input_count > 1 ? oj_get(ref->how, &ref->in[1], at->in[1]) : oj_exact(0);
    return oj_compared(ref->p->op->tag, oj_get(ref->how, &ref->in[0], at->in[0]), b);
}

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    if (oj_is_floating(ref->p->in[0].dtype))
        oj_put_each(ref, begin, end, comparison);
    else
        oj_put_integers(ref, begin, end);
}

static oj_sides choice(const oj_ref *ref, const oj_elements *at) {
    return oj_choice(ref->in, at);
}

static oj_sides share(const oj_ref *ref, int input, const oj_elements *at) {
    return oj_choice_term(ref->how, ref->in, ref->upstream, input, at);
}

static oj_sides open_choice(const oj_ref *ref, int result, const oj_elements *at) {
    (void)result;
    return choice(ref, at);
}

static void where(oj_ref *ref, int64_t begin, int64_t end) {
    if (!oj_put_on_vectors(ref, 0, begin, end, oj_where_formula, open_choice))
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
