/* From a case as its file has it to one combination of its matrix. */
#include "harness/case/resolve.h"

#include "harness/case/audit.h"

static const char *name_combination(const oj_resolver *r) {
    const oj_source *source = r->source;
    if (source->key_count == 0) return "";
    size_t length = sizeof "]";
    for (const oj_matrix_key *key = source->keys; key < source->keys + source->key_count; key++)
        length += strlen(key->name) + strlen(oj_key_value(r, key)->label) + 2;
    char *text = oj_alloc_uninitialized(r->arena, length), *end = text;
    for (const oj_matrix_key *key = source->keys; key < source->keys + source->key_count; key++) {
        *end++ = key == source->keys ? '[' : ',';
        end = stpcpy(stpcpy(stpcpy(end, key->name), "="), oj_key_value(r, key)->label);
    }
    memcpy(end, "]", sizeof "]");
    return text;
}

static bool describe_inputs(oj_resolver *r) {
    oj_case *c = r->c;
    for (int slot = 0; slot < r->source->input_count; slot++) {
        const oj_tensor_source *tensor = &r->source->inputs[slot];
        const oj_value *present = oj_pick(r, tensor->present);
        r->tensor_of_slot[slot] =
            tensor->is_declared && (!present || present->choice) ? c->input_count++ : -1;
        if (r->tensor_of_slot[slot] >= 0 && !oj_describe_input(r, tensor, &c->tensors[c->tensor_count++]))
            return false;
    }
    return true;
}

void oj_set_attr_value(oj_problem *p, int attr, const oj_value *value, int64_t combination) {
    oj_attr_kind kind = p->attrs[attr].kind;
    bool is_floating = oj_attr_is_floating(&p->attrs[attr]);
    int64_t ints[OJ_MAX_ATTR_VALUES];
    double floats[OJ_MAX_ATTR_VALUES];
    for (int i = 0; i < value->count; i++) {
        floats[i] = oj_term_value(&value->terms[i], combination);
        ints[i] = is_floating ? 0 : (int64_t)floats[i];
    }
    if (kind == OJ_ATTR_BOOL || kind == OJ_ATTR_ENUM)
        oj_set_int(p, attr, value->choice);
    else if (is_floating)
        oj_set_floats(p, attr, value->count, floats);
    else
        oj_set_ints(p, attr, value->count, ints);
}

static bool starts_with_word(const char *text, const char *word) {
    size_t length = strlen(word);
    return strncmp(text, word, length) == 0 && text[length] == ' ';
}

/* An operator's message starts with the input or attribute at fault, which gives it a better place. */
static bool blame(oj_resolver *r, const oj_step_source *step) {
    r->place = step->place;
    if (step->name) return oj_fail_in(r->error, "step %s (%s)", oj_quoted(step->name).text, step->op->name);
    for (int i = 0; step->op->inputs[i].name; i++)
        if (starts_with_word(r->error->text, step->op->inputs[i].name)) r->place = r->source->inputs[i].place;
    for (int i = 0; step->op->attrs[i].name; i++) {
        const oj_value *value = oj_pick(r, step->attrs[i]);
        if (value && starts_with_word(r->error->text, step->op->attrs[i].name)) r->place = value->place;
    }
    return false;
}

static bool connect_inputs(oj_resolver *r, const oj_step_source *from, oj_step *step) {
    for (int i = 0; i < from->op->input_count; i++) {
        int slot = from->in[i];
        step->in[i] = slot < 0 ? -1 : r->tensor_of_slot[slot];
        if (step->in[i] >= 0)
            step->problem.in[i] = r->c->tensors[step->in[i]].desc;
        else if (slot >= r->source->input_count)
            return oj_fail(r->error, "its input %s is not produced by this call",
                           r->source->slot_names[slot]);
    }
    return true;
}

static void add_results(oj_resolver *r, const oj_step_source *from, oj_step *step) {
    oj_case *c = r->c;
    for (int i = 0; from->op->outputs[i].name; i++) {
        step->out[i] = -1;
        if (step->problem.out[i].present) {
            step->out[i] = c->tensor_count++;
            c->tensors[step->out[i]] =
                (oj_tensor_spec){r->source->slot_names[from->out + i], step->problem.out[i]};
        }
        r->tensor_of_slot[from->out + i] = step->out[i];
    }
}

/* Clears `is_valid`, and goes on, for an invalid call that the case expects to be rejected. */
static bool resolve_step(oj_resolver *r, const oj_step_source *from, oj_step *step, bool *is_valid) {
    *step = (oj_step){from->name, oj_problem_new(r->arena, from->op, r->dtype),
                      OJ_NEW(r->arena, int, from->op->input_count),
                      OJ_NEW(r->arena, int, from->op->output_count)};
    for (int i = 0; from->op->attrs[i].name; i++) {
        const oj_value *value = oj_pick(r, from->attrs[i]);
        if (value && !value->is_default) oj_set_attr_value(&step->problem, i, value, r->combination);
    }
    if (!connect_inputs(r, from, step)) return blame(r, from);
    *is_valid = oj_infer(&step->problem, r->arena, r->error);
    if (!*is_valid && !r->c->expect_reject) return blame(r, from);
    add_results(r, from, step);
    return true;
}

static bool finish_inputs(oj_resolver *r, bool is_valid) {
    for (int slot = 0; slot < r->source->input_count; slot++) {
        if (r->tensor_of_slot[slot] < 0) continue;
        const oj_tensor_source *tensor = &r->source->inputs[slot];
        const oj_problem *p = &r->c->steps[tensor->step].problem;
        oj_tensor_spec *spec = &r->c->tensors[r->tensor_of_slot[slot]];
        bool has_range = is_valid || !(p->op->inputs[tensor->input].flags & OJ_INDEX);
        oj_fill fallback = has_range ? oj_default_fill(p, tensor->input) : (oj_fill){OJ_FILL_CONST};
        if (!oj_finish_tensor(r, tensor, fallback, spec)) return false;
        if (oj_is_updated(p->op, tensor->input) && oj_layout_overlaps(&spec->layout, &spec->desc))
            return oj_fail(r->error, "%s is updated in place, so its elements cannot share an address",
                           spec->name);
    }
    return true;
}

/* The worst among the case's own index tensors. An index that a step computes is not known yet. */
static oj_validity audit_indices(oj_resolver *r) {
    const oj_case *c = r->c;
    oj_validity worst = OJ_ALWAYS_VALID;
    for (int s = 0; s < c->step_count; s++)
        for (int i = 0; i < c->steps[s].problem.op->input_count && worst != OJ_NEVER_VALID; i++) {
            const oj_step *step = &c->steps[s];
            if (step->in[i] < 0 || step->in[i] >= c->input_count ||
                !(step->problem.op->inputs[i].flags & OJ_INDEX))
                continue;
            oj_validity validity = oj_audit_indices(&step->problem, i, &c->tensors[step->in[i]], r->error);
            if (validity == OJ_ALWAYS_VALID) continue;
            worst = validity;
            r->place = r->source->inputs[r->source->steps[s].in[i]].place;
        }
    return worst;
}

static bool check_expectation(oj_resolver *r) {
    r->place = r->source->place;
    oj_validity validity = audit_indices(r);
    if (!r->c->expect_reject) return validity == OJ_ALWAYS_VALID;
    if (validity == OJ_NEVER_VALID) return true;
    r->is_malformed = true;
    return oj_fail(r->error, "\"expect\" is \"reject\", but the call is valid%s",
                   validity == OJ_ALWAYS_VALID ? ""
                                               : " for some seeds; put an invalid index in with \"set\"");
}

static bool check_upstreams(oj_resolver *r) {
    const oj_source *source = r->source;
    for (int i = 0; i < source->upstream_count; i++) {
        const oj_tensor_source *upstream = &source->upstreams[i];
        if (oj_start_position(r->c, r->tensor_of_slot[source->backward + i]) < 0 ||
            oj_has_fixed_values(upstream))
            continue;
        r->place = upstream->place;
        return oj_fail(r->error, OJ_NEEDS_VALUES, upstream->name);
    }
    return true;
}

static bool resolve_observed_result(oj_resolver *r, const oj_tensor_source *tensor, int result,
                                    oj_tensor_spec *spec) {
    const oj_step *step = &r->c->steps[0];
    int input = result - step->problem.op->output_count;
    bool is_gradient = input >= 0;
    int like = is_gradient ? step->in[input] : step->out[result];
    if (like >= 0 && (!is_gradient || oj_set_has(r->c->grads, input)))
        return (!is_gradient || check_upstreams(r)) && oj_resolve_like(r, tensor, &r->c->tensors[like], spec);
    if (is_gradient && r->source->grads.key) return true;
    r->place = tensor->place;
    return oj_fail(r->error, "%s is not a result of this call%s", tensor->name,
                   is_gradient && r->source->grads.fixed ? " (see \"grads\")" : "");
}

/* A recorded result that does not fit is a mistake in the file, never a combination to leave out. */
static bool resolve_observed(oj_resolver *r) {
    oj_case *c = r->c;
    if (r->source->observed_count == 0) return true;
    c->observations = OJ_NEW(r->arena, oj_observation, r->source->observed_count);
    r->is_malformed = true;
    for (int k = 0; k < r->source->observed_count; k++) {
        const oj_observed_source *from = &r->source->observed[k];
        oj_observation *to = &c->observations[c->observation_count];
        bool has_results = false;
        to->label = from->label;
        to->arithmetic = from->arithmetic;
        int count = oj_result_count(c->steps[0].problem.op);
        to->results = OJ_NEW(r->arena, oj_tensor_spec, count);
        for (int i = 0; i < count; i++) {
            if (from->results[i] && !resolve_observed_result(r, from->results[i], i, &to->results[i]))
                return oj_fail_in(r->error, "observed %s", oj_quoted(from->label).text);
            has_results |= to->results[i].desc.present;
        }
        c->observation_count += has_results;
    }
    return true;
}

static bool resolve(oj_resolver *r) {
    bool is_valid = true;
    if (!describe_inputs(r)) return false;
    for (int s = 0; s < r->source->step_count; s++)
        if (!resolve_step(r, &r->source->steps[s], &r->c->steps[s], &is_valid)) return false;
    return finish_inputs(r, is_valid) && (!is_valid || check_expectation(r)) && oj_resolve_backward(r) &&
           resolve_observed(r);
}

oj_resolution oj_resolve(const oj_source *source, int64_t combination, oj_arena *arena, oj_case *out,
                         oj_error *error) {
    oj_error cause; /* a case that expects a rejection leaves one too */
    oj_resolver r = {source, combination, arena, out, &cause, .place = source->place};
    const oj_value *dtype = oj_pick(&r, source->dtype);
    r.dtype = dtype ? (oj_dtype)dtype->choice : OJ_F32;
    r.tensor_of_slot = OJ_NEW(arena, int, source->slot_count);
    *out = source->header;
    out->combination = name_combination(&r);
    out->tensors = OJ_NEW(arena, oj_tensor_spec, source->slot_count);
    out->steps = OJ_NEW(arena, oj_step, source->step_count);
    out->step_count = source->step_count;
    if (resolve(&r)) return OJ_RESOLVED;
    *error = cause;
    oj_error_prefix(error, "%s:%d:%d: case %s%s%.300s", r.place.path, r.place.line, r.place.column,
                    oj_quoted(out->name).text, *out->combination ? " " : "", out->combination);
    return r.is_malformed ? OJ_MALFORMED : OJ_FORBIDDEN;
}
