#include "tests/unit/same_case.h"

typedef struct pair {
    const oj_case *a, *b;
    uint64_t a_seed, b_seed;
} pair;

static bool same_desc(const oj_desc *a, const oj_desc *b) {
    return a->present == b->present && (!a->present || (a->dtype == b->dtype && oj_same_shape(a, b)));
}

static bool same_layout(const oj_tensor_spec *a, const oj_tensor_spec *b) {
    int64_t a_strides[OJ_MAX_RANK] = {0}, b_strides[OJ_MAX_RANK] = {0};
    oj_layout_strides(&a->layout, &a->desc, a_strides);
    oj_layout_strides(&b->layout, &b->desc, b_strides);
    return a->layout.offset == b->layout.offset && memcmp(a_strides, b_strides, sizeof a_strides) == 0;
}

static bool same_tensor(const pair *p, const oj_tensor_spec *a, const oj_tensor_spec *b) {
    if (!same_desc(&a->desc, &b->desc)) return false;
    if (!a->desc.present) return true;
    oj_arena arena = {0};
    oj_array x = oj_tensor_values(&arena, p->a, a, p->a_seed),
             y = oj_tensor_values(&arena, p->b, b, p->b_seed);
    bool same = oj_count(&x.desc) == 0 || memcmp(x.data, y.data, oj_bytes(&x.desc)) == 0;
    oj_arena_free(&arena);
    return same && strcmp(a->name, b->name) == 0 && same_layout(a, b) && a->resolution == b->resolution;
}

static bool same_attr(const oj_attr *a, const oj_attr *b) {
    bool is_floating = a->kind == OJ_ATTR_FLOAT || a->kind == OJ_ATTR_FLOATS;
    bool same = a->is_set == b->is_set && a->count == b->count;
    for (int i = 0; i < a->count && same; i++)
        same = is_floating ? oj_double_bits(a->floats[i]) == oj_double_bits(b->floats[i])
                           : a->ints[i] == b->ints[i];
    return same;
}

static bool same_step(const oj_step *a, const oj_step *b) {
    bool same = a->problem.op == b->problem.op && a->grads == b->grads &&
                memcmp(a->in, b->in, sizeof a->in) == 0 && memcmp(a->out, b->out, sizeof a->out) == 0;
    for (int i = 0; i < OJ_MAX_ATTRS; i++)
        same = same && same_attr(&a->problem.attrs[i], &b->problem.attrs[i]);
    for (int i = 0; i < OJ_MAX_OUTPUTS; i++) same = same && same_desc(&a->problem.out[i], &b->problem.out[i]);
    return same;
}

static bool same_observation(const pair *p, const oj_observation *a, const oj_observation *b) {
    bool same = strcmp(a->label, b->label) == 0 && a->arithmetic == b->arithmetic;
    for (int i = 0; i < OJ_MAX_RESULTS; i++) same = same && same_tensor(p, &a->results[i], &b->results[i]);
    return same;
}

const char *oj_case_difference(const oj_case *a, uint64_t a_seed, const oj_case *b, uint64_t b_seed) {
    const pair p = {a, b, a_seed, b_seed};
    if (a->large != b->large || a->weak != b->weak || a->expect_reject != b->expect_reject)
        return "the flags";
    if (a->input_count != b->input_count || a->step_count != b->step_count || a->backward != b->backward ||
        a->observation_count != b->observation_count)
        return "the counts";
    for (int i = 0; i < a->step_count; i++)
        if (!same_step(&a->steps[i], &b->steps[i])) return "a step";
    for (int i = 0; i < a->input_count; i++)
        if (!same_tensor(&p, &a->tensors[i], &b->tensors[i])) return a->tensors[i].name;
    if (a->backward >= 0 && !same_tensor(&p, &a->upstream, &b->upstream)) return "the upstream gradient";
    for (int i = 0; i < a->observation_count; i++)
        if (!same_observation(&p, &a->observations[i], &b->observations[i])) return "an observation";
    return NULL;
}
