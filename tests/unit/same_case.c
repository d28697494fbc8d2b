#include "tests/unit/same_case.h"

typedef struct pair {
    const oj_case *a, *b;
    uint64_t a_seed, b_seed;
} pair;

static bool same_desc(const oj_desc *a, const oj_desc *b) {
    return oj_same_desc(a, b) || (!a->present && !b->present);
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

static bool same_step(const oj_step *a, const oj_step *b) {
    const oj_op *op = a->problem.op;
    bool same = strcmp(op->name, b->problem.op->name) == 0;
    for (int i = 0; i < op->input_count; i++) same = same && a->in[i] == b->in[i];
    for (int i = 0; i < op->attr_count; i++)
        same = same && oj_attr_equals(&a->problem.attrs[i], &b->problem.attrs[i]);
    for (int i = 0; i < op->output_count; i++)
        same = same && a->out[i] == b->out[i] && same_desc(&a->problem.out[i], &b->problem.out[i]);
    return same;
}

static bool same_observation(const pair *p, const oj_observation *a, const oj_observation *b) {
    bool same = strcmp(a->label, b->label) == 0 && a->arithmetic == b->arithmetic;
    for (int i = 0; i < oj_result_count(p->a->steps[0].problem.op); i++)
        same = same && same_tensor(p, &a->results[i], &b->results[i]);
    return same;
}

const char *oj_case_difference(const oj_case *a, uint64_t a_seed, const oj_case *b, uint64_t b_seed) {
    const pair p = {a, b, a_seed, b_seed};
    if (a->large != b->large || a->weak != b->weak || a->expect_reject != b->expect_reject)
        return "the flags";
    if (a->input_count != b->input_count || a->step_count != b->step_count ||
        a->start_count != b->start_count || a->observation_count != b->observation_count)
        return "the counts";
    for (int i = 0; i < a->step_count; i++)
        if (!same_step(&a->steps[i], &b->steps[i]) || !oj_set_equals(&a->grads[i], &b->grads[i]))
            return "a step";
    for (int i = 0; i < a->input_count; i++)
        if (!same_tensor(&p, &a->tensors[i], &b->tensors[i])) return a->tensors[i].name;
    for (int i = 0; i < a->start_count; i++)
        if (a->starts[i] != b->starts[i] || !same_tensor(&p, &a->upstreams[i], &b->upstreams[i]))
            return "an upstream gradient";
    for (int i = 0; i < a->observation_count; i++)
        if (!same_observation(&p, &a->observations[i], &b->observations[i])) return "an observation";
    return NULL;
}
