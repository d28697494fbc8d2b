#include "ops/scaling.h"

#include "ops/rules.h"

#include <inttypes.h>

bool oj_convert_shape(oj_problem *p, oj_dtype to, oj_error *error) {
    const oj_desc *x = &p->in[0];
    oj_desc *y = &p->out[0];
    *y = oj_unpacked(x);
    y->dtype = to;
    if (!oj_is_packed(x->dtype) && !oj_is_packed(to)) return true;
    if (y->rank == 0 || y->shape[y->rank - 1] % 2)
        return oj_fail(error, "x has shape %s, expected a last axis that holds pairs of values, as %s does",
                       oj_shape_text(x).text, oj_dtype_names[oj_is_packed(to) ? to : x->dtype]);
    if (oj_is_packed(to)) y->shape[y->rank - 1] /= 2;
    return true;
}

oj_scaling oj_scaling_of(const oj_problem *p, int input, int scale, int block) {
    const oj_desc scales = oj_unpacked(&p->in[scale]);
    oj_scaling s = {oj_unpacked(&p->in[input])};
    for (int axis = 0, missing = s.values.rank - scales.rank; axis < s.values.rank; axis++) {
        int64_t count = scales.present && axis >= missing ? scales.shape[axis - missing] : 1;
        bool given = scales.present && p->attrs[block].is_set;
        s.block[axis] =
            given ? p->attrs[block].ints[axis] : oj_max(s.values.shape[axis] / oj_max(count, 1), 1);
        s.counts[axis] = count;
    }
    return s;
}

bool oj_expect_scales(const oj_problem *p, int input, int scale, int block, oj_error *error) {
    const oj_attr *sizes = &p->attrs[block];
    const char *name = p->op->inputs[input].name, *scale_name = p->op->inputs[scale].name;
    const int rank = p->in[input].rank;
    if (!p->in[scale].present)
        return !sizes->is_set || oj_fail(error, "%s is given, but %s is not", sizes->name, scale_name);
    if (!oj_is_real(p->in[scale].dtype))
        return oj_fail(error, "%s is %s, expected a floating dtype, narrow or not", scale_name,
                       oj_dtype_names[p->in[scale].dtype]);
    if (!oj_expect_rank(p, scale, 0, rank, error)) return false;
    if (sizes->is_set && sizes->count != rank)
        return oj_fail(error, "%s has %d values, expected %d, one for each axis of %s", sizes->name,
                       sizes->count, rank, name);
    if (!oj_expect_per_axis(p, block, rank, 1, error)) return false;
    oj_scaling s = oj_scaling_of(p, input, scale, block);
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = s.values.shape[axis], count = s.counts[axis];
        if (size == 0 ||
            (sizes->is_set ? count == oj_ceil_div(size, s.block[axis]) : count * s.block[axis] == size))
            continue;
        return oj_fail(error,
                       "%s has %" PRId64 " along axis %d of %s, which has %" PRId64
                       " values; expected one for each block, of equal length or as %s says",
                       scale_name, count, axis, name, size, sizes->name);
    }
    return true;
}
