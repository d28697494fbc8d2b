#include "ops/graph.h"

static bool has_marked_result(const oj_step *step, const bool *marked) {
    for (int i = 0; i < step->problem.op->output_count; i++)
        if (oj_has_upstream(&step->problem, i) && marked[step->out[i]]) return true;
    return false;
}

/* Gives each step every gradient that flows back to it. Returns the tensors that get one. */
static bool *trace_back(const oj_graph *graph, oj_set *gradients, oj_arena *arena) {
    bool *reached = OJ_NEW(arena, bool, graph->tensor_count);
    for (int i = 0; i < graph->result_count; i++)
        if (graph->results[i] >= 0) reached[graph->results[i]] = true;
    for (int s = graph->step_count - 1; s >= 0; s--) {
        const oj_step *step = &graph->steps[s];
        if (!has_marked_result(step, reached)) continue;
        oj_set inputs = oj_differentiable_inputs(&step->problem);
        for (int i = 0; i < step->problem.op->input_count; i++)
            if (oj_set_has(&inputs, i)) reached[step->in[i]] = true;
        if (gradients) gradients[s] = inputs;
    }
    return reached;
}

oj_set oj_graph_reached_inputs(const oj_graph *graph, oj_arena *arena) {
    const bool *reached = trace_back(graph, NULL, arena);
    oj_set inputs = {0};
    for (int i = 0; i < graph->input_count; i++)
        if (reached[i]) oj_set_add(&inputs, i);
    return inputs;
}

oj_set *oj_graph_gradients(const oj_graph *graph, const oj_set *wanted, oj_arena *arena) {
    oj_set *gradients = OJ_NEW(arena, oj_set, graph->step_count);
    bool *needed = trace_back(graph, gradients, arena);
    for (int i = 0; i < graph->input_count; i++) needed[i] = oj_set_has(wanted, i);
    for (int s = 0; s < graph->step_count; s++) {
        const oj_step *step = &graph->steps[s];
        for (int i = 0; i < step->problem.op->input_count; i++)
            if (oj_set_has(&gradients[s], i) && !needed[step->in[i]]) oj_set_remove(&gradients[s], i);
        for (int i = 0; i < step->problem.op->output_count; i++)
            if (step->out[i] >= 0)
                needed[step->out[i]] = oj_has_upstream(&step->problem, i) && oj_set_any(&gradients[s]);
    }
    return gradients;
}

bool oj_graph_walk_back(const oj_graph *graph, const oj_set *gradients, const oj_backward_visitor *visitor) {
    oj_arena arena = {0};
    int *expected = OJ_NEW(&arena, int, graph->tensor_count),
        *sent = OJ_NEW(&arena, int, graph->tensor_count);
    for (int s = 0; s < graph->step_count; s++)
        for (int i = 0; i < graph->steps[s].problem.op->input_count; i++)
            if (oj_set_has(&gradients[s], i)) expected[graph->steps[s].in[i]]++;
    bool ok = true;
    for (int s = graph->step_count - 1; s >= 0 && ok; s--) {
        if (!oj_set_any(&gradients[s])) continue;
        ok = visitor->differentiate(visitor->context, s, &gradients[s]);
        for (int i = 0; i < graph->steps[s].problem.op->input_count && ok; i++) {
            if (!oj_set_has(&gradients[s], i)) continue;
            int tensor = graph->steps[s].in[i], number = ++sent[tensor];
            ok = visitor->send(visitor->context,
                               &(oj_flow){s, i, tensor, number == 1, number == expected[tensor]});
        }
    }
    oj_arena_free(&arena);
    return ok;
}
