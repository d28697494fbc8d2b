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
