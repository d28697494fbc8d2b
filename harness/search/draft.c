#include "harness/search/draft.h"

#include "base/random.h"

oj_fill oj_draft_default_fill(const oj_draft *s, int tensor) {
    if (oj_draft_is_upstream(s, tensor)) return OJ_UPSTREAM_FILL;
    oj_arena arena = {0};
    oj_problem p = oj_problem_copy(&arena, &s->problem);
    oj_error ignored;
    bool has_no_range = s->invalid && oj_draft_is_index(s, tensor) && !oj_infer(&p, &arena, &ignored);
    oj_arena_free(&arena);
    return has_no_range ? (oj_fill){OJ_FILL_CONST} : oj_default_fill(&s->problem, tensor);
}

bool oj_draft_is_index(const oj_draft *s, int tensor) {
    return !oj_draft_is_upstream(s, tensor) && (s->problem.op->inputs[tensor].flags & OJ_INDEX);
}

oj_draft oj_draft_of_problem(oj_arena *arena, const char *name, const oj_problem *p) {
    oj_set grads = oj_differentiable_inputs(p);
    return (oj_draft){
        .name = name, .problem = *p, .tensors = oj_default_tensors(arena, p, &grads), .grads = grads};
}

oj_draft oj_draft_of_step(oj_arena *arena, const oj_case *c, int position) {
    const oj_step *step = &c->steps[position];
    const oj_op *op = step->problem.op;
    oj_draft s = {
        c->name,          c->seed, step->problem, .grads = c->grads[position], .invalid = c->expect_reject,
        .opset = c->opset};
    s.tensors = OJ_NEW(arena, oj_tensor_spec, oj_draft_tensor_count(&s));
    for (int i = 0; i < op->input_count; i++) {
        if (!step->problem.in[i].present) continue;
        s.tensors[i] = step->in[i] < c->input_count ? c->tensors[step->in[i]]
                                                    : (oj_tensor_spec){.desc = step->problem.in[i],
                                                                       .fill = oj_draft_default_fill(&s, i)};
        s.tensors[i].name = op->inputs[i].name;
    }
    for (int i = 0; i < op->output_count && oj_set_any(&s.grads); i++) {
        if (!oj_has_upstream(&step->problem, i)) continue;
        int start = oj_start_position(c, step->out[i]);
        oj_tensor_spec *upstream = &s.tensors[op->input_count + i];
        *upstream = start >= 0 ? c->upstreams[start]
                               : (oj_tensor_spec){.desc = step->problem.out[i], .fill = OJ_UPSTREAM_FILL};
        upstream->name = oj_upstream_name(arena, op, i);
    }
    return s;
}

oj_case oj_draft_case(oj_arena *arena, const oj_draft *s) {
    oj_case c = oj_case_of_tensors(arena, s->name, &s->problem, &s->grads, s->tensors);
    c.seed = s->seed;
    c.opset = s->opset;
    c.expect_reject = s->invalid;
    return c;
}

oj_draft oj_draft_variant(oj_arena *arena, const oj_draft *s) {
    oj_draft variant = *s;
    variant.problem = oj_problem_copy(arena, &s->problem);
    variant.tensors = oj_duplicate(arena, s->tensors, sizeof *s->tensors * (size_t)oj_draft_tensor_count(s));
    return variant;
}

oj_draft oj_draft_copy(oj_arena *arena, const oj_draft *s) {
    oj_draft copy = oj_draft_variant(arena, s);
    oj_error ignored;
    if (copy.problem.graph) oj_infer(&copy.problem, arena, &ignored);
    copy.name = oj_copy_text(arena, s->name);
    for (oj_tensor_spec *t = copy.tensors; t < copy.tensors + oj_draft_tensor_count(s); t++) {
        if (t->name) t->name = oj_copy_text(arena, t->name);
        t->fill.choices = oj_duplicate(arena, t->fill.choices, sizeof(double) * (size_t)t->fill.choice_count);
        t->fill.patches =
            oj_duplicate(arena, t->fill.patches, sizeof(oj_patch) * (size_t)t->fill.patch_count);
        if (!t->values) continue;
        oj_array values = {t->values->desc, oj_duplicate(arena, t->values->data, oj_bytes(&t->values->desc))};
        t->values = oj_duplicate(arena, &values, sizeof values);
    }
    return copy;
}

void oj_draft_keep_grads(oj_draft *s, const oj_set *grads) {
    oj_set_intersect(&s->grads, grads);
    for (int i = s->problem.op->input_count; i < oj_draft_tensor_count(s) && !oj_set_any(&s->grads); i++)
        s->tensors[i] = (oj_tensor_spec){0};
}

void oj_draft_freeze(oj_arena *arena, oj_draft *s, int tensor, uint64_t seed) {
    oj_tensor_spec *spec = &s->tensors[tensor];
    if (!spec->desc.present) return;
    oj_array values = oj_tensor_values(arena, &(oj_case){.name = s->name, .seed = s->seed}, spec, seed);
    spec->values = oj_duplicate(arena, &values, sizeof values);
    spec->fill = (oj_fill){0};
}

bool oj_draft_flaw(const oj_draft *s, oj_error *flaw) {
    oj_arena arena = {0};
    oj_draft frozen = oj_draft_variant(&arena, s);
    bool valid = oj_infer(&frozen.problem, &arena, flaw);
    for (int i = 0; i < s->problem.op->input_count && valid; i++) {
        if (!s->tensors[i].desc.present || !oj_draft_is_index(s, i)) continue;
        oj_draft_freeze(&arena, &frozen, i, 0);
        valid = oj_check_indices(&frozen.problem, i, frozen.tensors[i].values, flaw);
    }
    oj_arena_free(&arena);
    return !valid;
}

void oj_draft_convert(oj_arena *arena, oj_draft *s, oj_dtype dtype) {
    oj_problem *p = &s->problem;
    for (int i = 0; i < p->op->input_count; i++)
        if (p->in[i].present && p->in[i].dtype == p->dtype) s->tensors[i].desc.dtype = p->in[i].dtype = dtype;
    p->dtype = dtype;
    oj_error ignored;
    oj_infer(p, arena, &ignored);
    for (int i = 0; i < p->op->output_count; i++)
        s->tensors[p->op->input_count + i].desc.dtype = p->out[i].dtype;
}

int64_t oj_problem_elements(const oj_problem *p) {
    int64_t elements = 0;
    for (int i = 0; i < p->op->input_count; i++) elements += oj_count(&p->in[i]);
    for (int i = 0; i < p->op->output_count; i++) elements += oj_count(&p->out[i]);
    return elements;
}

static uint64_t mix(uint64_t hash, const void *data, size_t bytes) {
    for (size_t at = 0; at < bytes; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)data + at, (size_t)oj_min(sizeof word, (int64_t)(bytes - at)));
        hash = oj_random(hash, word);
    }
    return oj_random(hash, bytes);
}

static uint64_t mix_attr(uint64_t hash, const oj_attr *attr) {
    size_t count = attr->is_set ? (size_t)attr->count : 0;
    return oj_attr_is_floating(attr) ? mix(hash, attr->floats, count * sizeof(double))
                                     : mix(hash, attr->ints, count * sizeof(int64_t));
}

static uint64_t mix_tensor(uint64_t hash, const oj_tensor_spec *t) {
    if (!t->desc.present) return oj_random(hash, 0);
    size_t axes = sizeof(int64_t) * (size_t)t->desc.rank;
    int64_t form[] = {t->desc.dtype, t->layout.kind, t->layout.offset};
    hash = mix(mix(hash, form, sizeof form), t->desc.shape, axes);
    if (t->layout.kind == OJ_EXPLICIT) hash = mix(hash, t->layout.strides, axes);
    if (t->values) return mix(hash, t->values->data, oj_bytes(&t->values->desc));
    double fill[] = {t->fill.kind, t->fill.a, t->fill.b, oj_fill_scale(&t->fill)};
    hash = mix(mix(hash, fill, sizeof fill), t->fill.choices, sizeof(double) * (size_t)t->fill.choice_count);
    return mix(hash, t->fill.patches, sizeof(oj_patch) * (size_t)t->fill.patch_count);
}

uint64_t oj_draft_hash(const oj_draft *s) {
    uint64_t hash = oj_random_key(mix(s->seed, &s->grads, sizeof s->grads), s->name);
    for (int i = 0; s->problem.op->attrs[i].name; i++) hash = mix_attr(hash, &s->problem.attrs[i]);
    for (int i = 0; i < oj_draft_tensor_count(s); i++) hash = mix_tensor(hash, &s->tensors[i]);
    return hash;
}
