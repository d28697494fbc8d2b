#include "harness/search/draft.h"

#include "base/random.h"

oj_fill oj_draft_default_fill(const oj_draft *s, int tensor) {
    oj_problem p = s->problem;
    oj_error ignored;
    if (tensor == OJ_UPSTREAM) return OJ_UPSTREAM_FILL;
    if (s->invalid && oj_draft_is_index(s, tensor) && !oj_infer(&p, &ignored))
        return (oj_fill){OJ_FILL_CONST};
    return oj_default_fill(&p, tensor);
}

bool oj_draft_is_index(const oj_draft *s, int tensor) {
    return tensor != OJ_UPSTREAM && (s->problem.op->inputs[tensor].flags & OJ_INDEX);
}

oj_draft oj_draft_of_problem(const char *name, const oj_problem *p) {
    oj_draft s = {.name = name, .problem = *p, .grads = (unsigned)oj_differentiable_inputs(p).words[0]};
    for (int i = 0; i < OJ_MAX_INPUTS; i++)
        if (p->in[i].present)
            s.tensors[i] = (oj_tensor_spec){p->op->inputs[i].name, p->in[i], .fill = oj_default_fill(p, i)};
    if (s.grads) s.tensors[OJ_UPSTREAM] = (oj_tensor_spec){"grad.y", p->out[0], .fill = OJ_UPSTREAM_FILL};
    return s;
}

oj_draft oj_draft_of_step(const oj_case *c, const oj_step *step) {
    oj_draft s = {c->name, c->seed, step->problem, .grads = step->grads, .invalid = c->expect_reject};
    for (int i = 0; i < OJ_MAX_INPUTS; i++) {
        if (!step->problem.in[i].present) continue;
        s.tensors[i] = step->in[i] < c->input_count ? c->tensors[step->in[i]]
                                                    : (oj_tensor_spec){.desc = step->problem.in[i],
                                                                       .fill = oj_draft_default_fill(&s, i)};
        s.tensors[i].name = step->problem.op->inputs[i].name;
    }
    if (!s.grads) return s;
    s.tensors[OJ_UPSTREAM] = step->out[0] == c->backward
                                 ? c->upstream
                                 : (oj_tensor_spec){.desc = step->problem.out[0], .fill = OJ_UPSTREAM_FILL};
    s.tensors[OJ_UPSTREAM].name = "grad.y";
    return s;
}

oj_case oj_draft_case(oj_arena *arena, const oj_draft *s) {
    oj_case c = {.name = s->name,
                 .combination = "",
                 .seed = s->seed,
                 .expect_reject = s->invalid,
                 .tensors = OJ_NEW(arena, oj_tensor_spec, OJ_MAX_INPUTS + OJ_MAX_OUTPUTS),
                 .steps = OJ_NEW(arena, oj_step, 1),
                 .step_count = 1,
                 .upstream = s->tensors[OJ_UPSTREAM]};
    const oj_problem *p = &s->problem;
    oj_step *step = c.steps;
    *step = (oj_step){.problem = *p, .grads = s->grads};
    for (int i = 0; i < OJ_MAX_INPUTS; i++) {
        step->in[i] = p->in[i].present ? c.tensor_count++ : -1;
        if (p->in[i].present) c.tensors[step->in[i]] = s->tensors[i];
    }
    c.input_count = c.tensor_count;
    for (int i = 0; i < OJ_MAX_OUTPUTS; i++) {
        step->out[i] = p->out[i].present ? c.tensor_count++ : -1;
        if (p->out[i].present) c.tensors[step->out[i]] = (oj_tensor_spec){p->op->outputs[i].name, p->out[i]};
    }
    c.backward = s->grads ? step->out[0] : -1;
    return c;
}

static void *duplicate(oj_arena *arena, const void *data, size_t bytes) {
    void *copy = oj_alloc_uninitialized(arena, bytes);
    return bytes ? memcpy(copy, data, bytes) : copy;
}

oj_draft oj_draft_copy(oj_arena *arena, const oj_draft *s) {
    oj_draft copy = *s;
    copy.name = oj_copy_text(arena, s->name);
    for (oj_tensor_spec *t = copy.tensors; t < copy.tensors + OJ_DRAFT_TENSORS; t++) {
        t->fill.choices = duplicate(arena, t->fill.choices, sizeof(double) * (size_t)t->fill.choice_count);
        t->fill.patches = duplicate(arena, t->fill.patches, sizeof(oj_patch) * (size_t)t->fill.patch_count);
        if (!t->values) continue;
        oj_array values = {t->values->desc, duplicate(arena, t->values->data, oj_bytes(&t->values->desc))};
        t->values = duplicate(arena, &values, sizeof values);
    }
    return copy;
}

void oj_draft_freeze(oj_arena *arena, oj_draft *s, int tensor, uint64_t seed) {
    oj_tensor_spec *spec = &s->tensors[tensor];
    if (!spec->desc.present) return;
    oj_array values = oj_tensor_values(arena, &(oj_case){.name = s->name, .seed = s->seed}, spec, seed);
    spec->values = duplicate(arena, &values, sizeof values);
    spec->fill = (oj_fill){0};
}

bool oj_draft_flaw(const oj_draft *s, oj_error *flaw) {
    oj_draft frozen = *s;
    oj_arena arena = {0};
    bool valid = oj_infer(&frozen.problem, flaw);
    for (int i = 0; i < OJ_MAX_INPUTS && valid; i++) {
        if (!s->tensors[i].desc.present || !oj_draft_is_index(s, i)) continue;
        oj_draft_freeze(&arena, &frozen, i, 0);
        valid = oj_check_indices(&frozen.problem, i, frozen.tensors[i].values, flaw);
    }
    oj_arena_free(&arena);
    return !valid;
}

void oj_draft_convert(oj_draft *s, oj_dtype dtype) {
    oj_problem *p = &s->problem;
    for (int i = 0; i < OJ_MAX_INPUTS; i++)
        if (p->in[i].present && p->in[i].dtype == p->dtype) s->tensors[i].desc.dtype = p->in[i].dtype = dtype;
    p->dtype = dtype;
    oj_error ignored;
    oj_infer(p, &ignored);
    s->tensors[OJ_UPSTREAM].desc.dtype = p->out[0].dtype;
}

int64_t oj_problem_elements(const oj_problem *p) {
    int64_t elements = 0;
    for (int i = 0; i < OJ_MAX_INPUTS; i++) elements += oj_count(&p->in[i]);
    for (int i = 0; i < OJ_MAX_OUTPUTS; i++) elements += oj_count(&p->out[i]);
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
    bool is_floating = attr->kind == OJ_ATTR_FLOAT || attr->kind == OJ_ATTR_FLOATS;
    size_t count = attr->is_set ? (size_t)attr->count : 0;
    return is_floating ? mix(hash, attr->floats, count * sizeof(double))
                       : mix(hash, attr->ints, count * sizeof(int64_t));
}

bool oj_attr_is_default(const oj_problem *p, int attr) {
    oj_problem defaults;
    oj_problem_init(&defaults, p->op, p->dtype);
    return mix_attr(0, &p->attrs[attr]) == mix_attr(0, &defaults.attrs[attr]);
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
    uint64_t hash = oj_random_key(oj_random(s->seed, s->grads), s->name);
    for (int i = 0; s->problem.op->attrs[i].name; i++) hash = mix_attr(hash, &s->problem.attrs[i]);
    for (int i = 0; i < OJ_DRAFT_TENSORS; i++) hash = mix_tensor(hash, &s->tensors[i]);
    return hash;
}
