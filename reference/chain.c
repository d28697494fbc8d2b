#include "ops/matmul.h"
#include "ops/softmax.h"
#include "reference/chain_blocks.h"
#include "reference/chain_plan.h"
#include "reference/chain_step.h"
#include "reference/integer.h"

/* As a type to which a kernel may narrow a tensor, f64 allows nothing. */
static const oj_dtype NO_NARROWING = OJ_F64;

/* The errors of fewer values than this may all lie on one side by chance. */
enum { FEW_VALUES = 24 };

typedef struct chain {
    const oj_chain_request *request;
    const oj_graph *graph;
    oj_chain_plan plan;
    oj_intermediate *values, *gradients; /* by tensor */
    oj_intermediate *row_errors;         /* by step: see note_row_errors */
    oj_intermediate flows[OJ_MAX_INPUTS];
    bool on_gpu; /* then all its tensors are */
    oj_error *error;
} chain;

static oj_intermediate given(const chain *c, const oj_balls *balls) {
    return (oj_intermediate){{balls->desc, balls->data, balls->planes, c->on_gpu}, balls->desc.dtype};
}

static void release(chain *c, int tensor) {
    if (--c->plan.tensors[tensor].reads == 0) oj_intermediate_free(&c->values[tensor]);
}

static const oj_array *shown(const chain *c, int tensor) {
    int result = tensor < 0 ? -1 : c->plan.tensors[tensor].shown_by;
    return result < 0 ? NULL : &c->request->got[result];
}

/* In a half-precision chain, a step in f32 may store its own stages in the half type where they belong to
 * backward, or are factors of a product. */
static oj_step_call call_of(const chain *c, int s, oj_phase phase) {
    const oj_step *step = &c->graph->steps[s];
    const oj_chain_request *request = c->request;
    unsigned traits = c->plan.steps[s].traits;
    oj_dtype dtype = step->problem.dtype;
    if (dtype == OJ_F32 && (phase == OJ_BACKWARD || (traits & OJ_MAKES_FACTORS)))
        dtype = oj_narrower(dtype, c->plan.half);
    bool stages = oj_is_half(dtype) && (phase == OJ_BACKWARD || (traits & OJ_COMPOSED));
    oj_step_call call = {step, oj_rounding_for(dtype, request->declared | (stages ? OJ_ROUNDS_STAGES : 0),
                                               request->worst, request->integers)};
    call.how.root_copies = sqrt(1 + (double)request->copies);
    for (int i = 0; i < step->problem.op->output_count; i++)
        call.deliveries[i].shown = shown(c, step->out[i]);
    return call;
}

/* A reference reads wherever an index points, so one that is in doubt must point nowhere in particular. */
static bool check_indices(chain *c, oj_step_call *call, int input) {
    oj_balls on_host = oj_balls_on(false, &call->scratch, &call->in[input]), *indices = &on_host;
    oj_array values = {indices->desc, (void *)indices->data};
    if (!indices->data) {
        oj_planes planes = oj_planes_new(&call->scratch, oj_count(&indices->desc));
        values = oj_array_new(&call->scratch, &indices->desc);
        for (int64_t i = 0; i < oj_count(&indices->desc); i++) {
            oj_ball index = oj_read(indices, i);
            oj_planes_set(&planes, i, index = oj_is_certain(index) ? index : oj_unspecified());
            oj_store(values.data, values.desc.dtype, i, index.v);
        }
        indices->planes = planes;
        call->in[input] = oj_balls_on(c->on_gpu, &call->scratch, indices);
    }
    oj_error why;
    if (oj_check_indices(&call->step->problem, input, &values, &why)) return true;
    oj_arena_free(&call->scratch);
    const char *op = call->step->problem.op->name;
    return oj_fail(c->error, "step \"%s\" (%s): %s", call->step->name ? call->step->name : op, op, why.text);
}

static bool is_factor(const chain *c, int s, int input) {
    unsigned flags = c->graph->steps[s].problem.op->inputs[input].flags;
    return (c->plan.steps[s].traits & OJ_MULTIPLIES) && !(flags & OJ_OPTIONAL);
}

static bool are_few_for(const oj_desc *values, const oj_desc *users) {
    return oj_count(values) < FEW_VALUES && oj_count(values) * FEW_VALUES <= oj_count(users);
}

/* Whether many elements of the step's result have an error of this operand in common. */
static bool is_common(const chain *c, int s, int input) {
    const oj_step *step = &c->graph->steps[s];
    const oj_balls *x = &c->values[step->in[input]].balls;
    if (oj_count(&x->desc) >= FEW_VALUES) return x->planes.v && oj_is_one_value(x);
    return are_few_for(&x->desc, step->problem.out) && !is_factor(c, s, input);
}

/* For rounded balls, where many elements will use each. */
static void share_errors(const oj_balls *rounded) {
    if (rounded->planes.v) oj_share_errors(rounded->on_gpu, oj_count(&rounded->desc), &rounded->planes);
}

/* Hands the step an input, rounded unless it is only moved. */
static bool pass_input(chain *c, int s, int input, bool moves, oj_step_call *call) {
    const oj_intermediate *x = &c->values[call->step->in[input]];
    oj_dtype narrow = is_factor(c, s, input) ? c->plan.half : NO_NARROWING;
    call->in[input] = moves ? x->balls : oj_intermediate_rounded(x, narrow, &call->scratch);
    if (!moves && oj_is_floating(x->held) && is_common(c, s, input)) share_errors(&call->in[input]);
    return !(call->step->problem.op->inputs[input].flags & OJ_INDEX) || check_indices(c, call, input);
}

/* ---- Forward ---- */

/* Whether the result can take over the rounding that its floating operands still lack, to `held`. */
static bool takes_over_rounding(const chain *c, int s, oj_dtype *held) {
    const oj_step *step = &c->graph->steps[s];
    oj_dtype dtype = step->problem.out[0].dtype, common = dtype;
    if (!(c->plan.steps[s].traits & OJ_MOVES_FORWARD) || !oj_is_floating(dtype)) return false;
    for (int i = 0, seen = 0; i < step->problem.op->input_count; i++) {
        if (step->in[i] < 0 || !oj_is_floating(step->problem.in[i].dtype)) continue;
        oj_dtype own = c->values[step->in[i]].held;
        if ((seen++ && own != common) || (own != dtype && oj_dtypes[own].bytes >= oj_dtypes[dtype].bytes))
            return false;
        common = own;
    }
    *held = common;
    return true;
}

static void forget_errors(const oj_intermediate *maximum) {
    if (maximum->balls.planes.v)
        oj_forget_errors(maximum->balls.on_gpu, oj_count(&maximum->balls.desc),
                         &(oj_forget_errors_job){maximum->balls.planes, maximum->held});
}

static void start_sum_from(oj_step_call *call, oj_balls *x, double terms) {
    if (!oj_is_floating(x->desc.dtype)) return;
    oj_start_sum_job job = {*x, oj_planes_on(x->on_gpu, &call->scratch, oj_count(&x->desc)), call->how,
                            terms};
    oj_start_sum(x->on_gpu, oj_count(&x->desc), &job);
    *x = (oj_balls){x->desc, NULL, job.to, x->on_gpu};
}

static bool run_forward(chain *c, int s) {
    oj_step_call call = call_of(c, s, OJ_FORWARD);
    const oj_step *step = call.step;
    const oj_op *op = step->problem.op;
    oj_dtype held = step->problem.out[0].dtype;
    bool moves = takes_over_rounding(c, s, &held);
    call.likely_exact = op->output_count == 1 && c->plan.tensors[step->out[0]].result < 0 &&
                        (moves || !oj_is_floating(held) || op->input_count == 0);
    for (int i = 0; i < op->input_count; i++) {
        if (step->in[i] < 0) continue;
        if (!pass_input(c, s, i, moves, &call)) return false;
        if (i < 2 && c->plan.steps[s].joins[i] > 0)
            start_sum_from(&call, &call.in[i], c->plan.steps[s].joins[i]);
        call.likely_exact &= !call.in[i].planes.v;
    }
    for (int i = 0; i < op->output_count; i++) {
        const oj_tensor_plan *out = step->out[i] < 0 ? NULL : &c->plan.tensors[step->out[i]];
        if (!out || (out->reads == 0 && out->result < 0)) continue;
        call.wanted |= OJ_BIT(i);
        call.deliveries[i] = (oj_delivery){out->reads > 0 ? &c->values[step->out[i]] : NULL, out->result,
                                           i == 0 ? held : out->desc.dtype, call.deliveries[i].shown};
    }
    if (!oj_run_step(&call, c->request->sink, c->error)) return false;
    if (step->out[0] >= 0 && c->plan.tensors[step->out[0]].cancels) forget_errors(&c->values[step->out[0]]);
    for (int i = 0; i < op->input_count; i++)
        if (step->in[i] >= 0) release(c, step->in[i]);
    return true;
}

/* ---- Backward ---- */

static void note_row_errors(chain *c, int s, oj_step_call *call) {
    oj_matmul mm = oj_matmul_of(&call->step->problem);
    oj_balls y = oj_intermediate_rounded(&c->values[call->step->out[0]], c->plan.half, &call->scratch);
    oj_intermediate errors;
    oj_desc rows = oj_desc_make(call->step->problem.dtype, 1, (int64_t[]){oj_count(&mm.batches) * mm.m});
    oj_intermediate_init(&errors, &rows, rows.dtype, c->on_gpu);
    oj_row_errors(c->on_gpu, rows.shape[0],
                  &(oj_row_errors_job){y, call->upstream[0], errors.balls.planes, call->how, mm.n});
    oj_intermediate_add(&c->row_errors[c->plan.steps[s].softmax], &errors, NO_NARROWING);
    release(c, call->step->out[0]);
}

static void add_row_errors(chain *c, int s, const oj_rounding *how) {
    const oj_step *step = &c->graph->steps[s];
    const oj_balls *p = &c->values[step->out[0]].balls, *gradient = &c->flows[OJ_SOFTMAX_X].balls;
    oj_add_row_errors(c->on_gpu, oj_count(&gradient->desc),
                      &(oj_add_row_errors_job){*p, c->row_errors[s].balls, gradient->planes, *how,
                                               oj_softmax_lines(&step->problem).length});
    oj_intermediate_free(&c->row_errors[s]);
    release(c, step->out[0]);
}

/* Whether the gradients are elements of the upstream gradient, and as wide. */
static bool passes_gradient_on(const chain *c, int s, const oj_set *inputs) {
    const oj_problem *p = &c->graph->steps[s].problem;
    unsigned traits = c->plan.steps[s].traits;
    bool moves = traits & OJ_MOVES_BACKWARD;
    for (int i = 0; moves && i < p->op->input_count; i++) {
        if (!oj_set_has(inputs, i)) continue;
        oj_dtype held = c->gradients[c->graph->steps[s].out[0]].held;
        moves = (oj_count(&p->in[i]) >= oj_count(&p->out[0]) || oj_step_is(&c->graph->steps[s], "cat")) &&
                !oj_are_two_halves(p->in[i].dtype, c->plan.half) && !oj_are_two_halves(held, c->plan.half);
    }
    return moves;
}

static void pass_upstream(chain *c, int s, int output, bool moves, oj_step_call *call) {
    const oj_intermediate *g = &c->gradients[call->step->out[output]];
    bool narrows = !g->balls.data || (c->plan.steps[s].traits & OJ_MULTIPLIES);
    call->upstream[output] =
        moves ? g->balls : oj_intermediate_rounded(g, narrows ? c->plan.half : NO_NARROWING, &call->scratch);
    /* After a mean, and before a reduction of few rows. */
    if (!moves && (oj_is_one_value(&g->balls) || (!(c->plan.steps[s].traits & OJ_MULTIPLIES) &&
                                                  are_few_for(&g->balls.desc, call->step->problem.in))))
        share_errors(&call->upstream[output]);
}

/* Whether the step's backward sums an upstream gradient for a tensor that earlier steps will multiply. */
static bool sums_before_others(const chain *c, int s, const oj_set *inputs) {
    const oj_step *step = &c->graph->steps[s];
    for (int i = 0; i < 2 && (oj_step_is(step, "add") || oj_step_is(step, "sub")); i++)
        if (oj_set_has(inputs, i) && step->in[i] >= c->graph->input_count &&
            oj_count(&step->problem.in[i]) < oj_count(&step->problem.out[0]))
            return true;
    return false;
}

/* Of a tensor with many slices, each then costs only its own elements. */
static bool adds_to_slice(const chain *c, int s) {
    const oj_step *step = &c->graph->steps[s];
    return oj_step_is(step, "slice") && c->plan.tensors[step->in[0]].flows > 1 &&
           passes_gradient_on(c, s, &c->plan.gradients[s]);
}

static bool gets_row_errors(const chain *c, const oj_step *step) {
    for (int s = 0; s < c->graph->step_count && oj_step_is(step, "softmax"); s++)
        if (c->plan.steps[s].softmax == step - c->graph->steps) return true;
    return false;
}

/* A graph's input with one reader gets its gradient straight from that step, with no tensor between. */
static bool goes_straight(const chain *c, const oj_step *step, int input) {
    return step->in[input] < c->graph->input_count && c->plan.tensors[step->in[input]].flows == 1 &&
           !gets_row_errors(c, step);
}

static oj_delivery delivery_of_gradient(chain *c, const oj_step *step, int input, bool moves) {
    oj_dtype held = step->problem.in[input].dtype;
    const oj_intermediate *g = &c->gradients[step->out[0]];
    if (moves && g->balls.planes.v) held = oj_narrower(oj_narrower(held, g->held), c->plan.half);
    if (!goes_straight(c, step, input)) return (oj_delivery){&c->flows[input], -1, held};
    return (oj_delivery){NULL, c->graph->result_count + step->in[input], held};
}

static bool differentiate(void *context, int s, const oj_set *inputs) {
    chain *c = context;
    if (adds_to_slice(c, s)) return true;
    oj_step_call call = call_of(c, s, OJ_BACKWARD);
    const oj_step *step = call.step;
    const oj_op *op = step->problem.op;
    bool moves = passes_gradient_on(c, s, inputs);
    for (int i = 0; i < op->output_count; i++)
        if (oj_has_upstream(&step->problem, i)) pass_upstream(c, s, i, moves, &call);
    /* A kernel may multiply first, and round each term. An inexact upstream gradient has that rounding. */
    if (call.upstream[0].data && oj_is_half(c->plan.half) && sums_before_others(c, s, inputs))
        call.upstream[0] = oj_scaled_and_rounded(&call.upstream[0], c->plan.half, &call.scratch);
    for (int i = 0; i < op->input_count; i++) {
        call.in[i].desc = step->problem.in[i];
        if (oj_backward_reads(step, i) && !pass_input(c, s, i, false, &call)) return false;
        if (!oj_set_has(inputs, i)) continue;
        call.wanted |= OJ_BIT(OJ_GRAD(i));
        call.deliveries[OJ_GRAD(i)] = delivery_of_gradient(c, step, i, moves);
    }
    if (c->plan.steps[s].softmax >= 0) note_row_errors(c, s, &call);
    if (!oj_run_step(&call, c->request->sink, c->error)) return false;
    if (c->row_errors[s].balls.planes.v) add_row_errors(c, s, &call.how);
    for (int i = 0; i < op->input_count; i++)
        if (oj_backward_reads(step, i)) release(c, step->in[i]);
    for (int i = 0; i < op->output_count; i++)
        if (step->out[i] >= 0) oj_intermediate_free(&c->gradients[step->out[i]]);
    return true;
}

static bool send(void *context, const oj_flow *flow) {
    chain *c = context;
    oj_intermediate *sum = &c->gradients[flow->tensor];
    const oj_step *step = &c->graph->steps[flow->step];
    if (goes_straight(c, step, flow->input)) return true;
    if (adds_to_slice(c, flow->step)) {
        oj_slice slice = oj_slice_of(&step->problem, 0);
        oj_intermediate_add_slice(sum, &c->gradients[step->out[0]], &slice, c->plan.half);
    } else {
        oj_intermediate_add(sum, &c->flows[flow->input], c->plan.half);
    }
    if (!flow->last) return true;
    oj_intermediate_total(sum, c->plan.half);
    if (flow->tensor >= c->graph->input_count) return true;
    oj_deliver(sum, c->graph->result_count + flow->tensor, c->request->sink);
    oj_intermediate_free(sum);
    return true;
}

static bool run_backward(chain *c) {
    const oj_graph *graph = c->graph;
    bool wanted = false;
    for (int i = 0; i < graph->input_count; i++) {
        if (!oj_set_has(&c->request->wanted, graph->result_count + i)) continue;
        wanted = true;
        oj_intermediate zeros = given(c, &(oj_balls){c->request->in[i].desc});
        if (c->plan.tensors[i].flows == 0) oj_deliver(&zeros, graph->result_count + i, c->request->sink);
    }
    if (!wanted) return true;
    for (int t = 0; t < graph->tensor_count; t++)
        c->gradients[t] = given(c, &(oj_balls){c->plan.tensors[t].desc});
    for (int i = 0; i < graph->result_count; i++) {
        const oj_balls *upstream = &c->request->upstream[i];
        if (graph->results[i] >= 0 && (upstream->data || upstream->planes.v))
            c->gradients[graph->results[i]] = given(c, upstream);
    }
    return oj_graph_walk_back(graph, c->plan.gradients, &(oj_backward_visitor){differentiate, send, c});
}

static void free_all(oj_intermediate *tensors, int count) {
    for (int i = 0; i < count; i++) oj_intermediate_free(&tensors[i]);
}

bool oj_evaluate_chain(const oj_chain_request *request, oj_error *error) {
    oj_blocking blocking;
    if (oj_find_blocking(request, &blocking)) return oj_evaluate_blocks(request, &blocking, error);
    const oj_graph *graph = request->graph;
    oj_arena arena = {0};
    chain c = {request,
               graph,
               oj_plan_chain(request, &arena),
               OJ_NEW(&arena, oj_intermediate, graph->tensor_count),
               OJ_NEW(&arena, oj_intermediate, graph->tensor_count),
               OJ_NEW(&arena, oj_intermediate, graph->step_count),
               .on_gpu = request->sink->gpu_tile,
               .error = error};
    for (int i = 0; i < graph->input_count; i++) c.values[i] = given(&c, &request->in[i]);
    bool ok = true;
    for (int s = 0; s < graph->step_count && ok; s++) ok = !c.plan.steps[s].runs || run_forward(&c, s);
    ok = ok && run_backward(&c);
    free_all(c.values, graph->tensor_count);
    free_all(c.gradients, graph->tensor_count);
    free_all(c.row_errors, graph->step_count);
    free_all(c.flows, OJ_MAX_INPUTS);
    oj_arena_free(&arena);
    return ok;
}
