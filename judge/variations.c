/* Diagnoses that blame one step of a definition: it was left out, or had another attribute or function. */
#include "judge/inquiry.h"
#include "ops/graph.h"
#include "ops/table.h"

enum { MOST_FOUND = 3 };

typedef struct variation {
    oj_inquiry *q;
    const oj_graph *graph;
    const oj_step *given;
    oj_step *steps;   /* a copy of the graph's, in which that one is replaced */
    oj_arena scratch; /* of one step's variations */
} variation;

/* The new step must give tensors like those of the old. */
static void try_step(variation *v, oj_step step, const char *change) {
    oj_error ignored;
    if (v->q->found >= MOST_FOUND || !oj_infer(&step.problem, NULL, &ignored)) return;
    for (int i = 0; i < v->given->problem.op->output_count; i++)
        if (v->given->out[i] >= 0 && !oj_same_desc(&step.problem.out[i], &v->given->problem.out[i])) return;
    oj_graph graph = *v->graph;
    graph.steps = v->steps;
    oj_problem p = *v->q->oracle->p;
    p.graph = &graph;
    v->steps[v->given - v->graph->steps] = step;
    oj_inquiry_try(v->q, &p, oj_format(&v->scratch, "the definition %s", change));
    v->steps[v->given - v->graph->steps] = *v->given;
}

static oj_step copy_of_step(variation *v) {
    oj_step step = *v->given;
    step.problem = oj_problem_copy(&v->scratch, &step.problem);
    step.in = oj_duplicate(&v->scratch, step.in, sizeof *step.in * (size_t)step.problem.op->input_count);
    return step;
}

/* The input that a tensor is, or is a cast of; or null. */
static const char *input_behind(const variation *v, int tensor) {
    for (const oj_step *step = v->given; step-- > v->graph->steps;)
        if (step->out[0] == tensor && step->problem.op == oj_op_find("cast")) tensor = step->in[0];
    return tensor >= 0 && tensor < v->graph->input_count ? v->q->oracle->p->op->inputs[tensor].name : NULL;
}

static const char *step_text(variation *v) {
    return oj_format(&v->scratch, "the step `%s` (%s)", v->given->name, v->given->problem.op->name);
}

/* The step hands on one operand. What is lost is the other, if it has just two. */
static void try_skipping(variation *v, int kept) {
    const oj_problem *p = &v->given->problem;
    if (!oj_same_desc(&p->in[kept], &p->out[0])) return;
    oj_step copy = {v->given->name, oj_problem_new(&v->scratch, oj_op_find("cast"), p->dtype),
                    &v->given->in[kept], v->given->out};
    copy.problem.in[0] = p->in[kept];
    oj_set_int(&copy.problem, oj_attr_position(copy.problem.op, "to"), p->in[kept].dtype);
    bool is_pair = p->op->input_count == 2 && !(p->op->inputs[1].flags & OJ_OPTIONAL);
    const char *lost = is_pair ? input_behind(v, v->given->in[1 - kept]) : NULL;
    try_step(v, copy,
             lost ? oj_format(&v->scratch, "without `%s`", lost)
                  : oj_format(&v->scratch, "without %s", step_text(v)));
}

static void try_leaving_out(variation *v) {
    const oj_problem *p = &v->given->problem;
    for (int i = 0; i < p->op->input_count; i++) {
        if (!p->in[i].present) continue;
        if (!(p->op->inputs[i].flags & OJ_OPTIONAL)) {
            try_skipping(v, i);
            continue;
        }
        oj_step without = copy_of_step(v);
        without.in[i] = -1;
        without.problem.in[i] = (oj_desc){0};
        const char *lost = input_behind(v, v->given->in[i]);
        try_step(v, without,
                 lost ? oj_format(&v->scratch, "without `%s`", lost)
                      : oj_format(&v->scratch, "without the %s of %s", p->op->inputs[i].name, step_text(v)));
    }
}

static void try_attr(variation *v, oj_step step, int attr) {
    if (oj_attr_equals(&step.problem.attrs[attr], &v->given->problem.attrs[attr])) return;
    try_step(v, step,
             oj_format(&v->scratch, "with %s in %s", oj_spell_attr(&v->scratch, &step.problem.attrs[attr]),
                       step_text(v)));
}

static void try_attrs(variation *v) {
    const oj_op *op = v->given->problem.op;
    for (int attr = 0; attr < op->attr_count; attr++) {
        oj_step step = copy_of_step(v);
        int choices = oj_choice_count(&op->attrs[attr]);
        for (int choice = 0; choice < choices; choice++) {
            oj_set_int(&step.problem, attr, choice);
            try_attr(v, step, attr);
        }
        step.problem.attrs[attr] = op->defaults[attr];
        if (!choices) try_attr(v, step, attr);
    }
}

static bool has_same_tensors(const oj_op *a, const oj_op *b) {
    bool same = a->input_count == b->input_count && a->output_count == b->output_count;
    for (int i = 0; i < a->input_count && same; i++) same = strcmp(a->inputs[i].name, b->inputs[i].name) == 0;
    return same;
}

/* Those that share a shape rule are one family: gelu for silu, sub for add, mean for sum. */
static void try_functions(variation *v) {
    const oj_op_table *all = oj_primitives();
    const oj_problem *given = &v->given->problem;
    for (int i = 0; i < all->count; i++) {
        const oj_op *op = all->ops[i];
        if (op == given->op || op->shapes != given->op->shapes || !has_same_tensors(op, given->op)) continue;
        oj_step step = *v->given;
        step.problem = oj_problem_new(&v->scratch, op, given->dtype);
        memcpy(step.problem.in, given->in, sizeof *given->in * (size_t)op->input_count);
        for (int attr = 0; attr < op->attr_count; attr++) {
            int same = oj_attr_position(given->op, op->attrs[attr].name);
            if (same >= 0 && given->attrs[same].kind == op->attrs[attr].kind && !op->attrs[attr].choices)
                step.problem.attrs[attr] = given->attrs[same];
        }
        try_step(v, step, oj_format(&v->scratch, "with %s in place of %s", op->name, step_text(v)));
    }
}

void oj_try_variations(oj_inquiry *q) {
    static void (*const kinds[])(variation *) = {try_leaving_out, try_attrs, try_functions};
    const oj_graph *graph = q->oracle->p->graph;
    variation v = {q, graph,
                   .steps =
                       oj_duplicate(&q->arena, graph->steps, sizeof(oj_step) * (size_t)graph->step_count)};
    for (int kind = 0; kind < OJ_LENGTH(kinds) && !q->found; kind++)
        for (v.given = graph->steps; v.given < graph->steps + graph->step_count && oj_inquiry_has_time(q);
             v.given++) {
            kinds[kind](&v);
            oj_arena_free(&v.scratch);
        }
}
