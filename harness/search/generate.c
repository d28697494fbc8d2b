#include "harness/search/generate.h"

#include "base/random.h"
#include "harness/search/refit.h"

#include <inttypes.h>

typedef struct size_class {
    double weight;
    int64_t budget;
    int64_t long_axis; /* one axis is about this long, and the others tiny; or 0 */
} size_class;

/* Large calls are rare, and still take about half of the time. */
static const size_class size_classes[] = {
    {300, 16},
    {300, 128},
    {200, 1 << 10},
    {80, 1 << 13},
    {12, 1 << 16},
    {1, 1 << 20},
    {40, 1 << 11, 1 << 8},
    {20, 1 << 12, 1 << 10},
    {20, 1 << 14, 1 << 12},
    {5, 1 << 18, 1 << 16},
    {2, 1 << 20, 1 << 19},
};

enum {
    TRIES = 30,
    MOST_FOR_FIXED_SIZES = 1 << 24,
    MOST_FLOPS_AN_ELEMENT = 32,
    FLOPS_OF_NO_ACCOUNT = 1 << 22
};

static const size_class *draw_class(oj_draw *draw, int64_t most) {
    const size_class *chosen = size_classes;
    double total = 0;
    for (const size_class *size = size_classes; size < size_classes + OJ_LENGTH(size_classes); size++) {
        if (most && size->budget > most) continue;
        total += size->weight;
        if (oj_draw_chance(draw, size->weight / total)) chosen = size;
    }
    return chosen;
}

static oj_dtype draw_dtype(oj_draw *draw, unsigned wanted) {
    static const oj_dtype dtypes[] = {OJ_F32, OJ_F32, OJ_F32, OJ_F16, OJ_F16, OJ_BF16, OJ_BF16, OJ_F64};
    for (;;) {
        oj_dtype dtype = dtypes[oj_draw_int(draw, 0, OJ_LENGTH(dtypes) - 1)];
        if (wanted & OJ_BIT(dtype)) return dtype;
    }
}

/* A hook may leave most of its budget unused, which would make a large call a small one. */
static bool suits(const oj_problem *p, const size_class *size) {
    double most_flops = FLOPS_OF_NO_ACCOUNT + MOST_FLOPS_AN_ELEMENT * (double)size->budget;
    int64_t least = size->budget < 1 << 16 ? 0 : size->long_axis ? size->long_axis - 1 : size->budget;
    int64_t elements = oj_problem_elements(p);
    return elements >= least && (least == 0 || elements <= 6 * size->budget) && oj_flops(p) <= most_flops;
}

static bool draw_problem(oj_problem *p, oj_arena *arena, const oj_call_source *source, oj_draw *draw,
                         oj_error *error) {
    oj_dtype dtype = draw_dtype(draw, source->dtypes);
    const size_class *size = draw_class(draw, source->elements);
    for (int i = 0; i < TRIES; i++) {
        int64_t beyond =
            oj_draw_chance(draw, 0.6) ? oj_draw_int(draw, -1, 1) : oj_draw_int(draw, 2, size->long_axis / 2);
        draw->long_axis = size->long_axis ? size->long_axis + beyond : 0;
        if (!oj_draw_problem(p, arena, source->op, dtype, size->budget, draw, error)) break;
        if (suits(p, size)) return true;
    }
    /* A definition's fixed sizes may exceed any small budget. */
    draw->long_axis = 0;
    for (int64_t budget = size_classes[0].budget; budget <= MOST_FOR_FIXED_SIZES; budget *= 16)
        if (oj_draw_problem(p, arena, source->op, dtype, budget, draw, error)) return true;
    return false;
}

/* What a backend takes often hangs on the defaults, which a hook that sets every attribute seldom gives. */
static void restore_defaults(oj_problem *p, oj_arena *arena, oj_draw *draw) {
    for (int i = 0; p->op->attrs[i].name; i++) {
        oj_problem plain = oj_problem_copy(arena, p);
        oj_error ignored;
        plain.attrs[i] = p->op->defaults[i];
        if (oj_draw_chance(draw, 0.7) && oj_infer(&plain, arena, &ignored) &&
            oj_problem_elements(&plain) <= 2 * oj_problem_elements(p))
            *p = plain;
    }
}

static void narrow_indices(oj_problem *p, oj_arena *arena) {
    oj_problem narrow = oj_problem_copy(arena, p);
    oj_error ignored;
    for (int i = 0; p->op->inputs[i].name; i++)
        if (p->in[i].present && (p->op->inputs[i].flags & OJ_INDEX)) narrow.in[i].dtype = OJ_I32;
    if (oj_infer(&narrow, arena, &ignored)) *p = narrow;
}

static void break_index(oj_arena *arena, oj_draft *s, int input, oj_draw *draw) {
    oj_tensor_spec *spec = &s->tensors[input];
    double limit = (double)s->problem.op->index_range(&s->problem, input).limit;
    double wrong[] = {-1, limit, -limit - 1, spec->desc.dtype == OJ_I64 ? 0x1p32 : INT32_MAX};
    oj_patch *patch = OJ_NEW(arena, oj_patch, 1);
    *patch = (oj_patch){oj_draw_int(draw, 0, oj_count(&spec->desc) - 1), 1,
                        oj_draw_among(draw, OJ_LENGTH(wrong), wrong)};
    spec->fill.patches = patch;
    spec->fill.patch_count = 1;
}

/* Changes one index, size or integer attribute, which need not make the call invalid. */
static void disturb(oj_arena *arena, oj_draft *s, oj_draw *draw) {
    oj_problem *p = &s->problem;
    int inputs = p->op->input_count, part = (int)oj_draw_int(draw, 0, inputs + p->op->attr_count - 1);
    if (part >= inputs) {
        oj_attr *attr = &p->attrs[part - inputs];
        if (attr->is_set && attr->count && (attr->kind == OJ_ATTR_INT || attr->kind == OJ_ATTR_INTS))
            attr->ints[oj_draw_int(draw, 0, attr->count - 1)] = oj_draw_int(draw, -9, 9);
    } else if (oj_draft_is_index(s, part) && oj_count(&p->in[part]) && oj_draw_chance(draw, 0.7)) {
        break_index(arena, s, part, draw);
    } else if (p->in[part].present && p->in[part].rank) {
        p->in[part].shape[oj_draw_int(draw, 0, p->in[part].rank - 1)]++;
    }
}

static bool break_call(oj_arena *arena, oj_draft *s, oj_draw *draw) {
    for (int i = 0; i < TRIES; i++) {
        oj_draft broken = oj_draft_variant(arena, s);
        oj_error flaw;
        broken.invalid = true;
        oj_draft_keep_grads(&broken, &(oj_set){0});
        disturb(arena, &broken, draw);
        oj_infer(&broken.problem, arena, &flaw);
        oj_refit(arena, &broken, OJ_KEEP_HEAD);
        if (!oj_draft_flaw(&broken, &flaw)) continue;
        *s = broken;
        return true;
    }
    return false;
}

static void drop_some_grads(oj_draft *s, oj_draw *draw) {
    oj_set kept = {0};
    for (int i = 0; i < s->problem.op->input_count; i++)
        if (oj_draw_chance(draw, 0.5)) oj_set_add(&kept, i);
    oj_draft_keep_grads(s, &kept);
}

const char *oj_fuzz_name(oj_arena *arena, const oj_problem *p, const char *label) {
    return oj_format(arena, "%s/fuzz-%s-dtype=%s", p->op->name, label, oj_dtype_names[p->dtype]);
}

bool oj_generate(const oj_call_source *source, int64_t number, oj_arena *arena, oj_draft *s,
                 oj_error *error) {
    oj_draw draw = {.key = oj_random(oj_random_key(source->seed, source->op->name), (uint64_t)number)};
    oj_problem p;
    oj_error flaw; /* of the draws that are passed over too */
    if (!draw_problem(&p, arena, source, &draw, &flaw))
        return oj_fail(error, "no drawn call of %s is valid; the last one: %s", source->op->name, flaw.text);
    if (oj_draw_chance(&draw, 0.15)) restore_defaults(&p, arena, &draw);
    if (oj_draw_chance(&draw, 0.25)) narrow_indices(&p, arena);
    *s = oj_draft_of_problem(arena, oj_fuzz_name(arena, &p, oj_format(arena, "%" PRId64, number)), &p);
    s->seed = source->seed;
    bool breaks = oj_draw_chance(&draw, 0.05) && source->invalid;
    if (breaks && oj_problem_elements(&p) <= 1 << 12 && break_call(arena, s, &draw)) return true;
    if (oj_draw_chance(&draw, 0.15)) drop_some_grads(s, &draw);
    oj_draw_values(arena, s, &draw);
    oj_draw_layouts(s, &draw);
    return true;
}
