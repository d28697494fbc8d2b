#include "reports/report.h"

#include <string.h>

void oj_totals_add(oj_totals *totals, const oj_result *result) {
    totals->verdicts[result->verdict]++;
    totals->failing += oj_result_fails(result);
    totals->known += result->known;
    totals->weak += result->weak && !result->weak_on_purpose;
}

oj_totals oj_report_totals(const oj_report *report) {
    oj_totals totals = {0};
    for (size_t i = 0; i < report->result_count; i++) oj_totals_add(&totals, &report->results[i]);
    return totals;
}

bool oj_report_fails(const oj_report *report) {
    return oj_report_totals(report).failing || (report->strict && report->stale_count);
}

const char *oj_idle_backend(const oj_report *report) {
    for (const oj_backend_record *b = report->backends; b < report->backends + report->backend_count; b++) {
        size_t count = 0, declined = 0;
        for (size_t i = 0; b->named && i < report->result_count; i++) {
            if (strcmp(report->results[i].backend, b->name) != 0) continue;
            declined += report->results[i].verdict == OJ_UNSUPPORTED;
            count++;
        }
        if (count && declined == count) return b->name;
    }
    return NULL;
}

bool oj_check_report_paths(const oj_report_paths *paths, oj_error *error) {
    const char *all[] = {paths->json, paths->junit, paths->html};
    for (int i = 0; i < OJ_LENGTH(all); i++) {
        if (!all[i]) continue;
        if (!oj_check_writable(all[i], error)) return false;
        for (int j = 0; j < i; j++)
            if (all[j] && strcmp(all[i], all[j]) == 0 && strncmp(all[i], "/dev/", 5) != 0)
                return oj_fail(error, "%s is named for two reports; give each its own file", all[i]);
    }
    return true;
}

bool oj_write_reports(const oj_report *report, const oj_report_paths *paths, oj_error *error) {
    bool written = !paths->json || oj_write_json(report, paths->json, error);
    written &= !paths->junit || oj_write_junit(report, paths->junit, error);
    written &= !paths->html || oj_write_html(report, paths->html, error);
    return written;
}
