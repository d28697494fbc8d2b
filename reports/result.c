#include "reports/result.h"

#include "base/text.h"

void oj_result_add(oj_result *result, oj_finding *finding) {
    oj_finding **end = &result->findings;
    while (*end) end = &(*end)->next;
    *end = finding;
    finding->next = NULL;
    if (result->verdict == OJ_UNSUPPORTED || finding->verdict > result->verdict)
        result->verdict = finding->verdict;
    if (result->fault == OJ_NO_FAULT) result->fault = finding->fault;
    result->reason = NULL;
}

bool oj_result_fails(const oj_result *result) {
    for (const oj_finding *finding = result->findings; finding; finding = finding->next)
        if (!finding->known_reason) return true;
    return false;
}

bool oj_lacks_backward(const oj_result *result) {
    for (const oj_omission *omission = result->skipped; omission; omission = omission->next)
        if (strcmp(omission->what, "backward") == 0 || oj_glob_matches("* backward", omission->what))
            return result->verdict != OJ_UNSUPPORTED;
    return false;
}

bool oj_is_label(const char *backend) {
    return oj_glob_matches(OJ_OBSERVED ":*", backend);
}

const char *oj_backend_family(const char *backend) {
    return oj_is_label(backend) ? OJ_OBSERVED : backend;
}

const char *oj_combination_of(const char *id, const char *backend, const char *variant, oj_arena *arena) {
    size_t tail = 1 + strlen(backend) + (variant && *variant ? 1 + strlen(variant) : 0);
    return oj_format(arena, "%.*s", (int)(strlen(id) - strnlen(id, tail)), id);
}

const char *oj_id_without_variant(const char *id, const char *variant, oj_arena *arena) {
    if (!variant || !*variant || strlen(variant) >= strlen(id)) return NULL;
    char *bare = oj_copy_text(arena, id);
    bare[strlen(id) - strlen(variant) - 1] = '\0';
    return bare;
}

bool oj_id_matches(const char *glob, const char *id, const char *variant) {
    if (oj_glob_matches(glob, id)) return true;
    oj_arena arena = {0};
    const char *bare = oj_id_without_variant(id, variant, &arena);
    bool matches = bare && oj_glob_matches(glob, bare);
    oj_arena_free(&arena);
    return matches;
}
