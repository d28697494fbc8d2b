#include "ops/rules.h"

#include <inttypes.h>

bool oj_expect_rank(const oj_problem *p, int input, int lowest, int highest, oj_error *error) {
    const oj_desc *in = &p->in[input];
    const char *name = p->op->inputs[input].name;
    if (!in->present || (in->rank >= lowest && in->rank <= highest)) return true;
    if (lowest == highest) return oj_fail(error, "%s has rank %d, expected %d", name, in->rank, lowest);
    return oj_fail(error, "%s has rank %d, expected %d to %d", name, in->rank, lowest, highest);
}

bool oj_expect_shape(const oj_problem *p, int input, int rank, const int64_t *shape, const char *why,
                     oj_error *error) {
    oj_desc expected = oj_desc_make(p->dtype, rank, shape);
    if (!p->in[input].present || oj_same_shape(&p->in[input], &expected)) return true;
    return oj_fail(error, "%s has shape %s, expected %s (%s)", p->op->inputs[input].name,
                   oj_shape_text(&p->in[input]).text, oj_shape_text(&expected).text, why);
}

bool oj_expect_per_axis(const oj_problem *p, int attr, int axes, int64_t lowest, oj_error *error) {
    const oj_attr *a = &p->attrs[attr];
    if (!a->is_set) return true;
    if (a->count != 1 && a->count != axes)
        return oj_fail(error, "%s has %d values, expected one, or one for each of %d axes", a->name, a->count,
                       axes);
    for (int i = 0; i < a->count; i++)
        if (a->ints[i] < lowest)
            return oj_fail(error, "%s is %" PRId64 ", expected at least %" PRId64, a->name, a->ints[i],
                           lowest);
    return true;
}

bool oj_expect_axes(const oj_problem *p, int attr, int input, oj_error *error) {
    const oj_attr *a = &p->attrs[attr];
    const oj_desc *in = &p->in[input];
    int axes = in->rank > 0 ? in->rank : 1;
    unsigned seen = 0;
    for (int i = 0; i < a->count; i++) {
        if (a->ints[i] < -axes || a->ints[i] >= axes)
            return oj_fail(error, "%s is %" PRId64 ", expected %d to %d (%s has rank %d)", a->name,
                           a->ints[i], -axes, axes - 1, p->op->inputs[input].name, in->rank);
        int axis = oj_axis(in, a->ints[i]);
        if (seen & OJ_BIT(axis)) return oj_fail(error, "%s names axis %d twice", a->name, axis);
        seen |= OJ_BIT(axis);
    }
    return true;
}

oj_lines oj_lines_along(const oj_desc *desc, int64_t dim) {
    if (desc->rank == 0) return (oj_lines){1, 1, 1};
    int axis = oj_axis(desc, dim);
    return (oj_lines){oj_span(desc, 0, axis), desc->shape[axis], oj_span(desc, axis + 1, desc->rank)};
}

static int64_t size_from_end(const oj_desc *desc, int from_end) {
    return from_end <= desc->rank ? desc->shape[desc->rank - from_end] : 1;
}

bool oj_broadcast(const oj_desc *a, const oj_desc *b, oj_desc *result) {
    oj_desc both = {.present = true, .dtype = a->dtype, .rank = a->rank > b->rank ? a->rank : b->rank};
    for (int k = 1; k <= both.rank; k++) {
        int64_t m = size_from_end(a, k), n = size_from_end(b, k);
        if (m != n && m != 1 && n != 1) return false;
        both.shape[both.rank - k] = m == 1 ? n : m;
    }
    *result = both;
    return true;
}

void oj_broadcast_strides(const oj_desc *operand, const oj_desc *result, int64_t *strides) {
    int64_t stride = 1;
    for (int k = 1; k <= result->rank; k++) {
        int64_t size = size_from_end(operand, k);
        strides[result->rank - k] = size == 1 ? 0 : stride;
        stride *= size;
    }
}
