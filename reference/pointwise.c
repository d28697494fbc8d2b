#include "reference/pointwise.h"

#include "reference/broadcast.h"

typedef struct strides {
    int64_t y[OJ_MAX_RANK], in[OJ_MAX_OPERANDS][OJ_MAX_RANK];
} strides;

static strides strides_of(const oj_problem *p) {
    strides s = {0};
    oj_broadcast_strides(p->out, p->out, s.y);
    for (int k = 0; k < p->op->input_count; k++) oj_broadcast_strides(&p->in[k], p->out, s.in[k]);
    return s;
}

static oj_elements elements_at(const oj_problem *p, const strides *s, const int64_t *index) {
    oj_elements at = {oj_element_at(p->out, s->y, index)};
    for (int k = 0; k < p->op->input_count; k++) at.in[k] = oj_element_at(p->out, s->in[k], index);
    return at;
}

void oj_put_each(oj_ref *ref, int64_t begin, int64_t end,
                 oj_sides (*value)(const oj_ref *, const oj_elements *)) {
    const oj_desc *y = &ref->p->out[0];
    strides s = strides_of(ref->p);
    int64_t index[OJ_MAX_RANK];
    oj_unravel(y, begin, index);
    for (int64_t i = begin; i < end; i++, oj_step(y, ~0U, index)) {
        oj_elements at = elements_at(ref->p, &s, index);
        oj_sides sides = value(ref, &at);
        oj_put_sides(ref, 0, i, &sides);
    }
}

void oj_put_summed(oj_ref *ref, int input, int64_t begin, int64_t end,
                   oj_sides (*term)(const oj_ref *, int input, const oj_elements *)) {
    const oj_desc *y = &ref->p->out[0];
    strides s = strides_of(ref->p);
    oj_repeats repeats = oj_repeats_of(&ref->p->in[input], begin, y);
    for (int64_t i = begin; i < end; i++, oj_step(y, ~repeats.repeated, repeats.index)) {
        if (repeats.count == 1) {
            oj_elements at = elements_at(ref->p, &s, repeats.index);
            oj_sides sides = term(ref, input, &at);
            oj_put_sides(ref, OJ_GRAD(input), i, &sides);
            continue;
        }
        oj_sum sum = {0};
        for (int64_t k = 0; k < repeats.count; k++, oj_step(y, repeats.repeated, repeats.index)) {
            oj_elements at = elements_at(ref->p, &s, repeats.index);
            oj_sum_add(ref->how, &sum, oj_stage(ref->how, oj_all_sides(term(ref, input, &at))));
        }
        oj_put(ref, OJ_GRAD(input), i, oj_sum_total(ref->how, &sum));
    }
}
