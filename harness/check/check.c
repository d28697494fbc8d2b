#include "harness/check/check.h"

#include "harness/worker/interrupt.h"

static bool needs_only_inputs(const oj_case *c, const oj_step *step) {
    for (int i = 0; i < OJ_MAX_INPUTS; i++)
        if (step->problem.in[i].present && step->in[i] >= c->input_count) return false;
    return !step->grads || step->out[0] == c->backward;
}

void oj_case_data_fill(oj_case_data *m, unsigned probes) {
    if (m->inputs) return;
    const oj_case *c = m->c;
    m->inputs = OJ_NEW(&m->arena, oj_array, c->input_count);
    for (int i = 0; i < c->input_count; i++)
        if (c->tensors[i].desc.present)
            m->inputs[i] = oj_tensor_values(&m->arena, c, &c->tensors[i], m->seed);
    if (c->backward >= 0) m->upstream = oj_tensor_values(&m->arena, c, &c->upstream, m->seed);

    m->calls = OJ_NEW(&m->arena, oj_call_data *, c->step_count);
    for (int s = 0; s < c->step_count; s++) {
        const oj_step *step = &c->steps[s];
        if (!needs_only_inputs(c, step)) continue;
        oj_call_data *call_data = m->calls[s] = OJ_NEW(&m->arena, oj_call_data, 1);
        call_data->arena = &m->arena;
        call_data->given = (oj_oracle){.p = &step->problem,
                                       .upstream = m->upstream,
                                       .grads = step->grads,
                                       .interruption = oj_interruption,
                                       .arena = m->reused || probes ? &m->arena : NULL};
        for (int i = 0; i < OJ_MAX_INPUTS; i++)
            if (step->problem.in[i].present) call_data->given.in[i] = m->inputs[step->in[i]];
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
    check->rejects_zero |= judgement->rejects_zero;
}

void oj_check_weigh(oj_check *check) {
    oj_result *result = check->result;
    if (!result->elements || result->fault) return;
    if (result->unspecified > result->elements / 2)
        result->weak = "most of its elements are unspecified";
    else if (!check->rejects_zero)
        result->weak = "zeros would pass";
    result->weak_on_purpose = result->weak && check->case_data->c->weak;
}
