#include "harness/case/case.h"

enum { DEFAULT_INTEGER_REACH = 100 };

oj_fill oj_default_fill(const oj_problem *p, int input) {
    const oj_arg_def *def = &p->op->inputs[input];
    if (def->fill) return *def->fill;
    const oj_dtype_info *info = &oj_dtypes[p->in[input].dtype];
    bool is_floating = oj_is_real(p->in[input].dtype), has_range = def->low != 0 || def->high != 0;
    double reach = is_floating ? 1 : DEFAULT_INTEGER_REACH;
    double low = has_range ? def->low : -reach, high = has_range ? def->high : reach;
    if (oj_is_packed(p->in[input].dtype)) return (oj_fill){OJ_FILL_INTEGERS, 0, UINT8_MAX, 1};
    if (oj_is_narrow(p->in[input].dtype))
        return (oj_fill){OJ_FILL_UNIFORM, info->lowest > 0 ? fmax(low, 0.125) : low,
                         fmin(high, info->highest)};
    if (is_floating) return (oj_fill){OJ_FILL_UNIFORM, low, high};
    if (p->in[input].dtype == OJ_BOOL) return (oj_fill){OJ_FILL_INTEGERS, 0, 1, 1};
    if (!(def->flags & OJ_INDEX))
        return (oj_fill){OJ_FILL_INTEGERS, fmax(info->lowest, floor(low)), fmin(info->highest, ceil(high)),
                         1};
    oj_index_range range = p->op->index_range(p, input);
    if (range.limit <= range.lowest)
        return (oj_fill){OJ_FILL_CONST, range.has_exempt ? (double)range.exempt : 0};
    return (oj_fill){OJ_FILL_INTEGERS, fmax((double)range.lowest, info->lowest),
                     fmin((double)range.limit - 1, info->highest), 1};
}

static int add_tensor(oj_case *c, oj_tensor_spec spec) {
    c->tensors[c->tensor_count] = spec;
    return c->tensor_count++;
}

int oj_start_position(const oj_case *c, int tensor) {
    for (int i = 0; i < c->start_count; i++)
        if (c->starts[i] == tensor) return i;
    return -1;
}

oj_tensor_spec *oj_default_tensors(oj_arena *arena, const oj_problem *p, const oj_set *grads) {
    const oj_op *op = p->op;
    oj_tensor_spec *tensors = OJ_NEW(arena, oj_tensor_spec, op->input_count + op->output_count);
    for (int i = 0; i < op->input_count; i++)
        if (p->in[i].present)
            tensors[i] = (oj_tensor_spec){op->inputs[i].name, p->in[i], .fill = oj_default_fill(p, i)};
    for (int i = 0; i < op->output_count && oj_set_any(grads); i++)
        if (oj_has_upstream(p, i))
            tensors[op->input_count + i] =
                (oj_tensor_spec){oj_upstream_name(arena, op, i), p->out[i], .fill = OJ_UPSTREAM_FILL};
    return tensors;
}

oj_case oj_case_of_tensors(oj_arena *arena, const char *name, const oj_problem *p, const oj_set *grads,
                           const oj_tensor_spec *tensors) {
    const oj_op *op = p->op;
    oj_case c = {.name = name,
                 .combination = "",
                 .tensors = OJ_NEW(arena, oj_tensor_spec, op->input_count + op->output_count),
                 .steps = OJ_NEW(arena, oj_step, 1),
                 .step_count = 1,
                 .grads = oj_duplicate(arena, grads, sizeof *grads),
                 .starts = OJ_NEW(arena, int, op->output_count),
                 .upstreams = OJ_NEW(arena, oj_tensor_spec, op->output_count)};
    oj_step *step = c.steps;
    *step = (oj_step){NULL, oj_problem_copy(arena, p), OJ_NEW(arena, int, op->input_count),
                      OJ_NEW(arena, int, op->output_count)};
    for (int i = 0; i < op->input_count; i++)
        step->in[i] = p->in[i].present ? add_tensor(&c, tensors[i]) : -1;
    c.input_count = c.tensor_count;
    for (int i = 0; i < op->output_count; i++) {
        step->out[i] =
            p->out[i].present ? add_tensor(&c, (oj_tensor_spec){op->outputs[i].name, p->out[i]}) : -1;
        if (!oj_set_any(grads) || !oj_has_upstream(p, i)) continue;
        c.starts[c.start_count] = step->out[i];
        c.upstreams[c.start_count++] = tensors[op->input_count + i];
    }
    return c;
}

oj_case oj_case_of_problem(oj_arena *arena, const char *name, const oj_problem *p, const oj_set *grads) {
    oj_set possible = oj_differentiable_inputs(p);
    if (grads) oj_set_intersect(&possible, grads);
    return oj_case_of_tensors(arena, name, p, &possible, oj_default_tensors(arena, p, &possible));
}
