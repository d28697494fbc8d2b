#include "harness/check/check.h"

#include "harness/check/progress.h"
#include "harness/worker/interrupt.h"

/* Balls that stay in the cache are judged faster all at once than as they come. */
static bool is_small(const oj_problem *p) {
    int64_t elements = 0;
    for (int i = 0; i < p->op->input_count; i++) elements += oj_count(&p->in[i]);
    for (int i = 0; i < p->op->output_count; i++) elements += oj_count(&p->out[i]);
    return elements <= 1 << 14;
}

oj_call_data *oj_call_data_new(oj_arena *arena, const oj_case *c, int step, bool reused) {
    oj_call_data *call_data = OJ_NEW(arena, oj_call_data, 1);
    call_data->arena = arena;
    call_data->given = oj_oracle_new(arena, &c->steps[step].problem, &c->grads[step]);
    call_data->given.means.interruption = oj_interruption;
    call_data->given.means.progress = oj_show_progress;
    call_data->given.arena = reused || is_small(&c->steps[step].problem) ? arena : NULL;
    return call_data;
}

static bool needs_only_inputs(const oj_case *c, int s) {
    const oj_step *step = &c->steps[s];
    for (int i = 0; i < step->problem.op->input_count; i++)
        if (step->in[i] >= c->input_count) return false;
    for (int i = 0; i < step->problem.op->output_count && oj_set_any(&c->grads[s]); i++)
        if (oj_has_upstream(&step->problem, i) && oj_start_position(c, step->out[i]) < 0) return false;
    return true;
}

static oj_array *values_of(oj_case_data *case_data, const oj_tensor_spec *specs, int count) {
    oj_array *arrays = OJ_NEW(&case_data->arena, oj_array, count);
    for (int i = 0; i < count; i++)
        if (specs[i].desc.present)
            arrays[i] = oj_tensor_values(&case_data->arena, case_data->c, &specs[i], case_data->seed);
    return arrays;
}

void oj_case_data_fill(oj_case_data *case_data, unsigned probes) {
    if (case_data->inputs) return;
    const oj_case *c = case_data->c;
    case_data->inputs = values_of(case_data, c->tensors, c->input_count);
    case_data->upstreams = values_of(case_data, c->upstreams, c->start_count);
    case_data->calls = OJ_NEW(&case_data->arena, oj_call_data *, c->step_count);
    for (int s = 0; s < c->step_count; s++) {
        const oj_step *step = &c->steps[s];
        if (!needs_only_inputs(c, s)) continue;
        case_data->calls[s] = oj_call_data_new(&case_data->arena, c, s, case_data->reused || probes);
        oj_oracle *oracle = &case_data->calls[s]->given;
        for (int i = 0; i < step->problem.op->input_count; i++)
            if (step->in[i] >= 0) oracle->in[i] = case_data->inputs[step->in[i]];
        for (int i = 0; i < step->problem.op->output_count; i++) {
            int start = oj_start_position(c, step->out[i]);
            if (start >= 0) oracle->upstream[i] = case_data->upstreams[start];
        }
    }
}

void oj_check_skip(oj_check *check, const char *what, const char *reason) {
    oj_omission **end = &check->result->skipped;
    for (; *end; end = &(*end)->next)
        if (strcmp((*end)->what, what) == 0) return;
    *end = OJ_NEW(check->records, oj_omission, 1);
    **end = (oj_omission){.what = oj_copy_text(check->records, what),
                          .reason = oj_copy_text(check->records, reason)};
}

void oj_check_count(oj_check *check, const oj_desc *desc, const oj_judgement *judgement) {
    check->result->elements += oj_count(desc);
    check->result->at_jumps += judgement->at_jumps;
    check->result->unspecified += judgement->unspecified;
    if (judgement->engine) check->result->engine = judgement->engine;
    check->rejects_zero |= judgement->rejects_zero;
    check->has_open_result |= judgement->unspecified && judgement->unspecified == oj_count(desc);
}

void oj_check_weigh(oj_check *check) {
    oj_result *result = check->result;
    if (!result->elements || result->fault) return;
    if (result->unspecified > result->elements / 2)
        result->weak = "most of its elements are unspecified";
    else if (check->has_open_result)
        result->weak = "one of its results is wholly unspecified";
    else if (!check->rejects_zero)
        result->weak = "zeros would pass";
    result->weak_on_purpose = result->weak && check->case_data->c->weak;
}
