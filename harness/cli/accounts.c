#include "harness/cli/accounts.h"

#include "harness/case/source.h"
#include "reports/wording.h"

#include <stdlib.h>

/* `combination` is the id up to its "@". */
static bool filter_takes(const char *filter, const char *id, const char *variant, const char *case_name,
                         const char *combination) {
    oj_arena scratch = {0};
    oj_case c = {.name = case_name, .combination = combination + strlen(case_name)};
    bool takes = oj_id_matches(filter, id, variant) || oj_filter_takes_case(filter, &c, &scratch);
    oj_arena_free(&scratch);
    return takes;
}

typedef bool result_test(const oj_result *result, const char *word, const char *variant);

static bool is_of_filter(const oj_result *result, const char *filter, const char *variant) {
    (void)variant;
    oj_arena scratch = {0};
    const char *combination = oj_combination_of(result->id, result->backend, result->variant, &scratch);
    bool takes = filter_takes(filter, result->id, result->variant, result->case_name, combination);
    oj_arena_free(&scratch);
    return takes;
}

static bool is_of_label(const oj_result *result, const char *glob, const char *variant) {
    (void)variant;
    return oj_is_label(result->backend) && oj_glob_matches(glob, result->backend);
}

static bool is_of_backend(const oj_result *result, const char *name, const char *variant) {
    return strcmp(result->backend, name) == 0 &&
           (!variant || strcmp(variant, "default") == 0 ||
            (result->variant && oj_glob_matches(variant, result->variant)));
}

static void ask(oj_report *report, const char *message, result_test *test, const char *word,
                const char *variant) {
    oj_request_record record = {message};
    for (const oj_result *r = report->results; r < report->results + report->result_count && !record.judged;
         r++)
        record.judged = r->verdict != OJ_UNSUPPORTED && test(r, word, variant);
    report->asked[report->asked_count++] = record;
}

void oj_account_for_options(const oj_scope *scope, oj_report *report) {
    const oj_session *s = &scope->session;
    oj_arena *arena = &report->arena;
    report->asked = OJ_NEW(arena, oj_request_record, s->filter_count + scope->options->backends.count);
    for (size_t i = 0; i < s->filter_count; i++)
        ask(report, oj_format(arena, "no check matches the filter \"%s\" and is judged", s->filters[i]),
            is_of_filter, s->filters[i], NULL);
    if (!s->named) return;
    for (const char **glob = s->labels; *glob; glob++)
        ask(report,
            oj_format(arena, "--backend %s names results, and the chosen cases have none by that name",
                      oj_is_label(*glob) ? *glob : OJ_OBSERVED),
            is_of_label, *glob, NULL);
    for (const oj_session_backend *b = s->backends; b < s->backends + s->backend_count; b++) {
        const char *name = b->pool.profile.name;
        if (!b->variants)
            ask(report, oj_format(arena, "no check is judged on --backend %s", name), is_of_backend, name,
                NULL);
        for (const char **variant = b->variants; variant && *variant; variant++)
            ask(report, oj_format(arena, "no check is judged on --backend %s/%s", name, *variant),
                is_of_backend, name, *variant);
    }
}

static const oj_session_backend *find_backend(const oj_session *s, const char *name) {
    for (const oj_session_backend *b = s->backends; b < s->backends + s->backend_count; b++)
        if (strcmp(b->not_run ? b->pool.spec.name : b->pool.profile.name, name) == 0) return b;
    return NULL;
}

/* A file may serve several jobs, so a backend is missed only beside those that it was recorded with. To
 * name a variant or a label is to choose, as a filter does. */
static bool expects_backend(const oj_session *s, const oj_extent *recorded) {
    const oj_session_backend *b = find_backend(s, recorded->backend);
    if (b) return oj_runs_variant(b, recorded->variant ? recorded->variant : "");
    if (!s->named) return true;
    if (oj_is_label(recorded->backend) && *s->labels) {
        bool wanted = false;
        for (const char **glob = s->labels; *glob; glob++)
            wanted |= oj_glob_matches(*glob, recorded->backend);
        return wanted;
    }
    for (const char **other = recorded->beside; *other; other++)
        if (find_backend(s, *other) || (*s->labels && strcmp(*other, OJ_OBSERVED) == 0)) return true;
    return false;
}

static bool expects(const oj_session *s, const oj_judged *check, const char *case_name,
                    const char *combination, oj_arena *scratch) {
    const oj_extent *recorded = check->extent;
    if (strcmp(oj_combination_of(check->id, recorded->backend, recorded->variant, scratch), combination) != 0)
        return false; /* it is of a case whose name has an "@" */
    bool wanted = !s->filter_count;
    for (size_t i = 0; i < s->filter_count && !wanted; i++)
        wanted = filter_takes(s->filters[i], check->id, recorded->variant, case_name, combination);
    return wanted && expects_backend(s, recorded);
}

/* The expected check of the combination that follows `after`, or with null the first. Null at the end. */
static const oj_judged *next_expected(const oj_scope *scope, const oj_judged *after, const char *case_name,
                                      const char *combination, oj_arena *scratch) {
    const oj_coverage *coverage = &scope->known.coverage;
    if (!coverage->count) return NULL;
    const char *start = oj_format(scratch, "%s@", combination);
    for (const oj_judged *check = after ? after + 1 : oj_coverage_from(coverage, start);
         check < coverage->checks + coverage->count && strncmp(check->id, start, strlen(start)) == 0; check++)
        if (expects(&scope->session, check, case_name, combination, scratch)) return check;
    return NULL;
}

bool oj_expects_check(const oj_scope *scope, const oj_case *c, oj_arena *scratch) {
    return next_expected(scope, NULL, c->name, oj_format(scratch, "%s%s", c->name, c->combination), scratch);
}

static const char *why_absent(const oj_session *s, const oj_extent *recorded, oj_arena *arena) {
    const oj_session_backend *b = find_backend(s, recorded->backend);
    if (b && b->not_run) return oj_format(arena, "its backend does not run: %s", b->not_run);
    if (b) return "its backend no longer has this variant";
    if (oj_is_label(recorded->backend) && *s->labels) return "its case no longer has this label";
    return "its backend is not in this run; to leave one out on purpose, choose the others with --filter "
           "'*@NAME'";
}

static int by_id(const void *a, const void *b) {
    return strcmp((*(const oj_result *const *)a)->id, (*(const oj_result *const *)b)->id);
}

void oj_account_for_coverage(const oj_scope *scope, oj_report *report) {
    if (!scope->known.coverage.count || report->partial) return;
    oj_arena *arena = &report->arena, scratch = {0};
    const oj_result **sorted = OJ_NEW(&scratch, const oj_result *, report->result_count + 1);
    for (size_t i = 0; i < report->result_count; i++) sorted[i] = &report->results[i];
    qsort(sorted, report->result_count, sizeof(const oj_result *), by_id);
    report->lost = OJ_NEW(arena, oj_lost_record, scope->known.coverage.count);
    for (const oj_item *item = scope->plan.items; item < scope->plan.items + scope->plan.count; item++)
        for (const oj_judged *check = NULL;
             (check = next_expected(scope, check, item->source->header.name, item->id, &scratch));) {
            const oj_result *key = &(oj_result){check->id};
            const oj_result **found =
                bsearch(&key, sorted, report->result_count, sizeof(const oj_result *), by_id);
            if (found && oj_result_fails(*found)) continue; /* the finding says more */
            const char *reason = found ? oj_lost_part(check->extent, *found, report->probes, arena)
                                       : why_absent(&scope->session, check->extent, arena);
            if (reason) report->lost[report->lost_count++] = (oj_lost_record){check->id, reason};
        }
    oj_arena_free(&scratch);
}
