#include "harness/selftest/bugs.h"

#include "base/json.h"
#include "harness/case/shipped.h"

const char *oj_kind_name(oj_fault kind) {
    return kind == OJ_NO_FAULT ? oj_verdict_names[OJ_MISMATCH] : oj_fault_names[kind];
}

static bool read_text(const oj_json *json, const cJSON *object, const char *key, oj_arena *arena,
                      const char **out) {
    const cJSON *member;
    if (!oj_json_require(json, object, key, &member) || !oj_json_text(json, member, out)) return false;
    *out = oj_copy_text(arena, *out);
    return true;
}

static bool read_kinds(const oj_json *json, const cJSON *node, unsigned *kinds) {
    const char *names[OJ_FAULT_COUNT + 1] = {0};
    for (int kind = 0; kind < OJ_FAULT_COUNT; kind++) names[kind] = oj_kind_name((oj_fault)kind);
    bool several = cJSON_IsArray(node) && node->child;
    for (const cJSON *item = several ? node->child : node; item; item = several ? item->next : NULL) {
        int kind = 0;
        if (!oj_json_choice(json, item, "kind", names, &kind)) return false;
        *kinds |= OJ_BIT(kind);
    }
    return true;
}

static bool read_bug(const oj_json *json, const cJSON *node, oj_arena *arena, oj_bug *bug) {
    static const char *const keys[] = {"name", "op", "kind", "what", "timeout", "large", "damages", NULL};
    const cJSON *kind, *timeout = oj_json_member(node, "timeout");
    const char *op;
    if (!oj_json_object(json, node, keys) || !read_text(json, node, "name", arena, &bug->variant) ||
        !read_text(json, node, "op", arena, &op) || !read_text(json, node, "what", arena, &bug->what) ||
        !oj_json_require(json, node, "kind", &kind) || !read_kinds(json, kind, &bug->kinds) ||
        !oj_json_number(json, timeout, &bug->timeout) ||
        !oj_json_bool(json, oj_json_member(node, "large"), &bug->needs_large) ||
        !oj_json_bool(json, oj_json_member(node, "damages"), &bug->damages))
        return false;
    if (timeout && !(bug->timeout > 0 && isfinite(bug->timeout)))
        return oj_json_unexpected(json, timeout, "seconds, above 0");
    bug->id = oj_format(arena, "%s/%s", bug->backend, bug->variant);
    const oj_op_table *ops;
    if (!oj_shipped_operators(&ops, json->error)) return false;
    bug->op = oj_table_find(ops, op);
    return bug->op || oj_json_unexpected(json, oj_json_member(node, "op"), "one of `opjudge list ops`");
}

static bool read_backend(const oj_json *json, const cJSON *node, oj_arena *arena, oj_bugs *bugs) {
    static const char *const keys[] = {"backend", "gpu", "bugs", NULL};
    oj_bug common = {0};
    const cJSON *list;
    if (!oj_json_object(json, node, keys) || !read_text(json, node, "backend", arena, &common.backend) ||
        !oj_json_bool(json, oj_json_member(node, "gpu"), &common.needs_gpu) ||
        !oj_json_require(json, node, "bugs", &list) || !oj_json_list(json, list))
        return false;
    oj_bug *items = OJ_NEW(arena, oj_bug, bugs->count + (size_t)cJSON_GetArraySize(list));
    if (bugs->count) memcpy(items, bugs->items, bugs->count * sizeof *items);
    bugs->items = items;
    for (const cJSON *item = list->child; item; item = item->next) {
        items[bugs->count] = common;
        if (!read_bug(json, item, arena, &items[bugs->count++])) return false;
    }
    return true;
}

bool oj_bugs_read(oj_bugs *bugs, oj_arena *arena, const char *path, oj_error *error) {
    *bugs = (oj_bugs){0};
    oj_json json;
    if (!oj_json_read(&json, path, NULL, error)) return false;
    bool ok = oj_json_list(&json, json.root);
    for (const cJSON *node = json.root->child; ok && node; node = node->next)
        ok = read_backend(&json, node, arena, bugs);
    oj_json_free(&json);
    return ok;
}
