/* The values and layouts of a drawn call. Each oddity is rare by itself, so that most calls have
 * one or two, and their results are not all NaN. */
#include "harness/search/generate.h"

enum { MOST_PATCHES = 3, SIMD_LANES = 16 };

static double draw_sign(oj_draw *draw) {
    return oj_draw_chance(draw, 0.5) ? -1 : 1;
}

/* A definition does not say how a kernel groups its factors, so no three of them may overflow f32. */
static const double HIGHEST_IN_A_DEFINITION = 3e9;

/* Beyond what exp, a conversion to an integer, or a square can take, and at most `highest`. */
static double draw_huge(oj_draw *draw, double highest) {
    double values[] = {100, 1000, 1e4, 3e9, 1e20, 1e30, highest / 2, highest};
    return fmin(oj_draw_among(draw, OJ_LENGTH(values), values), highest);
}

static double draw_tiny(oj_draw *draw, oj_dtype dtype) {
    double least_normal = ldexp(1, oj_dtypes[dtype].min_exponent);
    double values[] = {1e-3, 1e-6, 1e-20, 4 * least_normal, least_normal / 4};
    return fmax(oj_draw_among(draw, OJ_LENGTH(values), values), least_normal / 4);
}

static double draw_special(oj_draw *draw, oj_dtype dtype, double highest) {
    static const double values[] = {NAN,       NAN,       -NAN,      INFINITY, INFINITY,
                                    -INFINITY, -INFINITY, -INFINITY, 0,        -0.0};
    if (oj_draw_chance(draw, 0.7)) return oj_draw_among(draw, OJ_LENGTH(values), values);
    double sign = draw_sign(draw);
    return sign * (oj_draw_chance(draw, 0.8) ? draw_huge(draw, highest) : draw_tiny(draw, dtype));
}

static oj_fill draw_choices(oj_arena *arena, oj_draw *draw, oj_dtype dtype, double highest) {
    int count = (int)oj_draw_int(draw, 2, 6);
    double *choices = OJ_NEW(arena, double, count);
    for (int i = 0; i < count; i++)
        choices[i] =
            oj_draw_chance(draw, 0.5) ? draw_special(draw, dtype, highest) : (double)oj_draw_int(draw, -2, 2);
    return (oj_fill){OJ_FILL_CHOICE, .choices = choices, .choice_count = count};
}

static oj_fill scaled(oj_fill fill, double factor) {
    double reach = fmax(fabs(fill.a), fabs(fill.b));
    return (oj_fill){OJ_FILL_UNIFORM, fill.a / reach * factor, fill.b / reach * factor};
}

/* `usual` is uniform. */
static oj_fill draw_floats(oj_arena *arena, oj_draw *draw, const oj_desc *desc, oj_fill usual,
                           double highest) {
    static const double constants[] = {1, 1, 1, 0, -1, 0.1, 3, 1000}, steps[] = {1, 0.5, 0.25, 0.125};
    static const double means[] = {100, -1000, 1e4}, spreads[] = {2, 5, 30};
    int64_t kind = oj_draw_int(draw, 0, 99), reach = oj_draw_chance(draw, 0.7) ? 2 : 9;
    if (kind < 15) return (oj_fill){OJ_FILL_CONST, oj_draw_among(draw, OJ_LENGTH(constants), constants)};
    if (kind < 35) /* ties, and exact halves */
        return (oj_fill){OJ_FILL_INTEGERS, usual.a < 0 ? (double)-reach : 0, (double)reach,
                         oj_draw_among(draw, OJ_LENGTH(steps), steps)};
    if (kind < 47) return (oj_fill){OJ_FILL_NORMAL, oj_draw_among(draw, OJ_LENGTH(means), means), 1};
    if (kind < 60) return scaled(usual, oj_draw_among(draw, OJ_LENGTH(spreads), spreads));
    if (kind < 70) return scaled(usual, draw_huge(draw, highest));
    if (kind < 76) return scaled(usual, draw_tiny(draw, desc->dtype));
    if (kind < 82) return (oj_fill){OJ_FILL_UNIFORM, 0, 1};
    if (kind < 90) return draw_choices(arena, draw, desc->dtype, highest);
    if (kind < 93) return (oj_fill){OJ_FILL_CONST, draw_special(draw, desc->dtype, highest)};
    double sign = draw_sign(draw);
    return (oj_fill){OJ_FILL_RAMP, -sign, 2 * sign / (double)oj_count(desc)};
}

/* The first or last element, one in a SIMD tail, any one, or all of a row or plane. */
static oj_patch draw_place(oj_draw *draw, const oj_desc *desc) {
    int64_t count = oj_count(desc), kind = oj_draw_int(draw, 0, 9);
    int axes = (int)oj_min(desc->rank, kind == 9 ? 2 : 1);
    int64_t row = oj_span(desc, desc->rank - axes, desc->rank),
            start = row * oj_draw_int(draw, 0, count / row - 1);
    if (kind < 2) return (oj_patch){kind ? start : 0, 1};
    if (kind < 4) return (oj_patch){kind == 2 ? start + row - 1 : count - 1, 1};
    if (kind < 5) return (oj_patch){count - oj_draw_int(draw, 1, oj_min(count, SIMD_LANES)), 1};
    if (kind < 7) return (oj_patch){oj_draw_int(draw, 0, count - 1), 1};
    return (oj_patch){start, kind == 7 ? oj_draw_int(draw, 1, row) : row};
}

static void add_patches(oj_arena *arena, oj_draw *draw, oj_tensor_spec *spec, double highest) {
    int count = oj_draw_chance(draw, 0.6) ? 1 : (int)oj_draw_int(draw, 2, MOST_PATCHES);
    oj_patch *patches = OJ_NEW(arena, oj_patch, count);
    for (int i = 0; i < count; i++) {
        patches[i] = draw_place(draw, &spec->desc);
        if (oj_is_real(spec->desc.dtype)) patches[i].value = draw_special(draw, spec->desc.dtype, highest);
    }
    spec->fill.patches = patches;
    spec->fill.patch_count = count;
}

/* Few distinct indices make for a large fan-in. */
static oj_fill draw_indices(oj_arena *arena, oj_draw *draw, oj_index_range range, oj_fill usual) {
    if (usual.kind != OJ_FILL_INTEGERS) return usual;
    double *choices = OJ_NEW(arena, double, 3);
    choices[0] = range.has_exempt ? (double)range.exempt : usual.a;
    choices[1] = usual.b;
    choices[2] = (double)oj_draw_int(draw, 0, (int64_t)usual.b);
    if (oj_draw_chance(draw, 0.4)) return (oj_fill){OJ_FILL_CONST, oj_draw_among(draw, 3, choices)};
    return (oj_fill){OJ_FILL_CHOICE, .choices = choices, .choice_count = 3};
}

static oj_fill draw_integers(oj_draw *draw, oj_dtype dtype) {
    double low = fmax(oj_dtypes[dtype].lowest, -0x1p52), high = fmin(oj_dtypes[dtype].highest, 0x1p52);
    if (oj_draw_chance(draw, 0.5)) return (oj_fill){OJ_FILL_INTEGERS, low, high, 1};
    return (oj_fill){OJ_FILL_CONST, oj_draw_chance(draw, 0.5) ? low : high};
}

/* Only its definition knows which values such an input may have. */
static bool has_own_values(const oj_draft *s, int tensor) {
    if (!s->problem.op->definition || oj_draft_is_upstream(s, tensor)) return false;
    oj_dtype dtype = s->tensors[tensor].desc.dtype;
    return s->problem.op->inputs[tensor].fill || !(oj_is_real(dtype) || oj_draft_is_index(s, tensor));
}

void oj_draw_values(oj_arena *arena, oj_draft *s, oj_draw *draw) {
    static const double odd_shares[] = {0, 0, 0.4, 0.4, 0.9}, patched_shares[] = {0, 0, 0, 0.4, 0.8};
    double odd = oj_draw_among(draw, OJ_LENGTH(odd_shares), odd_shares);
    double patched = oj_draw_among(draw, OJ_LENGTH(patched_shares), patched_shares);
    for (int i = 0; i < oj_draft_tensor_count(s); i++) {
        oj_tensor_spec *spec = &s->tensors[i];
        if (oj_count(&spec->desc) == 0 || has_own_values(s, i)) continue;
        bool is_index = oj_draft_is_index(s, i);
        double highest = oj_dtypes[spec->desc.dtype].highest;
        if (s->problem.op->definition) highest = fmin(highest, HIGHEST_IN_A_DEFINITION);
        if (oj_draw_chance(draw, odd))
            spec->fill =
                is_index ? draw_indices(arena, draw, s->problem.op->index_range(&s->problem, i), spec->fill)
                : oj_is_real(spec->desc.dtype) ? draw_floats(arena, draw, &spec->desc, spec->fill, highest)
                                               : draw_integers(draw, spec->desc.dtype);
        if (!is_index && oj_draw_chance(draw, oj_draft_is_upstream(s, i) ? patched / 4 : patched))
            add_patches(arena, draw, spec, highest);
    }
}

/* A view: the axes in any order, some sliced out of a longer one, some broadcast, from any offset. */
static oj_layout draw_view(oj_draw *draw, const oj_desc *desc) {
    oj_layout layout = {OJ_EXPLICIT, .offset = oj_draw_chance(draw, 0.3) ? oj_draw_int(draw, 1, 9) : 0};
    int order[OJ_MAX_RANK] = {0};
    bool permuted = oj_draw_chance(draw, 0.5);
    for (int i = 0; i < desc->rank; i++) {
        int place = permuted ? (int)oj_draw_int(draw, 0, i) : i;
        order[i] = order[place];
        order[place] = desc->rank - 1 - i;
    }
    int64_t extent = 1, gaps = 2;
    for (int i = 0; i < desc->rank; i++) {
        if (oj_draw_chance(draw, 0.12)) continue;
        if (oj_draw_chance(draw, 0.25) && gaps-- > 0) extent += oj_draw_int(draw, 1, oj_min(extent, 8));
        layout.strides[order[i]] = extent;
        extent *= oj_max(desc->shape[order[i]], 1);
    }
    return layout;
}

void oj_draw_layouts(oj_draft *s, oj_draw *draw) {
    if (oj_draw_chance(draw, 0.75)) return;
    bool alike = oj_draw_chance(draw, 0.3);
    oj_layout_kind kind = oj_draw_chance(draw, 0.6) ? OJ_CHANNELS_LAST : OJ_TRANSPOSED;
    for (oj_tensor_spec *spec = s->tensors; spec < s->tensors + oj_draft_tensor_count(s); spec++) {
        if (!spec->desc.present || (!alike && oj_draw_chance(draw, 0.35))) continue;
        if (!alike)
            kind = oj_draw_chance(draw, 0.5)
                       ? OJ_EXPLICIT
                       : (oj_layout_kind)oj_draw_int(draw, OJ_CHANNELS_LAST, OJ_STRIDED);
        if (oj_layout_applies(kind, spec->desc.rank))
            spec->layout = kind == OJ_EXPLICIT ? draw_view(draw, &spec->desc) : (oj_layout){kind};
        if (oj_is_updated(s->problem.op, (int)(spec - s->tensors)) &&
            oj_layout_overlaps(&spec->layout, &spec->desc))
            spec->layout = (oj_layout){0};
    }
}
