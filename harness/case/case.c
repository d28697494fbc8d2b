#include "harness/case/case.h"

enum { DEFAULT_INTEGER_REACH = 100 };

oj_fill oj_default_fill(const oj_problem *p, int input) {
    const oj_arg_def *def = &p->op->inputs[input];
    const oj_dtype_info *info = &oj_dtypes[p->in[input].dtype];
    bool is_floating = oj_is_floating(p->in[input].dtype), has_range = def->low != 0 || def->high != 0;
    double reach = is_floating ? 1 : DEFAULT_INTEGER_REACH;
    double low = has_range ? def->low : -reach, high = has_range ? def->high : reach;
    if (is_floating) return (oj_fill){OJ_FILL_UNIFORM, low, high};
    if (p->in[input].dtype == OJ_BOOL) return (oj_fill){OJ_FILL_INTEGERS, 0, 1, 1};
    if (!(def->flags & OJ_INDEX))
        return (oj_fill){OJ_FILL_INTEGERS, fmax(info->lowest, floor(low)), fmin(info->highest, ceil(high)),
                         1};
    oj_index_range range = p->op->index_range(p, input);
    if (range.limit == 0) return (oj_fill){OJ_FILL_CONST, range.has_exempt ? (double)range.exempt : 0};
    return (oj_fill){OJ_FILL_INTEGERS, fmax((double)range.lowest, info->lowest),
                     fmin((double)range.limit - 1, info->highest), 1};
}

static int add_tensor(oj_case *c, oj_tensor_spec spec) {
    c->tensors[c->tensor_count] = spec;
    return c->tensor_count++;
}

oj_case oj_case_of_problem(oj_arena *arena, const char *name, const oj_problem *p, unsigned grads) {
    oj_case c = {.name = name, .combination = "", .step_count = 1, .backward = -1};
    c.tensors = OJ_NEW(arena, oj_tensor_spec, OJ_MAX_INPUTS + OJ_MAX_OUTPUTS);
    oj_step *step = c.steps = OJ_NEW(arena, oj_step, 1);
    step->problem = *p;
    step->grads = grads & (unsigned)oj_differentiable_inputs(p).words[0];
    for (int i = 0; i < OJ_MAX_INPUTS; i++)
        step->in[i] = !p->in[i].present ? -1
                                        : add_tensor(&c, (oj_tensor_spec){p->op->inputs[i].name, p->in[i],
                                                                          .fill = oj_default_fill(p, i)});
    c.input_count = c.tensor_count;
    for (int i = 0; i < OJ_MAX_OUTPUTS; i++)
        step->out[i] =
            p->out[i].present ? add_tensor(&c, (oj_tensor_spec){p->op->outputs[i].name, p->out[i]}) : -1;
    if (step->grads) {
        c.backward = step->out[0];
        c.upstream = (oj_tensor_spec){"grad.y", p->out[0], .fill = OJ_UPSTREAM_FILL};
    }
    return c;
}
