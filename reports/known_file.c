#include "base/json.h"
#include "reports/fields.h"
#include "reports/known_entry.h"
#include "reports/wording.h"

#include <stdlib.h>
#include <string.h>

enum { KNOWN_VERSION = 1 };

/* Most keys take one value or a list of them. */
static const cJSON *first_value(const cJSON *node) {
    return cJSON_IsArray(node) ? node->child : node;
}

static const cJSON *next_value(const cJSON *node, const cJSON *value) {
    return cJSON_IsArray(node) ? value->next : NULL;
}

static bool has_values(const oj_json *json, const cJSON *node) {
    return !node || first_value(node) || oj_json_unexpected(json, node, "at least one value");
}

static bool read_names(const oj_json *json, const cJSON *entry, const char *key, const char *const *names,
                       unsigned *bits) {
    const cJSON *node = oj_json_member(entry, key);
    for (const cJSON *value = first_value(node); value; value = next_value(node, value)) {
        int bit = 0;
        if (!oj_json_choice(json, value, key, names, &bit)) return false;
        *bits |= OJ_BIT(bit);
    }
    return has_values(json, node);
}

static bool read_text(const oj_json *json, const cJSON *node, oj_arena *arena, const char **out) {
    const char *text = "";
    if (!oj_json_text(json, node, &text)) return false;
    *out = oj_copy_text(arena, text);
    return *text || oj_json_unexpected(json, node, "some text");
}

static bool read_globs(const oj_json *json, const cJSON *node, oj_arena *arena, const char ***out) {
    if (!node) return true;
    const char **glob = *out = OJ_NEW(arena, const char *, cJSON_GetArraySize(node) + 2);
    for (const cJSON *value = first_value(node); value; value = next_value(node, value))
        if (!read_text(json, value, arena, glob++)) return false;
    return has_values(json, node);
}

static bool read_versions(const oj_json *json, const cJSON *object, oj_arena *arena, oj_known_entry *entry) {
    if (!oj_json_object(json, object, NULL)) return false;
    oj_version_rule *rule = entry->rules = OJ_NEW(arena, oj_version_rule, cJSON_GetArraySize(object) + 1);
    for (const cJSON *node = object ? object->child : NULL; node; node = node->next, rule++) {
        rule->library = oj_copy_text(arena, node->string);
        if (!read_globs(json, node, arena, &rule->versions)) return false;
    }
    return true;
}

static bool read_kinds(const oj_json *json, const cJSON *node, oj_known_entry *entry) {
    if (!read_names(json, node, "verdict", oj_verdict_names, &entry->verdicts) ||
        !read_names(json, node, "fault", oj_fault_names, &entry->faults) ||
        !read_names(json, node, "probe", oj_probe_names, &entry->probes) ||
        !read_names(json, node, "phase", oj_phase_names, &entry->phases))
        return false;
    const cJSON *verdict = oj_json_member(node, "verdict");
    if (entry->verdicts & (OJ_BIT(OJ_PASS) | OJ_BIT(OJ_UNSUPPORTED)))
        return oj_json_unexpected(json, verdict, "imprecise, mismatch or fault");
    if (entry->faults && !(entry->verdicts & OJ_BIT(OJ_FAULT)))
        return oj_json_unexpected(json, verdict, "fault, since the entry names one");
    return true;
}

static bool read_entry(const oj_json *json, const cJSON *node, oj_arena *arena, oj_known_entry *entry) {
    static const char *const keys[] = {"id",    "verdict",  "reason",       "fault",  "tensor", "probe",
                                       "phase", "versions", "intermittent", "source", "note",   NULL};
    const cJSON *id = NULL, *verdict = NULL, *reason = NULL;
    entry->record.place = oj_format(arena, "%s:%d", json->path, oj_json_place(json, node).line);
    return oj_json_object(json, node, keys) && oj_json_require(json, node, "id", &id) &&
           oj_json_require(json, node, "verdict", &verdict) &&
           oj_json_require(json, node, "reason", &reason) && read_text(json, id, arena, &entry->record.id) &&
           read_text(json, reason, arena, &entry->record.reason) && read_kinds(json, node, entry) &&
           read_globs(json, oj_json_member(node, "tensor"), arena, &entry->tensors) &&
           read_versions(json, oj_json_member(node, "versions"), arena, entry) &&
           oj_json_bool(json, oj_json_member(node, "intermittent"), &entry->intermittent);
}

static bool read_entries(const oj_json *json, oj_known *known) {
    static const char *const keys[] = {"version", "known", "note", NULL};
    const cJSON *list = NULL;
    int64_t version = 0;
    if (!oj_json_object(json, json->root, keys) ||
        !oj_json_integer(json, oj_json_member(json->root, "version"), KNOWN_VERSION, KNOWN_VERSION,
                         &version) ||
        !oj_json_require(json, json->root, "known", &list) || !oj_json_list(json, list))
        return false;
    for (const cJSON *node = list->child; node; node = node->next) {
        oj_known_entry entry = {.record.position = (int)known->count};
        if (!read_entry(json, node, &known->arena, &entry)) return false;
        known->entries = oj_grow(known->entries, known->count, &known->capacity, sizeof entry);
        known->entries[known->count++] = entry;
    }
    return true;
}

bool oj_known_load(oj_known *known, const char *path, oj_error *error) {
    oj_json json;
    if (!oj_json_read(&json, path, NULL, error)) return false;
    bool read = read_entries(&json, known);
    oj_json_free(&json);
    oj_known_sort(known);
    return read;
}

void oj_known_free(oj_known *known) {
    free(known->entries);
    oj_arena_free(&known->arena);
    *known = (oj_known){0};
}

typedef struct baseline {
    const oj_report *reports;
    size_t count;
    const char *reason;
} baseline;

static void put_member(FILE *out, const char *key, const char *value) {
    if (!value) return;
    fprintf(out, ", \"%s\": ", key);
    oj_put_json_text(out, value);
}

static void put_entry(FILE *out, const char *id, const oj_finding *finding, const char *reason) {
    fputs("{\"id\": ", out);
    oj_put_json_text(out, id);
    put_member(out, "verdict", oj_verdict_names[finding->verdict]);
    put_member(out, "fault", finding->fault ? oj_fault_names[finding->fault] : NULL);
    put_member(out, "phase", oj_phase_names[finding->phase]);
    put_member(out, "tensor", finding->tensor);
    put_member(out, "probe", oj_probe_names[finding->probe]);
    if (finding->not_reproduced || finding->fault == OJ_FAULT_NONDETERMINISTIC)
        fputs(", \"intermittent\": true", out);
    oj_text headline = {0};
    oj_add_headline(&headline, finding);
    put_member(out, "reason",
               finding->known_reason ? finding->known_reason
               : reason              ? reason
                                     : headline.data);
    free(headline.data);
    fputc('}', out);
}

static bool repeats_entry(const oj_result *result, const oj_finding *b) {
    for (const oj_finding *a = result->findings; a != b; a = a->next)
        if (a->verdict == b->verdict && a->fault == b->fault && a->phase == b->phase &&
            a->probe == b->probe &&
            (a->tensor && b->tensor ? strcmp(a->tensor, b->tensor) == 0 : a->tensor == b->tensor))
            return true;
    return false;
}

static void put_baseline(FILE *out, const void *contents) {
    const baseline *from = contents;
    size_t written = 0;
    fprintf(out, "{\n  \"version\": %d,\n  \"known\": [", KNOWN_VERSION);
    for (const oj_report *report = from->reports; report < from->reports + from->count; report++)
        for (size_t i = 0; i < report->result_count; i++)
            for (const oj_finding *finding = report->results[i].findings; finding; finding = finding->next) {
                if (repeats_entry(&report->results[i], finding)) continue;
                fputs(written++ ? ",\n    " : "\n    ", out);
                put_entry(out, report->results[i].id, finding, from->reason);
            }
    fputs("\n  ]\n}\n", out);
}

bool oj_known_write(const oj_report *reports, size_t count, const char *reason, const char *path,
                    oj_error *error) {
    return oj_write_file(path, put_baseline, &(baseline){reports, count, reason}, error);
}
