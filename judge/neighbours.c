#include "judge/diagnosis.h"

/* Operations of the reference that one diagnosis may spend: a few seconds. */
static const double BUDGET = 4e8;

/* Coarser arithmetic touches most elements. A wider bound would also pass one stray element, and explain
 * nothing. */
static const double LEAST_SHARE_FOR_ARITHMETIC = 0.02;

typedef struct inquiry {
    oj_text *text;
    const oj_oracle *oracle;
    oj_answers answers;
    int result;
    int64_t unspecified;
    double spent;
    int found;
    oj_arena arena;
} inquiry;

static bool passes(inquiry *q, oj_oracle oracle, const oj_answers *answers) {
    q->spent += oj_flops(oracle.p);
    oracle.arena = NULL;
    oj_judgement judgements[OJ_MAX_RESULTS];
    oj_error ignored;
    return q->spent <= BUDGET && oj_judge(&oracle, answers, judgements, &ignored) &&
           !judgements[q->result].wrong && judgements[q->result].unspecified <= q->unspecified;
}

/* Whether the call is valid on the same data, and gives tensors that the results can be judged as. */
static bool is_comparable(const inquiry *q, oj_problem *p) {
    const oj_problem *given = q->oracle->p;
    oj_error ignored;
    if (!oj_infer(p, &ignored) || !oj_result_desc(p, q->result)->present) return false;
    for (int i = 0; i < OJ_MAX_OUTPUTS; i++)
        if (p->out[i].present && given->out[i].present &&
            (!oj_same_shape(&p->out[i], &given->out[i]) || p->out[i].dtype != given->out[i].dtype))
            return false;
    for (int i = 0; i < OJ_MAX_INPUTS; i++)
        if (p->in[i].present && (p->op->inputs[i].flags & OJ_INDEX) &&
            !oj_check_indices(p, i, &q->oracle->in[i], &ignored))
            return false;
    return true;
}

static void try_call(inquiry *q, oj_problem p, const char *change) {
    if (!is_comparable(q, &p)) return;
    oj_oracle oracle = *q->oracle;
    oracle.p = &p;
    for (int i = 0; i < OJ_MAX_INPUTS; i++)
        if (!p.in[i].present) oracle.in[i] = (oj_array){0};
    if (!passes(q, oracle, &q->answers)) return;
    oj_text_add(q->text, "matches %s\n", change);
    q->found++;
}

static const char *spell(inquiry *q, const oj_attr *attr) {
    const char *value = attr->kind == OJ_ATTR_ENUM ? attr->text : attr->ints[0] ? "true" : "false";
    if (attr->kind == OJ_ATTR_FLOAT) value = oj_format(&q->arena, "%g", attr->floats[0]);
    if (attr->kind == OJ_ATTR_INT || attr->kind == OJ_ATTR_INTS)
        value = attr->count == 1 ? oj_format(&q->arena, "%lld", (long long)attr->ints[0])
                                 : oj_copy_text(&q->arena, oj_list_text(attr->ints, attr->count).text);
    return oj_format(&q->arena, "%s=%s", attr->name, attr->is_set ? value : "null");
}

/* Changes `count` booleans or enumerations, from the attribute `first` on. */
static void try_choices(inquiry *q, const oj_problem *p, int first, int count, const char *so_far) {
    for (int attr = first; p->op->attrs[attr].name; attr++)
        for (int choice = 0; choice < oj_choice_count(&p->op->attrs[attr]); choice++) {
            if (p->attrs[attr].is_set && choice == oj_int(p, attr)) continue;
            oj_problem other = *p;
            oj_set_int(&other, attr, choice);
            const char *change =
                oj_format(&q->arena, "%s%s%s", so_far, *so_far ? " and " : "", spell(q, &other.attrs[attr]));
            if (count == 1)
                try_call(q, other, change);
            else
                try_choices(q, &other, attr + 1, count - 1, change);
        }
}

static bool same_values(const oj_attr *a, const oj_attr *b) {
    bool same = a->is_set == b->is_set && a->count == b->count,
         floating = a->kind == OJ_ATTR_FLOAT || a->kind == OJ_ATTR_FLOATS;
    for (int i = 0; same && i < a->count; i++)
        same = floating ? a->floats[i] == b->floats[i] : a->ints[i] == b->ints[i];
    return same;
}

/* A number that was ignored, lost, or taken for another axis's. */
static void try_numbers(inquiry *q, int attr) {
    const oj_problem *p = q->oracle->p;
    const oj_attr *given = &p->attrs[attr];
    oj_problem others[4] = {*p, *p, *p, *p}, defaults;
    oj_problem_init(&defaults, p->op, p->dtype);
    others[0].attrs[attr] = defaults.attrs[attr];
    if (given->kind == OJ_ATTR_FLOAT) oj_set_float(&others[1], attr, 0);
    for (int i = 0; given->kind == OJ_ATTR_INTS && i < given->count; i++) {
        others[2].attrs[attr].ints[i] = given->ints[given->count - 1 - i];
        others[3].attrs[attr].ints[i] = given->ints[0];
    }
    for (int i = 0; i < OJ_LENGTH(others); i++) {
        bool is_new = !same_values(&others[i].attrs[attr], given);
        for (int k = 0; k < i; k++)
            is_new = is_new && !same_values(&others[i].attrs[attr], &others[k].attrs[attr]);
        if (is_new) try_call(q, others[i], spell(q, &others[i].attrs[attr]));
    }
}

static void try_calls(inquiry *q) {
    const oj_problem *p = q->oracle->p;
    try_choices(q, p, 0, 1, "");
    for (int attr = 0; p->op->attrs[attr].name; attr++)
        if (!oj_choice_count(&p->op->attrs[attr])) try_numbers(q, attr);
    for (int i = 0; i < OJ_MAX_INPUTS; i++) {
        if (!p->in[i].present || !(p->op->inputs[i].flags & OJ_OPTIONAL)) continue;
        oj_problem without = *p;
        without.in[i] = (oj_desc){0};
        try_call(q, without, oj_format(&q->arena, "the call without %s", p->op->inputs[i].name));
    }
}

/* The values in a narrower dtype. `exactly` tells whether that changed none. */
static oj_array narrowed(inquiry *q, const oj_array *array, oj_dtype dtype, bool *exactly) {
    if (!array->data || !oj_is_floating(array->desc.dtype)) return *array;
    oj_desc desc = array->desc;
    desc.dtype = dtype;
    oj_array narrow = oj_array_new(&q->arena, &desc);
    for (int64_t i = 0; i < oj_count(&desc); i++) {
        oj_store(narrow.data, dtype, i, oj_at(array, i));
        *exactly &= oj_at(&narrow, i) == oj_at(array, i) || isnan(oj_at(array, i));
    }
    return narrow;
}

/* As under automatic mixed precision, where the result may or may not have been rounded too. */
static bool passes_in(inquiry *q, oj_dtype dtype, unsigned arithmetic) {
    const oj_problem *given = q->oracle->p;
    if (oj_dtypes[dtype].bytes >= oj_dtypes[given->dtype].bytes || q->spent > BUDGET) return false;
    oj_problem p = *given;
    oj_oracle oracle = *q->oracle;
    oj_array got[OJ_MAX_RESULTS];
    bool ignored = true, result_is_narrow = true;
    p.dtype = dtype;
    oracle.p = &p;
    for (int i = 0; i < OJ_MAX_INPUTS; i++) oracle.in[i] = narrowed(q, &oracle.in[i], dtype, &ignored);
    oracle.upstream = narrowed(q, &oracle.upstream, dtype, &ignored);
    memcpy(got, q->answers.got, sizeof got);
    oj_array narrow = narrowed(q, &got[q->result], dtype, &result_is_narrow);
    if (result_is_narrow) got[q->result] = narrow;
    oj_answers answers = q->answers;
    answers.got = got;
    answers.arithmetic |= arithmetic;
    return passes(q, oracle, &answers);
}

static bool passes_declaring(inquiry *q, unsigned arithmetic) {
    oj_answers answers = q->answers;
    answers.arithmetic |= arithmetic;
    return answers.arithmetic != q->answers.arithmetic && passes(q, *q->oracle, &answers);
}

static double flushed(double value, oj_dtype dtype) {
    return fabs(value) < ldexp(1, oj_dtypes[dtype].min_exponent) ? copysign(0, value) : value;
}

static double tf32_toward_zero(double value, oj_dtype dtype) {
    (void)dtype;
    return isfinite(value) ? oj_bits_double(oj_double_bits(value) >> 42 << 42) : value;
}

static double tf32_to_nearest(double value, oj_dtype dtype) {
    return isfinite(value)
               ? tf32_toward_zero(oj_bits_double(oj_double_bits(value) + (UINT64_C(1) << 41)), dtype)
               : value;
}

static double bf16_toward_zero(double value, oj_dtype dtype) {
    (void)dtype;
    return isfinite(value) ? oj_bits_double(oj_double_bits(value) >> 45 << 45) : value;
}

static oj_array changed(inquiry *q, const oj_array *array, double (*change)(double, oj_dtype)) {
    if (!array->data || !oj_is_floating(array->desc.dtype)) return *array;
    oj_array other = oj_array_new(&q->arena, &array->desc);
    for (int64_t i = 0; i < oj_count(&array->desc); i++)
        oj_store(other.data, array->desc.dtype, i, change(oj_at(array, i), array->desc.dtype));
    return other;
}

/* The bound stays as narrow as it was, so unlike a declaration's it fits only this one explanation. */
static bool passes_on(inquiry *q, double (*change)(double, oj_dtype)) {
    if (q->spent > BUDGET) return false;
    oj_oracle oracle = *q->oracle;
    for (int i = 0; i < OJ_MAX_INPUTS; i++) oracle.in[i] = changed(q, &oracle.in[i], change);
    oracle.upstream = changed(q, &oracle.upstream, change);
    return passes(q, oracle, &q->answers);
}

static bool passes_flushing(inquiry *q) {
    double resolution[OJ_MAX_RESULTS] = {0};
    oj_answers answers = q->answers;
    answers.resolution = resolution;
    resolution[q->result] = ldexp(1, oj_dtypes[oj_compute_dtype(q->oracle->p->dtype)].min_exponent);
    return passes_on(q, flushed) || passes(q, *q->oracle, &answers);
}

/* The arithmetic that passes, or null. Rounded inputs come first: a declaration's wider bound would
 * also cover them. */
static const char *coarser_arithmetic(inquiry *q) {
    oj_dtype dtype = q->oracle->p->dtype;
    if (passes_in(q, OJ_F32, 0)) return "if it were computed in f32";
    if (dtype == OJ_F32 && (passes_on(q, tf32_to_nearest) || passes_on(q, tf32_toward_zero)))
        return "if inputs were rounded to TF32 (tf32)";
    if (passes_in(q, OJ_F16, 0)) return "if inputs were rounded to f16";
    if (passes_in(q, OJ_BF16, 0)) return "if inputs were rounded to bf16";
    if (dtype == OJ_F32 && passes_on(q, bf16_toward_zero)) return "if inputs were truncated to bf16";
    if (passes_declaring(q, OJ_ABSOLUTE_ACTIVATIONS))
        return "if sigmoid and tanh had an absolute error (absolute_activations)";
    if (passes_declaring(q, OJ_TRUNCATES)) return "with an accumulator that rounds toward zero (truncates)";
    if (passes_declaring(q, OJ_ROUNDS_STAGES))
        return oj_format(&q->arena, "if intermediate tensors were rounded to %s (rounds_stages)",
                         oj_dtype_names[dtype]);
    if (dtype == OJ_F32 && (passes_declaring(q, OJ_TF32) || passes_declaring(q, OJ_TF32 | OJ_TRUNCATES)))
        return "under the wider bound for products in TF32 (tf32)";
    if (oj_is_half(dtype) && passes_declaring(q, OJ_HALF_ACCUMULATOR | OJ_ROUNDS_STAGES))
        return oj_format(&q->arena, "with %s accumulator (half_accumulator)",
                         dtype == OJ_F16 ? "an f16" : "a bf16");
    return NULL;
}

void oj_try_neighbours(oj_text *text, const oj_oracle *oracle, const oj_answers *answers, int result,
                       const oj_judgement *judgement) {
    inquiry q = {text, oracle, *answers, result, judgement->unspecified};
    q.answers.results = OJ_BIT(result);
    try_calls(&q);
    bool widespread =
        (double)judgement->wrong >= LEAST_SHARE_FOR_ARITHMETIC * (double)oj_count(&answers->got[result].desc);
    const char *arithmetic = q.found               ? NULL
                             : passes_flushing(&q) ? "if subnormals were flushed to zero"
                             : widespread          ? coarser_arithmetic(&q)
                                                   : NULL;
    if (arithmetic) oj_text_add(text, "would pass %s\n", arithmetic);
    if (!q.found && !arithmetic) try_choices(&q, oracle->p, 0, 2, "");
    oj_arena_free(&q.arena);
}
