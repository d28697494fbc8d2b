/* A tensor: its shape, where its values come from, and its layout. */
#include "harness/case/read.h"

#include <inttypes.h>
#include <unistd.h>

typedef struct data_walk {
    oj_desc desc;
    double *values; /* null while only checking */
    int64_t count;
    bool has_numbers;
} data_walk;

static bool walk_data(oj_reader *r, const cJSON *node, int axis, data_walk *walk) {
    if (axis == walk->desc.rank) {
        double value = cJSON_IsTrue(node);
        if (cJSON_IsArray(node))
            return oj_json_fail(r->json, node,
                                "the data is ragged: here is a list, but the first item at "
                                "this depth is a value");
        if (!cJSON_IsBool(node) && !oj_json_number(r->json, node, &value)) return false;
        walk->has_numbers |= !cJSON_IsBool(node);
        if (walk->values) walk->values[walk->count++] = value;
        return true;
    }
    if (!cJSON_IsArray(node) || cJSON_GetArraySize(node) != walk->desc.shape[axis])
        return oj_json_fail(r->json, node,
                            "the data is ragged: here is %s, expected a list of %" PRId64
                            " like the first at this depth",
                            oj_json_found(node).text, walk->desc.shape[axis]);
    for (const cJSON *item = node->child; item; item = item->next)
        if (!walk_data(r, item, axis + 1, walk)) return false;
    return true;
}

/* The first list at each depth gives the shape. Nothing is allocated until all lists agree with it. */
static bool read_data(oj_reader *r, const cJSON *node, const oj_array **values) {
    data_walk walk = {.desc = {.present = true, .dtype = OJ_F64}};
    for (const cJSON *list = node; cJSON_IsArray(list); list = list->child) {
        if (walk.desc.rank == OJ_MAX_RANK)
            return oj_json_fail(r->json, list, "the data has more than %d axes", OJ_MAX_RANK);
        walk.desc.shape[walk.desc.rank++] = cJSON_GetArraySize(list);
    }
    if (!walk_data(r, node, 0, &walk)) return false;
    oj_array *array = OJ_NEW(r->arena, oj_array, 1);
    *array = oj_array_new(r->arena, &walk.desc);
    walk.values = array->data;
    walk_data(r, node, 0, &walk);
    if (walk.count > 0 && !walk.has_numbers) {
        array->desc.dtype = OJ_BOOL;
        for (int64_t i = 0; i < walk.count; i++) oj_store(array->data, OJ_BOOL, i, walk.values[i]);
    }
    *values = array;
    return true;
}

static bool read_file(oj_reader *r, const cJSON *node, const cJSON *key_node, const oj_array **values) {
    const char *name = "", *key = NULL, *slash = strrchr(r->json->path, '/');
    if (!oj_json_text(r->json, node, &name) || !oj_json_text(r->json, key_node, &key)) return false;
    if (!*name) return oj_json_unexpected(r->json, node, "the path of a tensor file");
    int folder_length = slash && *name != '/' ? (int)(slash + 1 - r->json->path) : 0;
    char *path = oj_format(r->arena, "%.*s%s", folder_length, r->json->path, name);
    if (access(path, F_OK) != 0) /* it may have been written on Windows */
        for (char *c = path + folder_length; (c = strchr(c, '\\'));) *c = '/';
    oj_error cause;
    return oj_suite_open_array(r->suite, path, key, values, &cause) ||
           oj_json_fail(r->json, node, "%s", cause.text);
}

static bool read_strides(oj_reader *r, const cJSON *node, oj_tensor_source *tensor) {
    tensor->stride_count = -1;
    if (!node) return true;
    if (!cJSON_IsArray(node) || cJSON_GetArraySize(node) > OJ_MAX_RANK)
        return oj_json_unexpected(r->json, node, "a list with one stride for each axis");
    tensor->stride_count = 0;
    for (const cJSON *item = node->child; item; item = item->next)
        if (!oj_json_integer(r->json, item, 0, OJ_MAX_ELEMENTS, &tensor->strides[tensor->stride_count++]))
            return false;
    return true;
}

static bool check_exclusions(oj_reader *r, const cJSON *node) {
    static const char *const pairs[][2] = {
        {"data", "file"},      {"data", "fill"},  {"file", "fill"},  {"data", "set"},   {"file", "set"},
        {"layout", "strides"}, {"given", "data"}, {"given", "file"}, {"given", "fill"}, {"given", "set"}};
    for (int i = 0; i < OJ_LENGTH(pairs); i++) {
        const cJSON *second = oj_json_member(node, pairs[i][1]);
        if (second && oj_json_member(node, pairs[i][0]))
            return oj_json_fail(r->json, second, "%s has both \"%s\" and \"%s\", expected one",
                                oj_json_subject(node).text, pairs[i][0], pairs[i][1]);
    }
    const cJSON *key = oj_json_member(node, "key");
    return !key || oj_json_member(node, "file") ||
           oj_json_fail(r->json, key, "\"key\" needs a \"file\" to choose from");
}

static bool read_resolution(oj_reader *r, const cJSON *node, double *resolution) {
    return oj_json_number(r->json, node, resolution) &&
           ((*resolution >= 0 && isfinite(*resolution)) ||
            oj_json_unexpected(r->json, node, "a finite number from 0 up"));
}

bool oj_read_tensor(oj_reader *r, const cJSON *node, bool is_observed, oj_tensor_source *tensor) {
    static const char *const input_keys[] = {"shape",  "dtype",   "fill",   "set", "data",  "file",
                                             "layout", "strides", "offset", "key", "given", NULL};
    static const char *const observed_keys[] = {"shape", "dtype",      "fill", "set",   "data",
                                                "file",  "resolution", "key",  "given", NULL};
    if (!cJSON_IsObject(node))
        return oj_json_unexpected(r->json, node,
                                  "a tensor: {\"shape\": ...}, {\"data\": ...} or {\"file\": ...}");
    tensor->is_declared = true;
    tensor->place = oj_json_place(r->json, node);
    const cJSON *data = oj_json_member(node, "data"), *file = oj_json_member(node, "file");
    const cJSON *given = oj_json_member(node, "given");
    bool has_layout = is_observed || oj_json_member(node, "layout") || oj_json_member(node, "strides");
    tensor->is_stored = file != NULL;
    return oj_json_object(r->json, node, is_observed ? observed_keys : input_keys) &&
           check_exclusions(r, node) &&
           oj_read_selector(r, oj_json_member(node, "shape"), (oj_property){OJ_SHAPE}, &tensor->shape) &&
           oj_read_selector(r, oj_json_member(node, "dtype"), (oj_property){OJ_TENSOR_DTYPE},
                            &tensor->dtype) &&
           oj_read_selector(r, oj_json_member(node, "fill"), (oj_property){OJ_FILL}, &tensor->fill) &&
           oj_read_selector(r, oj_json_member(node, "layout"), (oj_property){OJ_LAYOUT}, &tensor->layout) &&
           oj_read_patches(r, oj_json_member(node, "set"), &tensor->patches, &tensor->patch_count) &&
           read_strides(r, oj_json_member(node, "strides"), tensor) &&
           oj_json_integer(r->json, oj_json_member(node, "offset"), 0, OJ_MAX_ELEMENTS, &tensor->offset) &&
           read_resolution(r, oj_json_member(node, "resolution"), &tensor->resolution) &&
           (!data || read_data(r, data, &tensor->values)) &&
           (!file || read_file(r, file, oj_json_member(node, "key"), &tensor->values)) &&
           (!given || oj_read_given(r, given, has_layout, tensor));
}
