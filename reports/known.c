#include "base/text.h"
#include "reports/globs.h"
#include "reports/known_entry.h"
#include "reports/pairs.h"

#include <stdlib.h>
#include <string.h>

static bool has_wildcard(const oj_known_entry *entry) {
    return strchr(entry->record.id, '*') != NULL;
}

static int by_id(const void *left, const void *right) {
    return strcmp(((const oj_known_entry *)left)->record.id, ((const oj_known_entry *)right)->record.id);
}

void oj_known_sort(oj_known *known) {
    if (known->count) qsort(known->entries, known->count, sizeof *known->entries, by_id);
    known->ids = OJ_NEW(&known->arena, const char *, known->count);
    for (size_t i = 0; i < known->count; i++) known->ids[i] = known->entries[i].record.id;
}

/* A check, and the entries that name it and its backend's versions. */
typedef struct lookup {
    oj_arena arena;
    const oj_known *known;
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

static void offer(void *context, size_t position) {
    lookup *found = context;
    const oj_known_entry *entry = &found->known->entries[position];
    for (const oj_version_rule *rule = entry->rules; rule->library; rule++)
        if (!rule_holds(rule, found)) return;
    found->entries = oj_grow(found->entries, found->count, &found->capacity, sizeof(void *));
    found->entries[found->count++] = entry;
}

/* An entry without a wildcard comes first, and the others as their files have them. */
static int by_precedence(const void *left, const void *right) {
    const oj_known_entry *a = *(const oj_known_entry *const *)left,
                         *b = *(const oj_known_entry *const *)right;
    int order = has_wildcard(a) - has_wildcard(b);
    return order ? order : a->record.position - b->record.position;
}

static lookup look_up(const oj_known *known, const oj_result *result, const char *versions) {
    lookup found = {.known = known, .versions = versions};
    const char *bare = oj_id_without_variant(result->id, result->variant, &found.arena);
    oj_match_globs(known->ids, known->count, result->id, offer, &found);
    if (bare) oj_match_globs(known->ids, known->count, bare, offer, &found);
    if (found.count) qsort(found.entries, found.count, sizeof(const oj_known_entry *), by_precedence);
    return found;
}

static void end_lookup(lookup *found) {
    free(found->entries);
    oj_arena_free(&found->arena);
}

static bool allows(unsigned listed, unsigned value) {
    return !listed || (listed & OJ_BIT(value));
}

static bool any_matches(const char *const *globs, const char *text) {
    bool matches = !globs;
    for (; globs && *globs && text; globs++) matches |= oj_glob_matches(*globs, text);
    return matches;
}

/* Whether the entry is about this kind of finding, in this place. */
static bool lists(const oj_known_entry *entry, const oj_finding *finding) {
    return any_matches(entry->tensors, finding->tensor) && any_matches(entry->steps, finding->step) &&
           any_matches(entry->setups, finding->setup) && allows(entry->verdicts, finding->verdict) &&
           allows(entry->probes, finding->probe) && allows(entry->phases, finding->phase) &&
           (finding->verdict != OJ_FAULT || allows(entry->faults, finding->fault));
}

static bool is_within(const oj_known_entry *entry, const oj_finding *finding) {
    const oj_size_limits *most = &entry->most;
    char *line = finding->message ? strndup(finding->message, strcspn(finding->message, "\n")) : NULL;
    bool same_error = any_matches(entry->messages, line);
    free(line);
    double count = (double)finding->count, share = count ? count / (double)finding->total : 0;
    return same_error && count <= most->wrong && share <= most->wrong_share &&
           finding->error <= most->error && (double)finding->not_finite <= most->not_finite;
}

bool oj_entry_excuses(const oj_known_entry *entry, const oj_finding *finding, const oj_finding *first) {
    return (lists(entry, finding) || lists(entry, first)) && is_within(entry, finding);
}

static const char *excuse(const lookup *found, const oj_finding *finding, const oj_finding *first) {
    for (size_t i = 0; i < found->count; i++)
        if (oj_entry_excuses(found->entries[i], finding, first)) return found->entries[i]->record.reason;
    return NULL;
}

bool oj_known_excuses(const oj_known *known, const oj_result *result, const char *versions,
                      const oj_finding *finding, const oj_finding *first) {
    lookup found = look_up(known, result, versions);
    bool excused = excuse(&found, finding, first) != NULL;
    end_lookup(&found);
    return excused;
}

static void note_excess(const lookup *found, oj_finding *finding, const oj_finding *first) {
    for (size_t i = 0; i < found->count && !finding->beyond; i++)
        if (lists(found->entries[i], finding) || lists(found->entries[i], first))
            finding->beyond = found->entries[i]->beyond;
}

static void raise_unlisted_repeats(const lookup *found, oj_result *result, oj_finding *first) {
    for (oj_finding **link = &first->again; *link;) {
        oj_finding *repeat = *link;
        if (excuse(found, repeat, first)) {
            link = &repeat->next;
            continue;
        }
        *link = repeat->next;
        note_excess(found, repeat, first);
        oj_result_add(result, repeat);
    }
}

void oj_known_mark(const oj_known *known, oj_result *result, const char *versions) {
    if (!result->findings) return;
    lookup found = look_up(known, result, versions);
    result->known = true;
    for (oj_finding *finding = result->findings; finding; finding = finding->next) {
        finding->known_reason = excuse(&found, finding, finding);
        if (finding->known_reason)
            raise_unlisted_repeats(&found, result, finding);
        else
            note_excess(&found, finding, finding);
        result->known &= finding->known_reason != NULL;
    }
    end_lookup(&found);
}

bool oj_known_may_damage(const oj_known *known, const oj_result *result, const char *versions) {
    lookup found = look_up(known, result, versions);
    bool listed = false;
    for (size_t i = 0; i < found.count; i++)
        listed |= found.entries[i]->intermittent && (found.entries[i]->faults & OJ_BIT(OJ_FAULT_CRASH));
    end_lookup(&found);
    return listed;
}

/* What the run can tell about an entry. Each outweighs those before it. */
typedef enum evidence { NONE, GONE, IN_DOUBT, SHOWN } evidence;

/* A finished run. */
typedef struct run {
    const oj_report *report;
    const char **absent; /* the backends that did not run, or not in every variant; ends with null */
} run;

/* Whether the entry also names this combination on one of those. */
static bool names_absent_backend(const oj_known_entry *entry, const oj_result *result, const run *r,
                                 lookup *found) {
    for (const char **name = r->absent; *name; name++) {
        const char *combination =
            oj_combination_of(result->id, result->backend, result->variant, &found->arena);
        if (oj_glob_matches(entry->record.id, oj_format(&found->arena, "%s@%s", combination, *name)))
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

static evidence weigh(const oj_known_entry *entry, const oj_result *result, const run *r, lookup *found) {
    const oj_report *report = r->report;
    for (const oj_finding *first = result->findings; first; first = first->next)
        for (const oj_finding *finding = first; finding;
             finding = finding == first ? first->again : finding->next)
            if (lists(entry, finding)) return SHOWN;
    if (result->verdict == OJ_UNSUPPORTED) return NONE;
    /* Another finding can have ended the check before it came to this one. */
    if (result->verdict > OJ_IMPRECISE) return IN_DOUBT;
    unsigned probes = entry->probes ? entry->probes : OJ_ALL_PROBES;
    if (probes & ~OJ_BIT(OJ_NO_PROBE) & ~report->probes) return IN_DOUBT;
    if (entry->probes && !(entry->probes & (result->probes | OJ_BIT(OJ_NO_PROBE)))) return NONE;
    if (strcmp(entry->record.id, result->id) == 0) return GONE;
    return is_covered(entry, report) && !names_absent_backend(entry, result, r, found) ? GONE : IN_DOUBT;
}

/* By position. */
static evidence *gather_evidence(const oj_known *known, oj_report *report) {
    evidence *all = OJ_NEW(&report->arena, evidence, known->count);
    oj_backend_index backends = oj_index_backends(report, &report->arena);
    run r = {report, OJ_NEW(&report->arena, const char *, report->backend_count + 1)};
    for (size_t i = 0, count = 0; i < report->backend_count; i++)
        if (report->backends[i].not_run || report->backends[i].one_variant)
            r.absent[count++] = report->backends[i].name;
    for (size_t i = 0; i < report->result_count; i++) {
        const oj_result *result = &report->results[i];
        lookup found = look_up(known, result, oj_versions_of(backends, result->backend));
        for (size_t j = 0; j < found.count; j++) {
            evidence seen = weigh(found.entries[j], result, &r, &found);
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
