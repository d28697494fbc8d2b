#include "reference/functions.h"
#include "reference/pointwise.h"

static void forward(oj_ref *ref, int64_t begin, int64_t end) {
    if (!oj_is_floating(ref->p->out[0].dtype)) {
        oj_put_integers(ref, begin, end);
        return;
    }
    oj_function function = oj_function_of(ref->p);
    for (int64_t i = begin; i < end; i++) {
        oj_sides y = oj_unary_value(ref->how, &function, oj_read(&ref->in[OJ_UNARY_X], i));
        oj_put_sides(ref, 0, i, &y);
    }
}

static void backward(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_rounding *how = ref->how;
    oj_function function = oj_function_of(ref->p);
    for (int64_t i = begin; i < end; i++) {
        oj_sides slope = oj_unary_gradient(how, &function, oj_get(how, &ref->in[OJ_UNARY_X], i),
                                           oj_get(how, ref->upstream, i));
        oj_put_sides(ref, OJ_GRAD(OJ_UNARY_X), i, &slope);
    }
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
