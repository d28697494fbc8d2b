#include "reports/report.h"

#include <stdlib.h>
#include <string.h>

void oj_totals_add(oj_totals *totals, const oj_result *result) {
    totals->verdicts[result->verdict]++;
    totals->failing += oj_result_fails(result);
    totals->known += result->known;
    totals->known_verdicts[result->verdict] += result->known;
    totals->no_backward += oj_lacks_backward(result);
    totals->weak += result->weak && !result->weak_on_purpose;
}

oj_totals oj_report_totals(const oj_report *report) {
    oj_totals totals = {0};
    for (size_t i = 0; i < report->result_count; i++) oj_totals_add(&totals, &report->results[i]);
    return totals;
}

bool oj_report_fails(const oj_report *report) {
    return oj_report_totals(report).failing || report->lost_count || report->error ||
           (report->strict && report->stale_count);
}

static int by_name(const void *a, const void *b) {
    return strcmp((*(const oj_backend_record *const *)a)->name, (*(const oj_backend_record *const *)b)->name);
}

oj_backend_index oj_index_backends(const oj_report *report, oj_arena *arena) {
    oj_backend_index index = {OJ_NEW(arena, const oj_backend_record *, report->backend_count + 1),
                              report->backend_count};
    for (size_t i = 0; i < index.count; i++) index.sorted[i] = &report->backends[i];
    qsort(index.sorted, index.count, sizeof(const oj_backend_record *), by_name);
    return index;
}

const oj_backend_record *oj_find_backend(oj_backend_index index, const char *name) {
    const oj_backend_record *key = &(oj_backend_record){name};
    const oj_backend_record **found =
        bsearch(&key, index.sorted, index.count, sizeof(const oj_backend_record *), by_name);
    return found ? *found : NULL;
}

const char *oj_versions_of(oj_backend_index index, const char *name) {
    const oj_backend_record *backend = oj_find_backend(index, name);
    return backend ? backend->versions : NULL;
}

static bool declined_all(const oj_report *report, const char *backend) {
    bool any = false;
    for (const oj_result *result = report->results; result < report->results + report->result_count;
         result++) {
        if (strcmp(result->backend, backend) != 0) continue;
        if (result->verdict != OJ_UNSUPPORTED) return false;
        any = true;
    }
    return any;
}

bool oj_check_judged(const oj_report *report, oj_error *error) {
    if (report->shard_count) return true;
    const char *hint = report->large_cases ? "; cases tagged large run only with --large" : "";
    for (const oj_backend_record *b = report->backends; b < report->backends + report->backend_count; b++)
        if (b->named && !oj_is_label(b->name) && declined_all(report, b->name))
            return oj_fail(error, "backend %s declined every check", b->name);
    for (size_t i = 0; i < report->asked_count; i++)
        if (!report->asked[i].judged)
            return oj_fail(error, "%s%s; see `opjudge list checks`", report->asked[i].message, hint);
    if (report->searched_count) return true;
    if (!report->result_count) return oj_fail(error, "no check ran%s", hint);
    return oj_report_totals(report).verdicts[OJ_UNSUPPORTED] < report->result_count ||
           oj_fail(error, "no check ran: every one was declined");
}

bool oj_write_reports(const oj_report *report, const oj_report_paths *paths, oj_error *error) {
    bool written = !paths->json || oj_write_json(report, paths->json, error);
    written &= !paths->junit || oj_write_junit(report, paths->junit, error);
    written &= !paths->html || oj_write_html(report, paths->html, error);
    return written;
}
