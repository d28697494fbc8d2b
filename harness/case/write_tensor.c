#include "harness/case/write_tensor.h"

#include "base/gpu.h"
#include "base/json.h"
#include "harness/case/npy.h"
#include "harness/case/spelling.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_INLINE = 256, MOST_ON_ONE_LINE = 12, LONGEST_FILE_PART = 64 };

/* The shortest decimal that the reader rounds to `value`: 0.1, not 0.10000000149011612. */
static double shortened(oj_dtype dtype, double value) {
    if (dtype == OJ_F64 || !oj_is_floating(dtype) || !isfinite(value)) return value;
    if (value == trunc(value) && fabs(value) <= 0x1p24) return value;
    for (int digits = 1;; digits++) {
        char text[32];
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (oj_round_to(dtype, strtod(text, NULL)) == value) return strtod(text, NULL);
    }
}

static void add_data(oj_text *text, const oj_array *array, int axis, int64_t first) {
    const oj_desc *desc = &array->desc;
    if (axis == desc->rank) {
        if (desc->dtype == OJ_BOOL)
            oj_text_add(text, oj_at(array, first) != 0 ? "true" : "false");
        else
            oj_json_add_number(text, shortened(desc->dtype, oj_at(array, first)));
        return;
    }
    int64_t step = oj_span(desc, axis + 1, desc->rank);
    bool has_rows = step > 1 && step * desc->shape[axis] > MOST_ON_ONE_LINE;
    oj_text_add(text, "[");
    for (int64_t i = 0; i < desc->shape[axis]; i++) {
        if (i > 0) oj_text_add(text, has_rows ? "," : ", ");
        if (has_rows) oj_text_add(text, "\n%*s", 8 + axis, "");
        add_data(text, array, axis + 1, first + i * step);
    }
    oj_text_add(text, "]");
}

static bool fits_inline(const oj_array *array) {
    int64_t count = oj_count(&array->desc);
    for (int64_t i = 0; i < count && count <= MOST_INLINE && array->desc.dtype == OJ_I64; i++)
        if (oj_int_at(array, i) > OJ_JSON_MAX_INTEGER || oj_int_at(array, i) < -OJ_JSON_MAX_INTEGER)
            return false;
    return count <= MOST_INLINE;
}

/* A tensor's name may be any text, and several labels have a y: those files get a number. */
static bool add_file(oj_writer *w, const oj_tensor_spec *spec, const oj_array *array) {
    bool is_plain = strlen(spec->name) <= LONGEST_FILE_PART;
    for (const char *c = spec->name; *c; c++)
        is_plain &= islower((unsigned char)*c) || isdigit((unsigned char)*c) || strchr("._-", *c);
    const char *path =
        is_plain && !w->in_observed
            ? oj_format(w->arena, "%s.%s.npy", w->stem, spec->name)
            : oj_format(w->arena, "%s.%s+%d.npy", w->stem, is_plain ? spec->name : "tensor", ++w->file_count);
    const char *slash = strrchr(path, '/');
    oj_text_add(&w->text, "\"file\": ");
    oj_json_add_string(&w->text, slash ? slash + 1 : path);
    return oj_npy_write(path, array, w->rule, w->error);
}

static bool add_values(oj_writer *w, const oj_tensor_spec *spec) {
    oj_arena scratch = {0};
    oj_array array = oj_tensor_values(&scratch, w->c, spec, w->seed);
    bool ok = oj_array_move(&array, false, &scratch, w->error);
    bool is_inline = ok && (!w->stem || fits_inline(&array));
    if (is_inline) {
        oj_text_add(&w->text, "\"data\": ");
        add_data(&w->text, &array, 0, 0);
    }
    ok = ok && (is_inline || add_file(w, spec, &array));
    oj_arena_free(&scratch);
    return ok;
}

static bool is_plain_copy(const oj_fill *fill, const oj_fill *of) {
    return fill->kind == of->kind && fill->kind != OJ_FILL_CHOICE && fill->patch_count == 0 &&
           fill->a == of->a && fill->b == of->b && oj_fill_scale(fill) == oj_fill_scale(of);
}

bool oj_is_implied(const oj_writer *w, const oj_tensor_spec *spec, const oj_tensor_spec *implied) {
    return w->keep_fills && !spec->values && spec->layout.kind == OJ_CONTIGUOUS &&
           is_plain_copy(&spec->fill, &implied->fill);
}

/* Without a matrix the reader refuses a patch that starts outside the tensor, so each is cut to fit. */
static void add_fill(oj_writer *w, const oj_tensor_spec *spec) {
    oj_fill fill = spec->fill;
    oj_patch *patches = OJ_NEW(w->arena, oj_patch, fill.patch_count);
    int64_t count = oj_count(&spec->desc);
    fill.patches = patches;
    fill.patch_count = 0;
    for (int k = 0; k < spec->fill.patch_count; k++) {
        oj_patch patch = spec->fill.patches[k];
        if (patch.first < -count) patch = (oj_patch){0, patch.count + patch.first + count, patch.value};
        if (patch.first < count && patch.count > 0) patches[fill.patch_count++] = patch;
    }
    oj_text_add(&w->text, ", \"fill\": ");
    oj_add_fill(&w->text, &fill, true);
}

static void add_layout(oj_text *text, const oj_layout *layout, int rank) {
    if (layout->kind == OJ_EXPLICIT)
        oj_text_add(text, ", \"strides\": %s", oj_list_text(layout->strides, rank).text);
    else if (layout->kind != OJ_CONTIGUOUS)
        oj_text_add(text, ", \"layout\": \"%s\"", oj_layout_names[layout->kind]);
    if (layout->offset > 0) oj_text_add(text, ", \"offset\": %" PRId64, layout->offset);
}

bool oj_write_tensor(oj_writer *w, const oj_tensor_spec *spec, const oj_tensor_spec *implied) {
    oj_text *text = &w->text;
    bool is_fixed = spec->fill.kind == OJ_FILL_CONST || spec->fill.kind == OJ_FILL_RAMP;
    oj_json_add_string(text, spec->name);
    oj_text_add(text, ": {");
    if (oj_count(&spec->desc) == 0) {
        oj_text_add(text, "\"shape\": %s, \"data\": []", oj_shape_text(&spec->desc).text);
    } else if (!spec->values && (is_fixed || w->keep_fills)) {
        oj_text_add(text, "\"shape\": %s", oj_shape_text(&spec->desc).text);
        if (is_fixed || !is_plain_copy(&spec->fill, &implied->fill)) add_fill(w, spec);
    } else if (!add_values(w, spec)) {
        return false;
    }
    if (spec->desc.dtype != implied->desc.dtype)
        oj_text_add(text, ", \"dtype\": \"%s\"", oj_dtype_names[spec->desc.dtype]);
    add_layout(text, &spec->layout, spec->desc.rank);
    if (spec->resolution > 0) {
        oj_text_add(text, ", \"resolution\": ");
        oj_json_add_number(text, spec->resolution);
    }
    oj_text_add(text, "}");
    return true;
}
