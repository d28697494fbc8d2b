#include "harness/search/refit.h"

/* The old position of a new element. Axes that grow repeat, and an equal count is a reshape. */
static int64_t source_of(const oj_desc *from, const oj_desc *to, int64_t i, oj_anchor anchor) {
    if (from->rank != to->rank || oj_count(from) == oj_count(to)) return i % oj_count(from);
    int64_t index[OJ_MAX_RANK], position = 0;
    oj_unravel(to, i, index);
    for (int axis = 0; axis < to->rank; axis++) {
        int64_t size = from->shape[axis],
                cut = anchor == OJ_KEEP_TAIL ? oj_max(size - to->shape[axis], 0) : 0;
        position = position * size + (index[axis] + cut) % size;
    }
    return position;
}

static const oj_array *cut_values(oj_arena *arena, const oj_array *old, const oj_desc *to, oj_anchor anchor) {
    oj_desc desc = oj_desc_make(old->desc.dtype, to->rank, to->shape);
    oj_array *values = OJ_NEW(arena, oj_array, 1);
    *values = (oj_array){desc, oj_alloc(arena, oj_bytes(&desc))};
    size_t bytes = oj_dtypes[desc.dtype].bytes;
    for (int64_t i = 0, count = oj_count(&old->desc) ? oj_count(to) : 0; i < count; i++)
        memcpy((char *)values->data + (size_t)i * bytes,
               (const char *)old->data + (size_t)source_of(&old->desc, to, i, anchor) * bytes, bytes);
    return values;
}

/* The nearest position that is left. The last element of an axis stays the last. */
static int64_t moved_position(const oj_desc *from, const oj_desc *to, int64_t position) {
    if (from->rank != to->rank || oj_count(from) == oj_count(to)) return oj_min(position, oj_count(to) - 1);
    int64_t index[OJ_MAX_RANK], moved = 0;
    oj_unravel(from, position, index);
    for (int axis = 0; axis < to->rank; axis++) {
        int64_t last = to->shape[axis] - 1;
        bool at_end = index[axis] > 0 && index[axis] == from->shape[axis] - 1;
        moved = moved * to->shape[axis] + (at_end ? last : oj_min(index[axis], last));
    }
    return moved;
}

static void move_patches(oj_arena *arena, oj_fill *fill, const oj_desc *from, const oj_desc *to) {
    oj_patch *patches = OJ_NEW(arena, oj_patch, fill->patch_count);
    int64_t count = oj_count(from);
    int kept = 0;
    for (const oj_patch *old = fill->patches; old < fill->patches + fill->patch_count; old++) {
        int64_t first = old->first < 0 ? old->first + count : old->first,
                end = oj_min(first + old->count, count);
        first = oj_max(first, 0);
        if (first >= end || oj_count(to) == 0) continue;
        int64_t a = moved_position(from, to, first), b = moved_position(from, to, end - 1);
        patches[kept++] = (oj_patch){a, oj_max(b - a, 0) + 1, old->value};
    }
    fill->patches = patches;
    fill->patch_count = kept;
}

/* The axes keep their order in memory, and which of them have a gap or stride 0. */
static void move_strides(oj_layout *layout, const oj_desc *from, const oj_desc *to) {
    oj_layout old = *layout;
    int64_t old_extent = 1, extent = 1;
    int order[OJ_MAX_RANK] = {0}; /* from the finest */
    for (int axis = 0; axis < to->rank; axis++) {
        int finer = 0;
        for (int other = 0; other < to->rank; other++)
            finer += old.strides[other] < old.strides[axis] + (other > axis);
        order[finer] = axis;
    }
    for (int place = 0; place < to->rank; place++) {
        int next = order[place];
        if (old.strides[next] == 0) continue;
        layout->strides[next] = extent + (old.strides[next] > old_extent);
        old_extent = old.strides[next] * oj_max(from->shape[next], 1);
        extent = layout->strides[next] * oj_max(to->shape[next], 1);
    }
}

static void refit_tensor(oj_arena *arena, oj_tensor_spec *spec, const oj_desc *to, oj_anchor anchor) {
    if (!to->present) *spec = (oj_tensor_spec){0};
    oj_desc from = spec->desc;
    spec->desc = *to;
    if (!to->present || oj_same_shape(&from, to)) return;
    bool is_explicit = spec->layout.kind == OJ_EXPLICIT;
    if (is_explicit ? from.rank != to->rank : !oj_layout_applies(spec->layout.kind, to->rank))
        spec->layout = (oj_layout){0};
    else if (is_explicit)
        move_strides(&spec->layout, &from, to);
    if (spec->values)
        spec->values = cut_values(arena, spec->values, to, anchor);
    else
        move_patches(arena, &spec->fill, &from, to);
}

static double valid_index(oj_index_range range, double index) {
    if (range.has_exempt && (index == (double)range.exempt || range.limit == 0)) return (double)range.exempt;
    return fmax((double)range.lowest, fmin(index, (double)range.limit - 1));
}

static void refit_indices(oj_arena *arena, oj_draft *s, int input) {
    oj_tensor_spec *spec = &s->tensors[input];
    oj_index_range range = s->problem.op->index_range(&s->problem, input);
    oj_fill *fill = &spec->fill;
    bool is_simple = !spec->values && !fill->patch_count && oj_fill_scale(fill) == 1 && range.limit > 0;
    if (is_simple && (fill->kind == OJ_FILL_CONST || (fill->kind == OJ_FILL_INTEGERS && fill->a >= 0))) {
        fill->a = valid_index(range, fill->a);
        fill->b = valid_index((oj_index_range){range.limit}, fill->b);
        if (fill->kind == OJ_FILL_CONST || fill->a <= fill->b) return;
    }
    oj_draft_freeze(arena, s, input, 0);
    oj_array *valid = OJ_NEW(arena, oj_array, 1);
    *valid = oj_array_new(arena, &spec->desc);
    for (int64_t i = 0; i < oj_count(&spec->desc); i++)
        oj_store(valid->data, spec->desc.dtype, i, valid_index(range, oj_at(spec->values, i)));
    spec->values = valid;
}

void oj_refit(oj_arena *arena, oj_draft *s, oj_anchor anchor) {
    const oj_problem *p = &s->problem;
    oj_set possible = oj_differentiable_inputs(p);
    oj_draft_keep_grads(s, &possible);
    for (int i = 0; i < p->op->output_count && oj_set_any(&s->grads); i++)
        refit_tensor(arena, &s->tensors[p->op->input_count + i],
                     oj_has_upstream(p, i) ? &p->out[i] : &(oj_desc){0}, anchor);
    for (int i = 0; i < p->op->input_count; i++) {
        refit_tensor(arena, &s->tensors[i], &p->in[i], anchor);
        if (p->in[i].present && oj_draft_is_index(s, i) && !s->invalid) refit_indices(arena, s, i);
    }
}
