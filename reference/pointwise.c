#include "reference/pointwise.h"

#include "reference/broadcast.h"
#include "reference/integers.h"

oj_operand_walk oj_operand_walk_of(const oj_problem *p) {
    oj_operand_walk walk = {p, .run_length = 1};
    for (int k = 0; k < p->op->input_count; k++) oj_broadcast_strides(&p->in[k], p->out, walk.strides[k]);
    for (int axis = p->out->rank - 1; axis >= 0; axis--) {
        if (p->out->shape[axis] == 1) continue;
        for (int k = 0; k < OJ_MAX_OPERANDS; k++) {
            if (walk.run_length == 1) walk.steps[k] = walk.strides[k][axis];
            if (walk.strides[k][axis] != walk.steps[k] * walk.run_length) return walk;
        }
        walk.run_length *= p->out->shape[axis];
    }
    return walk;
}

static oj_elements elements_at(const oj_operand_walk *walk, const int64_t *index) {
    const oj_desc *y = walk->p->out;
    oj_elements at = {0};
    for (int axis = 0; axis < y->rank; axis++) at.y = at.y * y->shape[axis] + index[axis];
    for (int k = 0; k < walk->p->op->input_count; k++) at.in[k] = oj_element_at(y, walk->strides[k], index);
    return at;
}

oj_elements oj_elements_at(const oj_operand_walk *walk, int64_t y) {
    int64_t index[OJ_MAX_RANK];
    oj_unravel(walk->p->out, y, index);
    return elements_at(walk, index);
}

void oj_put_summed(oj_ref *ref, int input, int64_t begin, int64_t end,
                   oj_sides (*term)(const oj_ref *, int input, const oj_elements *)) {
    const oj_desc *y = &ref->p->out[0];
    oj_operand_walk walk = oj_operand_walk_of(ref->p);
    oj_repeats repeats = oj_repeats_of(&ref->p->in[input], begin, y);
    for (int64_t i = begin; i < end; i++, oj_step(y, ~repeats.repeated, repeats.index)) {
        if (repeats.count == 1) {
            oj_elements at = elements_at(&walk, repeats.index);
            oj_sides sides = term(ref, input, &at);
            oj_put_sides(ref, OJ_GRAD(input), i, &sides);
            continue;
        }
        oj_sum sum = {0};
        for (int64_t k = 0; k < repeats.count; k++, oj_step(y, repeats.repeated, repeats.index)) {
            oj_elements at = elements_at(&walk, repeats.index);
            oj_sum_add(ref->how, &sum, oj_stage(ref->how, oj_all_sides(term(ref, input, &at))));
        }
        oj_put(ref, OJ_GRAD(input), i, oj_sum_total(ref->how, &sum));
    }
}

static oj_sides integer_value(const oj_ref *ref, const oj_elements *at) {
    const oj_integer_function f = oj_integer_function_of(ref->p);
    return oj_integer_value(&f, ref->in, at);
}

void oj_put_integers(oj_ref *ref, int64_t begin, int64_t end) {
    oj_put_each(ref, begin, end, integer_value);
}
