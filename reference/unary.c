#include "reference/functions.h"
#include "reference/vector_pointwise.h"

static oj_sides value(const oj_ref *ref, const oj_function *function, int result, int64_t i) {
    const oj_ball x = oj_read(&ref->in[OJ_UNARY_X], i);
    if (result == 0) return oj_unary_value(ref->how, function, x);
    return oj_unary_gradient(ref->how, function, oj_flushable(ref->how, x),
                             oj_get(ref->how, ref->upstream, i));
}

static oj_sides open_value(const oj_ref *ref, int result, const oj_elements *at) {
    const oj_function function = oj_function_of(ref->p);
    return value(ref, &function, result, at->y);
}

static void put_all(oj_ref *ref, int result, int64_t begin, int64_t end) {
    const oj_function function = oj_function_of(ref->p);
    if (oj_put_on_vectors(ref, result, begin, end, oj_unary_formula(function.f, result), open_value)) return;
    for (int64_t i = begin; i < end; i++) {
        oj_sides sides = value(ref, &function, result, i);
        oj_put_sides(ref, result, i, &sides);
    }
}

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    if (oj_is_floating(ref->p->out[0].dtype))
        put_all(ref, 0, begin, end);
    else
        oj_put_integers(ref, begin, end);
}

static void backward(oj_ref *ref, int64_t begin, int64_t end) {
    put_all(ref, OJ_GRAD(OJ_UNARY_X), begin, end);
}

#define ROW(op)                                                 \
    {                                                           \
        op, {                                                   \
            {OJ_FORWARD_RESULTS, oj_elements_of_y, forward}, {  \
                OJ_BACKWARD_RESULTS, oj_elements_of_y, backward \
            }                                                   \
        }                                                       \
    }

const oj_reference oj_references_unary[] = {OJ_EACH_UNARY(ROW), {0}};
