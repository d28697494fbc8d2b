#include "base/text.h"
#include "reports/known_entry.h"
#include "reports/pairs.h"

#include <stdlib.h>
#include <string.h>

static bool has_wildcard(const oj_known_entry *entry) {
    return strchr(entry->record.id, '*') != NULL;
}

static int compare_entries(const void *left, const void *right) {
    const oj_known_entry *a = left, *b = right;
    int order = has_wildcard(b) - has_wildcard(a);
    if (!order && !has_wildcard(a)) order = strcmp(a->record.id, b->record.id);
    return order ? order : a->record.position - b->record.position;
}

void oj_known_sort(oj_known *known) {
    if (known->count) qsort(known->entries, known->count, sizeof *known->entries, compare_entries);
    known->wildcard_count = 0;
    for (size_t i = 0; i < known->count; i++) known->wildcard_count += has_wildcard(&known->entries[i]);
}

/* A check, and the entries that name it and its backend's versions. */
typedef struct lookup {
    oj_arena arena;
    const char *versions;
    const oj_pair *libraries;
    const oj_known_entry **entries;
    size_t count, capacity;
} lookup;

/* "2.1" takes 2.1.0 and 2.1+cpu, but not 2.10. */
static bool version_matches(const char *wanted, const char *version) {
    size_t length = strlen(wanted);
    return oj_glob_matches(wanted, version) ||
           (strncmp(wanted, version, length) == 0 && strchr(".+- ", version[length]));
}

static bool rule_holds(const oj_version_rule *rule, lookup *found) {
    if (!found->libraries) found->libraries = oj_line_pairs(found->versions, &found->arena);
    const char *version = oj_pair_value(found->libraries, rule->library);
    for (const char **wanted = rule->versions; version && *wanted; wanted++)
        if (version_matches(*wanted, version)) return true;
    return false;
}

static void offer(lookup *found, const oj_known_entry *entry) {
    for (const oj_version_rule *rule = entry->rules; rule->library; rule++)
        if (!rule_holds(rule, found)) return;
    found->entries = oj_grow(found->entries, found->count, &found->capacity, sizeof(void *));
    found->entries[found->count++] = entry;
}

/* A file written from a report can have an entry for each of 100,000 checks. */
static void offer_exact(lookup *found, const oj_known *known, const char *id) {
    size_t low = known->wildcard_count;
    for (size_t high = known->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(known->entries[middle].record.id, id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < known->count && strcmp(known->entries[low].record.id, id) == 0; low++)
        offer(found, &known->entries[low]);
}

static lookup look_up(const oj_known *known, const oj_result *result, const char *versions) {
    lookup found = {.versions = versions};
    const char *bare = oj_id_without_variant(result->id, result->variant, &found.arena);
    offer_exact(&found, known, result->id);
    if (bare) offer_exact(&found, known, bare);
    for (size_t i = 0; i < known->wildcard_count; i++) {
        const char *glob = known->entries[i].record.id;
        if (oj_glob_matches(glob, result->id) || (bare && oj_glob_matches(glob, bare)))
            offer(&found, &known->entries[i]);
    }
    return found;
}

static void end_lookup(lookup *found) {
    free(found->entries);
    oj_arena_free(&found->arena);
}

static bool allows(unsigned listed, unsigned value) {
    return !listed || (listed & OJ_BIT(value));
}

static bool lists(const oj_known_entry *entry, const oj_finding *finding) {
    bool tensor = !entry->tensors;
    for (const char **glob = entry->tensors; glob && *glob && finding->tensor; glob++)
        tensor |= oj_glob_matches(*glob, finding->tensor);
    return tensor && allows(entry->verdicts, finding->verdict) && allows(entry->probes, finding->probe) &&
           allows(entry->phases, finding->phase) &&
           (finding->verdict != OJ_FAULT || allows(entry->faults, finding->fault));
}

void oj_known_mark(const oj_known *known, oj_result *result, const char *versions) {
    if (!result->findings) return;
    lookup found = look_up(known, result, versions);
    result->known = true;
    for (oj_finding *finding = result->findings; finding; finding = finding->next) {
        for (size_t i = 0; i < found.count && !finding->known_reason; i++)
            if (lists(found.entries[i], finding)) finding->known_reason = found.entries[i]->record.reason;
        result->known &= finding->known_reason != NULL;
    }
    end_lookup(&found);
}

/* What the run can tell about an entry. Each outweighs those before it. */
typedef enum evidence { NONE, GONE, IN_DOUBT, SHOWN } evidence;

/* Whether the entry also names this combination on a backend or variant that did not run. */
static bool names_absent_backend(const oj_known_entry *entry, const oj_result *result,
                                 const oj_report *report, lookup *found) {
    const char *bare = oj_id_without_variant(result->id, result->variant, &found->arena);
    const char *id = bare ? bare : result->id;
    int combination = (int)(strlen(id) - strnlen(result->backend, strlen(id)));
    for (const oj_backend_record *b = report->backends; b < report->backends + report->backend_count; b++) {
        if (!b->not_run && !b->one_variant) continue;
        if (oj_glob_matches(entry->record.id, oj_format(&found->arena, "%.*s%s", combination, id, b->name)))
            return true;
    }
    return false;
}

/* Whether the run's selection cannot have left out a check that the entry names. */
static bool is_covered(const oj_known_entry *entry, const oj_report *report) {
    const char *id = entry->record.id;
    bool names_one_case = id[strcspn(id, "*[@")] != '*';
    /* Where the filter matches the entry's text, it matches whatever the entry does. */
    return (!report->filter || oj_glob_matches(report->filter, id)) && !report->partial &&
           (names_one_case || !report->part_of_suite);
}

static evidence weigh(const oj_known_entry *entry, const oj_result *result, const oj_report *report,
                      lookup *found) {
    for (const oj_finding *finding = result->findings; finding; finding = finding->next)
        if (lists(entry, finding)) return SHOWN;
    if (result->verdict == OJ_UNSUPPORTED) return NONE;
    /* Another finding can have ended the check before it came to this one. */
    if (result->verdict > OJ_IMPRECISE) return IN_DOUBT;
    unsigned probes = entry->probes ? entry->probes : OJ_ALL_PROBES;
    if (probes & OJ_ALL_PROBES & ~report->probes) return IN_DOUBT;
    if (entry->probes && !(entry->probes & (result->probes | OJ_BIT(OJ_NO_PROBE)))) return NONE;
    if (strcmp(entry->record.id, result->id) == 0) return GONE;
    return is_covered(entry, report) && !names_absent_backend(entry, result, report, found) ? GONE : IN_DOUBT;
}

static const char *versions_of(const oj_report *report, const char *backend) {
    for (size_t i = 0; i < report->backend_count; i++)
        if (strcmp(report->backends[i].name, backend) == 0) return report->backends[i].versions;
    return NULL;
}

/* By position. */
static evidence *gather_evidence(const oj_known *known, oj_report *report) {
    evidence *all = OJ_NEW(&report->arena, evidence, known->count);
    for (size_t i = 0; i < report->result_count; i++) {
        const oj_result *result = &report->results[i];
        lookup found = look_up(known, result, versions_of(report, result->backend));
        for (size_t j = 0; j < found.count; j++) {
            evidence seen = weigh(found.entries[j], result, report, &found);
            if (seen > all[found.entries[j]->record.position]) all[found.entries[j]->record.position] = seen;
        }
        end_lookup(&found);
    }
    return all;
}

/* All checks of one combination are in one shard. */
static bool names_one_combination(const char *id) {
    const char *at = strrchr(id, '@');
    return at && strcspn(id, "*") > (size_t)(at - id);
}

void oj_known_find_stale(const oj_known *known, oj_report *report) {
    if (!known->count) return;
    const evidence *all = gather_evidence(known, report);
    const oj_known_entry **in_order = OJ_NEW(&report->arena, const oj_known_entry *, known->count);
    for (size_t i = 0; i < known->count; i++)
        in_order[known->entries[i].record.position] = &known->entries[i];
    report->stale = OJ_NEW(&report->arena, oj_known_record, known->count);
    report->entries = OJ_NEW(&report->arena, oj_known_record, report->shard_count ? known->count : 0);
    report->stale_count = report->entry_count = 0;
    for (size_t i = 0; i < known->count; i++) {
        if (all[i] == NONE || in_order[i]->intermittent) continue;
        oj_known_record record = in_order[i]->record;
        record.may_hold = all[i] != GONE;
        if (report->shard_count) report->entries[report->entry_count++] = record;
        if (!record.may_hold && (report->shard_count <= 1 || names_one_combination(record.id)))
            report->stale[report->stale_count++] = record;
    }
}
