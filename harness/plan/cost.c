/* What a check is expected to take, in time and in memory. */
#include "harness/plan/plan.h"

#include "base/memory.h"
#include "reference/ball.h"

/* In operations of the reference: a round trip to a worker, and filling, copying and judging an element. */
static const double COST_OF_CALL = 10e3, COST_OF_ELEMENT = 8;

/* Balls and second copies of results are held for small tensors only; larger ones are streamed. */
static const double MOST_WORKING_BYTES = 0x1p30;

static double step_elements(const oj_step *step) {
    double elements = 0;
    for (int result = 0; result < oj_result_count(step->problem.op); result++)
        elements += (double)oj_count(oj_judged_desc(&step->problem, result));
    return elements;
}

double oj_case_cost(const oj_case *c) {
    double cost = 0;
    for (const oj_step *step = c->steps; step < c->steps + c->step_count; step++) {
        double call = COST_OF_CALL + COST_OF_ELEMENT * step_elements(step) +
                      (c->expect_reject ? 0 : oj_flops(&step->problem));
        cost += call * (1 + (int)oj_min(oj_set_size(&c->grads[step - c->steps]), OJ_MAX_INPUTS));
    }
    return round(cost); /* whole numbers add up alike on every machine */
}

/* In row-major order in the supervisor, and as laid out for the worker. */
static double tensor_bytes(const oj_tensor_spec *spec) {
    if (!spec->desc.present) return 0;
    int64_t strides[OJ_MAX_RANK];
    oj_layout_strides(&spec->layout, &spec->desc, strides);
    int64_t elements = oj_count(&spec->desc) + oj_layout_extent(&spec->desc, strides) + spec->layout.offset;
    return (double)elements * (double)oj_dtypes[spec->desc.dtype].bytes;
}

/* A chain holds a definition's intermediate tensors as balls, at most all of them. The last step's go to the
 * judge. */
static double intermediate_bytes(const oj_graph *graph) {
    double elements = 0;
    for (int s = 0; graph && s < graph->step_count - 1; s++)
        elements += (double)oj_count(&graph->steps[s].problem.out[0]);
    return elements * sizeof(oj_ball);
}

size_t oj_case_memory(const oj_case *c) {
    double held = 0, elements = 0;
    for (int i = 0; i < c->start_count; i++) held += tensor_bytes(&c->upstreams[i]);
    for (int i = 0; i < c->tensor_count; i++) held += tensor_bytes(&c->tensors[i]);
    for (const oj_step *step = c->steps; step < c->steps + c->step_count; step++) {
        elements = fmax(elements, step_elements(step));
        held += intermediate_bytes(step->problem.graph);
        OJ_FOR_EACH(i, &c->grads[step - c->steps]) held += 2 * (double)oj_bytes(&step->problem.in[i]);
    }
    return (size_t)(held + fmin(held + elements * sizeof(oj_ball), MOST_WORKING_BYTES));
}

size_t oj_default_memory(void) {
    return oj_machine_memory() / 2;
}
