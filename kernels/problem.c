#include "kernels/problem.h"

#include "ops/table.h"

static bool fits(const DLTensor *tensor, const oj_desc *expected) {
    oj_desc desc = oj_desc_of(tensor);
    return desc.present == expected->present && oj_same_shape(&desc, expected) &&
           desc.dtype == expected->dtype;
}

oj_status oj_problem_of_call(const oj_call *call, oj_problem_room *room, oj_problem *p) {
    const oj_op *op = oj_op_find(call->op);
    *p = oj_problem_in(room, op, oj_tensor_dtype(call->outputs[0]));
    for (int i = 0; i < call->attr_count; i++) p->attrs[i] = *call->attrs[i];
    for (int i = 0; i < call->input_count; i++) p->in[i] = oj_desc_of(call->inputs[i]);
    oj_error error;
    if (!oj_infer(p, NULL, &error)) return oj_refuse(call, OJ_INVALID, "%s", error.text);
    for (int i = 0; i < call->output_count; i++)
        if (!fits(call->outputs[i], &p->out[i]))
            return oj_refuse(call, OJ_INVALID, "%s should be %s %s", op->outputs[i].name,
                             oj_dtype_names[p->out[i].dtype], oj_shape_text(&p->out[i]).text);
    return OJ_OK;
}
