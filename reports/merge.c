#include "reports/merge.h"

#include "base/text.h"
#include "reports/pairs.h"

#include <stdlib.h>
#include <string.h>

static bool same_text(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* What makes two reports parts of different runs, or null. */
static const char *difference(const oj_report *a, const oj_report *b) {
    if (a->shard_count != b->shard_count) return "number of shards";
    if (a->seed != b->seed) return "--seed";
    if (a->probes != b->probes) return "--probes";
    if (a->strict != b->strict) return "--strict";
    if (!same_text(a->filter, b->filter)) return "--filter";
    if (a->fingerprint != b->fingerprint) return "cases";
    return a->digest != b->digest ? "cases' contents" : NULL;
}

/* These tell of the machine, and shards may run on different ones. */
static bool is_hardware(const char *key) {
    static const char *const keys[] = {"device", "gpu", "compute_capability", NULL};
    return oj_name_position(keys, key) >= 0 || oj_glob_matches("*_core", key);
}

/* "torch 2.10 and 2.11", or null. */
static const char *other_version(const char *a, const char *b, const char *only, oj_arena *arena) {
    const oj_pair *theirs = oj_line_pairs(b, arena);
    for (const oj_pair *pair = oj_line_pairs(a, arena); pair->key; pair++) {
        const char *value = oj_pair_value(theirs, pair->key);
        if ((only ? strcmp(pair->key, only) == 0 : !is_hardware(pair->key)) && !same_text(pair->value, value))
            return oj_format(arena, "%s is %s and %s", pair->key, pair->value, value ? value : "not given");
    }
    return NULL;
}

/* A shard that lost its GPU, or ran another build, must not hide among the others. */
static bool check_backends(const oj_report *a, const char *a_name, const oj_report *b, const char *b_name,
                           oj_error *error) {
    oj_arena arena = {0};
    oj_backend_index theirs = oj_index_backends(b, &arena);
    const char *versions = other_version(a->environment, b->environment, "opjudge", &arena);
    bool ok = true;
    for (const oj_backend_record *own = a->backends; own < a->backends + a->backend_count && ok && !versions;
         own++) {
        const oj_backend_record *other = oj_find_backend(theirs, own->name);
        if (own->not_run) continue;
        if (!other || other->not_run)
            ok = oj_fail(error, "%s ran on %s, and %s did not: %s", a_name, own->name, b_name,
                         other ? other->not_run : "it was not asked to");
        else
            versions = other_version(own->versions, other->versions, NULL, &arena);
    }
    if (versions) ok = oj_fail(error, "%s and %s ran on different versions: %s", a_name, b_name, versions);
    oj_arena_free(&arena);
    return ok;
}

bool oj_check_whole(const oj_report *report, const char *name, oj_error *error) {
    if (report->partial) return oj_fail(error, "%s is of a run that was interrupted; run it again", name);
    return !report->error || oj_fail(error, "%s is of a run that failed: %s", name, report->error);
}

static bool check_part(const oj_report *parts, const char *const *names, size_t i, oj_error *error) {
    const oj_report *part = &parts[i];
    if (!oj_check_whole(part, names[i], error)) return false;
    if (part->shard > part->shard_count || (part->shard_count && !part->shard))
        return oj_fail(error, "%s is shard %d of %d, which cannot be", names[i], part->shard,
                       part->shard_count);
    if (i == 0) return true;
    if (!part->shard_count || !parts->shard_count)
        return oj_fail(error, "%s is a whole run, expected one made with --shard",
                       names[parts->shard ? i : 0]);
    if (difference(parts, part))
        return oj_fail(error, "%s and %s are shards of different runs: they differ in their %s", names[0],
                       names[i], difference(parts, part));
    for (size_t j = 0; j < i; j++)
        if (parts[j].shard == part->shard)
            return oj_fail(error, "shard %d/%d is repeated: %s and %s", part->shard, part->shard_count,
                           names[j], names[i]);
    return check_backends(parts, names[0], part, names[i], error) &&
           check_backends(part, names[i], parts, names[0], error);
}

static const oj_report *find_shard(const oj_report *parts, size_t count, int shard) {
    for (size_t i = 0; i < count; i++)
        if (parts[i].shard == shard) return &parts[i];
    return NULL;
}

static bool check_complete(const oj_report *parts, size_t count, oj_error *error) {
    if (count >= (size_t)parts->shard_count) return true;
    int first = 1, others = parts->shard_count - (int)count - 1;
    while (find_shard(parts, count, first)) first++;
    if (!others) return oj_fail(error, "shard %d/%d is missing", first, parts->shard_count);
    return oj_fail(error, "shard %d/%d is missing, and %d more", first, parts->shard_count, others);
}

/* The shards may have run on different machines: a key then has several values. */
static const char *join_lines(const char *a, const char *b, oj_arena *arena) {
    oj_text text = {0};
    oj_arena scratch = {0};
    for (oj_pair *pair = oj_line_pairs(oj_format(&scratch, "%s\n%s", a, b), &scratch); pair->key; pair++)
        oj_text_add(&text, "%s=%s\n", pair->key, pair->value);
    oj_arena_free(&scratch);
    return oj_text_finish(&text, arena);
}

static void add_request(oj_report *whole, const oj_request_record *request) {
    oj_request_record *same = whole->asked, *end = same + whole->asked_count;
    while (same < end && strcmp(same->message, request->message) != 0) same++;
    whole->asked_count += same == end;
    *same = (oj_request_record){request->message, same->judged || request->judged};
}

static void add_part(oj_report *whole, const oj_report *part) {
    whole->environment = join_lines(whole->environment, part->environment, &whole->arena);
    if (part->seconds > whole->seconds) whole->seconds = part->seconds;
    oj_backend_index theirs = oj_index_backends(part, &whole->arena);
    for (oj_backend_record *b = whole->backends; b < whole->backends + whole->backend_count; b++) {
        const oj_backend_record *other = oj_find_backend(theirs, b->name);
        if (other) b->versions = join_lines(b->versions, other->versions, &whole->arena);
    }
    for (size_t i = 0; i < part->result_count; i++) whole->results[whole->result_count++] = part->results[i];
    for (size_t i = 0; i < part->entry_count; i++) whole->stale[whole->stale_count++] = part->entries[i];
    for (size_t i = 0; i < part->lost_count; i++) whole->lost[whole->lost_count++] = part->lost[i];
    for (size_t i = 0; i < part->asked_count; i++) add_request(whole, &part->asked[i]);
}

static int compare_ids(const void *a, const void *b) {
    return strcmp(((const oj_result *)a)->id, ((const oj_result *)b)->id);
}

static int compare_entries(const void *left, const void *right) {
    const oj_known_record *a = left, *b = right;
    return a->position != b->position ? a->position - b->position : strcmp(a->id, b->id);
}

/* An entry is stale if no shard that ran its checks found that it may hold. */
static void keep_stale(oj_report *whole) {
    oj_known_record *seen = whole->stale;
    size_t count = whole->stale_count;
    qsort(seen, count, sizeof *seen, compare_entries);
    whole->stale_count = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        bool may_hold = false;
        for (; end < count && compare_entries(&seen[first], &seen[end]) == 0; end++)
            may_hold |= seen[end].may_hold;
        if (!may_hold) whole->stale[whole->stale_count++] = seen[first];
    }
}

static void join_shards(const oj_report *parts, size_t count, oj_report *whole) {
    size_t results = 0, entries = 0, lost = 0, asked = 0;
    for (size_t i = 0; i < count; i++) {
        results += parts[i].result_count;
        entries += parts[i].entry_count;
        lost += parts[i].lost_count;
        asked += parts[i].asked_count;
    }
    const oj_backend_record *backends = whole->backends;
    whole->backends = OJ_NEW(&whole->arena, oj_backend_record, whole->backend_count);
    for (size_t i = 0; i < whole->backend_count; i++) whole->backends[i] = backends[i];
    whole->results = OJ_NEW(&whole->arena, oj_result, results);
    whole->stale = OJ_NEW(&whole->arena, oj_known_record, entries);
    whole->lost = OJ_NEW(&whole->arena, oj_lost_record, lost);
    whole->asked = OJ_NEW(&whole->arena, oj_request_record, asked);
    whole->result_count = whole->stale_count = whole->entry_count = whole->lost_count = whole->asked_count =
        0;
    whole->digest = 0;
    whole->shard = whole->shard_count = 0;
    for (size_t i = 0; i < count; i++) add_part(whole, find_shard(parts, count, (int)i + 1));
    qsort(whole->results, results, sizeof *whole->results, compare_ids);
    keep_stale(whole);
}

bool oj_merge(const oj_report *parts, const char *const *names, size_t count, oj_report *whole,
              oj_error *error) {
    for (size_t i = 0; i < count; i++)
        if (!check_part(parts, names, i, error)) return false;
    if (!check_complete(parts, count, error)) return false;
    *whole = parts->shard_count ? *find_shard(parts, count, 1) : *parts;
    whole->arena = (oj_arena){0};
    if (!parts->shard_count) return true;
    join_shards(parts, count, whole);
    for (size_t i = 1; i < whole->result_count; i++)
        if (compare_ids(&whole->results[i - 1], &whole->results[i]) == 0)
            return oj_fail(error, "the check %s is in two shards", whole->results[i].id);
    return true;
}
