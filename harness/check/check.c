#include "harness/check/check.h"

#include "base/gpu_memory.h"
#include "harness/check/progress.h"
#include "harness/worker/interrupt.h"
#include "judge/place.h"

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

static const void *first_on_gpu(const oj_tensor_spec *specs, int count, const void *found) {
    for (int i = 0; i < count && !found; i++)
        if (specs[i].values && specs[i].values->on_gpu) found = specs[i].values->data;
    return found;
}

/* For the tensors, for their slots, and for some of a probe's. The slots have nowhere else to go. */
static bool has_room(const oj_problem *p, const oj_set *grads, const void *beside) {
    const double copies = 2.5;
    size_t bytes = 0;
    for (int i = 0; i < p->op->input_count; i++) bytes += oj_bytes(&p->in[i]) * (1U + oj_set_has(grads, i));
    for (int i = 0; i < p->op->output_count; i++) bytes += oj_bytes(&p->out[i]) * (1U + oj_set_any(grads));
    oj_error ignored;
    if (!oj_gpu_enter(beside, &ignored)) return false;
    const size_t free_bytes = OJ_ENGINE(oj_engine_free_bytes)();
    return oj_gpu_leave(&ignored) && copies * (double)bytes <= (double)free_bytes;
}

/* The host passes a program's tensors from step to step, and a dump must outlive the GPU. */
oj_home oj_home_for(const oj_case *c, const oj_settings *settings, bool has_backend) {
    if (c->step_count > 1 || c->expect_reject || settings->dump) return (oj_home){0};
    const oj_problem *p = &c->steps[0].problem;
    const void *given =
        first_on_gpu(c->upstreams, c->start_count, first_on_gpu(c->tensors, c->input_count, NULL));
    for (int i = 0; i < c->observation_count; i++)
        given = first_on_gpu(c->observations[i].results, oj_result_count(p->op), given);
    return (oj_home){oj_suits_gpu(p, given) && (!has_backend || has_room(p, c->grads, given)), given};
}

bool oj_case_data_values(const oj_case_data *case_data, const oj_tensor_spec *spec, oj_arena *arena,
                         oj_array *values, oj_error *error) {
    *values = oj_tensor_values_at(arena, case_data->c, spec, case_data->seed, case_data->home);
    return case_data->home.on_gpu || oj_array_move(values, false, arena, error);
}

/* Once, where each run and each judgement would do it again. */
static void try_upload(oj_case_data *case_data, oj_array *array) {
    oj_error ignored;
    if (!case_data->home.on_gpu || !case_data->reused || !array->data || array->on_gpu ||
        !oj_gpu_enter(case_data->home.beside, &ignored))
        return;
    oj_array_move(array, true, &case_data->arena, &ignored);
    oj_gpu_leave(&ignored);
}

static oj_array *values_of(oj_case_data *case_data, const oj_tensor_spec *specs, int count, oj_error *error) {
    oj_array *arrays = OJ_NEW(&case_data->arena, oj_array, count);
    for (int i = 0; i < count; i++)
        if (specs[i].desc.present &&
            !oj_case_data_values(case_data, &specs[i], &case_data->arena, &arrays[i], error))
            return NULL;
    for (int i = 0; i < count; i++) try_upload(case_data, &arrays[i]);
    return arrays;
}

bool oj_case_data_fill(oj_case_data *case_data, unsigned probes, oj_error *error) {
    if (case_data->inputs) return true;
    const oj_case *c = case_data->c;
    case_data->inputs = values_of(case_data, c->tensors, c->input_count, error);
    case_data->upstreams = values_of(case_data, c->upstreams, c->start_count, error);
    if (!case_data->inputs || !case_data->upstreams) return false;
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
    return true;
}

bool oj_check_to_host(oj_check *check, oj_array *arrays, int count, oj_arena *arena) {
    for (int i = 0; i < count && !check->aborted; i++)
        check->aborted = !oj_array_move(&arrays[i], false, arena, check->error);
    return !check->aborted;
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
