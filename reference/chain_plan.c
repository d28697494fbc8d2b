#include "reference/chain_plan.h"

enum { MOVES = OJ_MOVES_FORWARD | OJ_MOVES_BACKWARD, PRODUCT = OJ_MULTIPLIES | OJ_COMPOSED };

/* An operator that is not listed has its operands rounded and its result too, which is always sound. */
static const struct {
    const char *op;
    unsigned traits;
} TRAITS[] = {
    {"reshape", MOVES | OJ_KEEPS_ORDER},
    {"expand", MOVES | OJ_KEEPS_ORDER},
    {"cast", MOVES | OJ_KEEPS_ORDER},
    {"stop_gradient", MOVES | OJ_KEEPS_ORDER},
    {"permute", MOVES},
    {"slice", MOVES},
    {"slice_scatter", MOVES},
    {"cat", MOVES},
    {"flip", MOVES},
    {"roll", MOVES},
    {"repeat", MOVES},
    {"tril", MOVES},
    {"triu", MOVES},
    {"where", MOVES},
    {"neg", MOVES},
    {"abs", MOVES},
    {"relu", MOVES},
    {"gather", OJ_MOVES_FORWARD},
    {"embedding", OJ_MOVES_FORWARD},
    {"index_select", OJ_MOVES_FORWARD},
    {"index", OJ_MOVES_FORWARD},
    {"amax", OJ_MOVES_FORWARD},
    {"amin", OJ_MOVES_FORWARD},
    {"add", OJ_MOVES_BACKWARD},
    {"sub", OJ_MOVES_BACKWARD},
    {"sum", OJ_MOVES_BACKWARD},
    {"matmul", PRODUCT},
    {"linear", PRODUCT},
    {"conv1d", PRODUCT},
    {"conv2d", PRODUCT},
    {"conv3d", PRODUCT},
    {"conv_transpose1d", PRODUCT},
    {"conv_transpose3d", PRODUCT},
    {"conv_transpose2d", PRODUCT},
    {"attention", PRODUCT | OJ_MAKES_FACTORS},
    {"cross_entropy", OJ_COMPOSED},
    {"logsumexp", OJ_COMPOSED},
};

unsigned oj_step_traits(const oj_problem *p) {
    int alpha = oj_attr_position(p->op, "alpha");
    if (alpha >= 0 && oj_float(p, alpha) != 1) return 0; /* such a sum is a product too */
    for (int i = 0; i < OJ_LENGTH(TRAITS); i++)
        if (strcmp(p->op->name, TRAITS[i].op) == 0) return TRAITS[i].traits;
    return 0;
}

/* Where a kernel reads a result, the reference computes it again from all inputs. */
bool oj_backward_reads(const oj_step *step, int input) {
    const oj_op *op = step->problem.op;
    unsigned flags = 0;
    for (int i = 0; i < op->input_count; i++)
        if (i == input || oj_is_floating(step->problem.in[i].dtype)) flags |= op->inputs[i].flags;
    for (int i = 0; i < op->output_count; i++) flags |= op->outputs[i].flags;
    return step->in[input] >= 0 && (flags & OJ_KEPT);
}

oj_set oj_chain_following_results(const oj_graph *graph) {
    oj_set all = {0};
    for (int i = 0; i < graph->result_count + graph->input_count; i++) oj_set_add(&all, i);
    for (const oj_step *step = graph->steps; step < graph->steps + graph->step_count; step++)
        for (int i = 0; i < step->problem.op->output_count; i++) {
            if (step->out[i] < 0 || oj_is_floating(step->problem.out[i].dtype)) continue;
            for (int result = 0; result < graph->result_count; result++)
                if (graph->results[result] == step->out[i]) return all;
        }
    return (oj_set){0};
}

static void describe(oj_chain_plan *plan, int tensor, const oj_desc *desc, int step) {
    plan->tensors[tensor] = (oj_tensor_plan){.desc = *desc, .step = step, .result = -1, .shown_by = -1};
    if (desc->present && oj_is_half(desc->dtype) && !oj_is_half(plan->half)) plan->half = desc->dtype;
}

static void describe_tensors(oj_chain_plan *plan, const oj_chain_request *request) {
    const oj_graph *graph = plan->graph;
    for (int i = 0; i < graph->input_count; i++) describe(plan, i, &request->in[i].desc, -1);
    for (int s = 0; s < graph->step_count; s++) {
        const oj_step *step = &graph->steps[s];
        plan->steps[s] = (oj_step_plan){.traits = oj_step_traits(&step->problem), .softmax = -1};
        for (int i = 0; i < step->problem.op->output_count; i++)
            if (step->out[i] >= 0) describe(plan, step->out[i], &step->problem.out[i], s);
    }
}

static bool keeps_values(oj_dtype from, oj_dtype to) {
    return from == to || (oj_dtypes[from].kind == OJ_INTEGER && oj_dtypes[to].kind == OJ_INTEGER);
}

/* An integer or narrow result shows the backend's choices, also those that a reshape or a cast only passed
 * on. */
static void mark_shown(oj_chain_plan *plan, int result) {
    oj_tensor_plan *t = &plan->tensors[plan->graph->results[result]];
    const oj_desc *shown = &t->desc;
    while (t->step >= 0 && !oj_is_floating(t->desc.dtype) && oj_count(&t->desc) == oj_count(shown) &&
           keeps_values(t->desc.dtype, shown->dtype)) {
        t->shown_by = result;
        if (!(plan->steps[t->step].traits & OJ_KEEPS_ORDER)) return;
        t = &plan->tensors[plan->graph->steps[t->step].in[0]];
    }
}

static void plan_backward(oj_chain_plan *plan, int s) {
    const oj_step *step = &plan->graph->steps[s];
    for (int i = 0; i < step->problem.op->input_count; i++) {
        if (oj_set_has(&plan->gradients[s], i)) plan->tensors[step->in[i]].flows++;
        if (oj_backward_reads(step, i)) plan->tensors[step->in[i]].reads++;
    }
    if (plan->steps[s].softmax < 0) return;
    plan->tensors[step->out[0]].reads++;
    plan->tensors[plan->graph->steps[plan->steps[s].softmax].out[0]].reads++;
}

static void plan_forward(oj_chain_plan *plan, int s) {
    const oj_step *step = &plan->graph->steps[s];
    for (int i = 0; i < step->problem.op->output_count; i++)
        if (step->out[i] >= 0)
            plan->steps[s].runs |=
                plan->tensors[step->out[i]].reads > 0 || plan->tensors[step->out[i]].result >= 0;
    for (int i = 0; i < step->problem.op->input_count && plan->steps[s].runs; i++)
        if (step->in[i] >= 0) plan->tensors[step->in[i]].reads++;
}

oj_chain_plan oj_plan_chain(const oj_chain_request *request, oj_arena *arena) {
    const oj_graph *graph = request->graph;
    oj_set inputs = {0};
    for (int i = 0; i < graph->input_count; i++)
        if (oj_set_has(&request->wanted, graph->result_count + i)) oj_set_add(&inputs, i);
    oj_chain_plan plan = {graph, OJ_F64, OJ_NEW(arena, oj_tensor_plan, graph->tensor_count),
                          OJ_NEW(arena, oj_step_plan, graph->step_count),
                          oj_graph_gradients(graph, &inputs, arena)};
    describe_tensors(&plan, request);
    for (int result = 0; result < graph->result_count; result++) {
        if (graph->results[result] < 0) continue;
        if (oj_set_has(&request->wanted, result)) plan.tensors[graph->results[result]].result = result;
        if (request->got && request->got[result].data) mark_shown(&plan, result);
    }
    oj_find_patterns(&plan, arena);
    for (int s = graph->step_count - 1; s >= 0; s--) {
        if (oj_set_any(&plan.gradients[s])) plan_backward(&plan, s);
        plan_forward(&plan, s);
    }
    return plan;
}
