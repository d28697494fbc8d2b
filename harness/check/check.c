#include "harness/check/check.h"

#include "harness/worker/interrupt.h"

static bool needs_only_inputs(const oj_case *c, const oj_step *step) {
    for (int i = 0; i < OJ_MAX_INPUTS; i++)
        if (step->problem.in[i].present && step->in[i] >= c->input_count) return false;
    return !step->grads || step->out[0] == c->backward;
}

void oj_case_data_fill(oj_case_data *case_data, unsigned probes) {
    if (case_data->inputs) return;
    const oj_case *c = case_data->c;
    case_data->inputs = OJ_NEW(&case_data->arena, oj_array, c->input_count);
    for (int i = 0; i < c->input_count; i++)
        if (c->tensors[i].desc.present)
            case_data->inputs[i] = oj_tensor_values(&case_data->arena, c, &c->tensors[i], case_data->seed);
    if (c->backward >= 0)
        case_data->upstream = oj_tensor_values(&case_data->arena, c, &c->upstream, case_data->seed);

    case_data->calls = OJ_NEW(&case_data->arena, oj_call_data *, c->step_count);
    for (int s = 0; s < c->step_count; s++) {
        const oj_step *step = &c->steps[s];
        if (!needs_only_inputs(c, step)) continue;
        oj_call_data *call_data = case_data->calls[s] = OJ_NEW(&case_data->arena, oj_call_data, 1);
        call_data->arena = &case_data->arena;
        call_data->given = (oj_oracle){.p = &step->problem,
                                       .upstream = case_data->upstream,
                                       .grads = step->grads,
                                       .interruption = oj_interruption,
                                       .arena = case_data->reused || probes ? &case_data->arena : NULL};
        for (int i = 0; i < OJ_MAX_INPUTS; i++)
            if (step->problem.in[i].present) call_data->given.in[i] = case_data->inputs[step->in[i]];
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
