/* A tensor's "fill" and "set". */
#include "harness/case/read.h"

#include "harness/case/spelling.h"

static bool read_patch(oj_reader *r, const cJSON *node, oj_patch *patch) {
    int length = cJSON_IsArray(node) ? cJSON_GetArraySize(node) : 0;
    if (length != 2 && length != 3)
        return oj_json_unexpected(r->json, node, "[position, value] or [position, value, count]");
    const cJSON *value = node->child->next;
    patch->count = 1;
    return oj_json_integer(r->json, node->child, -OJ_MAX_ELEMENTS, OJ_MAX_ELEMENTS, &patch->first) &&
           oj_json_number(r->json, value, &patch->value) &&
           oj_json_integer(r->json, value->next, 0, OJ_MAX_ELEMENTS, &patch->count);
}

bool oj_read_patches(oj_reader *r, const cJSON *node, const oj_patch **patches, int *count) {
    if (!node) return true;
    if (!oj_json_list(r->json, node)) return false;
    oj_patch *read = OJ_NEW(r->arena, oj_patch, cJSON_GetArraySize(node));
    *patches = read;
    for (const cJSON *item = node->child; item; item = item->next)
        if (!read_patch(r, item, &read[(*count)++])) return false;
    return true;
}

/* A boolean stands for 0 or 1, as in a mask. */
static bool read_element(oj_reader *r, const cJSON *node, double *value) {
    *value = cJSON_IsTrue(node);
    return cJSON_IsBool(node) || oj_json_number(r->json, node, value);
}

static bool read_choices(oj_reader *r, const cJSON *node, oj_fill *fill) {
    if (!cJSON_IsArray(node) || !node->child) return oj_json_unexpected(r->json, node, "a list of values");
    double *choices = OJ_NEW(r->arena, double, cJSON_GetArraySize(node));
    fill->choices = choices;
    for (const cJSON *item = node->child; item; item = item->next)
        if (!read_element(r, item, &choices[fill->choice_count++])) return false;
    return true;
}

static bool read_parameter(oj_reader *r, const cJSON *node, oj_fill_kind kind, double *value) {
    if (kind == OJ_FILL_INTEGERS &&
        !oj_json_integer(r->json, node, -OJ_JSON_MAX_INTEGER, OJ_JSON_MAX_INTEGER, &(int64_t){0}))
        return false;
    return oj_json_number(r->json, node, value) &&
           (isfinite(*value) || oj_json_unexpected(r->json, node, "a finite number"));
}

static bool read_parameters(oj_reader *r, const cJSON *node, oj_fill *fill) {
    const char *form = fill->kind == OJ_FILL_NORMAL ? "[mean, standard deviation]"
                       : fill->kind == OJ_FILL_RAMP ? "[start, step]"
                                                    : "[low, high]";
    if (!cJSON_IsArray(node) || cJSON_GetArraySize(node) != 2) return oj_json_unexpected(r->json, node, form);
    if (!read_parameter(r, node->child, fill->kind, &fill->a) ||
        !read_parameter(r, node->child->next, fill->kind, &fill->b))
        return false;
    if (fill->kind == OJ_FILL_NORMAL)
        return fill->b >= 0 ||
               oj_json_unexpected(r->json, node->child->next, "a standard deviation from 0 up");
    return fill->kind == OJ_FILL_RAMP || fill->a <= fill->b ||
           oj_json_fail(r->json, node, "\"%s\" goes from %g down to %g, expected %s", node->string, fill->a,
                        fill->b, form);
}

static bool read_kind(oj_reader *r, const cJSON *node, oj_fill *fill) {
    if (fill->kind == OJ_FILL_CONST) return read_element(r, node, &fill->a);
    return fill->kind == OJ_FILL_CHOICE ? read_choices(r, node, fill) : read_parameters(r, node, fill);
}

static bool read_scale(oj_reader *r, const cJSON *node, oj_fill *fill) {
    if (!node) return true;
    if (fill->kind != OJ_FILL_INTEGERS)
        return oj_json_fail(r->json, node, "\"scale\" goes with \"integers\" only");
    return oj_json_number(r->json, node, &fill->scale) &&
           ((isfinite(fill->scale) && fill->scale != 0) ||
            oj_json_unexpected(r->json, node, "a finite number other than 0"));
}

bool oj_read_fill(oj_reader *r, const cJSON *node, oj_value *value) {
    static const char *const keys[] = {"uniform", "normal", "integers", "const", "ramp",
                                       "choice",  "scale",  "set",      NULL};
    if (!cJSON_IsObject(node))
        return oj_json_unexpected(r->json, node,
                                  "an object, such as {\"uniform\": [0, 1]} or {\"const\": 1}");
    if (!oj_json_object(r->json, node, keys)) return false;
    oj_fill *fill = OJ_NEW(r->arena, oj_fill, 1);
    fill->scale = 1;
    value->fill = fill;
    value->is_default = true;
    for (const cJSON *member = node->child; member; member = member->next) {
        int kind = oj_find_word(member->string, oj_fill_names);
        if (kind < 0) continue;
        if (!value->is_default)
            return oj_json_fail(r->json, member, "a fill has both \"%s\" and \"%s\", expected one",
                                oj_fill_names[fill->kind], member->string);
        value->is_default = false;
        fill->kind = (oj_fill_kind)kind;
        if (!read_kind(r, member, fill)) return false;
    }
    return read_scale(r, oj_json_member(node, "scale"), fill) &&
           oj_read_patches(r, oj_json_member(node, "set"), &fill->patches, &fill->patch_count);
}
