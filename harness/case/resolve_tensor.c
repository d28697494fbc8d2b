/* One tensor in one combination: its shape, dtype, layout and fill. */
#include "harness/case/resolve.h"

#include "base/gpu.h"
#include "harness/case/audit.h"
#include "harness/case/npy_header.h"

#include <inttypes.h>

/* A flat list takes any shape of its size, and so does an empty one, whose nesting ends early. */
static bool reshape_values(oj_resolver *r, oj_tensor_spec *spec) {
    const oj_desc *own = &spec->values->desc;
    if (oj_same_shape(own, &spec->desc)) return true;
    int64_t count = oj_count(own);
    if (own->rank > 1 && (count > 0 || oj_count(&spec->desc) > 0))
        return oj_fail(r->error, "the values of %s have shape %s, but its \"shape\" is %s", spec->name,
                       oj_shape_text(own).text, oj_shape_text(&spec->desc).text);
    if (count != oj_count(&spec->desc))
        return oj_fail(r->error, "%s has %" PRId64 " values, expected %" PRId64 " for shape %s", spec->name,
                       count, oj_count(&spec->desc), oj_shape_text(&spec->desc).text);
    oj_array *reshaped = oj_duplicate(r->arena, spec->values, sizeof *reshaped);
    reshaped->desc = oj_desc_make(own->dtype, spec->desc.rank, spec->desc.shape);
    spec->values = reshaped;
    return true;
}

static bool holds_unnamed_bytes(const oj_tensor_source *tensor) {
    return tensor->values && tensor->is_stored && tensor->values->desc.dtype == OJ_UNNAMED_BYTES;
}

static bool name_bytes(oj_resolver *r, oj_tensor_spec *spec) {
    if (!oj_is_narrow(spec->desc.dtype))
        return oj_fail(
            r->error,
            "the file of %s holds 8-bit values and does not say which; give it the \"dtype\" e4m3fn or e8m0",
            spec->name);
    spec->values = oj_duplicate(r->arena, &(oj_array){spec->desc, spec->values->data, spec->values->on_gpu},
                                sizeof(oj_array));
    return true;
}

/* `fallback` has the dtype and the shape for a tensor that gives none. */
static bool describe(oj_resolver *r, const oj_tensor_source *tensor, oj_desc fallback, oj_tensor_spec *spec) {
    const oj_value *shape = oj_pick(r, tensor->shape), *dtype = oj_pick(r, tensor->dtype);
    r->place = tensor->place;
    *spec = (oj_tensor_spec){tensor->name, tensor->values ? tensor->values->desc : fallback, tensor->values,
                             .resolution = tensor->resolution, .is_gathered = tensor->is_gathered};
    spec->desc.dtype = dtype ? (oj_dtype)dtype->choice : fallback.dtype;
    if (holds_unnamed_bytes(tensor) && !name_bytes(r, spec)) return false;
    if (spec->values && tensor->is_stored &&
        (oj_is_half(spec->desc.dtype) || oj_is_narrow(spec->desc.dtype)) &&
        !oj_is_real(spec->values->desc.dtype))
        return oj_fail(r->error,
                       "%s is %s, but its file holds integers, which may be numbers or bit patterns; "
                       "save it in a floating type",
                       spec->name, oj_dtype_names[spec->desc.dtype]);
    if (!shape) return true;
    spec->desc = oj_desc_make(spec->desc.dtype, 0, NULL);
    for (int axis = 0; axis < shape->count; axis++)
        spec->desc.shape[spec->desc.rank++] = (int64_t)oj_term_value(&shape->terms[axis], r->combination);
    if (!oj_shape_fits(&spec->desc))
        return oj_fail(r->error, "%s has shape %s, expected at most 2^40 elements", spec->name,
                       oj_shape_text(&spec->desc).text);
    return !spec->values || reshape_values(r, spec);
}

/* Of an input that gives none. Floating values take the usual one, and so do the bytes of packed values. */
static oj_dtype dtype_by_values(const oj_tensor_source *tensor, const oj_op *op, oj_dtype usual) {
    oj_dtype own = tensor->values->desc.dtype;
    if (oj_is_floating(own) || holds_unnamed_bytes(tensor) || (usual > OJ_BOOL && !oj_is_coded(own)))
        return usual;
    /* Every backend takes i32, so int8 stays as it is only where it stands for codes. */
    unsigned flags = op->inputs[tensor->input].flags;
    bool takes_codes = (flags & OJ_ANY_DTYPE) && (op->definition || (flags & OJ_NO_GRAD));
    return own == OJ_I8 && tensor->is_stored && !takes_codes ? OJ_I32 : own;
}

bool oj_describe_input(oj_resolver *r, const oj_tensor_source *tensor, oj_tensor_spec *spec) {
    const oj_op *op = r->source->steps[tensor->step].op;
    oj_dtype usual = oj_usual_dtype(&op->inputs[tensor->input], r->dtype);
    return describe(r, tensor,
                    (oj_desc){.dtype = tensor->values ? dtype_by_values(tensor, op, usual) : usual}, spec);
}

static bool check_extent(oj_resolver *r, const oj_tensor_spec *spec) {
    double extent = (double)spec->layout.offset;
    for (int axis = 0; axis < spec->desc.rank; axis++)
        extent += (double)oj_max(spec->desc.shape[axis] - 1, 0) * (double)spec->layout.strides[axis];
    return extent <= (double)OJ_MAX_ELEMENTS ||
           oj_fail(r->error, "the strides and offset of %s span %g elements, expected at most 2^40",
                   spec->name, extent);
}

static bool resolve_layout(oj_resolver *r, const oj_tensor_source *tensor, oj_tensor_spec *spec) {
    const oj_value *named = oj_pick(r, tensor->layout);
    oj_layout *layout = &spec->layout;
    int rank = spec->desc.rank;
    if (named) layout->kind = (oj_layout_kind)named->choice;
    if (!oj_layout_applies(layout->kind, rank))
        return oj_fail(r->error, "%s has rank %d, and the layout %s needs rank %s", spec->name, rank,
                       oj_layout_names[layout->kind],
                       layout->kind == OJ_CHANNELS_LAST ? "4 or 5" : "2 or more");
    if (tensor->stride_count < 0 && tensor->offset == 0) return true;
    if (tensor->stride_count >= 0 && tensor->stride_count != rank)
        return oj_fail(r->error, "%s has %d strides, expected %d, one for each axis", spec->name,
                       tensor->stride_count, rank);
    if (tensor->stride_count < 0)
        oj_layout_strides(layout, &spec->desc, layout->strides);
    else
        memcpy(layout->strides, tensor->strides, sizeof layout->strides);
    layout->kind = OJ_EXPLICIT;
    layout->offset = tensor->offset;
    return check_extent(r, spec);
}

/* The fill's own patches, then the tensor's. */
static void join_patches(oj_resolver *r, const oj_fill *given, const oj_tensor_source *tensor,
                         oj_fill *fill) {
    int own = given ? given->patch_count : 0;
    fill->patch_count = own + tensor->patch_count;
    fill->patches = own > 0 ? given->patches : tensor->patches;
    if (own == 0 || tensor->patch_count == 0) return;
    oj_patch *both = OJ_NEW(r->arena, oj_patch, fill->patch_count);
    memcpy(both, given->patches, (size_t)own * sizeof *both);
    memcpy(both + own, tensor->patches, (size_t)tensor->patch_count * sizeof *both);
    fill->patches = both;
}

/* Under a matrix a position may be meant for the larger sizes only. Without one it is a mistake. */
static bool check_patches(oj_resolver *r, const oj_tensor_spec *spec) {
    int64_t count = oj_count(&spec->desc);
    for (int k = 0; k < spec->fill.patch_count && r->source->key_count == 0; k++) {
        int64_t first = spec->fill.patches[k].first;
        if (first >= count || first < -count)
            return oj_fail(r->error, "\"set\" names position %" PRId64 ", but %s has %" PRId64 " elements",
                           first, spec->name, count);
    }
    return true;
}

/* Only the host converts values, or makes them overlap. */
static bool place_values(oj_resolver *r, oj_tensor_spec *spec) {
    if (!spec->values || !spec->values->on_gpu || oj_has_ready_values(spec)) return true;
    oj_array *moved = oj_duplicate(r->arena, spec->values, sizeof *moved);
    spec->values = moved;
    return oj_array_move(moved, false, r->arena, r->error);
}

bool oj_finish_tensor(oj_resolver *r, const oj_tensor_source *tensor, oj_fill fallback,
                      oj_tensor_spec *spec) {
    const oj_value *given = oj_pick(r, tensor->fill);
    r->place = tensor->place;
    spec->fill = given && !given->is_default ? *given->fill : fallback;
    join_patches(r, given ? given->fill : NULL, tensor, &spec->fill);
    return resolve_layout(r, tensor, spec) && check_patches(r, spec) && place_values(r, spec) &&
           oj_audit_values(spec, r->error);
}

bool oj_resolve_like(oj_resolver *r, const oj_tensor_source *tensor, const oj_tensor_spec *like,
                     oj_tensor_spec *spec) {
    if (!describe(r, tensor, like->desc, spec)) return false;
    if (!oj_same_shape(&spec->desc, &like->desc))
        return oj_fail(r->error, "%s has shape %s, expected %s", spec->name, oj_shape_text(&spec->desc).text,
                       oj_shape_text(&like->desc).text);
    if (spec->desc.dtype != like->desc.dtype)
        return oj_fail(r->error, "%s is %s, expected %s", spec->name, oj_dtype_names[spec->desc.dtype],
                       oj_dtype_names[like->desc.dtype]);
    return oj_finish_tensor(r, tensor, OJ_UPSTREAM_FILL, spec);
}
