#include "judge/inquiry.h"

#include "ops/graph.h"

/* Operations of the reference that one diagnosis may spend: a few seconds. */
static const double BUDGET = 4e8;

/* What a trial costs besides its arithmetic, for each step. */
static const double COST_OF_STEP = 2e3;

bool oj_inquiry_has_time(const oj_inquiry *q) {
    return q->spent <= BUDGET;
}

bool oj_inquiry_passes(oj_inquiry *q, oj_oracle oracle, const oj_answers *answers) {
    const oj_graph *graph = oracle.p->graph;
    q->spent += oj_flops(oracle.p) + (graph ? COST_OF_STEP * graph->step_count : 0);
    if (!oj_inquiry_has_time(q)) return false;
    oracle.arena = NULL;
    oj_arena scratch = {0};
    oj_judgement *judgements = OJ_NEW(&scratch, oj_judgement, oj_result_count(oracle.p->op));
    oj_error ignored;
    bool passes = oj_judge(&oracle, answers, judgements, &ignored) &&
                  judgements[q->result].verdict == OJ_PASS &&
                  judgements[q->result].unspecified <= q->unspecified;
    oj_arena_free(&scratch);
    return passes;
}

/* Whether the call takes the same data, and gives tensors that the results can be judged as. */
static bool is_comparable(const oj_inquiry *q, const oj_problem *p) {
    const oj_problem *given = q->oracle->p;
    oj_set differentiable = oj_differentiable_inputs(p);
    int input = q->result - p->op->output_count;
    if (input >= 0 ? !oj_set_has(&differentiable, input) : !p->out[q->result].present) return false;
    for (int i = 0; i < p->op->output_count; i++)
        if (p->out[i].present && given->out[i].present && !oj_same_desc(&p->out[i], &given->out[i]))
            return false;
    oj_error ignored;
    for (int i = 0; i < p->op->input_count; i++)
        if (p->in[i].present && (p->op->inputs[i].flags & OJ_INDEX) &&
            !oj_check_indices(p, i, &q->oracle->in[i], &ignored))
            return false;
    return true;
}

void oj_inquiry_try(oj_inquiry *q, const oj_problem *p, const char *change) {
    if (!is_comparable(q, p)) return;
    oj_arena scratch = {0};
    oj_oracle oracle = oj_oracle_derive(&scratch, q->oracle);
    oracle.p = p;
    for (int i = 0; i < p->op->input_count; i++)
        if (!p->in[i].present) oracle.in[i] = (oj_array){0};
    if (oj_inquiry_passes(q, oracle, &q->answers)) {
        oj_text_add(q->text, "matches %s\n", change);
        q->found++;
    }
    oj_arena_free(&scratch);
}

const char *oj_spell_attr(oj_arena *arena, const oj_attr *attr) {
    const char *value = attr->kind == OJ_ATTR_ENUM ? attr->text : attr->ints[0] ? "true" : "false";
    if (attr->kind == OJ_ATTR_FLOAT) value = oj_format(arena, "%g", attr->floats[0]);
    if (attr->kind == OJ_ATTR_INT || attr->kind == OJ_ATTR_INTS)
        value = attr->count == 1 ? oj_format(arena, "%lld", (long long)attr->ints[0])
                                 : oj_copy_text(arena, oj_list_text(attr->ints, attr->count).text);
    return oj_format(arena, "%s=%s", attr->name, attr->is_set ? value : "null");
}
