/* Known failures, which keep their verdict and do not fail the run, and the record of what was judged. */
#ifndef OJ_REPORTS_KNOWN_H
#define OJ_REPORTS_KNOWN_H

#include "reports/coverage.h"

/* Starts as {0}. */
typedef struct oj_known {
    oj_arena arena;
    struct oj_known_entry *entries; /* in the order of their ids */
    const char **ids;
    size_t count, capacity;
    oj_coverage coverage;
} oj_known;

/* Adds a file's entries, and the checks that it records. */
bool oj_known_load(oj_known *known, const char *path, oj_error *error);
void oj_known_free(oj_known *known);

/* Sets `known_reason` on each listed finding, and `known` where that is all of them. Where a listed failure
 * came again in a way that is not listed, that becomes a finding of its own. `versions` is the backend's.
 * Any number of threads may call it at once. */
void oj_known_mark(const oj_known *known, oj_result *result, const char *versions);

/* Whether the check is listed with a crash that comes and goes. A worker that outlives it may be damaged. */
bool oj_known_may_damage(const oj_known *known, const oj_result *result, const char *versions);

/* Fills in the report's stale entries, as far as its checks can tell. */
void oj_known_find_stale(const oj_known *known, oj_report *report);

typedef struct oj_known_changes {
    size_t kept, added;     /* entries */
    size_t judged, dropped; /* recorded checks */
} oj_known_changes;

/* Adds to the file an entry for each finding of the reports that it does not list, and records what they
 * judged. A finding that was known keeps its reason; the others get `reason`, or their own description if
 * that is null. A null path is standard output. */
bool oj_known_write(const oj_report *reports, size_t count, const char *reason, const char *path,
                    oj_known_changes *changes, oj_error *error);

#endif
