/* The checks that an earlier run judged, and how much of each, so that a later run can tell what it lost. */
#ifndef OJ_REPORTS_COVERAGE_H
#define OJ_REPORTS_COVERAGE_H

#include "base/text.h"
#include "reports/report.h"

/* How some checks of one backend and variant were judged. Lists end with null. */
typedef struct oj_extent {
    const char *backend, *variant; /* the second may be null */
    const char **beside;           /* the other backends of that run; "observed" stands for all labels */
    bool backward;
    unsigned probes, partly; /* those that ran, and of them those with a run that was left out */
    const char **without;    /* the results and steps that were left out, or ran on a fallback */
} oj_extent;

typedef struct oj_judged {
    const char *id;
    const oj_extent *extent;
    size_t order; /* of two with one id, the later counts */
} oj_judged;

/* Starts as {0}. The caller frees `checks`. */
typedef struct oj_coverage {
    oj_judged *checks; /* in the order of their ids */
    size_t count, capacity;
} oj_coverage;

/* oj_coverage_sort must follow. A null extent takes the check out. */
void oj_coverage_add(oj_coverage *coverage, const char *id, const oj_extent *extent);
void oj_coverage_sort(oj_coverage *coverage);

/* The first check whose id is not before `id`, or the end. */
const oj_judged *oj_coverage_from(const oj_coverage *coverage, const char *id);

/* What a result lacks of the recorded extent, or null. `probes` are those of its run. */
const char *oj_lost_part(const oj_extent *recorded, const oj_result *result, unsigned probes,
                         oj_arena *arena);

/* Takes the report's word for each check that it has or has lost. Returns how many went out. */
size_t oj_coverage_update(oj_coverage *coverage, const oj_report *report, oj_arena *arena);

/* As the list "judged" of a known-failures file. */
void oj_coverage_put(FILE *out, const oj_coverage *coverage);

#endif
