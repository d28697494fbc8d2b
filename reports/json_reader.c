#include "base/json.h"
#include "reports/fields.h"

#include <limits.h>
#include <string.h>

typedef struct reader {
    oj_json json;
    oj_arena *arena;
} reader;

static bool read_members(reader *in, const cJSON *object, const oj_record_type *type, void *record);

static void set_pointer(void *member, const void *pointer) {
    memcpy(member, &pointer, sizeof pointer);
}

static bool read_text(reader *in, const cJSON *node, const char **out) {
    if (!oj_json_text(&in->json, node, out)) return false;
    *out = oj_copy_text(in->arena, *out);
    return true;
}

static bool read_pairs(reader *in, const cJSON *object, const char **out) {
    if (!oj_json_object(&in->json, object, NULL)) return false;
    oj_text lines = {0};
    const cJSON *node = object->child;
    for (const char *value = ""; node && oj_json_text(&in->json, node, &value); node = node->next)
        oj_text_add(&lines, "%s=%s\n", node->string, value);
    *out = oj_text_finish(&lines, in->arena);
    return !node;
}

static bool read_int(reader *in, const cJSON *node, int *out) {
    int64_t value = 0;
    if (!oj_json_integer(&in->json, node, 0, INT_MAX, &value)) return false;
    *out = (int)value;
    return true;
}

static bool read_names(reader *in, const cJSON *list, const oj_field *field, unsigned *bits) {
    if (!oj_json_list(&in->json, list)) return false;
    for (const cJSON *node = list->child; node; node = node->next) {
        int bit = 0;
        if (!oj_json_choice(&in->json, node, "name", field->names, &bit)) return false;
        *bits |= OJ_BIT(bit);
    }
    return true;
}

static bool read_index(reader *in, const cJSON *list, oj_element *element) {
    if (!cJSON_IsArray(list) || cJSON_GetArraySize(list) > OJ_MAX_RANK)
        return oj_json_unexpected(&in->json, list, "a list with a number for each axis");
    for (const cJSON *node = list->child; node; node = node->next)
        if (!oj_json_integer(&in->json, node, 0, OJ_JSON_MAX_INTEGER, &element->index[element->rank++]))
            return false;
    return true;
}

static bool read_cells(reader *in, const cJSON *rows, oj_heat_map *map) {
    if (!oj_json_list(&in->json, rows)) return false;
    map->rows = cJSON_GetArraySize(rows);
    map->columns = cJSON_GetArraySize(rows->child);
    for (const cJSON *row = rows->child; row; row = row->next)
        if (!cJSON_IsArray(row) || cJSON_GetArraySize(row) != map->columns)
            return oj_json_unexpected(&in->json, row, "a list as long as the first row");
    float *cell = map->cells = OJ_NEW(in->arena, float, (size_t)map->rows *(size_t)map->columns);
    for (const cJSON *row = rows->child; row; row = row->next)
        for (const cJSON *node = row->child; node; node = node->next) {
            double share = 0;
            if (!oj_json_number(&in->json, node, &share)) return false;
            *cell++ = (float)share;
        }
    return true;
}

static bool read_record(reader *in, const cJSON *object, const oj_record_type *type, void *member) {
    void *record = oj_alloc(in->arena, type->size);
    set_pointer(member, record);
    return read_members(in, object, type, record);
}

/* For a chain too, whose records are linked afterwards. */
static bool read_list(reader *in, const cJSON *list, const oj_field *field, char *member) {
    if (!oj_json_list(&in->json, list)) return false;
    size_t count = (size_t)cJSON_GetArraySize(list), size = field->type->size;
    char *record = count ? oj_alloc(in->arena, count * size) : NULL;
    set_pointer(member, record);
    if (field->kind == OJ_FIELD_ARRAY) memcpy(member + sizeof record, &count, sizeof count);
    for (const cJSON *node = list->child; node && record; node = node->next, record += size) {
        if (!read_members(in, node, field->type, record)) return false;
        if (field->kind == OJ_FIELD_CHAIN && node->next) set_pointer(record, record + size);
    }
    return true;
}

static bool read_value(reader *in, const cJSON *object, const cJSON *node, const oj_field *field,
                       void *record) {
    void *member = (char *)record + field->offset;
    switch (field->kind) {
    case OJ_FIELD_TEXT: return read_text(in, node, member);
    case OJ_FIELD_PAIRS: return read_pairs(in, node, member);
    case OJ_FIELD_BOOL: return oj_json_bool(&in->json, node, member);
    case OJ_FIELD_INT: return read_int(in, node, member);
    case OJ_FIELD_INT64: return oj_json_integer(&in->json, node, 0, OJ_JSON_MAX_INTEGER, member);
    case OJ_FIELD_UINT64: return oj_json_seed(&in->json, node, member);
    case OJ_FIELD_DOUBLE: return oj_json_number(&in->json, node, member);
    case OJ_FIELD_NAME: return oj_json_choice(&in->json, node, field->key, field->names, member);
    case OJ_FIELD_NAMES: return read_names(in, node, field, member);
    case OJ_FIELD_INDEX: return read_index(in, node, record);
    case OJ_FIELD_CELLS: return read_cells(in, node, record);
    case OJ_FIELD_POINTER: return read_record(in, node, field->type, member);
    case OJ_FIELD_INLINE: return read_record(in, object, field->type, member);
    case OJ_FIELD_CHAIN:
    case OJ_FIELD_ARRAY: return read_list(in, node, field, member);
    }
    return false;
}

/* Keys that the tables lack are passed over: those derived from the rest, and a later version's. */
static bool read_members(reader *in, const cJSON *object, const oj_record_type *type, void *record) {
    if (!oj_json_object(&in->json, object, NULL)) return false;
    for (const oj_field *field = type->fields; field->key; field++) {
        const cJSON *node = oj_json_member(object, field->key);
        if (!node && field->required) return oj_json_require(&in->json, object, field->key, &node);
        if (node && !read_value(in, object, node, field, record)) return false;
    }
    return true;
}

/* The exit status comes from the findings, so a verdict without them would pass unseen. */
static bool check_verdicts(reader *in, const oj_report *report) {
    const cJSON *node = oj_json_member(in->json.root, "checks")->child;
    for (const oj_result *result = report->results; node; node = node->next, result++) {
        oj_verdict worst = result->verdict == OJ_UNSUPPORTED && !result->findings ? OJ_UNSUPPORTED : OJ_PASS;
        bool known = result->findings != NULL;
        for (const oj_finding *finding = result->findings; finding; finding = finding->next) {
            if (finding->verdict > worst) worst = finding->verdict;
            known &= finding->known_reason != NULL;
        }
        if (worst != result->verdict || known != result->known)
            return oj_json_fail(&in->json, node, "the check's verdict does not follow from its findings");
    }
    return true;
}

static bool read_report(reader *in, oj_report *report) {
    const cJSON *root = in->json.root, *version = NULL;
    int64_t number = 0;
    if (!cJSON_IsObject(root) || !oj_json_member(root, "checks"))
        return oj_json_fail(&in->json, root, "this has no \"checks\"; expected a report written by --json");
    return oj_json_require(&in->json, root, "version", &version) &&
           oj_json_integer(&in->json, version, OJ_REPORT_VERSION, OJ_REPORT_VERSION, &number) &&
           read_members(in, root, &oj_report_type, report) && check_verdicts(in, report);
}

bool oj_read_json(oj_report *report, const char *path, oj_error *error) {
    reader in = {.arena = &report->arena};
    if (!oj_json_read(&in.json, path, NULL, error)) return false;
    bool read = read_report(&in, report);
    oj_json_free(&in.json);
    return read;
}
