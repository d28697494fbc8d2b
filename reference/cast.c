#include "reference/casts.h"
#include "reference/codes.h"
#include "reference/vector_pointwise.h"

static oj_sides cast_value(const oj_ref *ref, int64_t i) {
    const oj_cast cast = oj_cast_of(ref->p);
    return oj_cast_value(&cast, oj_value_of(&ref->in[OJ_CAST_X], i));
}

static oj_sides gradient(const oj_ref *ref, int64_t i) {
    return oj_cast_to_floating(ref->p->out[0].dtype, ref->p->in[OJ_CAST_X].dtype, oj_read(ref->upstream, i));
}

static oj_sides open_value(const oj_ref *ref, int result, const oj_elements *at) {
    return result == 0 ? cast_value(ref, at->y) : gradient(ref, at->y);
}

static void cast(oj_ref *ref, int64_t begin, int64_t end) {
    if (!oj_put_on_vectors(ref, 0, begin, end, oj_cast_formula(ref->p), open_value))
        oj_put_values(ref, begin, end, cast_value);
}

static void bitcast(oj_ref *ref, int64_t begin, int64_t end) {
    const oj_balls *x = &ref->in[OJ_CAST_X];
    for (int64_t i = begin; i < end; i++) {
        oj_sides sides = oj_reinterpreted(x, ref->p->out[0].dtype, oj_read(x, i));
        oj_put_sides(ref, 0, i, &sides);
    }
}

static void cast_back(oj_ref *ref, int64_t begin, int64_t end) {
    if (oj_put_on_vectors(ref, OJ_GRAD(OJ_CAST_X), begin, end, oj_cast_formula(ref->p), open_value)) return;
    for (int64_t i = begin; i < end; i++) {
        oj_sides g = gradient(ref, i);
        oj_put_sides(ref, OJ_GRAD(OJ_CAST_X), i, &g);
    }
}

static void fill(oj_ref *ref, int64_t begin, int64_t end) {
    oj_dtype to = ref->p->out[0].dtype;
    oj_sides y = oj_converted(OJ_F64, to, oj_exact(oj_float(ref->p, OJ_FILL_VALUE)));
    for (int64_t i = begin; i < end; i++) oj_put_sides(ref, 0, i, &y);
}

const oj_reference oj_references_cast[] = {
    {"cast",
     {{OJ_FORWARD_RESULTS, oj_elements_of_y, cast}, {OJ_BACKWARD_RESULTS, oj_elements_of_y, cast_back}}},
    {"bitcast", {{OJ_FORWARD_RESULTS, oj_elements_of_y, bitcast}}},
    {"fill", {{OJ_FORWARD_RESULTS, oj_elements_of_y, fill}}},
    {0},
};
