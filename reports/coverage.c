#include "reports/coverage.h"

#include "base/json.h"
#include "reports/fields.h"

#include <stdlib.h>
#include <string.h>

void oj_coverage_add(oj_coverage *coverage, const char *id, const oj_extent *extent) {
    coverage->checks = oj_grow(coverage->checks, coverage->count, &coverage->capacity, sizeof(oj_judged));
    coverage->checks[coverage->count] = (oj_judged){id, extent, coverage->count};
    coverage->count++;
}

static int by_id(const void *left, const void *right) {
    const oj_judged *a = left, *b = right;
    int order = strcmp(a->id, b->id);
    return order ? order : (a->order > b->order) - (a->order < b->order);
}

void oj_coverage_sort(oj_coverage *coverage) {
    oj_judged *checks = coverage->checks;
    size_t kept = 0;
    if (coverage->count) qsort(checks, coverage->count, sizeof *checks, by_id);
    for (size_t i = 0; i < coverage->count; i++)
        if (checks[i].extent && (i + 1 == coverage->count || strcmp(checks[i].id, checks[i + 1].id) != 0))
            checks[kept++] = (oj_judged){checks[i].id, checks[i].extent};
    coverage->count = kept;
}

const oj_judged *oj_coverage_from(const oj_coverage *coverage, const char *id) {
    size_t low = 0;
    for (size_t high = coverage->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(coverage->checks[middle].id, id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return coverage->checks + low;
}

/* A probe's name among the omissions says only that some run of it was left out. */
static bool is_part(const oj_omission *omission) {
    return oj_name_position(oj_probe_names, omission->what) < 0;
}

static unsigned partly_run(const oj_result *result) {
    unsigned probes = 0;
    for (const oj_omission *omission = result->skipped; omission; omission = omission->next)
        if (!is_part(omission)) probes |= OJ_BIT(oj_name_position(oj_probe_names, omission->what));
    return probes & result->probes;
}

static const char *reason_for(const oj_result *result, const char *what, oj_arena *arena) {
    for (const oj_omission *omission = result->skipped; omission; omission = omission->next)
        if (strcmp(omission->what, what) == 0) return oj_format(arena, ": %s", omission->reason);
    return "";
}

const char *oj_lost_part(const oj_extent *recorded, const oj_result *result, unsigned probes,
                         oj_arena *arena) {
    if (result->verdict == OJ_UNSUPPORTED)
        return oj_format(arena, "it is declined: %s", result->reason ? result->reason : "");
    if (recorded->backward && !result->backward)
        return oj_format(arena, "its backward is not judged%s", reason_for(result, "backward", arena));
    const oj_omission *lists[] = {result->skipped, result->fallbacks};
    for (int i = 0; i < OJ_LENGTH(lists); i++)
        for (const oj_omission *omission = lists[i]; omission; omission = omission->next)
            if (is_part(omission) && oj_name_position(recorded->without, omission->what) < 0)
                return oj_format(arena, "%s is not judged on it: %s", omission->what, omission->reason);
    unsigned lacking = ~result->probes | (partly_run(result) & ~recorded->partly);
    for (int probe = 1; probe < OJ_PROBE_COUNT; probe++)
        if (recorded->probes & probes & lacking & OJ_BIT(probe))
            return oj_format(arena, "the probe %s does not run as it did%s", oj_probe_names[probe],
                             reason_for(result, oj_probe_names[probe], arena));
    return NULL;
}

static const char **parts_left_out(const oj_result *result, oj_arena *arena) {
    const oj_omission *lists[] = {result->skipped, result->fallbacks};
    size_t count = 0;
    for (int i = 0; i < OJ_LENGTH(lists); i++)
        for (const oj_omission *omission = lists[i]; omission; omission = omission->next) count++;
    const char **names = OJ_NEW(arena, const char *, count + 1), **end = names;
    for (int i = 0; i < OJ_LENGTH(lists); i++)
        for (const oj_omission *omission = lists[i]; omission; omission = omission->next)
            if (is_part(omission)) *end++ = omission->what;
    return names;
}

static const char **backends_of(const oj_report *report, oj_arena *arena) {
    const char **names = OJ_NEW(arena, const char *, report->backend_count + 1), **end = names;
    for (const oj_backend_record *b = report->backends; b < report->backends + report->backend_count; b++)
        if (!b->not_run && oj_name_position(names, oj_backend_family(b->name)) < 0)
            *end++ = oj_backend_family(b->name);
    return names;
}

static const oj_extent *find_extent(const oj_coverage *sorted, const char *id) {
    const oj_judged *found = sorted->count ? oj_coverage_from(sorted, id) : NULL;
    return found && found < sorted->checks + sorted->count && strcmp(found->id, id) == 0 ? found->extent
                                                                                         : NULL;
}

size_t oj_coverage_update(oj_coverage *coverage, const oj_report *report, oj_arena *arena) {
    oj_coverage news = {0};
    const char **backends = backends_of(report, arena);
    for (size_t i = 0; i < report->lost_count; i++) oj_coverage_add(&news, report->lost[i].id, NULL);
    for (const oj_result *r = report->results; r < report->results + report->result_count; r++) {
        const oj_extent *old = find_extent(coverage, r->id);
        oj_extent *extent = OJ_NEW(arena, oj_extent, 1);
        unsigned probes = r->probes | (old ? old->probes & ~report->probes : 0);
        unsigned partly = partly_run(r) | (old ? old->partly & ~report->probes : 0);
        *extent = (oj_extent){
            r->backend, r->variant, backends, r->backward, probes, partly, parts_left_out(r, arena)};
        oj_coverage_add(&news, r->id, r->verdict == OJ_UNSUPPORTED ? NULL : extent);
    }
    size_t before = coverage->count, added = 0;
    for (size_t i = 0; i < news.count; i++)
        added += news.checks[i].extent && !find_extent(coverage, news.checks[i].id);
    for (size_t i = 0; i < news.count; i++)
        oj_coverage_add(coverage, news.checks[i].id, news.checks[i].extent);
    oj_coverage_sort(coverage);
    free(news.checks);
    return before + added - coverage->count;
}

/* Leaves out `except`, and the key where that is all. */
static void add_list(oj_text *text, const char *key, const char *const *names, const char *except) {
    size_t count = 0;
    for (; *names; names++) {
        if (strcmp(*names, except) == 0) continue;
        oj_text_add(text, count++ ? ", " : ", \"%s\": [", key);
        oj_json_add_string(text, *names);
    }
    if (count) oj_text_add(text, "]");
}

static void add_probes(oj_text *text, const char *key, unsigned probes) {
    const char *names[OJ_PROBE_COUNT] = {0}, **end = names;
    for (int probe = 1; probe < OJ_PROBE_COUNT; probe++)
        if (probes & OJ_BIT(probe)) *end++ = oj_probe_names[probe];
    add_list(text, key, names, "");
}

static const char *members_of(const oj_extent *extent, oj_arena *arena) {
    oj_text text = {0};
    oj_text_add(&text, "\"backend\": ");
    oj_json_add_string(&text, extent->backend);
    if (extent->variant) {
        oj_text_add(&text, ", \"variant\": ");
        oj_json_add_string(&text, extent->variant);
    }
    add_list(&text, "beside", extent->beside, oj_backend_family(extent->backend));
    if (extent->backward) oj_text_add(&text, ", \"backward\": true");
    add_probes(&text, "probes", extent->probes);
    add_probes(&text, "partly", extent->partly);
    add_list(&text, "without", extent->without, "");
    return oj_text_finish(&text, arena);
}

typedef struct line {
    const char *members, *combination;
} line;

static int by_members(const void *left, const void *right) {
    const line *a = left, *b = right;
    int order = strcmp(a->members, b->members);
    return order ? order : strcmp(a->combination, b->combination);
}

/* A line for each check, so that a change reads well as a diff. */
void oj_coverage_put(FILE *out, const oj_coverage *coverage) {
    oj_arena arena = {0};
    line *lines = OJ_NEW(&arena, line, coverage->count + 1);
    for (size_t i = 0; i < coverage->count; i++) {
        const oj_extent *extent = coverage->checks[i].extent;
        lines[i] =
            (line){members_of(extent, &arena),
                   oj_combination_of(coverage->checks[i].id, extent->backend, extent->variant, &arena)};
    }
    qsort(lines, coverage->count, sizeof *lines, by_members);
    fputc('[', out);
    for (size_t i = 0; i < coverage->count; i++) {
        if (i && strcmp(lines[i].members, lines[i - 1].members) == 0)
            fputs(",\n      ", out);
        else
            fprintf(out, "%s\n    {%s, \"checks\": [\n      ", i ? "]}," : "", lines[i].members);
        oj_put_json_text(out, lines[i].combination);
    }
    fputs(coverage->count ? "]}\n  ]" : "]", out);
    oj_arena_free(&arena);
}
