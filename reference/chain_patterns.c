/* Where a ball for each step is not enough, because kernels join steps or steps share an error. */
#include "ops/matmul.h"
#include "ops/softmax.h"
#include "reference/chain_plan.h"

/* ---- A maximum that cancels ---- */

/* What happens to a tensor t when the maximum grows by d: it becomes t + times d, or t exp(times d). */
typedef struct shift {
    int times;
    bool exponential;
} shift;

typedef struct tracer {
    const oj_chain_plan *plan;
    shift *shifts;     /* by tensor */
    int *last_readers; /* by tensor: a step, or the step count for a result */
    int64_t maxima;    /* elements of the maximum */
} tracer;

static bool is_additive(shift s) {
    return !s.times || !s.exponential;
}

static bool is_exponential(shift s) {
    return !s.times || s.exponential;
}

/* The shift of the step's result. False if the result changes in any other way. */
static bool pass_through(const tracer *t, int s, shift *y) {
    const oj_step *step = &t->plan->graph->steps[s];
    const oj_desc *out = &step->problem.out[0];
    shift a = t->shifts[step->in[0]], b = {0};
    if (step->problem.op->input_count > 1 && step->in[1] >= 0) b = t->shifts[step->in[1]];
    int sign = oj_step_is(step, "sub") || oj_step_is(step, "div") ? -1 : 1;
    *y = (shift){a.times + sign * b.times, a.exponential || b.exponential};
    if (t->plan->steps[s].traits & OJ_KEEPS_ORDER) return oj_is_floating(out->dtype);
    if (oj_step_is(step, "add") || oj_step_is(step, "sub"))
        return (t->plan->steps[s].traits & OJ_MOVES_BACKWARD) && is_additive(a) && is_additive(b);
    if (oj_step_is(step, "mul") || oj_step_is(step, "div")) return is_exponential(a) && is_exponential(b);
    if (oj_step_is(step, "sum")) return a.exponential && oj_count(out) == t->maxima;
    if (oj_step_is(step, "matmul")) return a.exponential && !b.times;
    y->exponential = !a.exponential;
    return oj_step_is(step, a.exponential ? "log" : "exp");
}

static bool reads_shifted(const tracer *t, const oj_step *step) {
    for (int i = 0; i < step->problem.op->input_count; i++)
        if (step->in[i] >= 0 && t->shifts[step->in[i]].times) return true;
    return false;
}

/* As in exp(x - m) / sum(exp(x - m)), and in m + log(sum(exp(x - m))). */
static bool cancels(tracer *t, int first) {
    const oj_graph *graph = t->plan->graph;
    int maximum = graph->steps[first].out[0], last = t->last_readers[maximum], s = first + 1;
    t->maxima = oj_count(&t->plan->tensors[maximum].desc);
    t->shifts[maximum] = (shift){1, false};
    for (shift y; s <= last && s < graph->step_count; s++) {
        if (!reads_shifted(t, &graph->steps[s])) continue;
        if (!pass_through(t, s, &y)) break;
        if (!y.times) continue;
        t->shifts[graph->steps[s].out[0]] = y;
        last = (int)oj_max(last, t->last_readers[graph->steps[s].out[0]]);
    }
    for (int passed = first; passed < s; passed++) t->shifts[graph->steps[passed].out[0]] = (shift){0};
    return s > last;
}

static void find_cancelling_maxima(oj_chain_plan *plan, oj_arena *arena) {
    const oj_graph *graph = plan->graph;
    tracer t = {plan, OJ_NEW(arena, shift, graph->tensor_count), OJ_NEW(arena, int, graph->tensor_count)};
    for (int s = 0; s < graph->step_count; s++)
        for (int i = 0; i < graph->steps[s].problem.op->input_count; i++)
            if (graph->steps[s].in[i] >= 0) t.last_readers[graph->steps[s].in[i]] = s;
    for (int i = 0; i < graph->result_count; i++)
        if (graph->results[i] >= 0) t.last_readers[graph->results[i]] = graph->step_count;
    for (int s = 0; s < graph->step_count; s++)
        if (oj_step_is(&graph->steps[s], "amax"))
            plan->tensors[graph->steps[s].out[0]].cancels = cancels(&t, s);
}

/* ---- A softmax before a product ---- */

/* The softmax whose rows are those of the product's left factor, or -1. */
static int softmax_before(const oj_chain_plan *plan, const oj_step *product) {
    const oj_desc *factor = &product->problem.in[OJ_MATMUL_A];
    oj_matmul mm = oj_matmul_of(&product->problem);
    int s = plan->tensors[product->in[OJ_MATMUL_A]].step;
    while (s >= 0 && (plan->steps[s].traits & OJ_KEEPS_ORDER) && oj_set_any(&plan->gradients[s]))
        s = plan->tensors[plan->graph->steps[s].in[0]].step;
    if (s < 0 || !oj_step_is(&plan->graph->steps[s], "softmax") || !oj_set_any(&plan->gradients[s]))
        return -1;
    oj_lines lines = oj_softmax_lines(&plan->graph->steps[s].problem);
    bool same_rows = lines.inner == 1 && lines.length == mm.k && lines.outer * mm.k == oj_count(factor) &&
                     lines.outer == oj_count(&mm.batches) * mm.m;
    return same_rows ? s : -1;
}

/* ---- An addition after a product ---- */

/* The length of the sums of the product that a tensor is, once moved or scaled by a number; or 0. */
static double terms_behind(const oj_chain_plan *plan, int tensor) {
    for (int s; (s = plan->tensors[tensor].step) >= 0;) {
        const oj_step *step = &plan->graph->steps[s];
        const oj_problem *p = &step->problem;
        unsigned traits = plan->steps[s].traits;
        if ((traits & OJ_MULTIPLIES) && !(traits & OJ_MAKES_FACTORS))
            return oj_flops(p) / 2 / (double)oj_max(oj_count(&p->out[0]), 1);
        bool scales = oj_step_is(step, "mul") && (oj_count(&p->in[0]) == 1 || oj_count(&p->in[1]) == 1);
        if (!scales && !(traits & OJ_KEEPS_ORDER) && !oj_step_is(step, "permute")) break;
        tensor = step->in[scales && oj_count(&p->in[1]) != 1];
    }
    return 0;
}

static void find_joins(oj_chain_plan *plan, int s) {
    const oj_step *step = &plan->graph->steps[s];
    for (int i = 0; i < 2 && (oj_step_is(step, "add") || oj_step_is(step, "sub")); i++)
        plan->steps[s].joins[i] = terms_behind(plan, step->in[1 - i]);
}

void oj_find_patterns(oj_chain_plan *plan, oj_arena *arena) {
    find_cancelling_maxima(plan, arena);
    for (int s = 0; s < plan->graph->step_count; s++) {
        find_joins(plan, s);
        if (oj_step_is(&plan->graph->steps[s], "matmul") && oj_set_has(&plan->gradients[s], OJ_MATMUL_A))
            plan->steps[s].softmax = softmax_before(plan, &plan->graph->steps[s]);
    }
}
