/* Calls that feed one another: a case's program, or the primitives that a defined operator expands to. */
#ifndef OJ_OPS_GRAPH_H
#define OJ_OPS_GRAPH_H

#include "base/set.h"
#include "ops/op.h"

/* Tensors are named by number, or -1 where there is none. Their dtypes and shapes are in the problems. */
typedef struct oj_step {
    const char *name; /* null in a case of one operator */
    oj_problem problem;
    int *in, *out; /* by the operator's inputs and results */
} oj_step;

/* The tensors below `input_count` are the inputs. Each other one is written once, before it is read.
 * In a defined operator's graph the inputs have their positions as numbers, and the results are
 * distinct tensors that steps compute. */
typedef struct oj_graph {
    int input_count, tensor_count;
    const oj_step *steps;
    int step_count;
    const int *results; /* gradients start from the floating ones */
    int result_count;
} oj_graph;

/* The inputs that some gradient flows back to. */
oj_set oj_graph_reached_inputs(const oj_graph *graph, oj_arena *arena);

/* By step, the positions of the inputs whose gradients it must give: those on a path from a result to one
 * of the `wanted` inputs of the graph. */
oj_set *oj_graph_gradients(const oj_graph *graph, const oj_set *wanted, oj_arena *arena);

/* The gradient of one input of one step, on its way to that tensor's sum. */
typedef struct oj_flow {
    int step, input, tensor;
    bool first, last; /* of the flows into that tensor; a result's own upstream gradient is not counted */
} oj_flow;

typedef struct oj_backward_visitor {
    /* Computes the gradients of these inputs of a step. The sums of its results are complete. */
    bool (*differentiate)(void *context, int step, const oj_set *inputs);
    /* Follows for each of those gradients. */
    bool (*send)(void *context, const oj_flow *flow);
    void *context;
} oj_backward_visitor;

/* Visits the steps that have `gradients` to give, the last first, until a visit returns false. */
bool oj_graph_walk_back(const oj_graph *graph, const oj_set *gradients, const oj_backward_visitor *visitor);

#endif
