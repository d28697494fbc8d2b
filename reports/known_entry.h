/* An entry of a known-failures file, between the reader and the matcher. */
#ifndef OJ_REPORTS_KNOWN_ENTRY_H
#define OJ_REPORTS_KNOWN_ENTRY_H

#include "reports/known.h"

typedef struct oj_version_rule {
    const char *library;   /* null ends a list of rules */
    const char **versions; /* any of them; ends with null */
} oj_version_rule;

typedef struct oj_known_entry {
    oj_known_record record;
    unsigned verdicts, faults, probes, phases; /* OJ_BIT of each that is listed; 0 for any */
    const char **tensors;                      /* globs, ending with null; null for any */
    oj_version_rule *rules;
    bool intermittent;
} oj_known_entry;

/* Puts the entries with a wildcard first, and the others after them in the order of their ids. */
void oj_known_sort(oj_known *known);

#endif
