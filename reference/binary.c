#include "reference/arithmetic.h"
#include "reference/vector_pointwise.h"

static oj_sides value(const oj_ref *ref, const oj_elements *at) {
    return oj_just(oj_binary_value(ref->how, oj_operation_of(ref->p),
                                   oj_read(&ref->in[OJ_BINARY_A], at->in[OJ_BINARY_A]),
                                   oj_read(&ref->in[OJ_BINARY_B], at->in[OJ_BINARY_B])));
}

static oj_sides term(const oj_ref *ref, int input, const oj_elements *at) {
    return oj_binary_term(ref->how, oj_operation_of(ref->p), ref->in, ref->upstream, input, at);
}

static oj_sides open_value(const oj_ref *ref, int result, const oj_elements *at) {
    return result == 0 ? value(ref, at) : term(ref, result - OJ_GRAD(0), at);
}

static bool put_on_vectors(oj_ref *ref, int result, int64_t begin, int64_t end) {
    return oj_put_on_vectors(ref, result, begin, end, oj_binary_formula(ref, result), open_value);
}

OJ_INNER_LOOP static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    if (!oj_is_floating(ref->p->out[0].dtype))
        oj_put_integers(ref, begin, end);
    else if (!put_on_vectors(ref, 0, begin, end))
        oj_put_each(ref, begin, end, value);
}

static void gradient_of_a(oj_ref *ref, int64_t begin, int64_t end) {
    if (!put_on_vectors(ref, OJ_GRAD(OJ_BINARY_A), begin, end))
        oj_put_summed(ref, OJ_BINARY_A, begin, end, term);
}

static void gradient_of_b(oj_ref *ref, int64_t begin, int64_t end) {
    if (!put_on_vectors(ref, OJ_GRAD(OJ_BINARY_B), begin, end))
        oj_put_summed(ref, OJ_BINARY_B, begin, end, term);
}

static int64_t elements_of_a(const oj_problem *p) {
    return oj_count(&p->in[OJ_BINARY_A]);
}

static int64_t elements_of_b(const oj_problem *p) {
    return oj_count(&p->in[OJ_BINARY_B]);
}

#define ROW(op)                                                                 \
    {                                                                           \
        op, {                                                                   \
            {OJ_FORWARD_RESULTS, oj_elements_of_y, forward},                    \
                {OJ_BIT(OJ_GRAD(OJ_BINARY_A)), elements_of_a, gradient_of_a}, { \
                OJ_BIT(OJ_GRAD(OJ_BINARY_B)), elements_of_b, gradient_of_b      \
            }                                                                   \
        }                                                                       \
    }

const oj_reference oj_references_binary[] = {ROW("add"), ROW("sub"),     ROW("mul"),     ROW("div"),
                                             ROW("pow"), ROW("maximum"), ROW("minimum"), {0}};
