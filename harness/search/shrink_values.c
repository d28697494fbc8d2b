/* Moves toward plain values. From the plainest: 0, 1, the default fill, then numbers of few digits. */
#include "harness/search/moves.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_EDITED = 256, MOST_DIGITS = 3 };

static bool attempt_fill(oj_shrinker *sh, int tensor, oj_fill fill) {
    oj_draft candidate = oj_draft_variant(&sh->scratch, &sh->best);
    candidate.tensors[tensor].values = NULL;
    candidate.tensors[tensor].fill = fill;
    return oj_attempt(sh, &candidate);
}

static bool is_constant(const oj_tensor_spec *spec, double value) {
    return !spec->values && spec->fill.kind == OJ_FILL_CONST && spec->fill.a == value;
}

static bool is_flat(const oj_tensor_spec *spec) {
    return is_constant(spec, 0) || is_constant(spec, 1);
}

static oj_fill with_patches(oj_fill fill, const oj_fill *of) {
    fill.patches = of->patches;
    fill.patch_count = of->patch_count;
    return fill;
}

/* Drops a patch, or else makes it one element. */
static bool simplify_patch(oj_shrinker *sh, int tensor, int k) {
    for (int dropped = 1; dropped >= 0; dropped--) {
        oj_fill fill = sh->best.tensors[tensor].fill;
        oj_patch *patches = OJ_NEW(&sh->scratch, oj_patch, fill.patch_count);
        int count = 0;
        for (int i = 0; i < fill.patch_count; i++) {
            patches[count] = fill.patches[i];
            if (i == k) patches[count].count = 1;
            count += i != k || !dropped;
        }
        fill.patches = patches;
        fill.patch_count = count;
        if (attempt_fill(sh, tensor, fill)) return true;
    }
    return false;
}

bool oj_restore_fills(oj_shrinker *sh) {
    bool improved = false;
    for (int i = 0; i < oj_draft_tensor_count(&sh->best); i++) {
        const oj_tensor_spec *spec = &sh->best.tensors[i];
        if (oj_count(&spec->desc) == 0 || (spec->values && oj_count(&spec->desc) <= MOST_EDITED)) continue;
        for (int k = spec->fill.patch_count - 1; k >= 0 && !spec->values; k--)
            improved |= simplify_patch(sh, i, k);
        if (is_flat(spec)) continue;
        improved |= attempt_fill(sh, i, with_patches(oj_draft_default_fill(&sh->best, i), &spec->fill));
    }
    return improved;
}

static bool may_hold(const oj_draft *s, int tensor, double value) {
    if (!oj_draft_is_index(s, tensor) || s->invalid) return true;
    return value < (double)s->problem.op->index_range(&s->problem, tensor).limit;
}

static bool is_uniform(const oj_array *values) {
    size_t element = oj_dtypes[values->desc.dtype].bytes;
    return memcmp(values->data, (const char *)values->data + element, oj_bytes(&values->desc) - element) == 0;
}

bool oj_flatten_fills(oj_shrinker *sh) {
    bool improved = false;
    for (int i = 0; i < oj_draft_tensor_count(&sh->best); i++) {
        const oj_tensor_spec *spec = &sh->best.tensors[i];
        for (int value = 0; value <= 1 && oj_count(&spec->desc) && !is_constant(spec, 0); value++)
            improved |= !is_constant(spec, value) && may_hold(&sh->best, i, value) &&
                        attempt_fill(sh, i, with_patches((oj_fill){OJ_FILL_CONST, value}, &spec->fill));
        if (spec->values && oj_count(&spec->desc) > 1 && is_uniform(spec->values))
            improved |= attempt_fill(sh, i, (oj_fill){OJ_FILL_CONST, oj_at(spec->values, 0)});
    }
    return improved;
}

/* At `level` 0 and 1 that number, and beyond them the value rounded to level - 1 digits. */
static double plainer(double value, int level) {
    if (value == 0 || value == 1) return level == 0 ? 0 : value;
    if (level < 2) return level;
    if (!isfinite(value)) return value;
    char text[32];
    snprintf(text, sizeof text, "%.*g", level - 1, value);
    return strtod(text, NULL);
}

static bool attempt_elements(oj_shrinker *sh, int tensor, int64_t first, int64_t end, int level) {
    oj_draft candidate = oj_draft_variant(&sh->scratch, &sh->best);
    const oj_array *old = candidate.tensors[tensor].values;
    oj_array values = oj_array_new(&sh->scratch, &old->desc);
    memcpy(values.data, old->data, oj_bytes(&old->desc));
    for (int64_t i = first; i < end; i++)
        oj_store(values.data, old->desc.dtype, i, plainer(oj_at(old, i), level));
    candidate.tensors[tensor].values = &values;
    return oj_attempt(sh, &candidate);
}

static bool simplify_range(oj_shrinker *sh, int tensor, int64_t first, int64_t end, int level) {
    if (attempt_elements(sh, tensor, first, end, level)) return true;
    if (end - first < 2 || sh->cut_short) return false;
    int64_t middle = first + (end - first) / 2;
    bool improved = simplify_range(sh, tensor, first, middle, level);
    return simplify_range(sh, tensor, middle, end, level) || improved;
}

bool oj_simplify_elements(oj_shrinker *sh) {
    bool improved = false;
    for (int level = 0; level <= MOST_DIGITS + 1; level++)
        for (int i = 0; i < oj_draft_tensor_count(&sh->best); i++) {
            const oj_tensor_spec *spec = &sh->best.tensors[i];
            int64_t count = oj_count(&spec->desc);
            if (!spec->values || count == 0 || count > MOST_EDITED) continue;
            if (level < 2 ? may_hold(&sh->best, i, level) : oj_is_floating(spec->desc.dtype))
                improved |= simplify_range(sh, i, 0, count, level);
        }
    return improved;
}
