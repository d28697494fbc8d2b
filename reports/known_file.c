#include "base/json.h"
#include "reports/known_entry.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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

static bool read_limit(const oj_json *json, const cJSON *entry, const char *key, double highest,
                       double *limit, oj_text *said) {
    const cJSON *node = oj_json_member(entry, key);
    if (!node) return true;
    if (!oj_json_number(json, node, limit)) return false;
    oj_text_add(said, ", %s %.15g", key, *limit);
    return (*limit >= 0 && *limit <= highest) ||
           oj_json_unexpected(json, node, highest == 1 ? "a number from 0 to 1" : "a number from 0");
}

/* No error is larger than a NaN, so an entry that limits the error excuses one only if it says so. */
static bool read_limits(const oj_json *json, const cJSON *node, oj_arena *arena, oj_known_entry *entry) {
    oj_size_limits *most = &entry->most;
    *most = (oj_size_limits){INFINITY, INFINITY, INFINITY, oj_json_member(node, "max_error") ? 0 : INFINITY};
    oj_text said = {0};
    oj_text_add(&said, "%s", entry->record.place);
    bool ok = read_globs(json, oj_json_member(node, "message"), arena, &entry->messages) &&
              read_limit(json, node, "max_wrong", INFINITY, &most->wrong, &said) &&
              read_limit(json, node, "max_wrong_share", 1, &most->wrong_share, &said) &&
              read_limit(json, node, "max_error", INFINITY, &most->error, &said) &&
              read_limit(json, node, "max_not_finite", INFINITY, &most->not_finite, &said);
    if (entry->messages) oj_text_add(&said, ", which is for another message");
    entry->beyond = oj_text_finish(&said, arena);
    return ok;
}

static bool read_entry(const oj_json *json, const cJSON *node, oj_arena *arena, oj_known_entry *entry) {
    static const char *const keys[] = {
        "id",      "verdict",   "reason",          "fault",     "tensor",         "probe",
        "phase",   "versions",  "intermittent",    "source",    "note",           "step",
        "message", "max_wrong", "max_wrong_share", "max_error", "max_not_finite", "setup",
        NULL};
    const cJSON *id = NULL, *verdict = NULL, *reason = NULL;
    entry->record.place = oj_format(arena, "%s:%d", json->path, oj_json_place(json, node).line);
    return oj_json_object(json, node, keys) && oj_json_require(json, node, "id", &id) &&
           oj_json_require(json, node, "verdict", &verdict) &&
           oj_json_require(json, node, "reason", &reason) && read_text(json, id, arena, &entry->record.id) &&
           read_text(json, reason, arena, &entry->record.reason) && read_kinds(json, node, entry) &&
           read_globs(json, oj_json_member(node, "tensor"), arena, &entry->tensors) &&
           read_globs(json, oj_json_member(node, "step"), arena, &entry->steps) &&
           read_globs(json, oj_json_member(node, "setup"), arena, &entry->setups) &&
           read_limits(json, node, arena, entry) &&
           read_versions(json, oj_json_member(node, "versions"), arena, entry) &&
           oj_json_bool(json, oj_json_member(node, "intermittent"), &entry->intermittent);
}

static bool read_list(const oj_json *json, const cJSON *node, oj_arena *arena, const char ***out) {
    *out = OJ_NEW(arena, const char *, 1);
    return read_globs(json, node, arena, out);
}

static bool read_judged(const oj_json *json, const cJSON *node, oj_known *known) {
    static const char *const keys[] = {"backend", "variant", "beside", "backward", "probes",
                                       "partly",  "without", "checks", NULL};
    oj_arena *arena = &known->arena;
    oj_extent *extent = OJ_NEW(arena, oj_extent, 1);
    const cJSON *backend = NULL, *checks = NULL, *variant = oj_json_member(node, "variant");
    if (!oj_json_object(json, node, keys) || !oj_json_require(json, node, "backend", &backend) ||
        !read_text(json, backend, arena, &extent->backend) ||
        (variant && !read_text(json, variant, arena, &extent->variant)) ||
        !read_list(json, oj_json_member(node, "beside"), arena, &extent->beside) ||
        !oj_json_bool(json, oj_json_member(node, "backward"), &extent->backward) ||
        !read_names(json, node, "probes", oj_probe_names, &extent->probes) ||
        !read_names(json, node, "partly", oj_probe_names, &extent->partly) ||
        !read_list(json, oj_json_member(node, "without"), arena, &extent->without) ||
        !oj_json_require(json, node, "checks", &checks) || !oj_json_list(json, checks))
        return false;
    for (const cJSON *check = checks->child; check; check = check->next) {
        const char *combination = "";
        if (!oj_json_text(json, check, &combination)) return false;
        oj_coverage_add(&known->coverage,
                        oj_format(arena, "%s@%s%s%s", combination, extent->backend, variant ? "/" : "",
                                  variant ? extent->variant : ""),
                        extent);
    }
    return true;
}

static bool read_entries(const oj_json *json, oj_known *known) {
    static const char *const keys[] = {"version", "known", "judged", "note", NULL};
    const cJSON *list = NULL, *judged = oj_json_member(json->root, "judged");
    int64_t version = 0;
    if (!oj_json_object(json, json->root, keys) ||
        !oj_json_integer(json, oj_json_member(json->root, "version"), OJ_KNOWN_VERSION, OJ_KNOWN_VERSION,
                         &version) ||
        !oj_json_require(json, json->root, "known", &list) || !oj_json_list(json, list) ||
        !oj_json_list(json, judged))
        return false;
    for (const cJSON *node = list->child; node; node = node->next) {
        oj_known_entry entry = {.record.position = (int)known->count};
        if (!read_entry(json, node, &known->arena, &entry)) return false;
        known->entries = oj_grow(known->entries, known->count, &known->capacity, sizeof entry);
        known->entries[known->count++] = entry;
    }
    for (const cJSON *node = judged ? judged->child : NULL; node; node = node->next)
        if (!read_judged(json, node, known)) return false;
    return true;
}

bool oj_known_load(oj_known *known, const char *path, oj_error *error) {
    oj_json json;
    if (!oj_json_read(&json, path, NULL, error)) return false;
    bool read = read_entries(&json, known);
    oj_json_free(&json);
    oj_known_sort(known);
    oj_coverage_sort(&known->coverage);
    return read;
}

void oj_known_free(oj_known *known) {
    free(known->entries);
    free(known->coverage.checks);
    oj_arena_free(&known->arena);
    *known = (oj_known){0};
}
