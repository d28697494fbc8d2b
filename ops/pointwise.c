#include "ops/pointwise.h"

#include "ops/draw.h"
#include "ops/rules.h"

bool oj_broadcast_inputs(oj_problem *p, oj_error *error) {
    const oj_arg_def *defs = p->op->inputs;
    p->out[0] = p->in[0];
    for (int i = 1; i < p->op->input_count; i++) {
        for (int k = 0; k < i; k++)
            if (!oj_broadcast(&p->in[k], &p->in[i], &(oj_desc){0}))
                return oj_fail(
                    error,
                    "%s has shape %s and %s has %s; counted from the last axis, sizes must be equal or 1",
                    defs[k].name, oj_shape_text(&p->in[k]).text, defs[i].name, oj_shape_text(&p->in[i]).text);
        oj_broadcast(&p->in[i], &p->out[0], &p->out[0]);
    }
    return true;
}

bool oj_expect_numbers(const oj_problem *p, oj_error *error) {
    return p->in[0].dtype != OJ_BOOL ||
           oj_fail(error, "%s is bool, expected a floating or an integer dtype", p->op->inputs[0].name);
}

bool oj_expect_whole(const oj_problem *p, int attr, oj_error *error) {
    const oj_dtype_info *info = &oj_dtypes[p->in[0].dtype];
    double value = oj_float(p, attr);
    if (oj_is_floating(p->in[0].dtype) || !p->attrs[attr].is_set) return true;
    return (value == floor(value) && value >= info->lowest && value <= info->highest) ||
           oj_fail(error, "%s is %.17g, expected a whole number that %s holds", p->attrs[attr].name, value,
                   info->name);
}

static void draw_operand(oj_problem *p, oj_draw *draw, int input, int rank, const int64_t *sizes) {
    bool whole = oj_draw_chance(draw, 0.5);
    int dropped = whole || oj_draw_chance(draw, 0.5) ? 0 : (int)oj_draw_int(draw, 0, rank);
    int64_t shape[OJ_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = whole || oj_draw_chance(draw, 0.5) ? sizes[axis] : 1;
    oj_draw_input(p, draw, input, rank - dropped, shape + dropped);
    if (p->op->inputs[input].flags & OJ_BOOLEAN) p->in[input].dtype = OJ_BOOL;
}

void oj_draw_operands(oj_problem *p, oj_draw *draw) {
    int64_t sizes[OJ_MAX_RANK];
    int rank = (int)oj_draw_int(draw, 0, oj_draw_chance(draw, 0.1) ? OJ_MAX_RANK : 4);
    oj_draw_sizes(draw, rank, sizes);
    for (int i = 0; i < p->op->input_count; i++) draw_operand(p, draw, i, rank, sizes);
}
