#include "reports/groups.h"

#include "reports/pairs.h"
#include "reports/wording.h"

#include <stdlib.h>
#include <string.h>

typedef struct keyed {
    const char *key;
    const oj_result *result;
} keyed;

static int compare_keyed(const void *left, const void *right) {
    const keyed *a = left, *b = right;
    int order = strcmp(a->key, b->key);
    return order ? order : (a->result > b->result) - (a->result < b->result);
}

oj_group *oj_group_results(const oj_report *report, oj_group_key *key, oj_arena *arena) {
    keyed *sorted = OJ_NEW(arena, keyed, report->result_count + 1);
    size_t count = 0, group_count = 0;
    for (size_t i = 0; i < report->result_count; i++) {
        sorted[count] = (keyed){key(&report->results[i], arena), &report->results[i]};
        count += sorted[count].key != NULL;
    }
    qsort(sorted, count, sizeof *sorted, compare_keyed);
    const oj_result **members = OJ_NEW(arena, const oj_result *, count);
    oj_group *groups = OJ_NEW(arena, oj_group, count + 1);
    for (size_t i = 0; i < count; i++) {
        members[i] = sorted[i].result;
        if (i == 0 || strcmp(sorted[i].key, sorted[i - 1].key) != 0)
            groups[group_count++] = (oj_group){sorted[i].key, &members[i], 0};
        groups[group_count - 1].count++;
    }
    return groups;
}

const char *oj_by_finding(const oj_result *result, oj_arena *arena) {
    const oj_finding *finding = oj_main_finding(result);
    if (!finding) return NULL;
    if (result->known) return oj_format(arena, "known %s\n%s", result->backend, finding->known_reason);
    return oj_format(arena, "%d %s\n%s\n%d %d %d %s", OJ_FAULT - finding->verdict, result->op,
                     result->backend, finding->fault, finding->phase, finding->probe,
                     finding->tensor ? finding->tensor : "");
}

const char *oj_by_backend(const oj_result *result, oj_arena *arena) {
    (void)arena;
    return result->unclaimed ? NULL : result->backend;
}

const char *oj_by_op(const oj_result *result, oj_arena *arena) {
    (void)arena;
    return result->unclaimed ? NULL : result->op;
}

/* Sets `differs` for each of `pairs` that the result has another value for, or, if `needed`, none. */
static void mark_different(const oj_pair *pairs, const oj_result *result, bool needed, bool *differs) {
    oj_arena scratch = {0};
    const oj_pair *own = oj_id_pairs(result, &scratch);
    for (size_t i = 0; pairs[i].key; i++) {
        const char *value = oj_pair_value(own, pairs[i].key);
        differs[i] |= value ? strcmp(value, pairs[i].value) != 0 : needed;
    }
    oj_arena_free(&scratch);
}

const char *oj_shared_attributes(const oj_report *report, const oj_group *group, oj_arena *arena) {
    const oj_result *first = group->members[0];
    const oj_pair *pairs = oj_id_pairs(first, arena);
    size_t count = 0;
    while (pairs[count].key) count++;
    bool *in_group = OJ_NEW(arena, bool, count), *in_case = OJ_NEW(arena, bool, count);
    for (size_t i = 1; i < group->count; i++) mark_different(pairs, group->members[i], true, in_group);
    for (const oj_result *other = report->results; other < report->results + report->result_count; other++)
        if (other->verdict == OJ_PASS && strcmp(other->case_name, first->case_name) == 0 &&
            strcmp(other->backend, first->backend) == 0)
            mark_different(pairs, other, false, in_case);
    oj_text text = {0};
    for (size_t i = 0; i < count; i++)
        if (in_case[i] && !in_group[i])
            oj_text_add(&text, "%s%s=%s", text.length ? ", " : "", pairs[i].key, pairs[i].value);
    return oj_text_finish(&text, arena);
}
