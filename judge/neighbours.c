/* Diagnoses that blame the call: an attribute that has another value, or an input that was left out. */
#include "judge/diagnosis.h"
#include "judge/inquiry.h"

/* Coarser arithmetic touches most elements. A wider bound would also pass one stray element, and explain
 * nothing. */
static const double LEAST_SHARE_FOR_ARITHMETIC = 0.02;

/* An element so many times beyond its bound is enough to spoil a whole tensor's spread. */
static const double STRAY = 3;

static void try_call(oj_inquiry *q, oj_problem p, const char *change) {
    oj_arena scratch = {0};
    oj_error ignored;
    if (oj_inquiry_has_time(q) && oj_infer(&p, &scratch, &ignored)) oj_inquiry_try(q, &p, change);
    oj_arena_free(&scratch);
}

/* Changes `count` booleans or enumerations, from the attribute `first` on. */
static void try_choices(oj_inquiry *q, const oj_problem *p, int first, int count, const char *so_far) {
    for (int attr = first; p->op->attrs[attr].name; attr++)
        for (int choice = 0; choice < oj_choice_count(&p->op->attrs[attr]); choice++) {
            if (p->attrs[attr].is_set && choice == oj_int(p, attr)) continue;
            oj_problem other = oj_problem_copy(&q->arena, p);
            oj_set_int(&other, attr, choice);
            const char *change = oj_format(&q->arena, "%s%s%s", so_far, *so_far ? " and " : "",
                                           oj_spell_attr(&q->arena, &other.attrs[attr]));
            if (count == 1)
                try_call(q, other, change);
            else
                try_choices(q, &other, attr + 1, count - 1, change);
        }
}

/* A number that was ignored, lost, or taken for another axis's. */
static void try_numbers(oj_inquiry *q, int attr) {
    const oj_problem *p = q->oracle->p;
    const oj_attr *given = &p->attrs[attr];
    oj_problem others[4];
    for (int i = 0; i < OJ_LENGTH(others); i++) others[i] = oj_problem_copy(&q->arena, p);
    others[0].attrs[attr] = p->op->defaults[attr];
    if (given->kind == OJ_ATTR_FLOAT) oj_set_float(&others[1], attr, 0);
    for (int i = 0; given->kind == OJ_ATTR_INTS && i < given->count; i++) {
        others[2].attrs[attr].ints[i] = given->ints[given->count - 1 - i];
        others[3].attrs[attr].ints[i] = given->ints[0];
    }
    for (int i = 0; i < OJ_LENGTH(others); i++) {
        bool is_new = !oj_attr_equals(&others[i].attrs[attr], given);
        for (int k = 0; k < i; k++)
            is_new = is_new && !oj_attr_equals(&others[i].attrs[attr], &others[k].attrs[attr]);
        if (is_new) try_call(q, others[i], oj_spell_attr(&q->arena, &others[i].attrs[attr]));
    }
}

static void try_calls(oj_inquiry *q) {
    const oj_problem *p = q->oracle->p;
    try_choices(q, p, 0, 1, "");
    for (int attr = 0; p->op->attrs[attr].name; attr++)
        if (!oj_choice_count(&p->op->attrs[attr])) try_numbers(q, attr);
    for (int i = 0; i < p->op->input_count; i++) {
        if (!p->in[i].present || !(p->op->inputs[i].flags & OJ_OPTIONAL)) continue;
        oj_problem without = oj_problem_copy(&q->arena, p);
        without.in[i] = (oj_desc){0};
        try_call(q, without, oj_format(&q->arena, "the call without %s", p->op->inputs[i].name));
    }
}

void oj_try_neighbours(oj_text *text, const oj_oracle *oracle, const oj_answers *answers, int result,
                       const oj_judgement *judgement) {
    oj_inquiry q = {text, oracle, *answers, result, judgement->unspecified};
    q.answers.results = oj_set_of(result);
    /* Any number of changes would match a result that is off only by subnormals. */
    double normal = ldexp(1, oj_dtypes[oj_compute_dtype(oracle->p->dtype)].min_exponent);
    if (judgement->error == 0 || judgement->error >= normal) try_calls(&q);
    if (!q.found) oj_try_packings(&q);
    if (!q.found && oracle->p->graph) oj_try_variations(&q);
    bool widespread =
        (judgement->excess.share > 1 && judgement->excess.axis == OJ_WHOLE_TENSOR &&
         judgement->share < STRAY) ||
        (double)judgement->wrong >= LEAST_SHARE_FOR_ARITHMETIC * (double)oj_count(&answers->got[result].desc);
    const char *arithmetic = q.found ? NULL : oj_coarser_arithmetic(&q, widespread);
    if (arithmetic) oj_text_add(text, "would pass %s\n", arithmetic);
    if (!q.found && !arithmetic) try_choices(&q, oracle->p, 0, 2, "");
    oj_arena_free(&q.arena);
}
