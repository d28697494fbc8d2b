/* An entry of a known-failures file, between its reader, its writer and the matcher. */
#ifndef OJ_REPORTS_KNOWN_ENTRY_H
#define OJ_REPORTS_KNOWN_ENTRY_H

#include "reports/known.h"

enum { OJ_KNOWN_VERSION = 1 };

typedef struct oj_version_rule {
    const char *library;   /* null ends a list of rules */
    const char **versions; /* any of them; ends with null */
} oj_version_rule;

/* The largest failure that an entry excuses, in the terms of oj_finding. Infinity is no limit. */
typedef struct oj_size_limits {
    double wrong, wrong_share, error, not_finite;
} oj_size_limits;

typedef struct oj_known_entry {
    oj_known_record record;
    unsigned verdicts, faults, probes, phases;           /* OJ_BIT of each that is listed; 0 for any */
    const char **tensors, **steps, **setups, **messages; /* globs, ending with null; null for any */
    oj_size_limits most;
    const char *beyond; /* what a larger failure is told */
    oj_version_rule *rules;
    bool intermittent;
} oj_known_entry;

/* `first` is the finding that `finding` repeats, or else `finding` itself. */
bool oj_entry_excuses(const oj_known_entry *entry, const oj_finding *finding, const oj_finding *first);
bool oj_known_excuses(const oj_known *known, const oj_result *result, const char *versions,
                      const oj_finding *finding, const oj_finding *first);

/* Makes the entries ready to be looked up. */
void oj_known_sort(oj_known *known);

#endif
