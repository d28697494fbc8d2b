/* Known failures: findings that keep their verdict and do not fail the run. */
#ifndef OJ_REPORTS_KNOWN_H
#define OJ_REPORTS_KNOWN_H

#include "reports/report.h"

/* Starts as {0}. */
typedef struct oj_known {
    oj_arena arena;
    struct oj_known_entry *entries;
    size_t count, capacity, wildcard_count;
} oj_known;

/* Adds a file's entries. */
bool oj_known_load(oj_known *known, const char *path, oj_error *error);
void oj_known_free(oj_known *known);

/* Sets `known_reason` on each listed finding, and `known` where that is all of them. `versions` is
 * the backend's. Any number of threads may call it at once. */
void oj_known_mark(const oj_known *known, oj_result *result, const char *versions);

/* Fills in the report's stale entries, as far as its checks can tell. */
void oj_known_find_stale(const oj_known *known, oj_report *report);

/* Writes an entry for each finding of the reports. A finding that is already known keeps its reason;
 * the others get `reason`, or their own description if that is null. */
bool oj_known_write(const oj_report *reports, size_t count, const char *reason, const char *path,
                    oj_error *error);

#endif
