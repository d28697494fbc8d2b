#include "harness/case/audit.h"

#include "base/gpu.h"

#include <inttypes.h>

/* The most elements that an audit may allocate, since it comes before the memory budget's check. */
enum { MOST_SCRATCH = 1 << 22 };

/* A fill's values, as far as an audit needs them: its choices, or both ends of a progression with
 * their neighbours, which show the step. Uniform and normal fills have none. */
static int sample_count(const oj_fill *fill) {
    if (fill->kind == OJ_FILL_CHOICE) return fill->choice_count;
    return fill->kind == OJ_FILL_CONST                                    ? 1
           : fill->kind == OJ_FILL_INTEGERS || fill->kind == OJ_FILL_RAMP ? 4
                                                                          : 0;
}

static double sample(const oj_tensor_spec *spec, int k) {
    const oj_fill *fill = &spec->fill;
    if (fill->kind == OJ_FILL_CHOICE) return fill->choices[k];
    if (fill->kind == OJ_FILL_CONST) return fill->a;
    double last = fill->kind == OJ_FILL_RAMP ? (double)oj_count(&spec->desc) - 1 : fill->b - fill->a;
    double i = fmax(0, fmin(last, k < 2 ? k : last - (k - 2)));
    return fill->kind == OJ_FILL_RAMP ? fill->a + i * fill->b : (fill->a + i) * oj_fill_scale(fill);
}

static bool check_held(const oj_tensor_spec *spec, double value, oj_error *error) {
    const oj_dtype_info *info = &oj_dtypes[spec->desc.dtype];
    return (value >= info->lowest && value <= info->highest && value == trunc(value)) ||
           oj_fail(error, "%s is %s, which cannot hold the value %.17g", spec->name, info->name, value);
}

static bool audit_integers(const oj_tensor_spec *spec, oj_error *error) {
    if (spec->values) {
        int64_t count = spec->values->desc.dtype == spec->desc.dtype ? 0 : oj_count(&spec->desc);
        for (int64_t i = 0; i < count; i++)
            if (!check_held(spec, oj_at(spec->values, i), error)) return false;
        return true;
    }
    if (sample_count(&spec->fill) == 0)
        return oj_fail(error, "%s is %s, so its fill is \"integers\", \"choice\", \"const\" or \"ramp\"",
                       spec->name, oj_dtype_names[spec->desc.dtype]);
    for (int k = 0; k < sample_count(&spec->fill); k++)
        if (!check_held(spec, sample(spec, k), error)) return false;
    for (int k = 0; k < spec->fill.patch_count; k++)
        if (!check_held(spec, spec->fill.patches[k].value, error)) return false;
    return true;
}

static bool audit_overlap(const oj_tensor_spec *spec, oj_error *error) {
    if (!spec->values || spec->is_gathered || spec->layout.kind != OJ_EXPLICIT) return true;
    if (!oj_layout_may_overlap(&spec->desc, spec->layout.strides) ||
        oj_layout_extent(&spec->desc, spec->layout.strides) > oj_max(MOST_SCRATCH, oj_count(&spec->desc)))
        return true;
    oj_arena scratch = {0};
    oj_array stored = oj_array_new(&scratch, &spec->values->desc);
    memcpy(stored.data, spec->values->data, oj_bytes(&stored.desc));
    oj_apply_overlap(&stored, &spec->layout);
    bool agree = memcmp(stored.data, spec->values->data, oj_bytes(&stored.desc)) == 0;
    oj_arena_free(&scratch);
    return agree || oj_fail(error, "the strides %s put different values of %s at one address",
                            oj_list_text(spec->layout.strides, spec->desc.rank).text, spec->name);
}

bool oj_audit_values(const oj_tensor_spec *spec, oj_error *error) {
    if (oj_count(&spec->desc) == 0) return true;
    return (oj_is_real(spec->desc.dtype) || audit_integers(spec, error)) && audit_overlap(spec, error);
}

static bool is_valid(oj_index_range range, double index) {
    return (index >= (double)range.lowest && index < (double)range.limit) ||
           (range.has_exempt && index == (double)range.exempt);
}

/* Whether the tensor has an invalid index when its random part is `value` throughout. */
static bool fails_with(const oj_problem *p, int input, const oj_tensor_spec *spec, double value,
                       oj_error *error) {
    oj_tensor_spec fixed = *spec;
    if (fixed.fill.kind != OJ_FILL_RAMP) {
        fixed.fill.kind = OJ_FILL_CONST;
        fixed.fill.a = value;
    }
    oj_arena scratch = {0};
    oj_array values = oj_tensor_values(&scratch, &(oj_case){.name = ""}, &fixed, 0);
    bool valid = oj_array_move(&values, false, &scratch, error) && oj_check_indices(p, input, &values, error);
    oj_arena_free(&scratch);
    return !valid;
}

oj_validity oj_audit_indices(const oj_problem *p, int input, const oj_tensor_spec *spec, oj_error *error) {
    if (oj_count(&spec->desc) == 0) return OJ_ALWAYS_VALID;
    if (spec->values) return fails_with(p, input, spec, 0, error) ? OJ_NEVER_VALID : OJ_ALWAYS_VALID;
    const oj_fill *fill = &spec->fill;
    oj_index_range range = p->op->index_range(p, input);
    double best = sample(spec, 0), worst = best;
    for (int k = 0; k < sample_count(fill); k++)
        *(is_valid(range, sample(spec, k)) ? &best : &worst) = sample(spec, k);
    if (fill->kind == OJ_FILL_INTEGERS && sample(spec, 0) * sample(spec, 2) < 0 && is_valid(range, 0))
        best = 0;
    double suspect = worst;
    for (int k = 0; k < fill->patch_count && is_valid(range, suspect); k++) suspect = fill->patches[k].value;
    if (is_valid(range, suspect)) return OJ_ALWAYS_VALID;

    /* Patches may cover the invalid values, or lie outside the tensor. */
    if (oj_count(&spec->desc) <= MOST_SCRATCH) {
        if (fails_with(p, input, spec, best, error)) return OJ_NEVER_VALID;
        if (!fails_with(p, input, spec, worst, error)) return OJ_ALWAYS_VALID;
    }
    oj_error_set(error, "the fill of %s can give %.17g, expected %" PRId64 " to %" PRId64, spec->name,
                 suspect, range.lowest, range.limit - 1);
    return OJ_VALID_BY_CHANCE;
}
