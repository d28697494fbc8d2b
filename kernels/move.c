/* A movement joins a region of y to a region of an input. Forward copies one way, and backward the other. */
#include "kernels/move.h"

enum { X = OJ_MOVE_X, SRC = OJ_MOVE_SRC };

typedef struct joint {
    oj_desc shape;
    oj_region y, input;
} joint;

static joint whole_joint(const oj_args *args, int input, const oj_desc *y, const oj_desc *x) {
    bool forward = args->call->phase == OJ_FORWARD;
    return (joint){*y, oj_region_of(forward ? args->out[0] : args->grad_y, y),
                   oj_region_of(forward ? args->in[input] : args->grad[input], x)};
}

static oj_status transfer(const oj_args *args, const joint *j) {
    return args->call->phase == OJ_FORWARD ? oj_copy_region(args, &j->shape, j->y, j->input)
                                           : oj_copy_region(args, &j->shape, j->input, j->y);
}

static void narrow(oj_region *region, int axis, int64_t start, int64_t step) {
    region->offset += start * region->strides[axis];
    region->strides[axis] *= step;
}

static joint joint_of(const oj_args *args, int input) {
    const oj_problem *p = args->p;
    const oj_movement movement = (oj_movement)p->op->tag;
    const oj_desc *x = &p->in[input], *y = &p->out[0];
    joint j = whole_joint(args, input, y, movement == OJ_RESHAPE ? y : x);
    if (movement == OJ_PERMUTE) {
        for (int axis = 0; axis < x->rank; axis++)
            j.input.strides[axis] = oj_span(x, oj_axis(x, p->attrs[OJ_MOVE_ATTR].ints[axis]) + 1, x->rank);
    } else if (movement == OJ_FLIP) {
        for (int axis = 0; axis < x->rank; axis++)
            if (oj_flipped_axes(p) & OJ_BIT(axis)) narrow(&j.input, axis, x->shape[axis] - 1, -1);
    } else if (movement != OJ_RESHAPE) {
        oj_slice slice = oj_slice_of(p, input);
        narrow(movement == OJ_SLICE ? &j.input : &j.y, slice.axis, slice.start, slice.step);
        j.shape.shape[slice.axis] = slice.count;
    }
    return j;
}

/* Each shifted axis, from `axis` on, cuts the joint in two. */
static oj_status roll_pieces(const oj_args *args, const oj_roll *roll, joint j, int axis) {
    if (axis == j.shape.rank) return transfer(args, &j);
    const int64_t shift = roll->shifts[axis], rest = j.shape.shape[axis] - shift;
    joint wrapped = j;
    wrapped.shape.shape[axis] = shift;
    narrow(&wrapped.input, axis, rest, 1);
    j.shape.shape[axis] = rest;
    narrow(&j.y, axis, shift, 1);
    oj_status status = roll_pieces(args, roll, j, axis + 1);
    return status == OJ_OK && shift > 0 ? roll_pieces(args, roll, wrapped, axis + 1) : status;
}

/* y and x with each axis split into its repeats and its own positions. */
typedef struct tiling {
    oj_desc y, x;
} tiling;

/* Neighbours of one kind are merged. False if there is no axis left. */
static bool add_axis(tiling *t, int64_t size, bool repeats) {
    if (size == 1) return true;
    if (t->y.rank == 0 || (t->x.shape[t->y.rank - 1] == 1) != repeats) {
        if (t->y.rank == OJ_MAX_RANK) return false;
        t->x.shape[t->x.rank++] = t->y.shape[t->y.rank++] = 1;
    }
    t->y.shape[t->y.rank - 1] *= size;
    if (!repeats) t->x.shape[t->x.rank - 1] *= size;
    return true;
}

static bool tiling_of(const oj_problem *p, tiling *t) {
    const oj_desc x = oj_repeated_shape(p);
    bool fits = true;
    *t = (tiling){{.present = true}, {.present = true}};
    for (int axis = 0; axis < x.rank; axis++)
        fits = fits && add_axis(t, p->out[0].shape[axis] / oj_max(x.shape[axis], 1), true) &&
               add_axis(t, x.shape[axis], false);
    return fits;
}

oj_status oj_repeat_sweep(const oj_args *args, oj_sweep *sweep) {
    tiling t;
    if (!tiling_of(args->p, &t))
        return oj_refuse(args->call, OJ_DECLINED, "repeats at most four separate axes");
    *sweep = oj_plan_sweep(&t.y, &t.x, (const oj_desc *[]){&t.y, NULL, NULL});
    return OJ_OK;
}

static oj_status repeat(const oj_args *args) {
    tiling t;
    tiling_of(args->p, &t);
    joint j = whole_joint(args, X, &t.y, &t.x);
    oj_broadcast_strides(&t.x, &t.y, j.input.strides);
    return transfer(args, &j);
}

static oj_status transfer_input(const oj_args *args, int input) {
    if (args->p->op->tag == OJ_REPEAT) return repeat(args);
    if (args->p->op->tag == OJ_ROLL) {
        const oj_roll roll = oj_roll_of(args->p);
        return roll_pieces(args, &roll, whole_joint(args, X, &roll.shape, &roll.shape), 0);
    }
    const joint j = joint_of(args, input);
    return transfer(args, &j);
}

static oj_status transfer_inputs(const oj_args *args, unsigned inputs) {
    oj_status status = OJ_OK;
    for (int i = 0; i < args->p->op->input_count && status == OJ_OK; i++)
        if ((inputs & OJ_BIT(i)) && oj_count(&args->p->in[i]) > 0) status = transfer_input(args, i);
    return status;
}

oj_status oj_move_forward(const oj_args *args) {
    return transfer_inputs(args, ~0U);
}

/* What src replaced has no gradient. The workspace is one zero, to copy from. */
static oj_status clear_slice(const oj_args *args, oj_zero_fn zero) {
    joint j = joint_of(args, SRC);
    j.y.data = args->grad[X];
    oj_status status = zero(args, args->workspace, sizeof(double));
    return status == OJ_OK ? oj_copy_region(args, &j.shape, j.y, (oj_region){args->workspace}) : status;
}

oj_status oj_move_backward(const oj_args *args, oj_zero_fn zero) {
    const oj_problem *p = args->p;
    oj_status status =
        p->op->tag == OJ_SLICE ? zero(args, args->grad[X], oj_staged_bytes(args, &p->in[X])) : OJ_OK;
    if (status == OJ_OK) status = transfer_inputs(args, args->wanted);
    bool replaced = p->op->tag == OJ_SLICE_SCATTER && (args->wanted & OJ_BIT(X));
    return status == OJ_OK && replaced ? clear_slice(args, zero) : status;
}

oj_status oj_move_plan(const oj_args *args, oj_support *support) {
    if (args->p->op->tag == OJ_SLICE_SCATTER && args->call->phase == OJ_BACKWARD)
        support->workspace_bytes = sizeof(double);
    return OJ_OK;
}

oj_triangle oj_triangle_of(const oj_problem *p) {
    const oj_desc *x = &p->in[X];
    return (oj_triangle){x->shape[x->rank - 2], x->shape[x->rank - 1], oj_int(p, OJ_MOVE_ATTR),
                         p->op->tag == OJ_TRIU};
}
