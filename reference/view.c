#include "reference/view.h"

static bool fills_y(const oj_problem *p) {
    return p->op->tag == OJ_CAT || p->op->tag == OJ_SLICE_SCATTER;
}

static oj_view_axis axis_of(const oj_problem *p, int input, const oj_desc *whole, int axis) {
    const oj_view_axis same = {axis, 0, 1, false};
    int64_t size = whole->shape[axis];
    switch (p->op->tag) {
    case OJ_RESHAPE: return same;
    case OJ_PERMUTE: return (oj_view_axis){oj_axis(whole, p->attrs[OJ_MOVE_ATTR].ints[axis]), 0, 1, false};
    case OJ_FLIP: return oj_flipped_axes(p) & OJ_BIT(axis) ? (oj_view_axis){axis, size - 1, -1, false} : same;
    case OJ_ROLL: return (oj_view_axis){axis, size - oj_roll_of(p).shifts[axis], 1, true};
    case OJ_REPEAT: return (oj_view_axis){axis, 0, 1, p->out[0].shape[axis] > size};
    default: break;
    }
    oj_slice slice = oj_slice_of(p, input);
    return axis == slice.axis ? (oj_view_axis){axis, slice.start, slice.step, false} : same;
}

oj_view oj_view_of(const oj_problem *p, int input) {
    oj_view v = {fills_y(p) ? p->in[input] : p->out[0], fills_y(p) ? p->out[0] : p->in[OJ_MOVE_X]};
    if (p->op->tag == OJ_RESHAPE)
        v.shape = v.whole = oj_desc_make(v.shape.dtype, 1, (int64_t[]){oj_count(&v.shape)});
    if (p->op->tag == OJ_ROLL) v.shape = v.whole = oj_roll_of(p).shape;
    if (p->op->tag == OJ_REPEAT) v.whole = oj_repeated_shape(p);
    for (int axis = 0; axis < v.shape.rank; axis++) v.axes[axis] = axis_of(p, input, &v.whole, axis);
    oj_broadcast_strides(&v.shape, &v.shape, v.strides);
    oj_broadcast_strides(&v.whole, &v.whole, v.whole_strides);
    return v;
}
